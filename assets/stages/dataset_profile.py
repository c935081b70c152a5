"""`dataset_profile`: what a reader should know of the data before trusting a metric."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandera.polars as pa
import polars as pl
import torch

from ...models import Log
from ...models.data import Ints, distance_km
from ..sources import ITEM, in_batches_of_users
from ..store import Check, Facts, IdMap, Schema, Stage, Task, rule
from .corrections import UNKNOWN_POSITIONS, lacks_some_positions
from .filtered_sequences import FILTERED_SEQUENCES
from .raw_events import RAW_EVENTS
from .splits import SPLITS, Items, item_events

_BIN_KM, _BINS = 5, 9
_FEW_COLD = 200  # fewer cold items than this, if all tied, share a rank within 100
_FEW_KEPT = 0.2
_MANY_TIES = 0.1


class Places(Items):
    """Each item stands once, with its number of events."""

    events: int = pa.Field(gt=0)


class Distances(Schema):
    """The shares of consecutive check-ins by their distance add up to 1."""

    km: str = pa.Field(unique=True)
    pairs: int = pa.Field(ge=0)
    share: float = pa.Field(ge=0, le=1)

    whole = rule("shares that add up to 1", (pl.len() == 0) | ((pl.sum("share") - 1).abs() < 1e-9))


def consecutive_distances(logs: Iterable[Log]) -> pl.DataFrame:
    """Count consecutive check-ins by their distance: 0, nine bins of 5 km, and beyond."""
    schema = {"km": pl.String, "pairs": pl.Int64, "share": pl.Float64}
    pairs = np.sum([_binned_distances(log) for log in logs], axis=0)
    if not pairs.any():
        return pl.DataFrame(schema=schema)
    edges = range(0, _BINS * _BIN_KM, _BIN_KM)
    labels = ["0", *(f"{low}–{low + _BIN_KM}" for low in edges), f"{_BINS * _BIN_KM}+"]
    return pl.DataFrame([labels, pairs, pairs / pairs.sum()], schema=schema, orient="col")


def _binned_distances(log: Log) -> Ints:
    if not (log.ordered and (places := log.facets.places)):
        return np.zeros(_BINS + 2, np.int64)
    placed = places.known[log.item]
    first = np.flatnonzero((np.diff(log.sequence) == 0) & placed[:-1] & placed[1:])
    points, items = log.catalogue.points(), torch.tensor(log.item)
    km = distance_km(points[items[first]], points[items[first + 1]]).numpy()
    bins = np.where(km == 0, 0, 1 + np.minimum(km // _BIN_KM, _BINS).astype(int))
    return np.bincount(bins, minlength=_BINS + 2)


def _summary(events: pl.LazyFrame, *, ordered: bool) -> Facts:
    """The span of the events, and the shares of repeat visits and of ties in time."""
    time, is_test = pl.col("timestamp"), pl.col("part") == "test"
    revisit = ~pl.struct("user_id", *ITEM).is_first_distinct()
    same_moment = [pl.col(c).eq_missing(pl.col(c).shift()) for c in ("timestamp", "order")]
    sums = pl.concat(
        batch.select(
            first=time.min(),
            last=time.max(),
            events=pl.len(),
            tests=is_test.sum(),
            repeats=(revisit & is_test).sum(),
            ties=pl.all_horizontal(ordered, pl.col("position") > 0, *same_moment).sum(),
            targets=pl.sum("is_target"),
        )
        for batch in in_batches_of_users(events)
    )
    return sums.select(
        first=pl.min("first").dt.to_string("%Y-%m-%d"),
        last=pl.max("last").dt.to_string("%Y-%m-%d"),
        repeat_share=pl.sum("repeats") / pl.sum("tests"),
        tied_share=pl.sum("ties") / pl.sum("events"),
        target_events=pl.sum("targets"),
    ).row(0, named=True)


def _warnings(facts: Facts, read: Facts) -> list[str]:
    warnings = [
        f"The filter keeps only {facts[what]:,} of {read[what]:,} {what}. Results say little about "
        "the rest; lower filter.min_length or filter.core to keep more."
        for what in ("users", "events")
        if facts[what] < _FEW_KEPT * read[what]
    ][:1]
    if facts["tied_share"] > _MANY_TIES:
        warnings.append(
            f"{facts['tied_share']:.0%} of events have the same time as the user's event before, "
            "so their order is the file's."
        )
    if facts.get("shared_users", facts["users"]) < _FEW_KEPT * facts["users"]:
        warnings.append(
            f"Only {facts['shared_users']:,} of {facts['users']:,} users have events in both "
            "domains, so little can carry over. Users are matched by id."
        )
    if facts.get("cold_items", _FEW_COLD) < _FEW_COLD:
        warnings.append(
            f"A held-out part has only {facts['cold_items']:,} cold items. Among so few, a model "
            "that scores all alike has a cold Recall@100 of 1, and may be named the winner. "
            "Compare the cold slice at lower cutoffs, or raise its shares in split.ratios."
        )
    return warnings


def _build(task: Task, folder: Path) -> Facts:
    splits = SPLITS.require(task)
    events, id_map = splits.scan("splits"), IdMap.read(splits)
    sizes = item_events(splits)
    items = id_map.items.join(sizes, on=ITEM, nulls_equal=True, maintain_order="left")
    items.write_parquet(folder / "places.parquet")
    logs = (id_map.log(batch, repeats=True)[0] for batch in in_batches_of_users(events))
    consecutive_distances(logs).write_parquet(folder / "distances.parquet")
    summary = _summary(events, ordered=splits.facts["ordered"])
    facts = FILTERED_SEQUENCES.require(task).facts | summary
    if "part" in items:
        cold = items.filter(pl.col("part") != "train").group_by("part").len()
        facts["cold_items"] = cold["len"].min()
    read = RAW_EVENTS.require(task).facts
    warnings = read["warnings"] + _warnings(facts, read)
    if len(unplaced := id_map.unplaced()):
        warnings.append(
            f"{len(unplaced):,} of {len(items):,} items, such as {unplaced[0]!r}, have no "
            "position. Models take each to be a typical distance from all other places."
        )
    return facts | {"warnings": warnings}


DATASET_PROFILE = Stage(
    name="dataset_profile",
    description="Sizes, the share of repeat visits, the places, and distances between check-ins.",
    version=1,
    upstream=(SPLITS,),
    inputs=lambda task: UNKNOWN_POSITIONS if lacks_some_positions(task) else None,
    build=_build,
    checks=(Check("places", "places", Places), Check("distances", "distances", Distances)),
    previews=("distances",),
)
