"""A blend: a weighted sum of what several trained models, its members, make of each item.

Shapes: Q requests, V items, M members, F features of a member's score.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..core import Need, SettingError, bounded
from ..data import Batch, Catalogue, Query, Timeline
from ..scoring import FunctionRanker, Ranker
from .base import Mixing, Model, ModelConfig, TimedConfig, encoded, frozen_score_blocks

FEATURES = 3
_RANKED = 256  # ranks are told apart up to this one
_OF_EVENTS: set[Need] = {"an order", "times", "behaviours"}


@dataclass(frozen=True, kw_only=True)
class BlendConfig(ModelConfig):
    """A mix of the dataset's other experiments, whose weights are learnt on validation.

    Attributes:
        most_members: How many of them it may keep. A request costs as much as all of those do.
    """

    name = "blend"
    way = Mixing()

    reads: Literal["target", "both"] = "both"
    most_members: int = bounded(4, 1, 32)

    def takes(self, member: ModelConfig) -> bool:
        """Whether a model may be a member. It may if it is told nothing that the blend is not."""
        return member.track == "history" and not isinstance(member.way, Mixing)

    def build(self, catalogue: Catalogue) -> "Blend":
        return Blend(catalogue)


@dataclass(frozen=True, kw_only=True)
class BlendNowConfig(BlendConfig, TimedConfig):
    """`blend`, told the time of the request, so that such models as `habit-now` can be members."""

    name = "blend-now"

    def takes(self, member: ModelConfig) -> bool:
        timed = isinstance(member, TimedConfig) and member.lead_minutes == self.lead_minutes
        return (timed or member.track == "history") and not isinstance(member.way, Mixing)

    def build(self, catalogue: Catalogue) -> "Blend":
        model = Blend(catalogue)
        model.lead_minutes = self.lead_minutes
        return model


class Blend(Model):
    """Its `weights` [M, F] are never negative, so it keeps any order on which all members agree."""

    window = 1

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.set_members([], set())

    def set_members(self, members: Sequence[Model], needs: set[Need]) -> None:
        """`needs` is what they need of a log. The first is the one whose reasons are given."""
        self.members, self.needs = nn.ModuleList(members), needs
        self._asked = list(members)
        self.weights = nn.Buffer(torch.ones(len(members), FEATURES, dtype=torch.float64))

    def frozen(self) -> Self:
        twin = copy(self.eval())
        twin._asked = [member.frozen() for member in self._asked]
        return twin

    def encode(self, batch: Batch) -> Ranker:
        if lost := self.needs & _OF_EVENTS - batch.timeline.log.offers():
            what = " and ".join(sorted(lost))
            raise SettingError(f"A member of this blend needs {what}, which the events lack.")
        return FunctionRanker(
            lambda slots: self._scores(_query_at(batch, slots)), partial(self._reasons, batch)
        )

    def without_history(self, timeline: Timeline, sequence: Tensor) -> Tensor:
        if timeline.log.user_content is None:
            return super().without_history(timeline, sequence)
        histories = sequence.cpu().numpy()
        return self._scores(Query(timeline, histories, timeline.log.offsets[histories]))

    def member_scores(self, query: Query) -> list[Tensor]:
        """Each member's scores [Q, V] of the target domain's items."""
        found = []
        for member in self._asked:
            numbers, blocks = zip(*frozen_score_blocks(member, _told(member, query)), strict=True)
            found.append(
                torch.cat([each.double() for each in blocks])[torch.cat(numbers).argsort()]
            )
        return found

    def _scores(self, query: Query) -> Tensor:
        listed, catalogue = listable(query), self.catalogue
        total = self.weights.new_zeros(len(query.end), catalogue.items)
        for scores, weights in zip(self.member_scores(query), self.weights, strict=True):
            for feature, weight in zip(features(scores, listed), weights, strict=True):
                total[:, : catalogue.target_items].addcmul_(feature, weight)
        return total

    def _reasons(self, batch: Batch, slots: Tensor, items: Tensor) -> list[str]:
        leader, found = self._asked[0], [""] * len(items)
        distinct, request = slots.unique(return_inverse=True)
        for ranker, pairs in encoded(leader, _told(leader, _query_at(batch, distinct)), 64):
            for number, slot in pairs.tolist() if ranker else ():
                assert ranker is not None
                entries = (request == number).nonzero()[:, 0]
                said = ranker.reasons(torch.full_like(entries, slot), items[entries])
                for entry, sentence in zip(entries.tolist(), said, strict=True):
                    found[entry] = sentence
        return found


def features(scores: Tensor, listed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Three readings of a member's `scores` [Q, V] that do not depend on their scale.

    They are the z-score, which suits logits; its asinh, which tames counts; and −ln of the rank
    among the `listed` [Q, V] items. None falls as the score rises.
    """
    centred = scores - scores.mean(1, keepdim=True)
    z = centred / centred.square().mean(1, keepdim=True).sqrt().clamp(min=1e-30)
    count = min(_RANKED, scores.shape[1])
    best, items = scores.masked_fill(~listed, -torch.inf).topk(count)
    # Tied items all have the first of their ranks, or the last rank if the tie reaches that far.
    rank = torch.searchsorted(-best, -best).add_(1).masked_fill_(best == best[:, -1:], count)
    by_rank = torch.zeros_like(scores).scatter_(1, items, (count / rank.double()).log_())
    return z, z.asinh(), by_rank


def listable(query: Query) -> Tensor:
    """[Q, V] the target domain's items, less the visited ones where those are not listed."""
    timeline, items = query.timeline, query.timeline.catalogue.target_items
    listed = torch.ones(len(query.end), items, dtype=torch.bool, device=timeline.device)
    if query.new_only or not timeline.log.repeats:
        asked = torch.tensor(np.stack([query.sequence, query.end]), device=timeline.device)
        visited = timeline.visits.before(*asked).below(items)
        listed[visited.query, visited.item] = False
    return listed


def _query_at(batch: Batch, slots: Tensor) -> Query:
    """The requests that the batch's `slots` [Q] stand for."""
    sequence, end = (each.cpu().numpy() for each in batch.histories(slots))
    told = {k: v.flatten(0, 1)[slots].cpu().numpy() for k, v in (batch.request or {}).items()}
    return Query(
        batch.timeline, sequence, end, time=told.get("time"), position=told.get("position")
    )


def _told(member: Model, query: Query) -> Query:
    """The query as the member's track allows it."""
    time = None if member.lead_minutes is None else query.time
    return Query(query.timeline, query.sequence, query.end, time=time, position=query.position)
