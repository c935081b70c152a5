"""A trained model with its ids: top-k lists for any user and any history."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ...models import Fitted, Log, ModelConfig, NextstopError, Query, SettingError, best_items
from ...models.core import replacing_folder
from ...models.evaluation import require_length
from ...models.training import MODEL
from ..settings import DatasetSettings, validate
from ..sources import ITEM
from ..stages import as_sets, in_order, rated_well
from ..store import IdMap, Result
from .arrivals import Arrivals
from .history import History, in_domains_of, read_history
from .index import HistoryIndex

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
    present = [column for column in _ABOUT_ITEMS if id_map.items[column].count()]
    lists = lists.join(id_map.items, on=ITEM, nulls_equal=True, maintain_order="left")
    columns = ("user_id", "rank", "item_id", "score", "fallback", *present)
    return Served(lists.select(columns), warnings)


@dataclass(frozen=True)
class Recommender:
    """It needs neither a workspace nor Dagster. `load` reads what `nextstop export` wrote."""

    _trained: Result  # the weights, the ids and any content
    _settings: DatasetSettings  # how a file of histories is read
    _events: Result | None  # the users' own histories, if they came along
    _device: str = "auto"
    _calls: Iterator[int] = field(default_factory=count, init=False, repr=False, compare=False)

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
        files = [Path(each) if each else None for each in (new_items, new_users)]
        arrivals = Arrivals(self._trained, self._settings, *files) if any(files) else self._known
        id_map, given = arrivals.id_map, history is not None
        is_new = np.arange(len(id_map.items)) >= arrivals.first_new
        if among_new and not is_new.any():
            raise SettingError(
                "There are no new items to rank. Give their content with --new-items."
            )
        wanted = id_map.request(behaviours)
        rows = self._rows if history is None else read_history(history, self._settings, id_map)
        if users is not None:
            ids = user_ids(users)
        elif new_users and not given:
            ids = arrivals.users
        else:
            ids = pl.concat([rows["user_id"].unique(), arrivals.users])
        ids = ids.unique().sort()
        if len(ids) * min(k, id_map.items["is_target"].sum()) > MAX_ENTRIES:
            raise SettingError(
                f"{len(ids):,} lists of {k:,} pass the limit of {MAX_ENTRIES:,} rows."
            )
        _require_request(self._fitted.recipe.model, wanted)
        # A single call indexes only the users that it names. Later calls share one index of all.
        reuses = not (given or any(files)) and next(self._calls) > 0
        if reuses and (numbers := self._stored_index.find(ids)) is not None:
            index = self._stored_index
        else:
            index, numbers = self._index(arrivals, rows, ids), np.arange(len(ids))
        query = Query.latest(
            index.timeline,
            numbers,
            behaviour=np.full(len(ids), wanted) if wanted else None,
            candidates=is_new if among_new else None,
            new_only=new_only,
        )
        found, fallback = best_items(index.model, query, k), index.unreadable[numbers]
        lists = id_map.name_lists(found, ids).with_columns(fallback=fallback[found.sequence])
        theirs = self._events_of(rows, ids) if given else None
        unknown = _unknowns(theirs, id_map, ids.filter(fallback))
        return with_item_columns(lists, id_map, arrivals.warnings + unknown)

    def _events_of(self, rows: pl.DataFrame, ids: pl.Series | None) -> pl.DataFrame:
        """These users' rows, or everyone's, as the events that training would make of them."""
        rows = rows if ids is None else rows.filter(pl.col("user_id").is_in(ids.implode()))
        return in_order(as_sets(rated_well(rows, self._settings), self._settings))

    def _index(self, arrivals: Arrivals, rows: pl.DataFrame, ids: pl.Series) -> HistoryIndex:
        has_new_items = arrivals.first_new < len(arrivals.id_map.items)
        events = self._events_of(rows, None if has_new_items else ids)  # anyone's visit counts
        log, ids = arrivals.log(events, repeats=self._trained.facts["repeats"], user_ids=ids)
        _require_facets(self._fitted.recipe.model, log)
        return HistoryIndex.of(log, ids, arrivals.model(self._fitted, events))

    @cached_property
    def _stored_index(self) -> HistoryIndex:
        return self._index(self._known, self._rows, self._rows["user_id"].unique())

    @cached_property
    def _known(self) -> Arrivals:
        return Arrivals(self._trained, self._settings, None, None)

    @cached_property
    def _fitted(self) -> Fitted:
        with self._trained.verified():
            return Fitted.load(self._trained.folder / MODEL, self._device)

    @cached_property
    def _rows(self) -> pl.DataFrame:
        if self._events is None:
            raise SettingError("This model came without its users' events, so give a history.")
        return in_domains_of(IdMap.read(self._trained), self._events.table(_EVENTS))


def user_ids(users: Users) -> pl.Series:
    """One id by itself is a user, and not a sequence of letters."""
    listed = users if isinstance(users, Iterable) and not isinstance(users, str) else [users]
    return pl.Series([str(user).strip() for user in listed], dtype=pl.String)


def _require_request(model: ModelConfig, behaviours: int) -> None:
    if behaviours and not model.takes_request:
        raise SettingError(
            f"This {model.name} gives one list whatever the behaviour. eidp and sasrec-sets can be "
            "asked for one."
        )


def _require_facets(model: ModelConfig, log: Log) -> None:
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
