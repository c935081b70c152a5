"""Reads histories that a caller supplies, so that they match a trained model's items."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import polars as pl

from ...models import NextstopError, SettingError
from ..settings import Behaviours, DatasetSettings, Split
from ..sources import (
    ITEM,
    PLACE,
    Frame,
    called,
    find_files,
    is_frame,
    names_target,
    read_events,
    with_local_hours,
    write_frame,
)
from ..store import IdMap
from .engine import Engine
from .histories import NO_EVENTS, Events, histories_of, joined
from .own_layout import as_plain_table, own_rows
from .records import Record, with_records

History = str | Path | Frame | pl.LazyFrame | Sequence[Record]

_FEW_ROWS = 2000
_ISO_WITH_ZONE = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)$"


class Supplied:
    """A caller's history. Its records need no `user_id` if the call names one user.

    Attributes:
        users: Everyone in it.
    """

    def __init__(self, history: History, engine: Engine, named: list[str] | None) -> None:
        self._engine, self._records = engine, defaultdict[str, list[Record]](list)
        self._table: Mapping[str, Events] = {}
        self._lost = list[str]()
        if isinstance(history, pl.DataFrame):
            history = _as_records(history, engine.settings) or history
        if isinstance(history, str | Path) or is_frame(history):
            self._read_table(history, named)
        else:
            self._group(cast(Sequence[Record], history), named)
        self.users = [*self._table, *self._records]

    def added_to(self, stored: Mapping[str, Events], warnings: list[str]) -> dict[str, Events]:
        """Each of its users' `stored` events, with the supplied ones."""
        engine, found, lost = self._engine, dict(self._table), list(self._lost)
        for user in found.keys() & stored.keys():
            found[user] = joined(
                stored[user], _after(stored[user], found[user], engine.settings), engine.settings
            )
        for user, records in self._records.items():
            found[user], unknown = with_records(engine, stored.get(user, NO_EVENTS), records)
            lost += unknown
        warnings += passed_over(lost)
        return found

    def _read_table(self, table: History, named: list[str] | None) -> None:
        id_map, settings = self._engine.known.id_map, self._engine.settings
        rows = read_history(table, settings, id_map)
        self._table = histories_of([rows.with_columns(sent=True)], id_map, settings)
        theirs = rows if named is None else rows.filter(pl.col("user_id").is_in(named))
        self._lost = theirs.join(id_map.items, ITEM, "anti", nulls_equal=True)["item_id"].to_list()

    def _group(self, records: Sequence[Record], named: list[str] | None) -> None:
        sole = named[0] if named and len(named) == 1 else None
        wanted = None if named is None else set(named)
        for number, record in enumerate(records):
            user = record.get("user_id", sole) if isinstance(record, Mapping) else None
            if user is None:
                raise SettingError(
                    f"history[{number}] should be a dict with user_id, item_id and timestamp."
                )
            if not (user := str(user).strip()):
                raise SettingError(f"history[{number}] has an empty user_id.")
            if wanted is None or user in wanted:
                self._records[user].append(record)


def passed_over(items: list[str]) -> list[str]:
    """The warning for a history's events at these unknown items, if there are any."""
    return [
        f"{len(items):,} event(s) of the history are at items that the model does not know, such "
        f"as {item!r}, and were passed over."
        for item in items[:1]
    ]


def _as_records(frame: pl.DataFrame, settings: DatasetSettings) -> list[dict[str, Any]] | None:
    """The rows of a small frame whose ids and times are so plain that nothing must be guessed."""
    columns = settings.columns
    roles = columns.named().keys() - {*PLACE, "split"}
    names = {"user_id": columns.user, "item_id": columns.item, "timestamp": columns.time}
    if roles != {"user", "item", "time"} or settings.domains or settings.hour_follows_position:
        return None
    if len(frame) > _FEW_ROWS or not set(names.values()) <= set(frame.columns):
        return None
    *ids, times = cells = [frame[str(column)].alias(name) for name, column in names.items()]
    if times.dtype == pl.String:
        is_plain = not settings.time.format and times.str.contains(_ISO_WITH_ZONE).all()
    else:
        is_plain = isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is not None
    is_plain &= all(each.dtype == pl.String or each.dtype.is_integer() for each in ids)
    is_plain &= not any(each.has_nulls() for each in cells)
    return pl.DataFrame(cells).to_dicts() if is_plain else None


