"""`recommendations`: each user's top-k list after their whole history."""

from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import Fitted
from ...models.outputs import latest_lists, load_lists
from ..checks import Check, Schema
from ..numbering import Numbering
from ..reading.domains import ITEM
from ..stage import Stage, Task
from ..store import Facts
from .evaluation import EVALUATION
from .splits import SPLITS, load_histories
from .training import MODEL, TRAINED_MODEL


class Recommendations(Schema):
    """A user's list has ranks 1, 2, 3, ..., distinct items, and finite scores that never rise."""

    user_id: str
    rank: int
    item_id: str
    score: float = pa.Field(gt=-float("inf"), lt=float("inf"))
    domain: str = pa.Field(nullable=True)

    @pa.dataframe_check(error="ranks 1, 2, 3, ... of distinct items with falling scores")
    def ordered(cls, data: pa.PolarsData) -> pl.LazyFrame:
        counted = pl.col("rank") == pl.int_range(pl.len()) + 1
        falling = pl.col("score").diff().fill_null(0) <= 0
        return data.lazyframe.select(
            (counted & falling & pl.struct(ITEM).is_first_distinct()).over("user_id")
        )


def _build(task: Task, folder: Path) -> Facts:
    splits, trained = SPLITS.require(task), TRAINED_MODEL.require(task)
    numbering, k = Numbering.read(splits), task.dataset.settings.top_k
    log, user_ids = load_histories(splits, trained if trained.has("content_features") else None)
    if trained.facts["has_weights"]:
        lists = latest_lists(Fitted.load(trained.folder / MODEL, task.device).model, log, k)
    else:
        lists = load_lists(trained.folder / MODEL, k)
    table = numbering.name_lists(lists, user_ids)
    table.write_parquet(folder / "recommendations.parquet")
    return {"users": table["user_id"].n_unique(), "k": k, "items": table.n_unique(ITEM)}


RECOMMENDATIONS = Stage(
    name="recommendations",
    description="Each user's top-k list after their whole history, in the dataset's own ids.",
    version=1,
    upstream=(EVALUATION,),
    inputs=lambda task: task.dataset.settings.top_k,
    build=_build,
    checks=(Check("recommendations", "recommendations", Recommendations),),
    previews=("recommendations",),
    per_experiment=True,
)
