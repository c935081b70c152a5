"""The few thousand items of a large catalogue that can reach the top of a `habit` list.

Every term of its score is high for few items, and an index finds those.
"""

import torch
from torch import Tensor

from ....scoring import DotScorer
from .crowd import Crowd
from .recent import Recent

_ANCHORS = 48  # of the user's items, those with most weight
_NEAR_HERE, _NEAR_EACH = 384, 12
_BY_VECTOR = 512


def shortlist(recent: Recent, crowd: Crowd, dot: DotScorer | None, slot: Tensor) -> Tensor:
    """The sorted candidates for one `slot` [1]."""
    seen, own = recent.seen(slot), recent.distinct[slot // recent.length]
    weight = (seen.visits.log1p() + seen.recent)[0]
    anchors = own[0, weight.topk(min(_ANCHORS, int(weight.count_nonzero()))).indices]
    found = [
        own[seen.visits > 0],
        crowd.neighbour[anchors],
        crowd.companion[anchors],
        crowd.in_demand,
    ]
    if atlas := recent.atlas:
        found += [
            atlas.nearest(recent.here(slot), _NEAR_HERE),
            atlas.nearest(atlas.points[anchors], _NEAR_EACH),
        ]
    if dot is not None:
        found.append(dot.catalogue(slot).topk(min(_BY_VECTOR, len(dot.table))).indices)
    different: Tensor = torch.cat([each.flatten().long() for each in found]).unique()
    return different