def _after(stored: Events, later: Events, settings: DatasetSettings) -> Events:
    """Where only the order of a file's rows places events, a second file follows the first."""
    if not settings.row_order:
        return later
    later = later.copy()
    later["order"] += stored["order"].max(initial=0) + 1
    return later


def read_history(history: History, settings: DatasetSettings, id_map: IdMap) -> pl.DataFrame:
    """Read a file or a frame of events, and give each the `domain` that `id_map` has for its item.

    The model knows each item's position and category, so a history need not repeat them. If it has
    positions, they serve only to find the local hour.
    """
    with TemporaryDirectory() as folder, called(file := Path(folder, "a.parquet"), "`history`"):
        reading = settings
        if isinstance(history, str | Path):
            files = find_files([str(history)], Path.cwd())
        else:
            write_frame(cast(Frame, history), file, "history")
            files, reading = [file], replace(settings, layout="table")
        if len(files) == 1 and (rows := own_rows(files[0], settings)) is not None:
            rows, reading = as_plain_table(rows, settings, id_map)
            rows.write_parquet(file)
            files = [file]
        events = in_domains_of(id_map, _read_files(files, reading, id_map))
    return with_local_hours(events, id_map.items) if settings.hour_follows_position else events


def _read_files(files: list[Path], settings: DatasetSettings, id_map: IdMap) -> pl.DataFrame:
    domains = settings.domains
    if domains and domains.by != "column":
        names_domains = domains.by == "file" and names_target(files, domains)
        domains = domains if names_domains else None
    rating = None if settings.filter.min_rating is None else settings.columns.rating
    columns = replace(settings.columns, category=None, rating=rating)
    if not settings.hour_follows_position:
        columns = replace(columns, latitude=None, longitude=None)
    reading = replace(
        settings,
        columns=columns,
        time=replace(settings.time, zone_by_position=None),
        domains=domains,
        split=Split(),
        bad_rows="stop",
        behaviours=_known_behaviours(settings, id_map),
    )
    return read_events(files, reading, whole=False).events


def in_domains_of(id_map: IdMap, events: pl.DataFrame) -> pl.DataFrame:
    """Set each event's `domain` as `id_map` has it, which may be older than the settings."""
    items = id_map.items
    if not items["domain"].count():
        return events.with_columns(domain=pl.lit(None, pl.String))
    if events["domain"].count():
        spelt = {name.lower(): name for name in items["domain"].unique()}
        return events.with_columns(pl.col("domain").str.to_lowercase().replace(spelt))
    in_both = items.filter(pl.len().over("item_id") > 1)
    if len(doubtful := in_both.join(events, on="item_id", how="semi")):
        raise NextstopError(
            f"The model's domains both have an item {doubtful['item_id'][0]!r}, and the events do "
            "not say which is meant. Give one history file for each domain, named like the "
            "dataset's own, as a quoted glob."
        )
    known = items.select("item_id", "domain")
    return events.drop("domain").join(known, on="item_id", how="left", maintain_order="left")


def _known_behaviours(settings: DatasetSettings, id_map: IdMap) -> Behaviours | None:
    """The behaviour settings with the model's names spelt out, so that any other is refused."""
    if not (settings.behaviours and settings.columns.behaviour and id_map.behaviour_names()):
        return settings.behaviours
    target, auxiliary = (tuple(id_map.behaviour_names(target=side)) for side in (True, False))
    ignore = tuple(name for name in settings.behaviours.ignore if name not in target + auxiliary)
    return replace(settings.behaviours, target=target, auxiliary=auxiliary, ignore=ignore)
