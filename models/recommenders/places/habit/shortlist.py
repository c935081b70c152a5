"""The few thousand items of a large catalogue that can reach the top of a `habit` list.

Every term of its score is high for few items, and an index finds those.
"""

import torch
from torch import Tensor

from ....data import Atlas
from .crowd import Crowd

_ANCHORS = 48  # of the user's items, those with most weight
_NEAR_HERE, _NEAR_EACH = 384, 12


def shortlist(
    own: Tensor, weight: Tensor, here: Tensor | None, crowd: Crowd, atlas: Atlas | None
) -> Tensor:
    """The sorted candidates for a request that is made `here` [1, 3].

    `own` [D] are the items in the user's memory, and `weight` [D] is how much each of them counts.
    """
    anchors = own[weight.topk(min(_ANCHORS, len(own))).indices]
    found = [own, crowd.neighbour[anchors], crowd.companion[anchors], crowd.in_demand]
    if atlas and here is not None:
        found += [
            atlas.nearest(here, _NEAR_HERE),
            atlas.nearest(atlas.points[anchors], _NEAR_EACH),
        ]
    different: Tensor = torch.cat([each.flatten().long() for each in found]).unique()
    return different
