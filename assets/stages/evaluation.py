"""`evaluation`: the rank of every held-out event, and the metrics of those ranks."""

from dataclasses import asdict
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import Fitted, Ranks, figures
from ...models.metrics import (
    BY_BEHAVIOUR,
    CUTOFFS,
    LIST_METRICS,
    METRICS,
    SLICES,
    behaviour_figures,
    headline,
    list_figures,
    rank_buckets,
)
from ...models.outputs import held_out_ranks, latest_lists, load_lists, load_ranks
from ..checks import Check, Schema
from ..numbering import Numbering
from ..stage import Stage, Task
from ..store import Facts
from .splits import SPLITS, load_log
from .training import MODEL, TRAINED_MODEL


class TestRanks(Schema):
    """Each test event has one rank, which hiding visited items can only improve."""

    user_id: str
    position: int = pa.Field(ge=0)
    item_id: str
    domain: str = pa.Field(nullable=True)
    rank: float = pa.Field(ge=1, lt=float("inf"))
    is_repeat: bool
    unseen_rank: float = pa.Field(ge=1)

    @pa.dataframe_check(error="one row for each event, with unseen_rank ≤ rank")
    def consistent(cls, data: pa.PolarsData) -> pl.LazyFrame:
        once = pl.struct("user_id", "position").is_first_distinct()
        return data.lazyframe.select(once & (pl.col("unseen_rank") <= pl.col("rank")))


class Metrics(Schema):
    """Metrics lie in [0, 1], rest on some events, and but for IoU never fall as k grows."""

    part: str = pa.Field(isin=["valid", "test"])
    slice: str = pa.Field(str_matches=f"^({'|'.join(SLICES)})$|^{BY_BEHAVIOUR}")
    metric: str = pa.Field(isin=[*METRICS, *LIST_METRICS])
    k: int = pa.Field(ge=1)
    value: float = pa.Field(ge=0, le=1)
    n: int = pa.Field(ge=1)

    @pa.dataframe_check(error="values that never fall as k grows")
    def rising(cls, data: pa.PolarsData) -> pl.LazyFrame:
        step = pl.col("value").diff().over("part", "slice", "metric", order_by="k")
        return data.lazyframe.select((step.fill_null(0) >= -1e-12) | (pl.col("metric") == "iou"))


class RankBuckets(Schema):
    """Users by the fifth of the ranking in which their last check-in came."""

    fifth: int = pa.Field(ge=1, le=5, unique=True)
    users: int = pa.Field(ge=0)
    share: float = pa.Field(ge=0, le=1)


def _build(task: Task, folder: Path) -> Facts:
    splits, trained = SPLITS.require(task), TRAINED_MODEL.require(task)
    log, stored = load_log(splits), trained.folder / MODEL
    if trained.facts["has_weights"]:
        model = Fitted.load(stored, task.device).model
        ranks, lists = held_out_ranks(model, log), latest_lists(model, log, max(CUTOFFS))
    else:
        ranks, lists = load_ranks(stored, log), load_lists(stored, max(CUTOFFS))
    rows = [(part, *figure) for part in ranks for figure in figures(ranks[part])]
    names = Numbering.read(splits).behaviour_names()
    rows += [(part, *f) for part in ranks for f in behaviour_figures(ranks[part], log, names)]
    rows += [("test", *figure) for figure in list_figures(lists, log)]
    metrics = pl.DataFrame(rows, schema=Metrics.dtypes(), orient="row")
    metrics.write_parquet(folder / "metrics.parquet")
    test = ranks["test"]
    _named(test, splits.table("splits")).write_parquet(folder / "ranks.parquet")
    users = rank_buckets(test, log)
    buckets = {"fifth": range(1, 6), "users": users, "share": users / users.sum()}
    pl.DataFrame(buckets).write_parquet(folder / "rank_buckets.parquet")
    shown = metrics.filter(slice=headline(log.repeats), k=10).select("part", "metric", "value")
    values = {f"{part}_{metric}@10": value for part, metric, value in shown.iter_rows()}
    return {"slice": headline(log.repeats), "test_events": len(test.row), **values}


def _named(ranks: Ranks, events: pl.DataFrame) -> pl.DataFrame:
    columns = pl.DataFrame(asdict(ranks)).select("rank", "is_repeat", "unseen_rank")
    return events[ranks.row].select("user_id", "position", "item_id", "domain").hstack(columns)


EVALUATION = Stage(
    name="evaluation",
    description="Each held-out event ranked among all items to recommend, and the metrics.",
    version=1,
    upstream=(TRAINED_MODEL,),
    inputs=lambda task: None,
    build=_build,
    checks=(
        Check("ranks", "ranks", TestRanks),
        Check("metrics", "metrics", Metrics),
        Check("rank_buckets", "rank_buckets", RankBuckets),
    ),
    previews=("ranks",),
    per_experiment=True,
)
