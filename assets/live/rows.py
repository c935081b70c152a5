"""Turns live events into rows like those that a dataset's files have given."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..settings import DatasetSettings
from ..sources import (
    ITEM,
    assign_domains,
    distinct_sets,
    duplicates,
    hour_of_week,
    in_batches,
    mark_targets,
    summed_up,
    vocabulary,
    with_local_hours,
)
from .event import EventError, LiveEvent
from .rules import SIDE_NAMES, Rules, is_target

# An event without an order of its own gets this plus its Unix time in milliseconds. That puts it
# after the files' rows, and is the same number in every server and in every run.
AFTER_THE_FILES = 2.0**52

_POSITION = ("latitude", "longitude")
_SCHEMA = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "timestamp": pl.Datetime("us", "UTC"),
        "utc_offset": pl.Int64(),
        "latitude": pl.Float64(),
        "longitude": pl.Float64(),
        "category": pl.String(),
        "domain": pl.String(),
        "behaviours": pl.List(pl.String),
        "rating": pl.Float64(),
        "order": pl.Float64(),
    }
)


class LiveRows:
    """Makes rows that can be appended to `stored`, the table of a `raw_events`.

    Building one reads all of `stored` and keeps 8 bytes for each of its rows. A call then takes a
    time that depends only on its own events. Threads may share it.

    Args:
        places: The dataset's table of places, as `read_places` gives it.
    """

    def __init__(
        self, settings: DatasetSettings, stored: pl.LazyFrame, places: pl.DataFrame | None = None
    ) -> None:
        self._settings, self._places, self._schema = settings, places, stored.collect_schema()
        kinds = settings.behaviour_kinds if "behaviours" in self._schema else None
        names = vocabulary(distinct_sets(stored), kinds)["name"].to_list() if kinds else []
        self.rules = Rules(settings, names)
        domains = stored.select(pl.col("domain").unique().drop_nulls()).collect().to_series()
        self._spellings = {name.lower(): name for name in domains}
        self._held = np.sort(self._identities(stored))
        items = summed_up(
            in_batches(stored.select(*ITEM, "is_target", *_POSITION)), _latest_of_items
        )
        self._items = items.sort("item_id", "domain").rechunk()
        self._clocks = _own_clocks(stored, settings)

    def of(self, events: Sequence[LiveEvent]) -> pl.DataFrame:
        """The rows of `events` in their order, less those that `stored` or an earlier one holds.

        An event that the settings no longer allow is left out: see `problem`.
        """
        usable = [event for event in events if not self.problem(event)]
        if not usable:
            return pl.DataFrame(schema=self._schema)
        rows = pl.DataFrame(dict(zip(_SCHEMA, zip(*usable, strict=True), strict=True)), _SCHEMA)
        rows = self._with_places(rows)
        items = self._known_items(rows["item_id"])
        rows = self._with_behaviours(self._with_clock(self._with_domains(rows, items), items))
        absent = {name: pl.lit(None) for name in self._schema if name not in rows}
        rows = rows.with_columns(**absent).select(self._schema.names()).cast(self._schema)
        identities = self._identities(rows.lazy())
        is_held = np.searchsorted(self._held, identities, "right") > np.searchsorted(
            self._held, identities
        )
        return rows.filter(~(pl.Series(is_held) | duplicates(rows)))

    def problem(self, event: LiveEvent) -> str | None:
        """Why an event that was accepted cannot be used, as when the settings have changed."""
        try:
            self.rules.require_usable(event)
        except EventError as error:
            return f"{f'its {error.field}' if error.field else 'it'} {error.problem}"
        return None

    def _identities(self, rows: pl.LazyFrame) -> np.ndarray[tuple[int], np.dtype[np.uint64]]:
        """A hash of what makes two rows one event. An export may have dropped parts of a second."""
        when = pl.col("timestamp").dt.epoch("s") if self._settings.columns.time else pl.col("order")
        what = [pl.col("behaviours").list.join("\n")] if "behaviours" in self._schema else []
        hashes = rows.select(pl.struct("user_id", *ITEM, when, *what).hash())
        return hashes.collect().to_series().to_numpy()

    def _known_items(self, ids: pl.Series) -> pl.DataFrame:
        """The rows of `_items` with these ids, in any domain."""
        wanted, known = ids.unique(), self._items["item_id"]
        ends = (known.search_sorted(wanted, side) for side in ("left", "right"))
        return self._items[[row for span in zip(*ends, strict=True) for row in range(*span)]]

    def _with_places(self, rows: pl.DataFrame) -> pl.DataFrame:
        """As for the files, the table of places wins, and a column that is not set stays empty."""
        if self._places is not None:
            rows = rows.update(self._places.rename({"id": "item_id"}), on="item_id")
        columns = self._settings.columns
        unset = (name for name in (*_POSITION, "category") if not getattr(columns, name))
        return rows.with_columns(pl.lit(None, _SCHEMA[name]).alias(name) for name in unset)

    def _with_domains(self, rows: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
        domains = self._settings.domains
        if domains is None:
            return rows.with_columns(domain=pl.lit(None, pl.String), is_target=True)
        if domains.by != "category":
            sides = pl.Series([is_target(name, domains) for name in rows["domain"]])
            return rows.with_columns(pl.col("domain").replace(self._spellings), is_target=sides)
        # A known item stays in its domain, whatever category the event gives it.
        known = items.select("item_id", "is_target").unique("item_id")
        rows = assign_domains(rows, self._settings).update(known, "item_id", include_nulls=True)
        return rows.with_columns(
            domain=pl.col("is_target").replace_strict(SIDE_NAMES, default=None)
        )

    def _with_clock(self, rows: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
        """Set `order`, `timestamp` and `hour_of_week` as the files' rows have them."""
        settings, time = self._settings, pl.col("timestamp")
        own = pl.col("order") if settings.columns.order else pl.lit(None, pl.Float64)
        if settings.columns.order or settings.row_order:
            own = own.fill_null(AFTER_THE_FILES + time.dt.epoch("ms"))
        rows = rows.with_columns(order=own)
        if not settings.columns.time:
            return rows.drop("timestamp").with_columns(timestamp=pl.lit(None, _SCHEMA["timestamp"]))
        hours = hour_of_week(rows["timestamp"].dt.convert_time_zone(settings.time.zone))
        if settings.hour_follows_position:
            return with_local_hours(rows.with_columns(hour_of_week=hours), items)
        if self._clocks is None:
            return rows.with_columns(hour_of_week=hours)
        return _with_own_clocks(rows, items, *self._clocks)

    def _with_behaviours(self, rows: pl.DataFrame) -> pl.DataFrame:
        if (kinds := self._settings.behaviour_kinds) is None:
            return rows
        counted = pl.col("behaviours").list.filter(~pl.element().is_in(list(kinds.ignore)))
        return mark_targets(rows.with_columns(counted), kinds)


