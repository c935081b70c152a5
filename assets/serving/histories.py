"""Each user's events as an array, which a request reads and a new event updates."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...models.data import Arrays, concatenated
from ..settings import DatasetSettings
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


def histories_of(
    batches: Iterable[pl.DataFrame], id_map: IdMap, settings: DatasetSettings
) -> dict[str, Events]:
    """The histories that training would make of some rows, which are shaped like `raw_events`.

    Each of the `batches` has all the rows of its users. Someone whose events are all at items that
    the model does not know has an empty history. All are slices of one array, which is mapped from
    a file if it is large.
    """
    users = list[str]()

    def of_batch(rows: pl.DataFrame) -> Arrays:
        numbers = rows.select(pl.col("user_id").unique().sort()).with_row_index("user")
        users.extend(numbers["user_id"])
        owners, tables = [np.zeros(0, np.uint32)], [NO_EVENTS]
        for part in as_sets(rated_well(rows, settings), settings).iter_slices(_ROWS_AT_ONCE):
            known = id_map.known(part).join(numbers, on="user_id", maintain_order="left")
            owners.append(known["user"].to_numpy())
            tables.append(_as_array(known))
        owner, table = np.concatenate(owners), np.concatenate(tables)
        table = table[np.lexsort((table["order"], table["time"], owner))]
        return {"events": table, "sizes": np.bincount(owner, minlength=len(numbers))}

    whole = concatenated(map(of_batch, batches))
    events, ends = whole["events"], whole["sizes"].cumsum().tolist()
    return {user: events[a:b] for user, a, b in zip(users, [0, *ends], ends, strict=False)}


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


def _as_array(known: pl.DataFrame) -> Events:
    table = np.zeros(len(known), EVENT)
    columns = {"time": "timestamp", "hour": "hour_of_week", "behaviour": "bits"}
    for name in EVENT.names or ():
        if (column := columns.get(name, name)) in known:
            values = known[column].to_physical().fill_null(NO_TIME if name == "time" else 0)
            table[name] = values.to_numpy()
    return table
