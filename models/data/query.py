"""What a model is asked: after this history, and given what is known of the request, what next?"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core import NextstopError
from .facets import Clock, Floats, Ints
from .log import Log
from .timeline import Timeline


@dataclass(frozen=True)
class Query:
    """A batch of Q requests for recommendations, each a user's history with optional context.

    Pass it to `best_items`. `Query.latest` is the usual way to build one. Many queries can share
    one timeline, so a log is indexed only once.

    Attributes:
        timeline: The histories, on the model's device.
        sequence: [Q] the index of each request's history in the log. It is not the user's number.
        end: [Q] the first row of the log, within that history or just after it, that the model
            must not see.
        behaviour: [Q] the set of behaviours that is wanted, as a bit mask. 0: any target behaviour.
        time: [Q] when the request is made, in seconds since 1970.
        position: [Q, 2] the latitude and the longitude at which it is made. It stands in for the
            last place in a model's distances, and an empty history gets what is popular nearby.
        candidates: [V] or [Q, V] booleans, true for those of the V items that may be recommended.
        new_only: Whether the items of each history are left out of its list.

    Raises:
        NextstopError: If an array has the wrong shape, or an index or a position is out of range.
    """

    timeline: Timeline
    sequence: Ints
    end: Ints
    behaviour: Ints | None = None
    time: Ints | None = None
    position: Floats | None = None
    candidates: NDArray[np.bool_] | None = None
    new_only: bool = False

    def __post_init__(self) -> None:
        log, count = self.timeline.log, len(self.sequence)
        shapes = dict.fromkeys(("sequence", "end", "behaviour", "time"), (count,))
        each = (count,) * (np.ndim(self.candidates) == 2)  # type: ignore[arg-type]
        others = {"position": (count, 2), "candidates": (*each, log.catalogue.items)}
        for name, shape in (shapes | others).items():
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, values := np.asarray(values))
                if values.shape != shape:
                    raise NextstopError(f"{name} must have the shape {shape}, not {values.shape}.")
        if self.candidates is not None and self.candidates.dtype != bool:
            raise NextstopError("candidates must be booleans, one for each item.")
        if self.position is not None:
            object.__setattr__(self, "position", self.position.astype(np.float64))
            if not (np.abs(self.position) <= (90, 180)).all():
                raise NextstopError(
                    "A position is a latitude within ±90 and a longitude within ±180."
                )
        start, stop = _rows_of(log, self.sequence)
        if np.any((self.end < start) | (self.end > stop)):
            raise NextstopError("Each end must be a row of its history, or the row after its last.")

    @classmethod
    def latest(cls, timeline: Timeline, sequence: ArrayLike | None = None, **known: Any) -> Self:
        """Build a query for what comes next after each whole history, held-out events included.

        Args:
            sequence: The indices of the histories in the log. By default it is all of them.
            **known: Other fields of `Query`, such as `time`, `candidates` or `new_only`.
        """
        log = timeline.log
        numbers = np.arange(len(log.user)) if sequence is None else np.asarray(sequence, np.int64)
        return cls(timeline, numbers, _rows_of(log, numbers)[1], **known)

    @classmethod
    def before(
        cls,
        timeline: Timeline,
        rows: Ints,
        *,
        oracle: bool = False,
        lead_minutes: int | None = None,
    ) -> Self:
        """A query for each event at `rows`. By default it is told nothing of that event.

        Args:
            oracle: Whether it is told the event's behaviours.
            lead_minutes: If given, it is told the time of a request that is made so long before
                the event, but not before the history's previous one.
        """
        log, time = timeline.log, None
        sequence = log.sequence_at(rows)
        behaviour = log.behaviour[rows] if oracle and log.behaviour is not None else None
        if lead_minutes is not None and log.time is not None:
            time = log.time[rows] - 60 * lead_minutes
            follows = rows > log.offsets[sequence]
            time = np.where(follows, np.maximum(time, log.time[rows - follows]), time)
        return cls(timeline, sequence, rows, behaviour, time)

    def select(self, numbers: Ints) -> Self:
        """Only the requests with these `numbers`."""
        each: dict[str, Any] = {"sequence": self.sequence, "end": self.end, **self.known()}
        if self.candidates is not None and self.candidates.ndim == 2:
            each["candidates"] = self.candidates
        return replace(self, **{name: values[numbers] for name, values in each.items()})

    def known(self) -> dict[str, NDArray[Any]]:
        """What a model is told of each request, by its name in `Batch.request`."""
        told = {"behaviour": self.behaviour, "time": self.time, "position": self.position}
        return {name: values for name, values in told.items() if values is not None}


class SingleQuery(NamedTuple):
    """One request with its own history, which needs no `Timeline`. Nothing in it is checked.

    `time`, `position`, `candidates` and `new_only` are those of one request of a `Query`.

    Attributes:
        item: [N] the items of the user's events, in order.
        clock: When those events were.
        repeats: Whether a visited item may be recommended again.
    """

    item: Ints
    clock: Clock | None
    repeats: bool
    time: int | None = None
    position: tuple[float, float] | None = None
    candidates: NDArray[np.bool_] | None = None
    new_only: bool = False


def _rows_of(log: Log, sequence: Ints) -> tuple[Ints, Ints]:
    """The first row of each of these histories, and the row after its last."""
    if np.any((sequence < 0) | (sequence >= len(log.user))):
        raise NextstopError(f"Histories are numbered from 0 to {len(log.user) - 1}.")
    return log.offsets[sequence], log.offsets[sequence + 1]
