"""A trained model with its ids: top-k lists for any user and any history."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ...models import Fitted, Log, ModelConfig, NextstopError, SettingError, Timeline, top_k
from ...models.core import replacing_folder
from ...models.training import MODEL
from ..settings import DatasetSettings, validate
from ..sources import ITEM
from ..stages import as_sets, in_order, rated_well
from ..store import IdMap, Result
from .arrivals import Arrivals
from .history import History, in_domains_of, read_history

MAX_ENTRIES = 50_000_000

_EVENTS = "events"
Users = Iterable[str | int] | str | int
_ABOUT_ITEMS = ("domain", "latitude", "longitude", "category")


@dataclass(frozen=True)
class Served:
    """`lists` has `user_id, rank, item_id, score, fallback`, then the item's own columns."""

    lists: pl.DataFrame
    warnings: list[str]


def with_item_columns(lists: pl.DataFrame, id_map: IdMap, warnings: list[str]) -> Served:
    own = [column for column in _ABOUT_ITEMS if id_map.items[column].count()]
    lists = lists.join(id_map.items, on=ITEM, nulls_equal=True, maintain_order="left")
    return Served(lists.select("user_id", "rank", "item_id", "score", "fallback", *own), warnings)


@dataclass(frozen=True)
class Recommender:
    """It needs neither a workspace nor Dagster. `load` reads what `nextstop export` wrote."""

    _trained: Result  # the weights, the ids and any content
    _settings: DatasetSettings  # how a file of histories is read
    _events: Result | None  # the users' own histories, if they came along
    _device: str = "auto"

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto") -> Self:
        result = Result.read(Path(folder))
        if "settings" not in result.facts:
            raise NextstopError(f"{folder} is no exported model. `nextstop export` writes one.")
        if damaged := result.damaged_files():
            raise NextstopError(f"{damaged[0]} is missing or damaged. Copy the folder again.")
        settings = validate(DatasetSettings, result.facts["settings"])
        return cls(result, settings, result if result.has(_EVENTS) else None, device)

    def save(self, folder: str | Path) -> None:
        """Write a folder that can be copied anywhere. It holds no path of this machine."""
        with replacing_folder(Path(folder)) as draft:
            personal = {self._trained.path(table).name for table in (_EVENTS, "recommendations")}
            with self._trained.verified():
                for name in self._trained.digests.keys() - personal:
                    (draft / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(self._trained.folder / name, draft / name)
            if self._events:
                with self._events.verified():
                    shutil.copyfile(self._events.path(_EVENTS), draft / f"{_EVENTS}.parquet")
            Result.seal(draft, self._trained.facts | {"settings": self._settings.without_folders()})

    def recommend(
        self,
        users: Users | None = None,
        *,
        history: History | None = None,
        k: int = 10,
        new_only: bool = False,
        behaviours: Sequence[str] = (),
        new_items: str | Path | None = None,
        new_users: str | Path | None = None,
        among_new: bool = False,
    ) -> Served:
        """One list for each user, after their latest event.

        Args:
            users: Whose lists. By default those in `history` and `new_users`, or else all who have
                events. Someone of whom the model can read nothing gets the most popular
                items: a `fallback`.
            history: A file or a frame laid out like the dataset's, in place of the stored events.
            new_only: Leave out visited items, as is always done where `repeats` is false.
            behaviours: What the user should do with the items. By default, any target behaviour.
            new_items: Content of items that came after training, laid out like `content.items`.
            new_users: Likewise for users.
            among_new: Rank the new items alone.
        """
        require_length(k)
        files = (Path(each) if each else None for each in (new_items, new_users))
        arrivals = Arrivals(self._trained, self._settings, *files)
        id_map, given = arrivals.id_map, history is not None
        if among_new and arrivals.first_new == len(id_map.items):
            raise SettingError(
                "There are no new items to rank. Give their content with --new-items."
            )
        request = id_map.request(behaviours)
        rows = self._rows if history is None else read_history(history, self._settings, id_map)
        if users is not None:
            everyone = user_ids(users)
        elif new_users and not given:
            everyone = arrivals.users
        else:
            everyone = pl.concat([rows["user_id"].unique(), arrivals.users])
        if not new_items:  # anyone's events at a new item count
            rows = rows.filter(pl.col("user_id").is_in(everyone.implode()))
        events = in_order(as_sets(rated_well(rows, self._settings), self._settings))
        log, ids = arrivals.log(events, repeats=self._trained.facts["repeats"], user_ids=everyone)
        if len(ids) * min(k, log.catalogue.target_items) > MAX_ENTRIES:
            raise SettingError(
                f"{len(ids):,} lists of {k:,} pass the limit of {MAX_ENTRIES:,} rows."
            )
        _require_answerable(self._fitted.recipe.model, log, request)
        model, first = arrivals.model(self._fitted, events), arrivals.first_new * among_new
        timeline = Timeline(log, model.popularity.device, request=request)
        found = top_k(model, timeline, k, new_only=new_only, first=first)
        fallback = np.diff(log.only(model.reads).offsets) == 0
        if log.user_content is not None:
            fallback &= ~log.user_content.any(1)
        lists = id_map.name_lists(found, ids).with_columns(fallback=fallback[found.sequence])
        own = events.filter(pl.col("user_id").is_in(ids.implode())) if given else None
        unknown = _unknowns(own, id_map, ids.filter(fallback))
        return with_item_columns(lists, id_map, arrivals.warnings + unknown)

    @cached_property
    def _fitted(self) -> Fitted:
        with self._trained.verified():
            return Fitted.load(self._trained.folder / MODEL, self._device)

    @cached_property
    def _rows(self) -> pl.DataFrame:
        if self._events is None:
            raise SettingError("This model came without its users' events, so give a history.")
        return in_domains_of(IdMap.read(self._trained), self._events.table(_EVENTS))


def require_length(k: int) -> None:
    if k < 1:
        raise SettingError(f"k must be at least 1, not {k}.")


def user_ids(users: Users) -> pl.Series:
    """One id by itself is a user, and not a sequence of letters."""
    listed = users if isinstance(users, Iterable) and not isinstance(users, str) else [users]
    return pl.Series([str(user).strip() for user in listed], dtype=pl.String)


def _require_answerable(model: ModelConfig, log: Log, request: int) -> None:
    if request and not model.takes_request:
        raise SettingError(
            f"This {model.name} gives one list whatever the behaviour. eidp and sasrec-sets can be "
            "asked for one."
        )
    if lost := " and ".join(sorted(model.needs() - log.offers())):
        raise SettingError(f"{model.name} was trained with {lost}, which the events now lack.")


def _unknowns(history: pl.DataFrame | None, id_map: IdMap, strangers: pl.Series) -> list[str]:
    warnings = []
    known = id_map.items
    if history is not None and len(lost := history.join(known, ITEM, "anti", nulls_equal=True)):
        warnings.append(
            f"{len(lost):,} event(s) of the history are at items that the model does not know, "
            f"such as {lost['item_id'][0]!r}, and were passed over."
        )
    if len(strangers):
        warnings.append(
            f"{len(strangers):,} user(s), such as {strangers[0]!r}, have no event at a known item "
            "that the model reads, and get the most popular ones."
        )
    return warnings
