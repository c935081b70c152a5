"""Items and users that came after training, made known to a stored model by their content."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from ...models import Fitted, Log, Model, SettingError
from ..settings import DatasetSettings
from ..sources import PLACE, read_table
from ..stages import Content
from ..store import IdMap, Result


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

    def log(
        self, events: pl.DataFrame, *, repeats: bool, user_ids: pl.Series
    ) -> tuple[Log, pl.Series]:
        """As `IdMap.log`, with the content."""
        log, ids = self.id_map.log(events, repeats=repeats, user_ids=user_ids)
        return self.content.added_to(log, ids) if self.content else log, ids

    def model(self, fitted: Fitted, events: pl.DataFrame) -> Model:
        """The model for all items. Anyone's `events` at a new item are its first ones."""
        new = self.id_map.items["item_id"][self.first_new :]
        if new.is_empty():
            return fitted.model
        first = events.filter(pl.col("item_id").is_in(new.implode()))
        return fitted.with_new_items(self.log(first, repeats=True, user_ids=first["user_id"])[0])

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