def _latest_of_items(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Each item's last `is_target`, and its last known position."""
    known = pl.col(_POSITION).filter(pl.col("latitude").is_not_null())
    return rows.group_by(ITEM).agg(pl.last("is_target"), known.last())


def _own_clocks(
    stored: pl.LazyFrame, settings: DatasetSettings
) -> tuple[dict[str, int], int] | None:
    """Each user's latest offset from UTC and the commonest, in whole hours.

    It is None if the rows have no offsets of their own, so that `time.zone` gives every hour.
    """
    if settings.hour_follows_position or not settings.columns.time:
        return None
    times, hours = pl.col("timestamp"), pl.col("hour_of_week")
    in_zone = hour_of_week(times.dt.convert_time_zone(settings.time.zone))
    one_clock = stored.select(is_kept=(hours == in_zone).all(), events=times.count())
    on_one_clock, events = one_clock.collect().row(0)
    if not events or (on_one_clock and not settings.columns.utc_offset):
        return None
    offsets = stored.select("user_id", times, offset=(hours - hour_of_week(times)) % 168)
    latest = summed_up(
        in_batches(offsets),
        lambda rows: rows.group_by("user_id").agg(times.max(), pl.col("offset").max_by(times)),
    )
    votes = offsets.group_by("offset").len().sort("len", "offset", descending=[True, False])
    return dict(latest.drop("timestamp").iter_rows()), votes.collect()["offset"][0]


def _with_own_clocks(
    rows: pl.DataFrame, items: pl.DataFrame, latest: dict[str, int], commonest: int
) -> pl.DataFrame:
    """The local hour by the event's offset, else by the zone of its place, else by its user's."""
    times = rows["timestamp"]
    stated = hour_of_week(rows.select(times + pl.duration(minutes="utc_offset")).to_series())
    if stated.has_nulls():
        usual = pl.Series([latest.get(user, commonest) for user in rows["user_id"]])
        rows = rows.with_columns(hour_of_week=(hour_of_week(times) + usual) % 168)
        stated = stated.fill_null(with_local_hours(rows, items)["hour_of_week"])
    return rows.with_columns(hour_of_week=stated)
