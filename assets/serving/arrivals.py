"""Items and users that came after training, made known to a stored model by their content."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from ...models import UNKNOWN_USER, Catalogue, Fitted, Log, Model, Part, SettingError
from ...models.data import Clock, Features, SingleQuery
from ..settings import DatasetSettings
from ..sources import PLACE, read_table
from ..stages import Content
from ..store import IdMap, Result, read_columns
from .histories import EVENT, NO_TIME, Events
from .moments import SECOND


class Arrivals:
    """A trained model's ids and content, with those of the files `items` and `users` added.

    Attributes:
        id_map: New items come last.
        first_new: The number of the first of them.
        users: The ids in `users`.
    """

    def __init__(
        self, trained: Result, settings: DatasetSettings, items: Path | None, users: Path | None
    ) -> None:
        self.id_map, self.warnings = IdMap.read(trained), list[str]()
        self._repeats, self._settings, self._file = trained.facts["repeats"], settings, items
        self.first_new, self.users = len(self.id_map.items), pl.Series([], dtype=pl.String)
        self.content = Content.read(trained) if trained.has("content_features") else None
        if self.content is None:
            if items or users:
                raise SettingError(
                    "This model reads no content, so it takes no new items or users. Use "
                    "dropoutnet or content-knn; a new user's events alone can go in a history."
                )
            return
        if items:
            self.content = self._with_items(self.content, items, settings)
        if users:
            table = read_table(users, "user", settings)
            self.content, self.users = self.content.with_arrivals("user", table, users), table["id"]

    @property
    def has_new_items(self) -> bool:
        return self.first_new < len(self.id_map.items)

    def with_columns(self, columns: pl.DataFrame | None) -> pl.DataFrame | None:
        """The known items' `columns`, and those of the new items."""
        if self._file is None:
            return columns
        is_new = pl.col("id").is_in(self.id_map.items["item_id"][self.first_new :].implode())
        new = read_columns(self._file, self._settings).filter(is_new)
        return (
            new
            if columns is None
            else pl.concat([columns.filter(~is_new), new], how="diagonal_relaxed")
        )

    def log(self, users: Sequence[str], histories: Sequence[Events]) -> Log:
        """These users' events alone, so that its cost does not follow the size of the dataset."""
        events = np.frombuffer(b"".join(each.tobytes() for each in histories), EVENT)
        catalogue, numbers, content = self._described
        timed, sets = (events["time"] != NO_TIME).all(), events["behaviour"].astype(np.int64)
        return Log(
            catalogue,
            offsets=np.array([0, *map(len, histories)]).cumsum(),
            user=np.array([self._numbers.get(user, UNKNOWN_USER) for user in users], np.int64),
            item=events["item"].astype(np.int64),
            part=np.full(len(events), Part.HISTORY.value),
            time=events["time"] // SECOND if timed else None,
            hour=events["hour"].astype(np.int64) if timed else None,
            repeats=self._repeats,
            behaviour=sets if catalogue.behaviours and sets.all() else None,
            ordered=self._settings.is_ordered,
            user_content=None if content is None else content[[numbers.get(u, 0) for u in users]],
        )

    def single(self, events: Events) -> SingleQuery:
        """What follows one user's `events`, of which a `log` would say the same."""
        time, clock = events["time"], None
        if (time != NO_TIME).all():
            clock = Clock(time // SECOND, events["hour"].astype(np.int64))
        return SingleQuery(events["item"].astype(np.int64), clock, self._repeats)

    def model(self, fitted: Fitted, everyone: Mapping[str, Events]) -> Model:
        """The model with the new items too. Anyone's events at a new item are its first ones."""
        first = {
            user: events[events["item"] >= self.first_new] for user, events in everyone.items()
        }
        users = sorted(user for user, events in first.items() if len(events))
        log = self.log(users, [first[user] for user in users])
        return fitted.with_new_items(replace(log, repeats=True))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {user: number for number, user in enumerate(self.id_map.users["user_id"])}

    @cached_property
    def _described(self) -> tuple[Catalogue, dict[str, int], Features | None]:
        """The catalogue, and each described user's row in the users' content. Row 0 is empty."""
        if self.content is None:
            return self.id_map.catalogue(), {}, None
        ids = pl.Series(["", *self.content.features.filter(side="user")["id"].unique()])
        zeros = np.zeros(len(ids) + 1, np.int64)
        empty = Log(self.id_map.catalogue(), zeros, zeros[1:] + UNKNOWN_USER, zeros[:0], zeros[:0])
        log = self.content.added_to(empty, ids)
        return log.catalogue, {user: row for row, user in enumerate(ids)}, log.user_content

    def _with_items(self, content: Content, path: Path, settings: DatasetSettings) -> Content:
        table, known = read_table(path, "item", settings), self.id_map.items
        new = table.filter(~pl.col("id").is_in(known["item_id"].implode())).sort("id")
        if len(new) < len(table):
            self.warnings.append(
                f"{len(table) - len(new):,} item(s) of {path} are known to the model, and keep the "
                "content that it was trained with."
            )
        if new.is_empty():
            return content
        place = (column for column in PLACE if new.schema.get(column) == known.schema[column])
        rows = new.select(*place, item_id="id", is_target=True)
        self.id_map = replace(self.id_map, items=pl.concat([known, rows], how="diagonal"))
        return content.with_arrivals("item", new, path)
