"""SASRec with the same behaviour inputs as EIDP: the control that isolates EIDP's architecture."""

from dataclasses import dataclass

from ...core import bounded
from ...data import Batch, Catalogue, Log
from ...scoring import DotScorer
from ..base import Model, embedding
from ..sequential import SASRec, SASRecConfig
from .sets import NextSet, SetsConfig, flags


@dataclass(frozen=True, kw_only=True)
class SASRecSetsConfig(SetsConfig, SASRecConfig):
    """SASRec with each event's behaviours added to its input, and those wanted to its output."""

    name = "sasrec-sets"

    dropout: float = bounded(0.5, 0, 0.99)

    def build(self, catalogue: Catalogue) -> Model:
        return SASRecSets(self, catalogue)


@dataclass(frozen=True, kw_only=True)
class SASRecSetsOracleConfig(SASRecSetsConfig):
    """sasrec-sets, told the held-out event's true behaviours."""

    name = "sasrec-sets-oracle"
    oracle = True


class SASRecSets(SASRec):
    def __init__(self, config: SASRecSetsConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.next_set = NextSet(config, catalogue)
        self.done = embedding(catalogue.behaviours, config.width)
        # A state has been normalised, so the vectors that are added to it start at its scale.
        self.wanted = embedding(self.next_set.size, config.width, std=0.5)

    def fit(self, train: Log) -> None:
        super().fit(train)
        self.next_set.fit(train)

    def forward(self, batch: Batch) -> DotScorer:
        done = flags(batch.behaviour, self.catalogue.behaviours) @ self.done.weight
        events = self.items(batch.item) + self.positions.weight[: done.shape[1]] + done
        query = self.layers(events, batch.mask) + self.next_set(batch) @ self.wanted.weight
        return DotScorer(query, self.items.weight)
