"""Users' histories in the form that a model reads, so that many calls can share them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...models import Log, Model, Timeline
from ...models.data import Ints


@dataclass(frozen=True)
class HistoryIndex:
    """History number i belongs to `user_ids[i]`. The ids are sorted.

    Attributes:
        unreadable: Which histories hold nothing that the model reads, not even content.
    """

    user_ids: pl.Series
    timeline: Timeline
    model: Model
    unreadable: NDArray[np.bool_]

    @classmethod
    def of(cls, log: Log, user_ids: pl.Series, model: Model) -> Self:
        unreadable = np.diff(log.only(model.reads).offsets) == 0
        if log.user_content is not None:
            unreadable &= ~log.user_content.any(1)
        return cls(user_ids, Timeline(log, model.popularity.device), model, unreadable)

    def find(self, user_ids: pl.Series) -> Ints | None:
        """The number of each user's history, or None if one of them has none here."""
        numbers = self.user_ids.search_sorted(user_ids)
        if (numbers >= len(self.user_ids)).any() or (self.user_ids[numbers] != user_ids).any():
            return None
        return numbers.to_numpy().astype(np.int64)
