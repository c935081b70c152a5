"""`splits`: the part that each event belongs to, and the catalogue."""

from dataclasses import replace
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import Log, NextstopError
from ..checks import Check, Schema
from ..content import Content
from ..frames import repeated
from ..numbering import PARTS, Numbering
from ..reading.behaviours import vocabulary
from ..reading.domains import ITEM
from ..reading.events import EVENT
from ..settings.sections import DEALT, Split
from ..stage import Stage, Task
from ..store import Facts, Result
from .dealing import DealtApart, carved_at_random, deal, past_training, share_ends
from .filtered_sequences import FILTERED_SEQUENCES, MOMENT, Ordered
from .raw_events import Located

_ORDER = pl.col("part").replace_strict(PARTS, default=None)
_SCORED_OR_LEARNT = pl.col("part") != "history"
_SCORED = pl.col("part").is_in(["valid", "test"])
# What recommendations are for: the target domain's events, with a target behaviour if any is named.
_WANTED = pl.all_horizontal(pl.col("^(is|has)_target$"))


class Splits(Ordered):
    """Each event stands once, in one known part."""

    part: str = pa.Field(isin=list(PARTS))
    global_time: bool
    cold: str | None = pa.Field(isin=["item", "user"], nullable=True)  # only for sets of targets


class NoLeakage(pa.DataFrameModel):
    """Unless dealt at random, the parts are in order: across all users, if cut by time."""

    part: str

    @pa.dataframe_check(error="each user's parts in the order train, valid, test")
    def parts_in_order(cls, data: pa.PolarsData) -> pl.LazyFrame:
        in_order = "cold" not in data.lazyframe.collect_schema()
        order = pl.when(_SCORED_OR_LEARNT & in_order).then(_ORDER)
        return data.lazyframe.select((order == order.cum_max()).fill_null(True).over("user_id"))

    @pa.dataframe_check(error="no event in two parts")
    def parts_disjoint(cls, data: pa.PolarsData) -> pl.LazyFrame:
        rows = data.lazyframe.collect()
        return (repeated(rows, EVENT) == repeated(rows, [*EVENT, "part"])).to_frame().lazy()

    @pa.dataframe_check(error="under global-time, each part ends before the next begins")
    def parts_apart_in_time(cls, data: pa.PolarsData) -> pl.LazyFrame:
        time = pl.col("timestamp")
        spans = data.lazyframe.filter("global_time", _SCORED_OR_LEARNT).group_by(order=_ORDER)
        spans_in_order = spans.agg(first=time.min(), last=time.max()).sort("order")
        return spans_in_order.select((pl.col("first") > pl.col("last").shift()).all())


