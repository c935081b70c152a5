"""`splits`: the part that each event belongs to, and the catalogue."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import Log, NextstopError
from ..settings import DatasetSettings
from ..sources import (
    ITEM,
    PLACE,
    distinct_sets,
    in_batches,
    in_batches_of_users,
    length,
    row_counts,
    vocabulary,
    write_batches,
)
from ..store import PARTS, Check, Facts, IdMap, Result, Schema, Stage, Task
from .content import Content
from .cutting import assign_parts, in_batches_to_split, time_cuts
from .filtered_sequences import FILTERED_SEQUENCES, ORDERED_ACROSS, Ordered
from .leakage import (
    PARTS_APART_IN_TIME,
    AssignedApart,
    NoFutureSource,
    NoLeakage,
    ScoredTargets,
    in_batches_to_check,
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


def describe_items(events: pl.LazyFrame) -> pl.DataFrame:
    """Each item's commonest position and category, from its training rows where it has any."""
    facts = (*ITEM, "is_target", "latitude", "longitude", "category")
    tallies = row_counts(in_batches(events.select(*facts, trains=pl.col("part") == "train")))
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
    if "cold" in events.collect_schema() and length(events.filter(cold="item")):
        cold = events.drop_nulls("cold").select("item_id", "part").unique().collect()
        items = items.join(cold, on="item_id", how="left")
        items = items.with_columns(pl.col("part").fill_null("train"))
    return items.sort(~pl.col("is_target"), *ITEM)


def item_events(splits: Result) -> pl.DataFrame:
    """The number of `events` at each item."""
    with splits.reading("splits") as events:
        counts = row_counts(in_batches(events.select(ITEM)))
    return counts.select(*ITEM, events=pl.col("len").cast(pl.Int64)).sort(ITEM)


def load_log(splits: Result, content: Result | None = None) -> Log:
    """Load a stored split as a `Log`, with the content features that `content` holds, if any."""
    return load_histories(splits, content)[0]


def load_histories(splits: Result, content: Result | None = None) -> tuple[Log, pl.Series]:
    """Like `load_log`, but also return the user id of each history."""
    id_map, of_batches = IdMap.read(splits), []

    def logs(events: pl.LazyFrame) -> Iterator[Log]:
        for batch in in_batches_of_users(events):
            log, ids = id_map.log(batch, repeats=splits.facts["repeats"])
            of_batches.append(ids)
            yield log

    with splits.reading("splits") as events:
        log, ids = Log.end_to_end(logs(events)), pl.concat(of_batches)
    log = replace(log, held_out=splits.facts["held_out"], item_part=id_map.item_parts())
    if content and content.has("content_features"):
        log = Content.read(content).added_to(log, ids)
    return log, ids


def _inputs(task: Task) -> object:
    settings = task.dataset.settings
    return [settings.split.changes(), settings.allows_repeats]


def _write_parts(filtered: Result, settings: DatasetSettings, path: Path) -> pl.LazyFrame:
    """Write the events with their parts and without their places, a batch at a time."""
    sequences, split = filtered.scan("sequences").drop(PLACE), settings.split
    cuts = filtered.facts.get("cuts") or []
    if split.cuts_all_at_once and not cuts:
        cuts = time_cuts(sequences, split)
    has_validation = split.method == "column" and length(sequences.filter(split="valid")) > 0
    batches = (
        assign_parts(batch, split, cuts, has_validation=has_validation)
        for batch in in_batches_to_split(sequences, settings)
    )
    marked = (batch.with_columns(global_time=split.cuts_all_at_once) for batch in batches)
    return write_batches(path, marked)


def _build(task: Task, folder: Path) -> Facts:
    settings, filtered = task.dataset.settings, FILTERED_SEQUENCES.require(task)
    events = _write_parts(filtered, settings, folder / "splits.parquet")
    if settings.split.method == "column" and settings.is_ordered:
        require_parts_in_order(events, settings.columns.split)
    elif settings.split.method == "column":
        require_pairs_in_one_part(events.collect())
    sizes = dict.fromkeys(PARTS, 0) | dict(events.group_by("part").len().collect().rows())
    if not (sizes["train"] and sizes["test"]):
        raise NextstopError(
            f"The {settings.split.method} split of {task.dataset.name} has {sizes['train']:,} "
            f"training and {sizes['test']:,} test events, and needs both. Change split.method or "
            "split.ratios, or raise filter.min_length."
        )
    if settings.held_out.startswith("cold") and not length(events.drop_nulls("cold")):
        side = settings.held_out.removeprefix("cold-")
        raise NextstopError(f"{task.dataset.name} has too few {side} to hold any out.")
    users = events.filter(part="train").select("user_id").unique().sort("user_id").collect()
    placed = pl.concat([events, filtered.scan("sequences").select(PLACE)], how="horizontal")
    items, kinds = describe_items(placed), settings.behaviour_kinds
    id_map = IdMap(items, users, vocabulary(distinct_sets(events), kinds) if kinds else None)
    id_map.write(folder)
    sizes["unplaced_items"] = len(id_map.unplaced())
    sizes["target_items"] = len(items.filter("is_target"))
    if settings.domains:
        sizes["source_items"] = len(items) - sizes["target_items"]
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
        Check("splits", "splits", Splits, in_batches_to_check, ORDERED_ACROSS),
        Check("no_leakage", "splits", NoLeakage, in_batches_to_check, (PARTS_APART_IN_TIME,)),
        Check("dealt_apart", "splits", AssignedApart, in_batches_to_check),
        Check("no_future_source", "splits", NoFutureSource, in_batches_to_check),
        Check("scored_targets", "splits", ScoredTargets, in_batches_to_check),
        *ID_MAP_CHECKS,
    ),
    previews=("splits", "items"),
)
