"""`sampled_negatives`: the items that every model is ranked against in the sampled metrics."""

from pathlib import Path

import numpy as np
import pandera.polars as pa
import polars as pl

from ...models import SettingError
from ...models.data import Ints
from ...models.evaluation import NEGATIVES, NO_ITEM, draw_negatives
from ..sources import ITEM
from ..store import Check, Facts, IdMap, Result, Schema, Stage, Task, rule
from .splits import SPLITS, load_histories

MOST_USERS = 200_000


class Negatives(Schema):
    """Each user has up to 100 distinct items."""

    user_id: str
    item_id: str
    domain: str = pa.Field(nullable=True)

    distinct = rule("each item once for a user", pl.struct("user_id", *ITEM).is_first_distinct())
    few = rule(f"at most {NEGATIVES} for a user", pl.len().over("user_id") <= NEGATIVES)


def _build(task: Task, folder: Path) -> Facts:
    table, how = pl.DataFrame(schema=Negatives.dtypes()), task.dataset.settings.sampled_metrics
    if how:
        log, user_ids = load_histories(splits := SPLITS.require(task))
        if len(user_ids) > MOST_USERS:
            raise SettingError(
                f"sampled_metrics is for up to {MOST_USERS:,} users, and there are "
                f"{len(user_ids):,}. Remove that setting."
            )
        negatives = draw_negatives(log, by_popularity=how == "popularity")
        history, place = np.nonzero(negatives != NO_ITEM)
        items = IdMap.read(splits).items.select(ITEM)[negatives[history, place]]
        table = items.select(user_ids.gather(history).alias("user_id"), "item_id", "domain")
    table.write_parquet(folder / "negatives.parquet")
    return {"drawn": how or "none: sampled_metrics is not set", "users": table.n_unique("user_id")}


def load_negatives(stored: Result, id_map: IdMap, user_ids: pl.Series) -> Ints:
    """What `draw_negatives` gave, for the histories of these users."""
    items = id_map.items.select(ITEM).with_row_index("item")
    users = user_ids.to_frame("user_id").with_row_index("history")
    table = stored.table("negatives").join(users, "user_id").join(items, ITEM, nulls_equal=True)
    places = table.select("history", pl.int_range(pl.len()).over("history").alias("place"), "item")
    history, place, item = places.to_numpy().T
    negatives = np.full((len(user_ids), NEGATIVES), NO_ITEM)
    negatives[history, place] = item
    return negatives


SAMPLED_NEGATIVES = Stage(
    name="sampled_negatives",
    description="With `sampled_metrics`, 100 items for each tested user, which all models share.",
    version=1,
    upstream=(SPLITS,),
    inputs=lambda task: task.dataset.settings.sampled_metrics,
    build=_build,
    checks=(Check("negatives", "negatives", Negatives),),
    previews=("negatives",),
    is_needed=lambda task: bool(task.dataset.settings.sampled_metrics),
)
