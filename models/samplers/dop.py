"""DoP, the degree of positiveness.

From "Negative Sampling in Next-POI Recommendations: Observation, Approach, and Evaluation"
(WWW 2024). Its authors report patent applications on the method.
"""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core import Need, SettingError, bounded
from ..data import Targets, Timeline, chosen_km, farthest_km, pairwise_km
from ..kernels import largest
from ..scoring import Scorer, per_slot
from .base import DrawConfig, Negatives, Sampler, top_negatives
from .dns import PoolConfig

# The key of a candidate whose DoP is 0: last of all, yet above an excluded one at −∞.
_ZERO = -1e30
_LOWEST = torch.finfo(torch.float32).min


@dataclass(frozen=True, kw_only=True)
class DoPConfig(PoolConfig):
    """Of a pool's highest-scoring places, those that also lie near the positive.

    With c = σ(score), and d̃ the distance from the positive scaled to [0, 1] over the shortlist,
    the negatives are the largest c·(1 − d̃) (Eq. 4 and 5). The paper's variants are settings.

    Attributes:
        shortlist: How many of the pool are kept, m (Eq. 2). 0 keeps all ("w/o Filt").
        shortlist_by: Keep the highest `score`, or the least `distance` ("Filt-d").
        choose: The final key. `near`: c·(1 − d̃). `far`: c·d̃ ("Dist-l"). `score`: c ("w/o
            Dist"). `distance`: 1 − d̃ ("w/o Score"). `sigmoid`: σ(c·(1 − d̃)).
        scale: Scale d̃ over the `shortlist`, or over all places as the authors' code does.
    """

    name = "dop"
    search_space = {
        **DrawConfig.search_space,
        "pool": [100, 200, 500, 1000],
        "shortlist": [25, 50, 100],
    }

    shortlist: int = bounded(50, 0)
    shortlist_by: Literal["score", "distance"] = "score"
    choose: Literal["near", "far", "score", "distance", "sigmoid"] = "near"
    scale: Literal["shortlist", "global"] = "shortlist"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shortlist(self, self.shortlist)

    def needs(self) -> set[Need]:
        return {"coordinates"}

    def build(self, train: Timeline) -> Sampler:
        return DoP(self, train)


class DoP(Sampler):
    def __init__(self, config: DoPConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config = config
        self.places = nn.Buffer(train.catalogue.points(), persistent=False)
        farthest = farthest_km(self.places) if config.scale == "global" else None
        self.farthest = None if farthest is None else nn.Buffer(farthest, persistent=False)

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        items, scores, km = self._shortlist(scorer, targets)
        reach = None if self.farthest is None else self.farthest[targets.item].unsqueeze(-1)
        keys = positiveness(scores, km, self.config.choose, reach)
        return top_negatives(keys, items, self.negatives)

    def _shortlist(self, scorer: Scorer, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
        """The shortlist's items, logits and distances from the positive (Eq. 2 and 3)."""
        size, anchor = self.config.shortlist, F.embedding(targets.item, self.places)
        if size and self.config.shortlist_by == "score":
            scores, items = self.best_of_pools(scorer, targets, self.config.pool, size)
            return items, scores, chosen_km(self.places, items, anchor)
        pools, scores = self.scored_pools(scorer, targets, self.config.pool)
        items = per_slot(pools, scores.shape[1])
        km = pairwise_km(anchor.unsqueeze(2), F.embedding(items, self.places)).squeeze(2)
        if not size:
            return items, scores, km
        closeness = (-km).masked_fill_(scores == -torch.inf, -torch.inf)
        where = largest(closeness, size)
        return items.expand_as(km).gather(-1, where), scores.gather(-1, where), km.gather(-1, where)


def require_shortlist(config: PoolConfig, size: int) -> None:
    if size and not config.negatives <= size <= config.pool:
        raise SettingError(
            f"shortlist ({size}) must lie between negatives ({config.negatives}) and pool "
            f"({config.pool}), or be 0 for none."
        )


def positiveness(
    scores: Tensor, km: Tensor, choose: str = "near", reach: Tensor | None = None
) -> Tensor:
    """Keys that order a shortlist [..., m] as Eq. 4 does, −∞ where the logit is −∞.

    They are logarithms, since σ(score) rounds to 0 or 1 long before the logits tie.
    Distances are scaled between the shortlist's least and greatest, or between 0 and `reach`.
    """
    if choose == "score":
        return scores
    # It is −∞ where the logit is, and 0 elsewhere. A CPU adds it far faster than it applies a mask.
    barred = scores - scores.clamp(min=_LOWEST)
    if reach is None:
        nearest = (km - barred).amin(-1, keepdim=True).nan_to_num_(posinf=0)
        km = km - nearest
        reach = (km + barred).amax(-1, keepdim=True)
    far = (km / reach.clamp(min=1e-9)).clamp_(0, 1)
    if choose == "distance":
        keys = -far
    elif choose == "far":
        keys = F.logsigmoid(scores) + far.masked_fill_(reach == 0, 1).log_()
    elif choose == "sigmoid":
        keys = (scores.double().sigmoid() * (1 - far)).sigmoid()
    else:
        keys = F.logsigmoid(scores).add_((1 - far).log_())
    return keys.clamp_(min=_ZERO).add_(barred)
