"""GETNext's trajectory flow map: a graph of the V places, and of the moves between them."""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array, diags_array, eye_array
from torch import Tensor, nn

from ...data import DAY, Catalogue, Log, required, strongest
from ...kernels import Dropout, Sparse
from ..base import embedding
from .categories import categories

SLOPE = 0.2  # of every leaky ReLU
_HIDDEN = (32, 64)  # the widths of the convolution's inner layers


def flows(train: Log) -> csr_array:
    """[V, V] (D + I)⁻¹ (A + I), where A counts the moves that took at most a day."""
    items, time = train.catalogue.items, required(train.facets.clock).time
    moves = np.flatnonzero((np.diff(train.sequence) == 0) & (np.diff(time) <= DAY))
    cells = train.item[moves], train.item[moves + 1]
    counts = csr_array((np.ones(len(moves)), cells), shape=(items, items)) + eye_array(items)
    return csr_array(diags_array(1 / counts.sum(1)) @ counts)


class FlowMap(nn.Module):
    """Gives each place a vector, by a graph convolution of its features.

    Training walks the whole graph at each step. Serving needs only the `served` vectors, which are
    computed whenever it leaves training mode, and are stored with it.

    Attributes:
        features: [V, 4] each place's log count of check-ins and its position, standardised.
        destinations: [V, K] the places to which most moves lead from each, in ascending order. A
            short row is filled up with V.
        shares: [V, K] their entries in `flows`.
    """

    graph: Sparse

    def __init__(self, catalogue: Catalogue, width: int, kept: int, dropout: float) -> None:
        super().__init__()
        items, kept = catalogue.items, min(kept, catalogue.items)
        self.category = nn.Buffer(categories(catalogue), persistent=False)
        self.kinds = int(self.category.max()) + 1
        self.features = nn.Buffer(torch.zeros(items, 4))
        self.destinations = nn.Buffer(torch.zeros(items, kept, dtype=torch.int64))
        self.shares = nn.Buffer(torch.zeros(items, kept))
        self.served = nn.Buffer(torch.zeros(items, width))
        # The first layer also gives the two numbers φ₁ and φ₂ of the transition attention.
        self.of_features = nn.Linear(4, _HIDDEN[0] + 2)
        self.of_category = embedding(self.kinds, _HIDDEN[0] + 2, std=0.5)
        self.middle, self.last = nn.Linear(*_HIDDEN), nn.Linear(_HIDDEN[1], width)
        self.dropout = Dropout(dropout)

    def fit(self, train: Log) -> None:
        counts = torch.tensor(train.counts()).log1p().unsqueeze(1)
        features = torch.cat([counts, train.catalogue.points()], 1).double()
        spread = features.std(0, correction=0).clamp(min=1e-6)
        self.features.copy_((features - features.mean(0)) / spread)
        matrix, (items, kept) = flows(train), self.destinations.shape
        places, shares = strongest(matrix, csr_array(eye_array(items)), kept)
        places, order = places.masked_fill(shares == 0, items).sort(stable=True)
        self.destinations.copy_(places)
        self.shares.copy_(shares.gather(1, order))
        self.graph = Sparse(matrix)

    def forward(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each place's vector [V, D], and its attention as a move's origin and as its end [V]."""
        first = self._first_layer()
        vectors = self._convolved(first) if self.training else self.served
        return vectors, first[:, -2], first[:, -1]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if not mode and hasattr(self, "graph"):  # a loaded model has none, and needs none
            with torch.no_grad():
                self.served.copy_(self._convolved(self._first_layer()))
        return self

    def _first_layer(self) -> Tensor:
        first: Tensor = self.of_features(self.features) + self.of_category(self.category)
        return first.float()

    def _convolved(self, first: Tensor) -> Tensor:
        x = F.leaky_relu(self.graph(first[:, :-2].contiguous()), SLOPE)
        x = F.leaky_relu(self.middle(self.graph(x)), SLOPE)
        vectors: Tensor = self.last(self.graph(self.dropout(x)))
        return vectors
