"""Each user's events as an array, which a request reads and a new event updates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..settings import DatasetSettings
from ..sources import PLACE
from ..stages import as_sets, rated_well
from ..store import IdMap

# `time` is in microseconds since 1970, or `NO_TIME`. What else a dataset lacks is 0. An event is
# `sent` if a caller supplied it, in a history or as a live event that no run has stored yet.
EVENT = np.dtype(
    [
        ("time", np.int64),
        ("order", np.float64),
        ("item", np.int32),
        ("behaviour", np.uint16),
        ("hour", np.uint8),
        ("sent", np.bool_),
    ]
)
Events = NDArray[np.void]
NO_TIME = -(2**62)
NO_EVENTS: Events = np.zeros(0, EVENT)

_ROWS_AT_ONCE = 1_000_000  # a join copies its rows


@dataclass(frozen=True, eq=False)
class Histories(Mapping[str, Events]):
    """Users' events at the items that a model knows, in order.

    Someone whose events are all at other items has an empty history. An array is replaced and never
    changed, so one thread may read while another adds events.
    """

    id_map: IdMap
    settings: DatasetSettings
    _events: dict[str, Events] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: pl.DataFrame, id_map: IdMap, settings: DatasetSettings) -> Self:
        """The histories that training would make of `rows`, which are shaped like `raw_events`."""
        return cls(id_map, settings, dict(_by_user(rows, id_map, settings)))

    def __getitem__(self, user: str) -> Events:
        return self._events[user]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._events))

    def __len__(self) -> int:
        return len(self._events)

    def add(self, rows: pl.DataFrame, among: list[int] | None = None) -> None:
        """`among` has the numbers of the rows' items, which saves a search of the catalogue."""
        for user, events in _by_user(rows, self.id_map, self.settings, among):
            self._events[user] = joined(self.get(user, NO_EVENTS), events, self.settings)

    def forget(self, user: str) -> None:
        self._events.pop(user, None)


def joined(earlier: Events, later: Events, settings: DatasetSettings) -> Events:
    """Both in one history. Copies of an event, and the rows of one visit, become one event."""
    events = np.concatenate([earlier, later], dtype=EVENT)
    events = events[np.lexsort((events["order"], events["time"]))]
    by_item = np.argsort(events["item"], kind="stable")
    runs, kinds = events[by_item], settings.behaviour_kinds
    if kinds and settings.columns.time:
        near = np.diff(runs["time"]) <= kinds.merge_minutes * 60e6
    else:
        near = (np.diff(runs["time"]) == 0) & (np.diff(runs["order"]) == 0)
        if kinds and settings.columns.behaviour:
            near |= np.diff(by_item) == 1
    same = near & (np.diff(runs["item"]) == 0)
    if not same.any():
        return events
    first = np.flatnonzero(np.append(True, ~same))
    # A merged event stands where its last row stood, and a copy where its original did.
    kept = by_item[np.append(first[1:], len(runs)) - 1 if kinds else first]
    for name in ("behaviour", "sent"):
        events[name][kept] = np.bitwise_or.reduceat(runs[name], first)
    return events[np.sort(kept)]


def _by_user(
    rows: pl.DataFrame, id_map: IdMap, settings: DatasetSettings, among: list[int] | None = None
) -> Iterator[tuple[str, Events]]:
    """Each user of `rows`, with a slice of one array that holds everyone's events in order."""
    rows = rated_well(rows.drop(PLACE, strict=False), settings)
    users = rows["user_id"].unique()
    numbers = users.to_frame().with_row_index("user")
    owners, tables = [np.zeros(0, np.uint32)], [NO_EVENTS]
    for part in as_sets(rows, settings).iter_slices(_ROWS_AT_ONCE):
        known = id_map.known(part, among).join(numbers, on="user_id", maintain_order="left")
        owners.append(known["user"].to_numpy())
        tables.append(_as_array(known))
    owner, table = np.concatenate(owners), np.concatenate(tables)
    order = np.lexsort((table["order"], table["time"], owner))
    table, ends = table[order], np.bincount(owner, minlength=len(users)).cumsum().tolist()
    for user, start, end in zip(users, [0, *ends], ends, strict=False):
        yield user, table[start:end]


def _as_array(known: pl.DataFrame) -> Events:
    table = np.zeros(len(known), EVENT)
    columns = {"time": "timestamp", "hour": "hour_of_week", "behaviour": "bits"}
    for name in EVENT.names or ():
        if (column := columns.get(name, name)) in known:
            values = known[column].to_physical().fill_null(NO_TIME if name == "time" else 0)
            table[name] = values.to_numpy()
    return table
