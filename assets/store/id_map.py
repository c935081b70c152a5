"""Translates between the ids in a user's files and the indices that models work with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ...models import UNKNOWN_USER, Catalogue, Lists, Log, Part, SettingError
from ...models.core import unknown
from ...models.data import Ints
from ..sources import ITEM
from .results import Result

PARTS = {part.name.lower(): int(part) for part in Part}


@dataclass(frozen=True)
class IdMap:
    """The items and users that a model knows. An id's index is its row in these tables.

    Rows are sorted by id, so the order of the files changes nothing.

    Attributes:
        items: `item_id`, `domain`, `is_target`, `latitude`, `longitude` and `category`.
            The target domain's come first.
        users: The `user_id` of those who have training rows.
        behaviours: Each one's `name` and `is_target`, the weakest first, if there are any.
    """

    items: pl.DataFrame
    users: pl.DataFrame
    behaviours: pl.DataFrame | None = None

    @classmethod
    def read(cls, result: Result) -> Self:
        behaviours = result.table("behaviours") if result.has("behaviours") else None
        return cls(result.table("items"), result.table("users"), behaviours)

    def write(self, folder: Path) -> None:
        self.items.write_parquet(folder / "items.parquet")
        self.users.write_parquet(folder / "users.parquet")
        if self.behaviours is not None:
            self.behaviours.write_parquet(folder / "behaviours.parquet")

    def behaviour_names(self, *, target: bool | None = None) -> list[str]:
        """All of them, or the `target` or the auxiliary ones."""
        rows = [] if self.behaviours is None else self.behaviours.rows()
        return [name for name, is_target in rows if target in (None, is_target)]

    def request(self, behaviours: Sequence[str]) -> int:
        """Encode the names of requested behaviours as a bit set."""
        names = self.behaviour_names()
        if behaviours and not names:
            raise SettingError("This dataset has no behaviours to ask for.")
        wanted = {name.strip().lower() for name in behaviours}
        if strange := sorted(wanted - set(names)):
            raise unknown("behaviour", strange[0], names)
        return sum(1 << names.index(name) for name in wanted)

    def item_parts(self) -> Ints | None:
        """[V] the `Part` that each item is assigned to, if the split holds out whole items."""
        return _ints(self.items["part"].replace_strict(PARTS)) if "part" in self.items else None

    def unplaced(self) -> pl.Series:
        """The ids of the items that lack a position, if others have one."""
        latitude = pl.col("latitude")
        return self.items.filter(latitude.is_null() & (latitude.count() > 0))["item_id"]

    def catalogue(self) -> Catalogue:
        """The items as arrays. A missing position is NaN. Items without a category share one."""
        return self._catalogue

    @cached_property
    def _catalogue(self) -> Catalogue:
        degrees, names = self.items.select("latitude", "longitude"), self.items["category"]
        coordinates = degrees.to_numpy(order="c") if degrees["latitude"].count() else None
        category = _ints(names.fill_null("").rank("dense")) - 1 if names.count() else None
        sources = len(self.items.filter(is_target=False))
        kinds = len(self.behaviour_names()), len(self.behaviour_names(target=False))
        return Catalogue(len(self.items), len(self.users), coordinates, category, sources, *kinds)

    def known(self, events: pl.DataFrame) -> pl.DataFrame:
        """The `events` that a model can read, with their `item` and any behaviours as `bits`."""
        indices = self.items.select(ITEM).with_row_index("item")
        known = events.join(indices, on=ITEM, nulls_equal=True, maintain_order="left")
        if self.behaviours is None or "behaviours" not in events:
            return known
        return known.with_columns(bits=_bits(self.behaviour_names())).filter(pl.col("bits") > 0)

    def log(
        self, events: pl.DataFrame, *, repeats: bool, user_ids: pl.Series | None = None
    ) -> tuple[Log, pl.Series]:
        """Turn ordered `events` into a `Log`, and return it with the user id of each history.

        Events at unknown items are left out. `user_ids` asks for just these histories, even
        empty ones. Events without a `part` are history.
        """
        ids = (events["user_id"] if user_ids is None else user_ids).unique().sort()
        known = self.known(events).with_columns(sequence=_index_in("user_id", ids))
        known = known.drop_nulls("sequence")
        timed = not events["timestamp"].has_nulls()
        parts = known["part"] if "part" in known else pl.repeat("history", len(known), eager=True)
        user = pl.DataFrame({"user_id": ids}).select(_index_in("user_id", self.users["user_id"]))
        log = Log(
            self.catalogue(),
            offsets=np.searchsorted(_ints(known["sequence"]), np.arange(len(ids) + 1)),
            user=_ints(user.to_series().fill_null(UNKNOWN_USER)),
            item=_ints(known["item"]),
            part=_ints(parts.replace_strict(PARTS, return_dtype=pl.Int64)),
            time=_ints(known["timestamp"].dt.epoch("s")) if timed else None,
            hour=_ints(known["hour_of_week"]) if timed else None,
            repeats=repeats,
            behaviour=_ints(known["bits"]) if "bits" in known else None,
            ordered=timed or not events["order"].has_nulls(),
        )
        return log, ids

    def name_lists(self, lists: Lists, user_ids: pl.Series) -> pl.DataFrame:
        """Turn `lists` into a table of ids. `user_ids` has the user of each history."""
        return pl.DataFrame(
            {
                "user_id": user_ids.gather(lists.sequence),
                "rank": lists.rank,
                "item_id": self.items["item_id"].gather(lists.item),
                "score": lists.score,
                "domain": self.items["domain"].gather(lists.item),
            }
        )


def _index_in(column: str, ids: pl.Series) -> pl.Expr:
    indices = pl.int_range(len(ids), eager=True)
    return pl.col(column).replace_strict(ids, indices, default=None, return_dtype=pl.Int64)


def _bits(names: list[str]) -> pl.Expr:
    has = (pl.col("behaviours").list.contains(name).cast(pl.Int64) for name in names)
    return pl.sum_horizontal(flag * (1 << k) for k, flag in enumerate(has))


def _ints(column: pl.Series) -> Ints:
    return column.to_numpy().astype(np.int64)
