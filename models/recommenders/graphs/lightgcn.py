"""LightGCN (He et al., SIGIR 2020), which the other graph models build on, and BPR-MF."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from ...core import Around, bounded, require_size
from ...data import UNKNOWN_USER, Batch, Catalogue, Log, Targets
from ...kernels import Nodes, Sparse
from ...scoring import DotScorer, Scorer
from ..base import Learner, Model, ModelConfig, Pairs, Users
from .matrices import adjacency
from .views import Views, layers, mean

# A contrastive loss is quadratic, so it takes at most this many of a batch's pairs. This is the
# papers' batch size, so their loss weights keep their meaning in a larger batch.
_CONTRASTED = 2048
# A step walks the whole graph whatever its batch, so a few large ones make the cheapest epoch.
LARGE_BATCHES = {"batch_size": 8192, "min_steps": 8, "weight_decay": 0.0}


@dataclass(frozen=True, kw_only=True)
class LightGCNConfig(ModelConfig):
    """Each node's vector is averaged with its neighbours', over a few layers.

    Attributes:
        l2: The weight of ½‖·‖² of the first-layer vectors of each pair's user, item and negatives.
        std: The standard deviation of those vectors at the start.
    """

    name = "lightgcn"
    way = Pairs(sampler="uniform", sampler_settings={"negatives": 1}, default_loss="bpr")
    training_defaults = LARGE_BATCHES | {"learning_rate": 0.02, "epochs": 200}
    search_space = {"layers": [1, 2, 3, 4], "l2": Around(10)}

    width: int = bounded(64, 1, 4096)
    layers: int = bounded(3, 0, 16)
    l2: float = bounded(3e-4, 0)
    std: float = bounded(0.1, 1e-6)

    @property
    def served_width(self) -> int:
        return self.width

    def build(self, catalogue: Catalogue) -> Model:
        return LightGCN(self, catalogue)


@dataclass(frozen=True, kw_only=True)
class BPRMFConfig(LightGCNConfig):
    """Matrix factorisation by gradient descent: lightgcn without layers."""

    name = "bpr-mf"
    training_defaults = LARGE_BATCHES | {"learning_rate": 0.01, "epochs": 200}
    search_space = {"l2": Around(10)}

    l2: float = bounded(1e-3, 0)
    layers: int = bounded(0, 0, 0)


class LightGCN(Learner):
    """Training walks the whole graph at each step. Serving needs only the `served` vectors.

    Those are computed whenever the model leaves training mode, and are stored with it.
    """

    window = 1
    graph: Sparse

    def __init__(self, config: LightGCNConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.depth, self.l2, nodes = config.layers, config.l2, catalogue.users + catalogue.items
        require_size(config.name, nodes, config.served_width, "Lower model.width.")
        self.nodes = nn.Parameter(torch.randn(nodes, config.width) * config.std)
        self.served = nn.Buffer(torch.zeros(nodes, config.served_width))

    def fit(self, train: Log) -> None:
        super().fit(train)
        self.graph = adjacency(train.only(self.reads))

    def propagated(self, values: Tensor | None = None) -> list[Tensor]:
        """The nodes' vectors at every layer, from layer 0. `values` replace the edges' weights."""
        return layers(self.nodes, self.depth, lambda _, x: self.graph(x, values))

    def views(self) -> Views:
        """The nodes' vectors for one training step."""
        return Views([mean(self.propagated())])

    def final(self) -> Tensor:
        """The nodes' vectors for `served`, computed without randomness."""
        return mean(self.propagated())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if not mode and hasattr(self, "graph"):  # a loaded model has none, and needs none
            with torch.no_grad():
                self.served.copy_(self.final())
        return self

    def encode(self, batch: Batch) -> Scorer:
        if self.training:
            return _Pass(self, batch, self.views())
        scorer = self.scorer(self.served, batch)
        if UNKNOWN_USER not in batch.timeline.log.user:
            return scorer
        # A user who was not in training gets the mean of their items' vectors.
        guess = Users.after(batch).mean(scorer.table).unflatten(0, batch.rows.shape)
        return DotScorer(scorer.query.where(batch.user[:, None, None] >= 0, guess), scorer.table)

    def scorer(self, table: Tensor, batch: Batch) -> DotScorer:
        users, items = table.split([self.catalogue.users, self.catalogue.items])
        query = users.index_select(0, batch.user.clamp(min=0)).unsqueeze(1)
        return DotScorer(query.expand(-1, batch.rows.shape[1], -1), items)


@dataclass(frozen=True)
class _Pass(Scorer):
    """A training step's scorer. A sampler sees the views' sum, and each view takes the loss."""

    model: LightGCN
    batch: Batch
    views: Views

    @cached_property
    def _summed(self) -> DotScorer:
        return self.model.scorer(torch.cat(list(self.views.ranked), 1), self.batch)

    def vectors(self) -> DotScorer:
        return self._summed

    def catalogue(self, slots: Tensor) -> Tensor:
        return self._summed.catalogue(slots)

    def candidates(self, items: Tensor) -> Tensor:
        return self._summed.candidates(items)

    def shared(self, items: Tensor) -> Tensor:
        return self._summed.shared(items)

    def pool(self, items: Tensor) -> Tensor:
        return self._summed.pool(items)

    def heads(self) -> Sequence[Scorer]:
        return [self.model.scorer(table, self.batch) for table in self.views.ranked]

    def penalty(self, targets: Targets, negatives: Tensor | None) -> Tensor:
        first, real = self.model.catalogue.users, targets.mask[:, 0]
        user, item = self.batch.user, first + targets.item[:, 0]
        squares = self.model.nodes.square().sum(1)
        norms = squares[user] + squares[item]
        if negatives is not None:
            norms = norms + squares[first + negatives[:, 0]].mean(1)
        some = slice(_CONTRASTED)
        extra = self.views.extra([Nodes.distinct(each[some], real[some]) for each in (user, item)])
        return ((self.model.l2 / 2 * norms + extra) * real).sum()
