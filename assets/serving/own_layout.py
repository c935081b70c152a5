"""Reads a history in nextstop's own layout: that of the view `events`, and of an export's."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from ...models import NextstopError
from ..settings import Behaviours, Columns, DatasetSettings, Domains, Time
from ..sources import File, count_named, hour_of_week, open_source, parse_times
from ..store import IdMap

_OWN = ["user_id", "item_id", "timestamp", "order", "latitude", "longitude", "domain", "rating"]
_OWN += ["behaviours", "hour_of_week"]
# Parquet's list arrives as `a|b`, and CSV has it as `['a', 'b']`.
_BEHAVIOUR = r"[^\[\]|,' ](?:[^\[\]|,']*[^\[\]|,' ])?"
_WEEK = 168


def own_rows(path: Path, settings: DatasetSettings) -> pl.DataFrame | None:
    """The file's cells if it has that layout, and not the columns of the dataset's own files."""
    theirs = settings.columns.named()
    theirs = {r: c for r, c in theirs.items() if r not in ("latitude", "longitude", "category")}
    try:
        source = open_source(File(path), lambda header: count_named(header, _OWN))
    except NextstopError:  # the dataset's own settings may read it, or will say what is wrong
        return None
    found = {name: source.header.index(name) for name in _OWN if name in source.header}
    placed_by = (
        "timestamp" if settings.columns.time else "order" if settings.is_ordered else "item_id"
    )
    is_whole = {"timestamp", "order", "domain"} <= found.keys()
    has_theirs = count_named(source.header, theirs.values()) == len(theirs)
    if not {"user_id", "item_id", placed_by} <= found.keys() or (has_theirs and not is_whole):
        return None
    if settings.behaviour_kinds and "behaviours" not in found:
        return None
    return source.cells(found)


def as_plain_table(
    rows: pl.DataFrame, settings: DatasetSettings, id_map: IdMap
) -> tuple[pl.DataFrame, DatasetSettings]:
    """The rows with one behaviour each, and the settings that read them."""
    filled = {column.name for column in rows if column.count()}
    roles = {"user": "user_id", "item": "item_id"}
    roles |= {role: role for role in ("order", "rating") if role in filled}
    if settings.columns.time:
        roles["time"] = "timestamp"
    follows_position = settings.hour_follows_position and {"latitude", "longitude"} <= filled
    if follows_position:
        roles |= {"latitude": "latitude", "longitude": "longitude"}
    if "hour_of_week" in filled and "time" in roles:  # an export knows each event's local hour
        in_utc = hour_of_week(parse_times(rows["timestamp"], Time()))
        ahead = (rows["hour_of_week"].cast(pl.Int64, strict=False) - in_utc + 15) % _WEEK - 15
        rows, roles["utc_offset"] = rows.with_columns(utc_offset=ahead * 60), "utc_offset"
    domains, kinds = None, None
    if settings.domains and "domain" in filled:
        by_column = settings.domains.by == "column"
        domains = settings.domains if by_column else Domains(target=("target",))
        rows, roles["domain"] = rows.drop_nulls("domain"), "domain"
    if settings.behaviour_kinds:
        target, auxiliary = (tuple(id_map.behaviour_names(target=each)) for each in (True, False))
        kinds, roles["behaviour"] = Behaviours(target=target, auxiliary=auxiliary), "behaviours"
        names = pl.col("behaviours").str.extract_all(_BEHAVIOUR)
        rows = rows.with_columns(names).explode("behaviours").drop_nulls("behaviours")
    own = DatasetSettings(
        files=["history"],
        columns=Columns(**roles),  # type: ignore[arg-type]
        time=Time(zone=settings.time.zone, zone_by_position=follows_position or None),
        domains=domains,
        behaviours=kinds,
    )
    least = settings.filter.min_rating if "rating" in roles else None
    return rows, replace(own, filter=replace(own.filter, min_rating=least))