class NoFutureSource(pa.DataFrameModel):
    """No source event is learnt from once its user's held-out events have begun, or is scored."""

    part: str

    @pa.dataframe_check(error="no source event in training after its user's first held-out event")
    def source_trains_before(cls, data: pa.PolarsData) -> pl.LazyFrame:
        held_out, moment = pl.col("part") != "train", pl.col("moment")
        cut = moment.filter(held_out).min().over("user_id")
        sound = pl.col("is_target") | held_out | (moment <= cut).fill_null(True)
        return data.lazyframe.with_columns(moment=MOMENT).select(sound)

    @pa.dataframe_check(error="no source event that is scored")
    def source_is_history(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return data.lazyframe.select(pl.col("is_target") | ~_SCORED)


class ScoredTargets(pa.DataFrameModel):
    """Held-out events are scored if and only if they are what recommendations are for."""

    part: str

    @pa.dataframe_check(error="a target behaviour in every scored event")
    def scored_are_wanted(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return data.lazyframe.select(_WANTED | ~_SCORED)

    @pa.dataframe_check(error="no history event that should have been scored")
    def wanted_are_scored(cls, data: pa.PolarsData) -> pl.LazyFrame:
        by_the_file = pl.any_horizontal(False, pl.col("^split$") == "history")
        return data.lazyframe.select(_SCORED_OR_LEARNT | ~_WANTED | by_the_file)


class Items(Located):
    """Each item stands once, on the globe, and the target's come first."""

    item_id: str
    domain: str = pa.Field(nullable=True)
    is_target: bool
    part: str | None = pa.Field(isin=list(PARTS))  # only if items are dealt: `train` is warm

    @pa.dataframe_check(error="each item once, the target's first")
    def numbered(cls, data: pa.PolarsData) -> pl.LazyFrame:
        side = pl.col("is_target").cast(pl.Int8)
        return data.lazyframe.select(pl.struct(ITEM).is_first_distinct() & (side == side.cum_min()))


class Users(Schema):
    """Each user with training rows stands once."""

    user_id: str = pa.Field(unique=True)


def assign_parts(sequences: pl.DataFrame, split: Split) -> pl.DataFrame:
    """Add `part` to events that are in order and have a `position`.

    Two domains are cut as one timeline. Past the first cut, source events and those without a
    target behaviour are only `history`.
    """
    if split.method in DEALT:
        return deal(sequences, split)
    if split.method == "column":
        return _as_given(sequences, split)
    ends = share_ends(split)
    place, length = pl.col("position"), pl.len().over("user_id").cast(pl.Int64)
    target = _WANTED
    if split.method == "global-time":
        times = sequences["timestamp"].sort()
        held_out = [
            pl.col("timestamp") >= times[min(int(len(times) * end), len(times) - 1)] for end in ends
        ]
    elif split.method == "leave-one-out":
        so_far, total = (
            count.cast(pl.Int64).over("user_id") for count in (target.cum_sum(), target.sum())
        )
        held_out = [(total >= 3) & (so_far > total - last) for last in (2, 1)]
    else:
        held_out = [place >= length * end.numerator // end.denominator for end in ends]
    part = pl.when(~held_out[0]).then(pl.lit("train")).when(~target).then(pl.lit("history"))
    return sequences.with_columns(
        part=part.when(held_out[1]).then(pl.lit("test")).otherwise(pl.lit("valid"))
    )


def _as_given(sequences: pl.DataFrame, split: Split) -> pl.DataFrame:
    """The files' own parts. If they have no validation, it is carved from each user's training."""
    events, column = sequences.with_columns(part="split"), pl.col("part")
    ordered = events["timestamp"].count() or events["order"].count()
    carves = not (events["split"] == "valid").any()
    if not ordered:
        events = events.with_columns(cold=pl.lit(None, pl.String))
        return carved_at_random(events, split) if carves else events
    if carves:
        late = (column == "train") & past_training(split).over("user_id", "split")
        events = events.with_columns(part=pl.when(late).then(pl.lit("valid")).otherwise(column))
    stays = (column == "train") | _WANTED
    return events.with_columns(part=pl.when(stays).then(column).otherwise(pl.lit("history")))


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
        items = items.join(cold, on="item_id", how="left").with_columns(
            pl.col("part").fill_null("train")
        )
    return items.sort(~pl.col("is_target"), *ITEM)


def load_log(splits: Result, content: Result | None = None) -> Log:
    """A stored split as the library's arrays, with the features of `content` if that is given."""
    return load_histories(splits, content)[0]


def load_histories(splits: Result, content: Result | None = None) -> tuple[Log, pl.Series]:
    """`load_log`, and the user id of each history."""
    numbering = Numbering.read(splits)
    log, ids = numbering.log(splits.table("splits"), repeats=splits.facts["repeats"])
    log = replace(log, held_out=splits.facts["held_out"], item_part=numbering.item_parts())
    return Content.read(content).added_to(log, ids) if content else log, ids


def _inputs(task: Task) -> object:
    settings = task.dataset.settings
    return [settings.split.model_dump(exclude_defaults=True), settings.allows_repeats]


def _require_parts_in_order(events: pl.DataFrame, column: str | None) -> None:
    order = pl.when(_SCORED_OR_LEARNT).then(_ORDER)
    if len(late := events.filter((order < order.cum_max()).over("user_id"))):
        user, item, part = late.select("user_id", "item_id", "part").row(0)
        raise NextstopError(
            f"The column {column!r} puts {len(late):,} event(s) in an earlier part than one before "
            f"them, such as user {user!r} at {item!r} in {part}. A model would see the future: "
            "mend the column, or choose another split.method."
        )


def _require_pairs_in_one_part(events: pl.DataFrame) -> None:
    if len(twice := events.filter(pl.n_unique("split").over("user_id", "item_id") > 1)):
        user, item = twice.select("user_id", "item_id").row(0)
        parts = " and ".join(twice.filter(user_id=user, item_id=item)["split"].sort())
        raise NextstopError(
            f"{len(twice):,} rows put a user's item in two parts, such as user {user!r} with "
            f"{item!r} in {parts}. A model would be tested on what it has learnt: mend the files, "
            "or choose another split.method."
        )


def _build(task: Task, folder: Path) -> Facts:
    settings = task.dataset.settings
    events = assign_parts(FILTERED_SEQUENCES.require(task).table("sequences"), settings.split)
    if settings.split.method == "column" and settings.is_ordered:
        _require_parts_in_order(events, settings.columns.split)
    elif settings.split.method == "column":
        _require_pairs_in_one_part(events)
    sizes = {part: int((events["part"] == part).sum()) for part in ("train", "valid", "test")}
    if not (sizes["train"] and sizes["test"]):
        raise NextstopError(
            f"The {settings.split.method} split of {task.dataset.name} has {sizes['train']:,} "
            f"training and {sizes['test']:,} test events, and needs both. Change split.method or "
            "split.ratios, or raise filter.min_length."
        )
    if settings.held_out.startswith("cold") and not events["cold"].count():
        raise NextstopError(
            f"{task.dataset.name} has too few {settings.held_out[5:]} to hold any out."
        )
    users = events.select(pl.col("user_id").filter(part="train").unique(maintain_order=True))
    items, kinds = describe_items(events), settings.behaviour_kinds
    Numbering(items, users, vocabulary(events, kinds) if kinds else None).write(folder)
    sizes["target_items"] = len(items.filter("is_target"))
    if settings.domains:
        sizes["source_items"] = len(items) - sizes["target_items"]
    sizes["history"] = int((events["part"] == "history").sum())
    rows = events.drop("latitude", "longitude", "category")
    rows.with_columns(global_time=settings.split.method == "global-time").write_parquet(
        folder / "splits.parquet", compression="lz4"
    )
    rules = {"repeats": settings.allows_repeats, "held_out": settings.held_out}
    return {"method": settings.split.method, "ordered": settings.is_ordered, **sizes, **rules}


NUMBERING_CHECKS = (Check("items", "items", Items), Check("users", "users", Users))

SPLITS = Stage(
    name="splits",
    description="Training, validation and test events, and the catalogue of items.",
    version=3,
    upstream=(FILTERED_SEQUENCES,),
    inputs=_inputs,
    build=_build,
    checks=(
        Check("splits", "splits", Splits),
        Check("no_leakage", "splits", NoLeakage),
        Check("dealt_apart", "splits", DealtApart),
        Check("no_future_source", "splits", NoFutureSource),
        Check("scored_targets", "splits", ScoredTargets),
        *NUMBERING_CHECKS,
    ),
    previews=("splits", "items"),
)
