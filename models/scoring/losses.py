"""Losses of one positive against weighted negatives.

Each takes the logits `positive` [...] and `negative` [..., n], and `weight` [..., n], which is 1
for an ordinary negative and 0 for a missing one. It returns one loss per positive.
"""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
LossName = Literal["bce", "bpr", "softmax"]


def bce(positive: Tensor, negative: Tensor, weight: Tensor) -> Tensor:
    """−ln σ(s⁺) − Σ w ln(1 − σ(s⁻)), summed over the negatives as in DoP's Eq. 6."""
    return F.softplus(-positive) + (weight * F.softplus(negative)).sum(-1)


def bpr(positive: Tensor, negative: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean of −ln σ(s⁺ − s⁻)."""
    pairs = F.softplus(negative - positive.unsqueeze(-1))
    return (weight * pairs).sum(-1) / weight.sum(-1).clamp(min=1e-12)


def softmax(positive: Tensor, negative: Tensor, weight: Tensor) -> Tensor:
    """The cross-entropy of the positive among itself and the negatives."""
    # A CPU is slow at ln 0 and exp(−∞), so a missing negative is a weightless copy of the positive.
    positive = positive.unsqueeze(-1)
    negative = negative.where(weight > 0, positive.detach())
    logits = torch.cat([positive, negative + weight.clamp(min=1e-30).log_()], -1)
    return -logits.log_softmax(-1)[..., 0]


LOSSES: dict[LossName, Loss] = {"bce": bce, "bpr": bpr, "softmax": softmax}
