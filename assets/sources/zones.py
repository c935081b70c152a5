"""Finds each event's local hour from the time zone of its position."""

import polars as pl

from ..settings import DatasetSettings
from .batches import spread_sample
from .clock import hour_of_week
from .domains import ITEM

_POSITION = ("latitude", "longitude")
# Logs write 0, 0 for a position that they do not know. It is null where either is missing.
_IS_KNOWN = pl.col("latitude").abs() + pl.col("longitude").abs() > 0
_DEGREES_AN_HOUR = 15
_SEVERAL_HOURS = 2
# The share of events at either end, east and west, that may be mistakes or holidays.
_OUTLYING = 0.01


def with_local_hours(events: pl.DataFrame, items: pl.DataFrame | None = None) -> pl.DataFrame:
    """Set `hour_of_week` to what the clocks showed at each event's position.

    An event without a position takes its item's: that in `items`, or by default the commonest
    among the events. Where the item has none either, the event keeps the hour that it has.
    """
    zones = _zones(_positions(events, items))
    rows = events.select("timestamp", zone=zones).with_row_index().drop_nulls("zone")
    hours = events["hour_of_week"].clone()
    for (zone,), group in rows.group_by("zone"):
        hours.scatter(group["index"], hour_of_week(group["timestamp"].dt.convert_time_zone(zone)))
    return events.with_columns(hours)


def usual_positions(events: pl.LazyFrame) -> pl.DataFrame:
    """The commonest position of each item that also has an event without one."""
    rows = events.select(*ITEM, pl.when(_IS_KNOWN).then(pl.col(_POSITION)))
    lacking = rows.filter(pl.col("latitude").is_null()).select(ITEM).unique().collect()
    theirs = rows.drop_nulls(_POSITION).join(lacking.lazy(), ITEM, "semi", nulls_equal=True)
    votes = theirs.group_by(pl.all()).len().collect()
    return votes.sort("len", *_POSITION, descending=True).unique(ITEM, keep="first")


def one_clock_warnings(stored: pl.LazyFrame, settings: DatasetSettings) -> list[str]:
    """A warning if the events lie hours apart, and yet one clock gives all their local hours."""
    columns, time = settings.columns, settings.time
    if not columns.time or columns.utc_offset or time.zone_by_position is not None:
        return []
    events = spread_sample(stored.select(*_POSITION, "timestamp", "hour_of_week"))
    if (apart := _hours_apart(events)) < _SEVERAL_HOURS:
        return []
    in_zone = hour_of_week(events["timestamp"].dt.convert_time_zone(time.zone))
    if ((events["hour_of_week"] - in_zone) % 24).n_unique() > 1:  # the times have their own offsets
        return []
    return [
        f"The positions span {apart:.0f} hours of longitude, but one time zone gives the local "
        "hour of them all. Set time.zone_by_position = true to use the zone of each position, or "
        "false if the hours are right as they are."
    ]


def _positions(events: pl.DataFrame, items: pl.DataFrame | None) -> pl.DataFrame:
    """Each event's position, or its item's if the event has none."""
    rows = events.select(*ITEM, pl.when(_IS_KNOWN).then(pl.col(_POSITION)))
    if not rows["latitude"].has_nulls():
        return rows.select(_POSITION)
    if items is None:
        items = usual_positions(events.lazy())
    usual = items.filter(_IS_KNOWN).select(*ITEM, *_POSITION)
    both = rows.join(usual, ITEM, "left", nulls_equal=True, maintain_order="left")
    return both.select(pl.coalesce(name, f"{name}_right") for name in _POSITION)


def _zones(positions: pl.DataFrame) -> pl.Series:
    """The IANA name of the zone at each position, or null. Each distinct one is looked up once."""
    from tzfpy import get_tz  # only this setting needs the zones' borders

    distinct = positions.drop_nulls().unique()
    names = [get_tz(longitude, latitude) or None for latitude, longitude in distinct.iter_rows()]
    known = distinct.with_columns(zone=pl.Series(names, dtype=pl.String))
    return positions.join(known, _POSITION, "left", maintain_order="left")["zone"]


def _hours_apart(events: pl.DataFrame) -> float:
    """The hours of longitude that the events span. Here 179° and -179° are neighbours."""
    longitude = pl.col("longitude")
    east = (longitude - longitude.quantile(0.5, "lower") + 180) % 360
    degrees = east.quantile(1 - _OUTLYING) - east.quantile(_OUTLYING)
    span: float | None = events.select(_POSITION).filter(_IS_KNOWN).select(degrees).item()
    return (span or 0) / _DEGREES_AN_HOUR
