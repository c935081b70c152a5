"""A trained model with its ids: top-k lists for any user and any history."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ...models import Fitted, NextstopError, SettingError
from ...models.core import replacing_folder
from ...models.training import MODEL
from ..live import EventLog, LogError
from ..settings import DatasetSettings, validate
from ..sources import write_batches
from ..stages import LEARNT
from ..store import ITEM_COLUMNS, Result
from .arrivals import Arrivals
from .engine import Ask, Engine
from .following import EVENTS, Follower, all_rows
from .histories import NO_EVENTS, Events
from .id_lists import read_ids
from .items import Items
from .moments import When
from .options import Ids, Options, listed
from .supplied import History, Supplied
from .tables import Served, as_lists, as_neighbours

MAX_ENTRIES = 50_000_000


@dataclass(frozen=True)
class Recommender:
    """A trained model that recommends items, and takes and returns the ids of your own files.

    Get one from `load_recommender`, or from `Recommender.load`, which opens an exported folder and
    needs neither a workspace nor Dagster. Do not call the constructor.
    """

    _trained: Result  # the weights, the ids and any content
    _settings: DatasetSettings  # how a file of histories is read
    _events: Result | None  # the users' own histories, if they came along
    _device: str = "auto"
    _columns: pl.DataFrame | None = None  # of the items, in place of any in `_trained`
    _log: Callable[[], EventLog | None] = lambda: None  # the live events, once there are any
    warnings: Sequence[str] = ()
    _calls: Iterator[int] = field(default_factory=count, init=False, repr=False, compare=False)

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto") -> Self:
        """Load a model from a folder that `export` or `save` has written.

        Args:
            device: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where it is available.

        Raises:
            NextstopError: If the folder is not an export, or a file in it is missing or damaged.
        """
        result = read_export(Path(folder))
        settings = validate(DatasetSettings, result.facts["settings"])
        return cls(result, settings, result if result.has(EVENTS) else None, device)

    def save(self, folder: str | Path) -> None:
        """Write the model to a new or empty folder, which `load` can open on any machine.

        The folder includes the users' events, if this recommender has them. It holds no path of
        this machine.
        """
        with replacing_folder(Path(folder)) as draft:
            personal = {
                self._trained.path(table).name for table in (EVENTS, "recommendations", LEARNT)
            }
            with self._trained.verified():
                for name in self._trained.digests.keys() - personal:
                    (draft / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(self._trained.folder / name, draft / name)
            if self._events:
                batches = all_rows(self._events, self._log(), self._settings)
                write_batches(draft / f"{EVENTS}.parquet", batches)
            if self._columns is not None:
                known = pl.col("id").is_in(self._known.id_map.items["item_id"].implode())
                self._columns.filter(known).write_parquet(draft / f"{ITEM_COLUMNS}.parquet")
            Result.seal(draft, self._trained.facts | {"settings": self._settings.without_folders()})

    def recommend(
        self,
        users: Ids | None = None,
        *,
        history: History | None = None,
        append: bool = False,
        k: int = 10,
        at: When | None = None,
        near: str | Sequence[float] | None = None,
        within_km: float | None = None,
        category: Ids | None = None,
        candidates: Ids | Path | None = None,
        exclude: Ids | None = None,
        new_only: bool = False,
        explain: bool = False,
        behaviours: Sequence[str] = (),
        new_items: str | Path | None = None,
        new_users: str | Path | None = None,
        among_new: bool = False,
    ) -> Served:
        """Get the top-k items for each user. Every filter applies before the top k are taken.

        Args:
            users: One user id or several. By default they are those in `history` and `new_users`,
                or else all who have events. A user of whom the model can read nothing gets the most
                popular items, marked as `fallback`.
            history: Events to use in place of the stored ones: a file or a frame that is laid out
                like the dataset's, or a list of dicts like the server's live events.
            append: Add `history` to the stored events instead of replacing them.
            k: The length of each list, at most.
            at: When the request is made. Later events are not read. A time without a zone is local.
            near: The latitude and longitude of the request, which stand in for the last place.
            within_km: Keep the items this close to `near`, or else to each user's last place.
            category: Keep the items in these categories. `*` matches any text.
            candidates: Keep the items with these ids. A `Path` is a file of them.
            exclude: Leave out the items with these ids.
            new_only: Leave out the items that the user has visited. That is always done where the
                dataset's setting `repeats` is false.
            explain: Add the column `reason`, which says what each score rests on.
            behaviours: What the user should do with the items, such as buy them, by the names of
                the dataset's behaviours. By default, any target behaviour.
            new_items: A file with the content of items that came after training, laid out like the
                dataset's `content.items`.
            new_users: The same for users, laid out like `content.users`.
            among_new: Rank only the items in `new_items`.

        Returns:
            The lists, sorted by user id and then by rank.

        Raises:
            SettingError: If an argument is invalid, or the model or the dataset cannot support it.
        """
        if append and history is None:
            raise SettingError("append adds a history to the stored events, so give one.")
        files = [Path(each) if each else None for each in (new_items, new_users)]
        engine = self._engine_with(*files) if any(files) else self.engine
        known, named = engine.known, None if users is None else listed(users)
        if isinstance(candidates, Path):
            candidates = read_ids(candidates, self._settings)
        options = engine.options(
            k=k,
            at=at,
            near=near,
            within_km=within_km,
            category=category,
            candidates=candidates,
            exclude=exclude,
            new_only=new_only,
            behaviours=behaviours,
            explain=explain,
        )
        if among_new:
            options = _among_new(options, known)
        warnings = [*self.warnings, *known.warnings, *engine.warnings(options)]
        supplied = None if history is None else Supplied(history, engine, named)
        if named is None and (supplied or new_users):
            named = [*(supplied.users if supplied else ()), *known.users]
        needed = None if known.has_new_items else named  # anyone's visit to a new item counts
        histories: Mapping[str, Events] = {}
        if supplied is None or append:
            histories = self._histories(engine, needed, warnings)
        ids = sorted(set(histories if named is None else named))
        if len(ids) * min(k, engine.items.targets) > MAX_ENTRIES:
            raise SettingError(
                f"{len(ids):,} lists of {k:,} pass the limit of {MAX_ENTRIES:,} rows."
            )
        if supplied:
            kept = (
                dict(histories) if needed is None else {u: histories.get(u, NO_EVENTS) for u in ids}
            )
            histories = kept | supplied.added_to(kept, warnings)
        if known.has_new_items:
            engine = replace(engine, model=known.model(self._fitted, histories))
        asks = [Ask(user, histories.get(user, NO_EVENTS), options) for user in ids]
        return as_lists(engine.items, ids, engine.answer(asks), options, warnings)

    def users(self) -> list[str]:
        """List the ids of all users who have events, in sorted order.

        Raises:
            SettingError: If the model was exported without its users' events.
        """
        return sorted(self._histories(self.engine, None, []))

    def similar(self, item: str | int, *, k: int = 10) -> Served:
        """Find the k items that are most similar to the item with the id `item`.

        The score is the cosine of the two embeddings, if the model scores by item embeddings.
        Otherwise it is the model's score for a user whose only event is at `item`.

        Returns:
            The items, best first, as `rank`, `item_id`, `score` and the item's own columns.

        Raises:
            SettingError: If the model does not know the item, or only counts visits.
        """
        numbers, scores = self.engine.similar(str(item), k)
        return as_neighbours(self.engine.items, numbers, scores, list(self.warnings))

    @cached_property
    def engine(self) -> Engine:
        return self._engine_of(self._known, self._items)

    @cached_property
    def follower(self) -> Follower:
        """Everyone's histories."""
        return Follower(self._events, self._known.id_map, self._items, self._settings)

    def _histories(
        self, engine: Engine, users: list[str] | None, warnings: list[str]
    ) -> dict[str, Events]:
        """A single call reads only the users that it names. Later calls share everyone's."""
        if self._events is None:
            raise SettingError("This model came without its users' events, so give a history.")
        if engine.known is self._known and (users is None or next(self._calls) > 0):
            follower = self.follower
        else:
            id_map = engine.known.id_map
            follower = Follower(self._events, id_map, engine.items, self._settings, users)
        try:
            if log := self._log():
                follower.catch_up(log)
        except LogError as error:
            warnings.append(f"The latest live events are left out. {error}")
        return follower.histories

    def _engine_with(self, new_items: Path | None, new_users: Path | None) -> Engine:
        known = Arrivals(self._trained, self._settings, new_items, new_users)
        return self._engine_of(known, self._items_of(known))

    def _engine_of(self, known: Arrivals, items: Items) -> Engine:
        return Engine(self._fitted.model, self._fitted.recipe.model, known, items, self._settings)

    @cached_property
    def _items(self) -> Items:
        return self._items_of(self._known)

    def _items_of(self, known: Arrivals) -> Items:
        columns = self._columns
        if columns is None and self._trained.has(ITEM_COLUMNS):
            columns = self._trained.table(ITEM_COLUMNS)
        return Items(known.id_map, known.with_columns(columns))

    @cached_property
    def _known(self) -> Arrivals:
        return Arrivals(self._trained, self._settings, None, None)

    @cached_property
    def _fitted(self) -> Fitted:
        with self._trained.verified():
            return Fitted.load(self._trained.folder / MODEL, self._device)


def read_export(folder: Path) -> Result:
    result = Result.read(folder)
    if "settings" not in result.facts:
        raise NextstopError(f"{folder} is no exported model. `nextstop export` writes one.")
    if damaged := result.damaged_files():
        raise NextstopError(f"{damaged[0]} is missing or damaged. Copy the folder again.")
    return result


def _among_new(options: Options, known: Arrivals) -> Options:
    if not known.has_new_items:
        raise SettingError("There are no new items to rank. Give their content with --new-items.")
    is_new = np.arange(len(known.id_map.items)) >= known.first_new
    return replace(options, allowed=is_new if options.allowed is None else is_new & options.allowed)
