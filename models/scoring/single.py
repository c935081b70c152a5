"""What a model may offer to score one request quickly, without a batch and without tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ..data import Features, Ints, SingleQuery


class SingleRanker(ABC):
    """Gives one request the scores that a `Ranker` would, to within rounding."""

    @abstractmethod
    def scores(self, items: Ints | slice) -> Features:
        """[K] the finite scores of a range of `items`, or of some sorted ones, in a new array."""

    def shortlist(self) -> Ints | None:
        """If it has an index, the sorted items that are likely to lead."""
        return None


# It reads a query whose history is not empty, and holds only the events that the model reads.
SingleReader = Callable[[SingleQuery], SingleRanker]
