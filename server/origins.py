"""Where a served model comes from, and how to tell that it has changed."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from weakref import finalize

from ..assets import Recommender, Workspace
from ..assets.live import EventLog, open_log
from ..assets.serving import (
    NO_EVENTS,
    Ask,
    Engine,
    Follower,
    item_files,
    on_dataset,
    read_export,
    require_champion,
)
from ..assets.stages import RAW_EVENTS
from ..assets.store import Key


@dataclass(frozen=True)
class Loaded:
    """One model with its users' histories. A request keeps to the one that it began with.

    Attributes:
        name: What answers call the model. No other weights share it.
    """

    name: str
    engine: Engine
    follower: Follower
    log: EventLog
    warnings: list[str]


@dataclass(frozen=True)
class Origin:
    """A dataset's champion, or else the export in `folder`. If `exact`, it uses no index."""

    workspace: Workspace
    dataset: str
    folder: Path | None = None
    device: str = "cpu"
    exact: bool = False

    def version(self) -> Hashable:
        """It changes whenever `load` would give something else. It costs a few small reads."""
        workspace, name = self.workspace, self.dataset
        model = (
            _stamps([self.folder / "manifest.json"])
            if self.folder
            else require_champion(workspace, name).name
        )
        events = workspace.store.pointer(Key(name, RAW_EVENTS.name))
        settings = _stamps([workspace.dataset_path(name)])
        tables = _stamps(_item_files(workspace, name, settings)) if settings else ()
        return model, events, settings, tables

    def load(self) -> Loaded:
        """Read all that requests need, and try the model. Its files may be deleted afterwards."""
        name, model = self._open()
        follower = model.follower  # the table of events is freed before the weights are read
        engine = replace(model.engine, shortlist=not self.exact)
        engine.items.prepare()
        longest = max(follower.histories.values(), key=len, default=NO_EVENTS)
        engine.answer([Ask("", events, engine.options()) for events in (longest, NO_EVENTS)])
        log = open_log(self.workspace.root, self.dataset, engine.settings)
        loaded = Loaded(name, engine, follower, log, list(model.warnings))
        finalize(loaded, log.close)
        follower.catch_up(log)
        return loaded

    def _open(self) -> tuple[str, Recommender]:
        if self.folder is None:
            chosen = require_champion(self.workspace, self.dataset)
            return chosen.name, self._on_dataset(chosen.folder)
        model = Recommender.load(self.folder, self.device)
        export = read_export(self.folder)
        if not export.has("events") and self.dataset in self.workspace.names("datasets"):
            model = self._on_dataset(self.folder)
        return f"export-{(export.weights or '')[:12]}", model

    def _on_dataset(self, folder: Path) -> Recommender:
        dataset = self.workspace.dataset(self.dataset)
        return on_dataset(dataset, read_export(folder), self.device, [])


@lru_cache
def _item_files(workspace: Workspace, dataset: str, _settings: Hashable) -> list[Path]:
    """The settings are read again only when their file has changed."""
    return item_files(workspace.dataset(dataset))


def _stamps(paths: Iterable[Path]) -> Hashable:
    return tuple((s.st_mtime_ns, s.st_size) for s in (p.stat() for p in paths if p.exists()))
