"""The ranks of held-out targets, in the one form that every metric is computed from."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from ..data import Arrays, Floats, Ints, Log


class Ranked(NamedTuple):
    """The targets of one slice. The targets of one query are adjacent.

    Attributes:
        row: Each target's row in the log.
        query: The query that it answers: one for each held-out event, or for each user's set.
        rank: 1 + the candidates scored higher + half the others scored equal.
    """

    row: Ints
    query: Ints
    rank: Floats


class Ranks(ABC):
    """The ranks of one part's targets, which are either events or sets of items.

    Attributes:
        slices: The names of the groups of targets that its metrics can be averaged over.
        cutoffs: The k at which its metrics are given.
    """

    slices: ClassVar[tuple[str, ...]]
    cutoffs: ClassVar[tuple[int, ...]]
    row: Ints

    @abstractmethod
    def of(self, name: str) -> Ranked:
        """The targets in the slice `name`."""

    @abstractmethod
    def table(self, whole: str) -> Arrays:
        """Each target's `row`, `rank`, `is_repeat` and `unseen_rank`. `whole` names their slice."""

    @abstractmethod
    def fifths(self, log: Log) -> Ints:
        """How many users' last event ranked in each fifth of the items, the top fifth first."""
