"""Behaviour sets as a model's input: those of its events, and what it is told of the next.

A set is an integer with a bit for each of K behaviours, and its flags are those bits as floats.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ...core import Need, bounded
from ...data import Batch, Catalogue, Log, required
from ..base import NetworkConfig, NextEvents


@dataclass(frozen=True, kw_only=True)
class SetsConfig(NetworkConfig):
    """The settings of a model that reads behaviour sets. See `NextSet`.

    EIDP and its controls share the window, the sampler and the training, so that only the
    architecture differs.

    Attributes:
        hint: In training, the chance that each behaviour of the next event is named. An oracle is
            told them all.
    """

    way = NextEvents(sampler="familiar", sampler_settings={"negatives": 256, "visited": 0})
    training_defaults = {
        "batch_size": 128,
        "learning_rate": 8e-3,
        "weight_decay": 0.2,
        "averaging": 0.8,
        "patience": 5,
    }

    window: int = bounded(50, 1, 1024)
    hint: float = bounded(0.3, 0, 1)

    def needs(self) -> set[Need]:
        return {"behaviours"}

    @property
    def takes_request(self) -> bool:
        return self.oracle or self.hint > 0

    def notes(self, catalogue: Catalogue) -> list[str]:
        told = (
            "An oracle: it is told each held-out event's true behaviours, which no live "
            "recommender knows. It is never named the winner."
        )
        return [told] * self.oracle


def flags(sets: Tensor, kinds: int) -> Tensor:
    """[..., K] ones and zeros from `sets` [...], which are bits."""
    return (sets.unsqueeze(-1) >> torch.arange(kinds, device=sets.device) & 1).float()


class NextSet(nn.Module):
    """What a model is told of the event that it predicts.

    An oracle gets that event's K flags, which in evaluation come with the request. If the request
    names none, it gets those of the commonest set with a target behaviour.

    Any other model gets a request: K flags for behaviours that the event must have, and one for
    whether it has some target behaviour. Training makes requests that fit the true next event.
    Evaluation always makes the same request, so it reveals nothing of a held-out event.

    Attributes:
        size: The number of flags.
    """

    def __init__(self, config: SetsConfig, catalogue: Catalogue) -> None:
        super().__init__()
        self.oracle, self.hint = config.oracle, config.hint
        self.behaviours, self.kinds = required(catalogue.facets.behaviours), catalogue.behaviours
        self.size = self.kinds + (not self.oracle)
        self.usual = nn.Buffer(torch.tensor(1 << self.kinds - 1))

    def fit(self, train: Log) -> None:
        sets = required(train.behaviour)
        if len(wanted := sets[self.behaviours.has_target(sets)]):
            self.usual.fill_(int(np.bincount(wanted).argmax()))

    def forward(self, batch: Batch) -> Tensor:
        """The `size` flags for each event of the batch."""
        sets = (batch.request or {}).get("behaviour", torch.zeros_like(batch.rows))
        if self.training or (self.oracle and batch.request is None):
            sets = batch.next_behaviour
        if self.oracle:
            return flags(torch.where(sets > 0, sets, self.usual), self.kinds)
        named = flags(sets, self.kinds)
        if self.training:
            named = named * (torch.rand_like(named) < self.hint)
        wanted = self.behaviours.has_target(sets) | (sets == 0)
        return torch.cat([named, wanted.unsqueeze(-1)], -1)
