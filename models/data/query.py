"""What a model is asked: after this history, and given what is known of the request, what next?"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .facets import Floats, Ints
from .timeline import Timeline


@dataclass(frozen=True)
class Query:
    """Q requests for a ranking. The evaluator, the stored lists and `recommend` all build one.

    Many queries can share one timeline, so a log is indexed only once.

    Attributes:
        sequence: [Q] the history that each request is about.
        end: [Q] the first row of that history which the model must not see.
        behaviour: [Q] the set of behaviours that is wanted, as bits. 0: any target behaviour.
        time: [Q] when the request is made, in seconds since 1970.
        position: [Q, 2] the latitude and the longitude at which it is made.
        candidates: [V] the only items that may be recommended.
        new_only: Whether the items of each history are left out of its list.
    """

    timeline: Timeline
    sequence: Ints
    end: Ints
    behaviour: Ints | None = None
    time: Ints | None = None
    position: Floats | None = None
    candidates: NDArray[np.bool_] | None = None
    new_only: bool = False

    @classmethod
    def latest(cls, timeline: Timeline, sequence: Ints | None = None, **known: Any) -> Self:
        """What follows the whole of each history in `sequence`, or by default of every one."""
        sequence = np.arange(len(timeline.log.user)) if sequence is None else sequence
        return cls(timeline, sequence, timeline.log.offsets[sequence + 1], **known)

    @classmethod
    def before(cls, timeline: Timeline, rows: Ints, *, oracle: bool = False) -> Self:
        """A query for each event at `rows`. Only an `oracle` is told the event's behaviours."""
        log = timeline.log
        told = log.behaviour[rows] if oracle and log.behaviour is not None else None
        return cls(timeline, log.sequence[rows], rows, told)

    def known(self) -> dict[str, NDArray[Any]]:
        """What a model is told of each request, by its name in `Batch.request`."""
        told = {"behaviour": self.behaviour, "time": self.time, "position": self.position}
        return {name: values for name, values in told.items() if values is not None}
