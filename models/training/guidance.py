"""What the trainer tells a sampler as an epoch starts, so that no sampler holds a model."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from torch import Tensor

from ..data import Log, Query, Timeline
from ..recommenders import Learner, Model, query_vectors, score_blocks
from ..samplers import Epoch
from ..scoring import Vectors
from .prerequisites import MERGED, SOURCE, WARMUP
from .step import Step


class Guidance:
    """Builds each `Epoch` from training rows alone, and computes only what a sampler asks for."""

    def __init__(self, step: Step, log: Log, encoders: Mapping[str, Model]) -> None:
        self.model, self.train, self.encoders = step.model, step.train, encoders
        self.log, self.latest = log, Query.latest(self.train)

    def epoch(self, losses: Sequence[float]) -> Epoch:
        warmup = self.encoders.get(WARMUP)
        guide = warmup.encode if isinstance(warmup, Learner) else None
        return Epoch(losses, self._latest_scores, guide, self._latest_vectors, lambda: self._source)

    def _latest_scores(self) -> Iterator[tuple[Tensor, Tensor]]:
        return score_blocks(self.model, self.latest)

    def _latest_vectors(self) -> Vectors:
        return query_vectors(self.model, self.latest)

    @cached_property
    def _source(self) -> Vectors:
        merged, encoder = self.log.training(), self.encoders.get(SOURCE, self.encoders[MERGED])
        read = np.flatnonzero(merged.within(self.model.reads))
        sequence = np.concatenate([merged.sequence_at(read), self.latest.sequence])
        row = np.concatenate([read, merged.offsets[1:]])
        source, row = Timeline(merged, self.train.device).view("source", row)
        return query_vectors(encoder, Query(source, sequence, row))
