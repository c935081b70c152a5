"""A dataset's champions: the models that serve or have served, and the history of the choice.

    champions/DATASET/history.json   which one serves, which others are kept, and what happened
    champions/DATASET/ID/            one champion's files, which only `forget` changes

They lie outside the store because no run can build them again. A champion's folder is complete
before the history names it, and the history is replaced in one step. So a reader, or a crash, finds
either the old champion or the new one.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock

from ...models.core import DamagedError, damaged, digest, read_manifest, write_manifest
from .results import Facts, Result

KEPT = 3
MOST_ENTRIES = 1000
# The subfolders of a champion: the model that serves, and under `refit` the one that was validated.
EXPORT, VALIDATED = "export", "validated"

Action = Literal["promoted", "refused", "pinned", "unpinned", "rolled back", "dropped"]

# The second is read if the first is damaged.
_HISTORY_FILES = ("history.json", "history-copy.json")


def champion_name(experiment: str, trained: Result, served: Result | None) -> str:
    """What a `trained` model is called as champion. Under `refit`, other weights are `served`."""
    made_of = [experiment, trained.fingerprint, served and served.weights]
    return f"{experiment}-{digest(made_of)[:12]}"


@dataclass(frozen=True)
class Champion:
    """The record of a model that serves, has served or might serve a dataset.

    Attributes:
        name: The experiment's name and an id, which no other weights share.
        experiment: The experiment that trained it.
        folder: An export without events, which `Recommender.load` opens. Only `forget` changes it.
            It is deleted once the champion is no longer among the last three to have served.
        seed: The seed that it was trained with.
        track: `time` if the model is told the time of a request, and otherwise `history`.
        valid: The experiment's validation metric when it was chosen, as the mean of its seeds.
    """

    name: str
    experiment: str
    folder: Path
    seed: int
    track: str
    valid: float | None

    def files(self) -> Result:
        """All that is kept of it. If any of that is damaged, `DamagedError` is raised."""
        result = Result.read(self.folder.parent)
        if found := result.damaged_files():
            raise damaged(found[0])
        return result

    def validated(self) -> Result:
        """Its model as it was scored on validation, which is before any `refit`."""
        files = self.files()
        return Result.read(files.folder / (VALIDATED if files.facts["refit"] else EXPORT))

    def is_whole(self) -> bool:
        with suppress(DamagedError):
            return bool(self.files())
        return False


@dataclass
class ChampionHistory:
    """What is known of a dataset's champions. Only `Champions.changing` stores a change to it.

    Attributes:
        kept: The champions whose files are kept, in the order in which they last served.
        withdrawn: The names of those among them that a rollback has taken out of service.
        pinned: Whether runs leave the present champion in place.
        notice: Why the last run did not promote the best model, if it did not.
        entries: What has happened, the oldest first.
    """

    kept: list[Champion] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)
    pinned: bool = False
    notice: str | None = None
    entries: list[Facts] = field(default_factory=list)

    @property
    def present(self) -> Champion | None:
        """The champion that serves."""
        return self.kept[-1] if self.kept and self.kept[-1].name not in self.withdrawn else None

    def earlier(self) -> list[Champion]:
        """Those that a rollback could go back to, the latest first."""
        return [each for each in reversed(self.kept[:-1]) if each.name not in self.withdrawn]

    def rows(self) -> list[Facts]:
        """The entries, each with whether its model is `kept`. One at most is marked `serving`."""
        kept, serving = {each.name for each in self.kept}, self.present and self.present.name
        last = max((e["number"] for e in self.entries if e["name"] == serving), default=None)
        return [
            entry | {"serving": entry["number"] == last, "kept": entry["name"] in kept}
            for entry in self.entries
        ]

    def install(self, champion: Champion, action: Action, reason: str) -> None:
        """Let `champion` serve. Its files must already be in place."""
        self.kept = [*(each for each in self.kept if each.name != champion.name), champion][-KEPT:]
        self.withdrawn = [each.name for each in self.kept[:-1] if each.name in self.withdrawn]
        self.notice = None
        self.record(champion, action, reason)

    def record(self, champion: Champion, action: Action, reason: str) -> None:
        """Add an entry, unless it would only repeat the last one."""
        entry = {"action": action, **_about(champion), "reason": reason}
        last = self.entries[-1] if self.entries else {"number": 0}
        if not entry.items() <= last.items():
            entry |= {"number": last["number"] + 1, "time": datetime.now(UTC).isoformat()}
            self.entries = [*self.entries, entry][-MOST_ENTRIES:]


@dataclass(frozen=True)
class Champions:
    """The folder of one dataset's champions."""

    root: Path

    def folder_of(self, name: str) -> Path:
        """Where the export of the champion called `name` is, or would be."""
        return self.root / name.rpartition("-")[2] / EXPORT

    def history(self) -> ChampionHistory:
        """Read the history, which takes no lock. It is empty if there has been no champion."""
        paths = [path for name in _HISTORY_FILES if (path := self.root / name).exists()]
        for path in paths:
            with suppress(DamagedError):
                content = read_manifest(path, "kept", "entries")
                kept = content.pop("kept")
                champions = [Champion(**each, folder=self.folder_of(each["name"])) for each in kept]
                return ChampionHistory(champions, **content)
        if paths:
            raise DamagedError(
                f"{damaged(paths[0])} So is its copy. `nextstop run` begins a new history."
            )
        return ChampionHistory()

    def readable_history(self) -> ChampionHistory:
        """The history, or an empty one if it has been lost."""
        with suppress(DamagedError):
            return self.history()
        return ChampionHistory()

    @contextmanager
    def changing(self) -> Iterator[ChampionHistory]:
        """Give the history to one writer at a time, and store it if the block succeeds."""
        with FileLock(self.root / "history.lock"):
            yield (history := self.readable_history())
            content = asdict(replace(history, kept=[])) | {"kept": list(map(_about, history.kept))}
            for name in _HISTORY_FILES:
                write_manifest(self.root / name, content)
            in_use = {each.folder.parent for each in history.kept}
            for folder in set(filter(Path.is_dir, self.root.iterdir())) - in_use:
                shutil.rmtree(folder, ignore_errors=True)


def _about(champion: Champion) -> Facts:
    return {name: value for name, value in asdict(champion).items() if name != "folder"}
