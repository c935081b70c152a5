"""The paths on which a CPU skips padding, against those that compute every slot."""

from dataclasses import dataclass

import pytest
import torch
from support import fitted_at_random, random_log
from torch.testing import assert_close

from nextstop.models import SAMPLERS, DotScorer, Targets, Timeline
from nextstop.models.data import training_windows
from nextstop.models.kernels import Trimmed, trimming
from nextstop.models.samplers.base import best
from nextstop.models.samplers.dns import DNS
from nextstop.models.scoring import Shifted


def padded_targets(log, width):
    """Every window of the log, and an empty one such as fills up an epoch's last batch."""
    windows = torch.tensor([*training_windows(log, width).tolist(), [0, 0, 0]])
    return Targets.after(Timeline(log).batch(windows, width))


def test_the_groups_by_hand(monkeypatch):
    """Cutting the last four windows to 5 would save 4 slots, and the last three to 2 saves 12."""
    monkeypatch.setattr(trimming, "_SLOTS_PER_GROUP", 5)
    real = torch.arange(6) < torch.tensor([[2], [6], [0], [5], [1]])
    trimmed = Trimmed.of(real)
    assert trimmed.groups == [(2, 6), (3, 2)]
    assert trimmed.slots.tolist() == [*range(6, 12), *range(18, 24), 0, 1, 12, 13, 24, 25]


@pytest.mark.parametrize("name", ["sasrec", "esasrec"])
def test_a_trimmed_batch_has_the_states_and_gradients_of_the_padded_one(name, monkeypatch):
    monkeypatch.setattr(trimming, "_SLOTS_PER_GROUP", 8)
    log = random_log()
    model, batch = (
        fitted_at_random(name, log, dropout=0.0, window=12),
        padded_targets(log, 12).batch,
    )
    assert len(Trimmed.of(batch.mask).groups) > 2
    fast, plain = (model.train().states(batch.item, real) for real in (batch.mask, None))
    assert (fast[-1, -1] == 0).all() and (plain[-1, -1] != 0).all()
    assert_close(fast[batch.mask], plain[batch.mask], rtol=1e-4, atol=1e-4)
    weights, layers = torch.randn_like(plain) * batch.mask.unsqueeze(2), model.layers.parameters()
    inputs = [model.items.weight, model.positions.weight, *layers]
    gradients = [torch.autograd.grad(states, inputs, weights) for states in (fast, plain)]
    assert_close(*gradients, rtol=1e-3, atol=1e-3)


@dataclass(frozen=True)
class Reversed(DotScorer):
    def pool(self, items):
        return -super().pool(items)


class OnlyEven(DNS):
    def excluded(self, targets, items):
        odd = self.by_slot(items, excluded := super().excluded(targets, items)) % 2 == 1
        return excluded | odd


@pytest.mark.parametrize("exclude", ["prefix", "train", "none"])
@pytest.mark.parametrize(
    ("kind", "scoring", "width", "pool", "count"),
    [
        (DNS, DotScorer, 23, 30, 5),
        (DNS, DotScorer, 4, 100, 100),
        (DNS, DotScorer, 20, 1, 1),
        (DNS, Reversed, 23, 30, 5),
        (OnlyEven, DotScorer, 23, 30, 5),
    ],
)
def test_the_hardest_items_are_the_best_of_the_scored_pools(
    exclude, kind, scoring, width, pool, count
):
    torch.manual_seed(0)
    targets = padded_targets(random_log(), width)
    sampler = kind(SAMPLERS["dns"](exclude=exclude), targets.batch.timeline)
    dot = scoring(torch.randn(*targets.item.shape, 8), torch.randn(40, 8))
    scorer = Shifted(dot, torch.tensor(-4.0))
    torch.manual_seed(1)
    fast = sampler.best_of_pools(scorer, targets, pool, count)
    torch.manual_seed(1)
    pools, scores = sampler.scored_pools(scorer, targets, pool)
    assert (scores[targets.mask] == -torch.inf).any()

    def in_order(scores, items):
        scores, order = scores[targets.mask].sort()
        return scores, items[targets.mask].gather(1, order).where(scores > -torch.inf, -1)

    assert_close(in_order(*fast), in_order(*best(scores, pools, count)))
