"""What a database and a bucket have in common, as places that events are copied from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from ..settings import DatasetSettings

CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Origin(ABC):
    """One address among a dataset's `files`. It may be silent for at most `patience` seconds."""

    address: str
    settings: DatasetSettings
    patience: int

    @abstractmethod
    def identity(self) -> object:
        """All the settings that decide what is copied, as JSON."""

    @abstractmethod
    def state(self) -> str:
        """A short text that changes when events arrive. No event is transferred to find it."""

    @abstractmethod
    def copy(self, folder: Path) -> tuple[str, list[Path]]:
        """Bring the events into `folder`. Returns the `state` that was copied, and the files.

        A file that is there already is complete and is never changed, since a reader may have it.
        """
