"""Losses of one positive against weighted negatives.

Each takes the logits `positive` [...] and `negative` [..., n], and `weight` [..., n], which is 1
for an ordinary negative and 0 for a missing one. It returns one loss per positive.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
LossName = Literal["bce", "bpr", "softmax", "logq", "gbce"]

LOSSES: tuple[LossName, ...] = get_args(LossName)


def bce(positive: Tensor, negative: Tensor, weight: Tensor) -> Tensor:
    """−ln σ(s⁺) − Σ w ln(1 − σ(s⁻)), summed over the negatives as in DoP's Eq. 6."""
    return F.softplus(-positive) + (weight * F.softplus(negative)).sum(-1)


def gbce(
    positive: Tensor, negative: Tensor, weight: Tensor, *, items: int, calibration: float
) -> Tensor:
    """`bce` with σ(s⁺) raised to the power β (Petrov and Macdonald, RecSys 2023).

    Few negatives make a model overconfident. With α for the share of the other `items` that were
    drawn, β = 1 − `calibration` × (1 − α) weakens the positive's pull to match.
    """
    share = (weight.sum(-1) / max(items - 1, 1)).clamp(max=1)
    power = 1 - calibration * (1 - share)
    return power * F.softplus(-positive) + (weight * F.softplus(negative)).sum(-1)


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


def loss_named(name: LossName, items: int, calibration: float) -> Loss:
    """The loss in a catalogue of so many `items`.

    `logq` is the softmax of logits from which the trainer has taken each item's log chance of being
    drawn (Yi et al., RecSys 2019).
    """
    generalised = partial(gbce, items=items, calibration=calibration)
    losses: dict[LossName, Loss] = {"bce": bce, "bpr": bpr, "gbce": generalised}
    return losses.get(name, softmax)
