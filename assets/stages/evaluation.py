"""`evaluation`: the rank of every held-out event, and the metrics of those ranks."""

from pathlib import Path
from statistics import fmean

import numpy as np
import pandera.polars as pa
import polars as pl

from ...models import Fitted, Log
from ...models.evaluation import (
    BY_BEHAVIOUR,
    CUTOFFS,
    EVENT_SLICES,
    LIST_METRICS,
    METRICS,
    POPULARITY_SLICES,
    SAMPLED,
    SET_SLICES,
    EventRanks,
    Measure,
    Ranks,
    behaviour_metrics,
    criterion,
    headline,
    held_out_ranks,
    latest_lists,
    list_metrics,
    load_lists,
    load_ranks,
    popularity_metrics,
    rank_metrics,
    sampled_metrics,
    terms,
)
from ...models.training import MODEL
from ..sources import in_batches_of_users
from ..store import Check, Facts, IdMap, Result, Schema, Stage, Task, rule
from .learnt import LEARNT
from .sampled_negatives import SAMPLED_NEGATIVES, load_negatives
from .splits import SPLITS, load_histories
from .training import TRAINED_MODEL
from .warm_starts import unscored

_NAMED_SLICES = "|".join(EVENT_SLICES + SET_SLICES + POPULARITY_SLICES + (SAMPLED,))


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
    """Metrics lie in [0, 1] and rest on some targets. Only IoU and a set's NDCG may fall with k."""

    part: str = pa.Field(isin=["valid", "test"])
    slice: str = pa.Field(str_matches=f"^({_NAMED_SLICES})$|^{BY_BEHAVIOUR}")
    metric: str = pa.Field(isin=[*METRICS, *LIST_METRICS])
    k: int = pa.Field(ge=1)
    value: float = pa.Field(ge=0, le=1)
    n: int = pa.Field(ge=1)

    @pa.dataframe_check(error="values that never fall as k grows")
    def rising(cls, data: pa.PolarsData) -> pl.LazyFrame:
        step = pl.col("value").diff().over("part", "slice", "metric", order_by="k")
        of_sets = pl.col("k").max() > max(CUTOFFS)  # a set's ideal list grows with k
        may_fall = (pl.col("metric") == "iou") | ((pl.col("metric") == "ndcg") & of_sets)
        return data.lazyframe.select((step.fill_null(0) >= -1e-12) | may_fall)


class Gains(Schema):
    """Each tested user's summed gain in a slice is at most their number of terms there."""

    slice: str
    user_id: str
    gain: float = pa.Field(ge=0)
    terms: int = pa.Field(ge=1)

    bounded = rule("gain ≤ terms", pl.col("gain") <= pl.col("terms"))


class RankBuckets(Schema):
    """Users by the fifth of the ranking in which their last check-in came."""

    fifth: int = pa.Field(ge=1, le=5, unique=True)
    users: int = pa.Field(ge=0)
    share: float = pa.Field(ge=0, le=1)


def measured(metrics: pl.DataFrame, measure: Measure, part: str) -> list[float]:
    """Each seed's mean over those of the measure's slices that have targets.

    `metrics` is that table of one or more seeds, one below the other.
    """
    rows = metrics.filter(metric=measure.metric, k=measure.k, part=part)
    slices = (rows.filter(slice=name)["value"].to_list() for name in measure.slices)
    return [fmean(seed) for seed in zip(*filter(None, slices), strict=True)]


def _build(task: Task, folder: Path) -> Facts:
    splits, trained = SPLITS.require(task), TRAINED_MODEL.require(task)
    log, user_ids = load_histories(splits, trained)
    if trained.has(LEARNT):
        log = unscored(log, splits, trained.table(LEARNT))
    stored, sampled = trained.folder / MODEL, []
    if trained.facts["has_weights"]:
        model = Fitted.load(stored, task.device).model
        ranks, lists = held_out_ranks(model, log), latest_lists(model, log, max(CUTOFFS))
        if SAMPLED_NEGATIVES.is_needed(task) and isinstance(ranks["test"], EventRanks):
            negatives = load_negatives(
                SAMPLED_NEGATIVES.require(task), IdMap.read(splits), user_ids
            )
            sampled = list(sampled_metrics(model, log, ranks["test"], negatives))
    else:
        ranks, lists = load_ranks(stored, log), load_lists(stored, max(CUTOFFS))
    names = IdMap.read(splits).behaviour_names()
    rows = [(part, *row) for part in ranks for row in rank_metrics(ranks[part])]
    rows += [(part, *row) for part in ranks for row in behaviour_metrics(ranks[part], log, names)]
    rows += [(part, *row) for part in ranks for row in popularity_metrics(ranks[part], log)]
    rows += [("test", *row) for row in (*list_metrics(lists, log), *sampled)]
    metrics = pl.DataFrame(rows, schema=Metrics.dtypes(), orient="row")
    metrics.write_parquet(folder / "metrics.parquet")
    test, name = ranks["test"], headline(log.repeats, log.held_out)
    named = _with_ids(test, name, splits)
    named.write_parquet(folder / "ranks.parquet")
    _gains(test, log, user_ids).write_parquet(folder / "gains.parquet")
    _buckets(test, log).write_parquet(folder / "rank_buckets.parquet")
    shown = metrics.filter(slice=name, k=10).select("part", "metric", "value")
    values = {f"{part}_{metric}@10": value for part, metric, value in shown.iter_rows()}
    return {"slice": name, "held_out": log.held_out, "test_events": len(named), **values}


def _with_ids(ranks: Ranks, slice_name: str, splits: Result) -> pl.DataFrame:
    table = pl.DataFrame(ranks.table(slice_name))
    with splits.reading("splits") as events:
        tests = events.with_row_index("row").filter(part="test")
        ids = tests.select("row", "user_id", "position", "item_id", "domain").collect()
    return ids[np.searchsorted(ids["row"], table["row"])].drop("row").hstack(table.drop("row"))


def _gains(ranks: Ranks, log: Log, user_ids: pl.Series) -> pl.DataFrame:
    """Each user's sum and count of the terms of the main metric, which the report resamples."""
    measure, tables = criterion(log.repeats, log.held_out), []
    for name in dict.fromkeys([*measure.slices, headline(log.repeats, log.held_out)]):
        row, value = terms(ranks.of(name), measure.metric, measure.k)
        table = pl.DataFrame({"user_id": user_ids.gather(log.sequence_at(row)), "gain": value})
        users = table.group_by("user_id", maintain_order=True)
        sums = users.agg(pl.sum("gain"), terms=pl.len().cast(pl.Int64))
        tables.append(sums.with_columns(slice=pl.lit(name)))
    return pl.concat(tables)


def _buckets(ranks: Ranks, log: Log) -> pl.DataFrame:
    users = ranks.fifths(log)
    fifths = np.arange(len(users)) + 1
    return pl.DataFrame({"fifth": fifths, "users": users, "share": users / users.sum()})


EVALUATION = Stage(
    name="evaluation",
    description="Each held-out event ranked among all items to recommend, and the metrics.",
    version=1,
    upstream=(TRAINED_MODEL,),
    inputs=lambda task: task.dataset.settings.sampled_metrics,
    build=_build,
    checks=(
        Check("ranks", "ranks", TestRanks, in_batches_of_users),
        Check("metrics", "metrics", Metrics),
        Check("gains", "gains", Gains),
        Check("rank_buckets", "rank_buckets", RankBuckets),
    ),
    previews=("ranks",),
    per_experiment=True,
)
