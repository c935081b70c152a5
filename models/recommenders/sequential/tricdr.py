"""Tri-CDR, from "Triple Sequence Learning for Cross-domain Recommendation" (TOIS).

Shapes: B windows, each of L slots (a slot holds one event), D the width of a vector.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import Need, SettingError, bounded
from ...data import Batch, Catalogue, Targets, required
from ...kernels import count_or_bound, pair_logits
from ...scoring import DotScorer
from ..base import Model, ModelConfig, Network, attend, causal
from .sasrec import SASRec, SASRecConfig

_VIEWS = ("source", "target", "merged")
_SCALE = 5.0
_TEMPERATURE = 0.1


@dataclass(frozen=True, kw_only=True)
class TriCDRConfig(SASRecConfig):
    """Three SASRecs read the source, target and merged events, and attention pools each one.

    A window holds the merged events, and the other two sequences are picked out of it.

    Attributes:
        contrast: λ₁, the weight of InfoNCE between each pair of a window's three views.
        distinction: λ₂, the weight of max(0, ‖source − merged‖ − ‖source − target‖ + `margin`).
    """

    name = "tricdr"

    reads: Literal["target", "both"] = "both"
    contrast: float = bounded(0.1, 0)
    distinction: float = bounded(10.0, 0)
    margin: float = bounded(4.0, 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reads != "both":
            raise SettingError("tricdr always reads both domains.")

    def needs(self) -> set[Need]:
        return {"two domains"}

    def encoder(self) -> ModelConfig:
        sizes = {each.name: getattr(self, each.name) for each in fields(SASRecConfig)}
        return replace(SASRecConfig(**sizes), reads="target")

    def build(self, catalogue: Catalogue) -> Model:
        return TriCDR(self, catalogue)


class TriCDR(Network):
    pooled: Tensor  # [3, B, L, width] of the latest training batch, for `own_loss`

    def __init__(self, config: TriCDRConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.config, width = config, config.width
        self.domains = required(catalogue.facets.domains)
        self.encoders = [SASRec(config, catalogue) for _ in _VIEWS]
        for view, encoder in zip(_VIEWS, self.encoders, strict=True):
            encoder.offset.requires_grad_(False)
            self.add_module(view, encoder)
        self.attention = _Attention(width)
        self.merge = _two_layers(3 * width, width)
        self.projections = nn.ModuleList(_two_layers(width, width) for _ in _VIEWS)

    def start_from(self, encoders: Mapping[str, Model]) -> None:
        for view, encoder in zip(_VIEWS, self.encoders, strict=True):
            encoder.load_state_dict(encoders.get(view, encoders["merged"]).state_dict())

    def forward(self, batch: Batch) -> DotScorer:
        in_target = self.domains.in_target(batch.item)
        members = (~in_target & batch.mask, in_target & batch.mask, batch.mask)
        source, target, merged = (
            _latest_states(encoder, batch.item, member)
            for encoder, member in zip(self.encoders, members, strict=True)
        )
        steps = torch.arange(1, merged.shape[1] + 1, device=merged.device).unsqueeze(1)
        mean, seen = merged.cumsum(1) / steps, causal(merged) & batch.mask.unsqueeze(2)
        pooled = [
            self.attention(states, target, mean, seen & member.unsqueeze(1))
            for states, member in zip((source, target, merged), members, strict=True)
        ]
        if self.training:
            self.pooled = torch.stack(pooled)
        query = _SCALE * F.normalize(self.merge(torch.cat(pooled, -1)), dim=-1)
        return DotScorer(query, F.normalize(self.encoders[1].items.weight))

    def own_loss(self, targets: Targets) -> Tensor:
        """Both extra terms' mean over the windows with both domains, once for each target."""
        batch = targets.batch
        in_target = self.domains.in_target(batch.item)
        whole = batch.mask[:, 0] & in_target.any(1) & ~in_target.all(1)
        last = (batch.mask.sum(1) - 1).clamp(min=0)
        ends = self.pooled[:, torch.arange(len(last), device=last.device), last]
        del self.pooled
        views = [layers(end).float() for layers, end in zip(self.projections, ends, strict=True)]
        contrast = torch.stack([_info_nce(*pair, whole) for pair in combinations(views, 2)]).mean(0)
        source, target, merged = views
        distinction = F.triplet_margin_loss(
            source, merged, target, self.config.margin, reduction="none"
        )
        losses = self.config.contrast * contrast + self.config.distinction * distinction
        return (losses * whole).sum() / whole.sum().clamp(min=1) * targets.mask.sum()


class _Attention(nn.Module):
    """Pools states f by softmax MLP[f; q; f ⊙ q; q − f; μ], for a query q and a mean state μ.

    The first layer is applied to each part by itself, so only f ⊙ q is formed for each pair.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(5 * width, 80)
        self.rest = nn.Sequential(
            nn.PReLU(), nn.Linear(80, 40), nn.PReLU(), nn.Linear(40, 1, bias=False)
        )

    def forward(self, states: Tensor, query: Tensor, mean: Tensor, visible: Tensor) -> Tensor:
        """[B, L, D] from three tensors [B, L, D], and which states each slot sees [B, L, L]."""
        of_state, of_query, of_product, of_gap, of_mean = self.first.weight.chunk(5, 1)
        by_state = F.linear(states, of_state - of_gap, self.first.bias)
        by_slot = F.linear(query, of_query + of_gap) + F.linear(mean, of_mean)

        def score(query: Tensor, by_slot: Tensor, state: Tensor, by_state: Tensor) -> Tensor:
            hidden = F.linear(query * state, of_product) + by_slot + by_state
            logits: Tensor = self.rest(hidden)[..., 0]
            return logits

        logits = pair_logits(score, visible, (query, by_slot), (states, by_state))
        return attend(logits, visible, states)


def _latest_states(encoder: SASRec, items: Tensor, member: Tensor) -> Tensor:
    """[B, L, D] at each slot, the state after the `member` [B, L] events so far, or zero."""
    picked = items.gather(1, (~member).int().argsort(stable=True))
    longest = max(count_or_bound(member.sum(1).max(), items.shape[1]), 1)
    states = F.pad(encoder.states(picked[:, :longest]), (0, 0, 1, 0))
    return states.take_along_dim(member.cumsum(1).unsqueeze(-1), 1)


def _info_nce(one: Tensor, other: Tensor, real: Tensor) -> Tensor:
    """[B] the loss of picking each row's match from among the `real` rows of the other view."""
    logits = F.normalize(one) @ F.normalize(other).T / _TEMPERATURE
    return logits.masked_fill(~real, -1e4).logsumexp(1) - logits.diagonal()


def _two_layers(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.LeakyReLU(), nn.Linear(width, width))
