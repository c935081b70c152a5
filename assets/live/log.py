"""A dataset's log of live events, which any number of servers write and read together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ...models import NextstopError
from .event import LiveEvent
from .forgotten import Forgotten, user_digest
from .rules import Rules

if TYPE_CHECKING:
    from .entries import Entries


class LogError(NextstopError):
    """The log's database is out of reach, full or damaged. It is safe to send the events again."""


class Entry(NamedTuple):
    """An `event` as JSON, or None for the mark of a forgotten user, whose `key` is their digest."""

    number: int
    key: str
    user_digest: str
    event: str | None

    @classmethod
    def of(cls, event: LiveEvent) -> Self:
        return cls(0, event.key, user_digest(event.user_id), event.to_json())

    @classmethod
    def mark(cls, digest: str) -> Self:
        return cls(0, digest, digest, None)


class Changes(NamedTuple):
    """What a log has gained since a cursor.

    Attributes:
        events: In the order of their arrival. None of them is of a forgotten user.
        forgotten: The users who have been forgotten since. Drop all that is held of them.
        cursor: To ask with next time. It equals the last one if nothing has changed.
    """

    events: list[LiveEvent]
    forgotten: Forgotten
    cursor: int

    @classmethod
    def of(cls, entries: Sequence[Entry], cursor: int) -> Self:
        events = [LiveEvent.from_json(entry.event) for entry in entries if entry.event]
        marks = frozenset(entry.key for entry in entries if entry.event is None)
        return cls(events, Forgotten(marks), entries[-1].number if entries else cursor)


@dataclass(frozen=True)
class EventLog:
    """`open_log` gives one. Threads may share it, and its methods may raise `LogError`."""

    entries: "Entries"
    rules: Rules

    @property
    def id(self) -> str:
        """Tells it from a log that has replaced it, whose cursors mean something else."""
        return self.entries.id

    @property
    def is_shared(self) -> bool:
        """Whether it is in Postgres."""
        return self.entries.is_shared

    def append(self, events: Sequence[object]) -> int:
        """Store `events`, dicts with the fields of `LiveEvent`, and return how many were new.

        They are on the disk when this returns. If one raises `EventError`, none is stored. An
        event that the log has already, or whose user is forgotten, is passed over.
        """
        return self.entries.add([*map(Entry.of, self.rules.parse(events))])

    def since(self, cursor: int) -> Changes:
        """All that has been committed after `cursor`, by any server. The start is 0."""
        return Changes.of(self.entries.after(cursor), cursor)

    def cursor_of(self, facts: Mapping[str, Any]) -> int:
        """The cursor up to which a stored `raw_events`, given by its facts, holds this log."""
        return int(facts["live_cursor"]) if facts.get("live_log") == self.id else 0

    def close(self) -> None:
        self.entries.close()
