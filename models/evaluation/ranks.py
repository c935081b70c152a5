"""Where held-out targets came, in the one form that every metric is computed from."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from ..data import Arrays, Floats, Ints, Log


class Ranked(NamedTuple):
    """The targets of one slice. Those of one query stand together.

    Attributes:
        row: Each one's row in the log.
        query: What it answers: an event is its own query, and a set is its user's.
        rank: 1 + the candidates scored higher + half the others scored equal.
    """

    row: Ints
    query: Ints
    rank: Floats


class Ranks(ABC):
    """The targets of one part, which are events or sets.

    Attributes:
        slices: Those that it can have.
        cutoffs: The k at which its metrics are given.
    """

    slices: ClassVar[tuple[str, ...]]
    cutoffs: ClassVar[tuple[int, ...]]
    row: Ints

    @abstractmethod
    def of(self, name: str) -> Ranked:
        """One of the `slices`."""

    @abstractmethod
    def table(self, whole: str) -> Arrays:
        """Each target once: `row`, `rank`, `is_repeat`, `unseen_rank`. `whole` is the headline."""

    @abstractmethod
    def fifths(self, log: Log) -> Ints:
        """Users by the fifth of the ranking in which their last event came, the top one first."""
