"""Item neighbours: what else was visited by those who visited the same items."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from ...core import SettingError, Span, bounded, require_size
from ...data import Batch, Catalogue, Log, products_up_to, strongest
from ...scoring import FunctionRanker, Ranker
from ..base import Model, ModelConfig
from .counting import visited_up_to

MAX_PAIRS = 1 << 32
_BLOCK_CELLS = _USUAL_CELLS = 1 << 24


@dataclass(frozen=True, kw_only=True)
class ItemKNNConfig(ModelConfig):
    """Shrunk cosine neighbours of the user's items, recent ones weighing more.

    sim(i, j) = |U_i ∩ U_j| / √((|U_i| + shrink)(|U_j| + shrink)), over training users U. With two
    domains, the items of both have neighbours, and those are all in the target.

    Attributes:
        neighbours: How many are kept for each item. An item is its own neighbour. By default,
            1,000 in a catalogue of up to 16,777 items, and fewer in a larger one, down to 200.
        decay: A visited item weighs decay^(events since its last visit), if the log has an order.
    """

    name = "item-knn"
    version = 2
    baseline = True
    search_space = {
        "neighbours": [50, 200, 1000],
        "shrink": Span(0.1, 100, log=True),
        "decay": Span(0.3, 1),
    }

    reads: Literal["target", "both"] = "both"
    neighbours: int | None = bounded(None, 1, 10_000)
    shrink: float = bounded(5.0, 0)
    decay: float = bounded(0.7, 0, 1)

    def build(self, catalogue: Catalogue) -> Model:
        return ItemKNN(self, catalogue)


class ItemKNN(Model):
    def __init__(self, config: ItemKNNConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.config = config
        usual = min(max(_USUAL_CELLS // catalogue.items, 200), 1000)
        shape = (catalogue.items, min(config.neighbours or usual, catalogue.items))
        require_size("item-knn", *shape, "Lower model.neighbours.")
        self.neighbour: Tensor = nn.Buffer(torch.zeros(shape, dtype=torch.int32))
        self.similarity: Tensor = nn.Buffer(torch.zeros(shape))  # 0 past an item's last neighbour

    def fit(self, train: Log) -> None:
        super().fit(train)
        visitors = train.matrix().T.tocsr()
        counts = np.diff(visitors.indptr)
        visitors.data = 1 / np.sqrt(np.repeat(counts, counts) + self.config.shrink)
        visited = visitors[: train.catalogue.target_items].T.tocsr()
        if (pairs := products_up_to(visitors, visited)[-1]) > MAX_PAIRS:
            raise SettingError(
                f"item-knn would count {pairs:,} pairs of items that share a user, past its "
                f"limit of {MAX_PAIRS:,}. Remove the users with the longest histories."
            )
        self.neighbour, self.similarity = strongest(visitors, visited, self.neighbour.shape[1])

    def encode(self, batch: Batch) -> Ranker:
        return FunctionRanker(partial(self._scores, batch))

    def _scores(self, batch: Batch, slots: Tensor) -> Tensor:
        items, kept = self.neighbour.shape
        visited = visited_up_to(batch, slots)
        decay = self.config.decay if batch.timeline.log.ordered else 1
        recency = decay ** visited.steps_since.double()
        scores = recency.new_zeros(len(slots) * items)
        entries = torch.arange(len(recency), device=slots.device)
        for block in entries.split(max(_BLOCK_CELLS // 8 // kept, 1)):
            item = visited.item[block]
            cells = visited.query[block, None] * items + self.neighbour[item]
            votes = recency[block, None] * self.similarity[item]
            scores.index_add_(0, cells.flatten(), votes.flatten())
        return scores.view(len(slots), items)
