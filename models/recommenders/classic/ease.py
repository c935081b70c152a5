"""EASE: embarrassingly shallow autoencoders (Steck, WWW 2019)."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import SettingError, Span, bounded, require_size
from ...data import Batch, Catalogue, Log
from ...scoring import FunctionRanker, Ranker
from ..base import Model, ModelConfig
from .counting import visited_up_to

_BLOCK_ROWS = 1024


@dataclass(frozen=True, kw_only=True)
class EASEConfig(ModelConfig):
    """Each item is regressed on all the others, in closed form. It holds items × items weights.

    With P = (RᵀR + penalty·I)⁻¹, item i adds −P_ij / P_jj to the score of another item j.
    """

    name = "ease"
    search_space = {"penalty": Span(1, 3000, log=True)}

    penalty: float = bounded(30.0, 1e-2)

    def build(self, catalogue: Catalogue) -> Model:
        return EASE(self, catalogue)


class EASE(Model):
    def __init__(self, config: EASEConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.penalty, items = config.penalty, catalogue.items
        require_size("ease", items, items, "Raise filter.core, or use item-knn.")
        self.weights = nn.Buffer(torch.empty(items, items))

    def fit(self, train: Log) -> None:
        super().fit(train)
        pairs, table = train.only(self.reads).matrix(), self.weights
        by_item = pairs.T.tocsr()
        for start in range(0, len(table), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            table[rows] = torch.from_numpy((by_item[rows] @ pairs).toarray())
        table.diagonal().add_(self.penalty)
        lower, failed = torch.linalg.cholesky_ex(table)
        if failed:
            raise SettingError("ease cannot invert these counts precisely. Raise model.penalty.")
        torch.cholesky_inverse(lower, out=table.T)
        table.div_(-table.diagonal()).fill_diagonal_(0)

    def encode(self, batch: Batch) -> Ranker:
        return FunctionRanker(partial(self._scores, batch))

    def _scores(self, batch: Batch, slots: Tensor) -> Tensor:
        visited = visited_up_to(batch, slots)
        starts = torch.searchsorted(visited.query, torch.arange(len(slots), device=slots.device))
        return F.embedding_bag(visited.item, self.weights, starts, mode="sum")
