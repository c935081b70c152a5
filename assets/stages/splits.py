"""`splits`: the part that each event belongs to, and the catalogue."""

from dataclasses import replace
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import Log, NextstopError
from ..sources import ITEM, vocabulary
from ..store import PARTS, Check, Facts, IdMap, Result, Schema, Stage, Task
from .content import Content
from .cutting import assign_parts
from .filtered_sequences import FILTERED_SEQUENCES, Ordered
from .leakage import (
    AssignedApart,
    NoFutureSource,
    NoLeakage,
    ScoredTargets,
    require_pairs_in_one_part,
    require_parts_in_order,
)
from .raw_events import Located


class Splits(Ordered):
    """Each event stands once, in one known part."""

    part: str = pa.Field(isin=list(PARTS))
    global_time: bool
    session: int | None  # only under the split `sessions`
    cold: str | None = pa.Field(isin=["item", "user"], nullable=True)  # only for sets of targets


class Items(Located):
    """Each item stands once, on the globe, and the target's come first."""

    item_id: str
    domain: str = pa.Field(nullable=True)
    is_target: bool
    part: str | None = pa.Field(isin=list(PARTS))  # only under cold-items, where `train` is warm

    @pa.dataframe_check(error="each item once, the target's first")
    def numbered(cls, data: pa.PolarsData) -> pl.LazyFrame:
        side = pl.col("is_target").cast(pl.Int8)
        return data.lazyframe.select(pl.struct(ITEM).is_first_distinct() & (side == side.cum_min()))


class Users(Schema):
    """Each user with training rows stands once."""

    user_id: str = pa.Field(unique=True)


def describe_items(events: pl.DataFrame) -> pl.DataFrame:
    """Each item's commonest position and category, from its training rows where it has any."""
    facts = (*ITEM, "is_target", "latitude", "longitude", "category")
    kinds = events.lazy().group_by(*facts, trains=pl.col("part") == "train").len()
    tallies = kinds.collect(engine="streaming")
    items = tallies.select(*ITEM, "is_target").unique()
    for columns in (["latitude", "longitude"], ["category"]):
        votes = (
            tallies.drop_nulls(columns)
            .group_by(*ITEM, *columns, "trains")
            .agg(pl.sum("len"))
            .sort("trains", "len", *columns, descending=True)
            .unique(ITEM, keep="first")
        )
        items = items.join(votes.select(*ITEM, *columns), on=ITEM, how="left", nulls_equal=True)
    if "cold" in events and (events["cold"] == "item").any():
        cold = events.drop_nulls("cold").select("item_id", "part").unique()
        items = items.join(cold, on="item_id", how="left")
        items = items.with_columns(pl.col("part").fill_null("train"))
    return items.sort(~pl.col("is_target"), *ITEM)


def load_log(splits: Result, content: Result | None = None) -> Log:
    """Load a stored split as a `Log`, with the content features that `content` holds, if any."""
    return load_histories(splits, content)[0]


def load_histories(splits: Result, content: Result | None = None) -> tuple[Log, pl.Series]:
    """Like `load_log`, but also return the user id of each history."""
    id_map = IdMap.read(splits)
    log, ids = id_map.log(splits.table("splits"), repeats=splits.facts["repeats"])
    log = replace(log, held_out=splits.facts["held_out"], item_part=id_map.item_parts())
    if content and content.has("content_features"):
        log = Content.read(content).added_to(log, ids)
    return log, ids


def _inputs(task: Task) -> object:
    settings = task.dataset.settings
    return [settings.split.changes(), settings.allows_repeats]


def _build(task: Task, folder: Path) -> Facts:
    settings = task.dataset.settings
    filtered = FILTERED_SEQUENCES.require(task)
    events = assign_parts(filtered.table("sequences"), settings.split, filtered.facts.get("cuts"))
    if settings.split.method == "column" and settings.is_ordered:
        require_parts_in_order(events, settings.columns.split)
    elif settings.split.method == "column":
        require_pairs_in_one_part(events)
    sizes = {part: int((events["part"] == part).sum()) for part in ("train", "valid", "test")}
    if not (sizes["train"] and sizes["test"]):
        raise NextstopError(
            f"The {settings.split.method} split of {task.dataset.name} has {sizes['train']:,} "
            f"training and {sizes['test']:,} test events, and needs both. Change split.method or "
            "split.ratios, or raise filter.min_length."
        )
    if settings.held_out.startswith("cold") and not events["cold"].count():
        side = settings.held_out.removeprefix("cold-")
        raise NextstopError(f"{task.dataset.name} has too few {side} to hold any out.")
    users = events.select(pl.col("user_id").filter(part="train").unique(maintain_order=True))
    items, kinds = describe_items(events), settings.behaviour_kinds
    id_map = IdMap(items, users, vocabulary(events, kinds) if kinds else None)
    id_map.write(folder)
    sizes["unplaced_items"] = len(id_map.unplaced())
    sizes["target_items"] = len(items.filter("is_target"))
    if settings.domains:
        sizes["source_items"] = len(items) - sizes["target_items"]
    sizes["history"] = int((events["part"] == "history").sum())
    rows = events.drop("latitude", "longitude", "category")
    rows = rows.with_columns(global_time=settings.split.cuts_all_at_once)
    rows.write_parquet(folder / "splits.parquet", compression="lz4")
    rules = {"repeats": settings.allows_repeats, "held_out": settings.held_out}
    return {"method": settings.split.method, "ordered": settings.is_ordered, **sizes, **rules}


ID_MAP_CHECKS = (Check("items", "items", Items), Check("users", "users", Users))

SPLITS = Stage(
    name="splits",
    description="Training, validation and test events, and the catalogue of items.",
    version=1,
    upstream=(FILTERED_SEQUENCES,),
    inputs=_inputs,
    build=_build,
    checks=(
        Check("splits", "splits", Splits),
        Check("no_leakage", "splits", NoLeakage),
        Check("dealt_apart", "splits", AssignedApart),
        Check("no_future_source", "splits", NoFutureSource),
        Check("scored_targets", "splits", ScoredTargets),
        *ID_MAP_CHECKS,
    ),
    previews=("splits", "items"),
)
