"""An approximation of GDNS: "A Gain-Tuning Dynamic Negative Sampler for Recommendation"."""

from dataclasses import dataclass

import torch
from torch import nn

from ..core import bounded, require_size
from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import Epoch, Negatives, Sampler, top_negatives
from .dns import PoolConfig
from .uniform import ample, take_uniform


@dataclass(frozen=True, kw_only=True)
class GDNSConfig(PoolConfig):
    """The items of a pool whose score for the user has been falling most, epoch on epoch.

    With r = σ(score) after the user's last training event, the gain is
    G ← memory·G + (1 − memory)·σ((r_before − r) / (r + 1e-8)). It starts at ½, so draws are
    uniform until two epochs have ended. Each target has a separate pool.
    """

    name = "gdns"

    pool: int = bounded(100, 1, 4096)
    memory: float = bounded(0.2, 0, 1)

    def build(self, train: Timeline) -> Sampler:
        return GDNS(self, train)


class GDNS(Sampler):
    def __init__(self, config: GDNSConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config = config
        users, items = len(train.user), train.catalogue.target_items
        require_size("gdns", users, items, "Use dns, or filter the dataset further.", tables=2)
        self.gain = nn.Buffer(torch.full((users, items), 0.5))
        self.before = nn.Buffer(torch.zeros(users, items))

    def start_epoch(self, epoch: Epoch) -> None:
        super().start_epoch(epoch)
        for users, scores in epoch.latest_scores() if epoch.losses else ():
            now = scores.sigmoid()
            if len(epoch.losses) > 1:
                fall = ((self.before[users] - now) / (now + 1e-8)).sigmoid()
                self.gain[users] = fall.lerp(self.gain[users], self.config.memory)
            self.before[users] = now

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        shared = self.draw_pools(len(targets.item), ample(targets, self.config.pool)).unsqueeze(1)
        pool, filled, _ = take_uniform(shared, ~self.excluded(targets, shared), self.config.pool)
        gains = self.gain[targets.batch.sequence[:, None, None], pool]
        return top_negatives(gains + filled.log(), pool, self.negatives)
