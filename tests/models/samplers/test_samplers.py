"""Each sampler against values worked by hand."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import constant_scorer, make_log, whole_histories

from nextstop.models import SAMPLERS, Epoch, Sampler, SettingError
from nextstop.models.samplers.dop import positiveness

KM = 180 / (math.pi * 6371)  # degrees along the equator


class Scene:
    """Users who go from item 0 to item 1. Item 1 is at 0 km, and items 2, 3, ... at `km`."""

    def __init__(self, chances, km, users=1, others=()):
        east = np.array([500, 0, *km]) * KM
        histories = [[0, 1]] * users + list(others)
        self.log = make_log(histories, len(east), coordinates=np.stack([0 * east, east], 1))
        self.users, self.targets = users, whole_histories(self.log)
        self.scorer = constant_scorer(self.targets, torch.tensor([0.99, 0.99, *chances]).logit())

    def sampler(self, name, **settings):
        sampler = SAMPLERS[name](**settings).build(self.targets.batch.timeline)
        sampler.start_epoch(Epoch([], lambda: iter(()), lambda batch: self.scorer))
        return sampler

    def draw(self, name, **settings):
        items, weight, _ = self.sampler(name, **settings).draw(self.scorer, self.targets)
        return items[: self.users, 0], weight[: self.users, 0]

    def chosen(self, name, **settings):
        return set(self.draw(name, **settings)[0].flatten().tolist())

    def shares(self, name, **settings):
        items = self.draw(name, **settings)[0].flatten()
        return (items.bincount(minlength=self.log.catalogue.items) / len(items)).tolist()


def test_dop_of_three_places():
    keys = positiveness(torch.tensor([0.9, 0.85, 0.8]).logit(), torch.tensor([1.0, 3.0, 9.0]))
    assert keys.exp().tolist() == pytest.approx([0.9, 0.6375, 0])


@pytest.mark.parametrize(
    ("settings", "item"),
    [
        # The shortlist by score is 2, 3, 4: scaled distances 0.5, 0, 1 and DoP 0.45, 0.5, 0.
        ({}, 3),
        ({"choose": "sigmoid"}, 3),
        ({"choose": "score"}, 2),
        ({"choose": "far"}, 4),  # 0.45, 0, 0.8
        # Over all five, the distances scale by 1/39: 0.9 × 35/39 beats 0.5 × 37/39.
        ({"shortlist": 0}, 2),
        ({"scale": "global"}, 2),
        # The nearest are 5, 3, 2: scaled 0, 0.5, 1 and DoP 0.4, 0.25, 0.
        ({"shortlist_by": "distance"}, 5),
        ({"shortlist": 0, "choose": "distance"}, 5),
    ],
)
def test_dop_variants(settings, item):
    scene = Scene(chances=[0.9, 0.5, 0.8, 0.4, 0.1], km=[5, 3, 7, 1, 40])
    assert scene.chosen("dop", **{"negatives": 1, "shortlist": 3} | settings) == {item}


@given(st.integers(0, 10_000))
def test_dop_equals_a_plain_reading_of_its_equations(seed):
    random = np.random.default_rng(seed)
    chances, km = random.uniform(0.01, 0.99, 80), random.uniform(0.1, 30, 80)
    shortlist = np.argsort(-chances)[:50]
    scaled = (km[shortlist] - km[shortlist].min()) / np.ptp(km[shortlist])
    expected = set(2 + shortlist[np.argsort(-chances[shortlist] * (1 - scaled))[:10]])
    scene = Scene(chances.tolist(), km)
    assert scene.chosen("dop") == expected
    assert scene.chosen("dop", choose="sigmoid") == expected  # σ keeps the order
    assert scene.chosen("dop", shortlist=10) == scene.chosen("dns") == set(2 + shortlist[:10])


@pytest.mark.parametrize("choose", ["near", "far"])
def test_dop_ranks_by_score_when_all_distances_are_equal(choose):
    assert Scene([0.2, 0.7, 0.4], [3, 3, 3]).chosen("dop", negatives=1, choose=choose) == {3}


def test_dop_keeps_the_order_of_logits_that_saturate():
    keys = positiveness(torch.tensor([-300.0, -200, 5, -torch.inf]), torch.tensor([1.0, 1, 9, 0]))
    assert keys.argsort(descending=True).tolist() == [1, 0, 2, 3]
    assert keys[2].isfinite()  # a DoP of 0 is still a negative; an excluded item is not


def test_the_probes_take_the_extremes_of_a_catalogue_of_several_blocks():
    chances = np.random.default_rng(0).permutation(np.linspace(0.01, 0.98, 2500))
    scene, order = Scene(chances.tolist(), np.ones(2500)), 2 + np.argsort(chances)
    assert scene.chosen("easiest") == set(order[:10])
    assert scene.chosen("hardest") == set(order[-10:])


def test_uniform_is_uniform():
    shares = Scene([0.9, 0.1, 0.5, 0.5], [1, 2, 3, 4], users=4000).shares("uniform", negatives=2)
    assert shares == pytest.approx([0, 0, 0.25, 0.25, 0.25, 0.25], abs=0.02)


def test_popularity_follows_a_power_of_the_counts():
    others = [[2, 3]] * 50 + [[3, 3]] * 375  # 50 and 800, and 16^0.75 = 8
    shares = Scene([0.5, 0.5], [1, 2], users=1000, others=others).shares("popularity", negatives=5)
    assert shares == pytest.approx([0, 0, 1 / 9, 8 / 9], abs=0.02)


def test_nearest_draws_neighbours_of_the_positive_and_weighs_them_by_score():
    scene = Scene([0.5, 0.75, 0.99], [1, 2, 30], users=200)
    items, weight = scene.draw("nearest", neighbours=2, negatives=4)
    assert set(items[weight > 0].tolist()) == {2, 3}
    odds = torch.where(items == 3, 3.0, 1.0) * (weight > 0)  # e^s
    torch.testing.assert_close(weight, odds / odds.sum(-1, keepdim=True))


def test_nearest_corrects_for_its_proposal():
    scene = Scene([0.5, 0.5], [1, 2], users=2000, others=[[2, 3], [3, 3]])  # ln 2 and ln 4
    items, weight = scene.draw("nearest", neighbours=2, negatives=8, proposal="popularity")
    assert (items[weight > 0] == 3).float().mean() == pytest.approx(2 / 3, abs=0.02)
    inverse = torch.where(items == 3, 1.0, 2.0) * (weight > 0)
    some = weight.sum(-1) > 0
    torch.testing.assert_close(weight[some], (inverse / inverse.sum(-1, keepdim=True))[some])


@pytest.mark.parametrize(("prefer", "shares"), [("hard", [3, 1, 4, 2]), ("easy", [2, 4, 1, 3])])
def test_ask_weighs_quartiles_inside_its_radius(prefer, shares):
    scene = Scene([0.6, 0.1, 0.8, 0.3, 0.99], [1, 2, 3, 9, 11], users=8000)
    found = scene.shares("ask", negatives=1, weights=(1, 2, 3, 4), prefer=prefer)
    assert found == pytest.approx([0, 0, *np.divide(shares, 10), 0], abs=0.02)


def test_ask_tops_up_from_outside_its_radius():
    items, weight = Scene([0.5] * 4, [1, 20, 30, 40], users=50).draw("ask", negatives=2)
    assert (items == 2).any(-1).all() and weight.all()
    assert set(items.flatten().tolist()) == {2, 3, 4, 5}


def test_gdns_takes_the_item_whose_score_is_falling():
    scene = Scene([0.5, 0.5, 0.5], [1, 2, 3])
    sampler = scene.sampler("gdns", negatives=1)
    for epochs, chances in enumerate([[0.5, 0.5, 0.9, 0.4, 0.2], [0.5, 0.5, 0.9, 0.2, 0.4]], 1):
        assert (sampler.gain == 0.5).all()
        scores = [(torch.tensor([0]), torch.tensor([chances]).logit())]
        sampler.start_epoch(Epoch([1.0] * epochs, scores.__iter__))
    # 0.2 × ½ + 0.8 × σ(0), σ(1) and σ(−½)
    assert sampler.gain[0, 2:].tolist() == pytest.approx([0.5, 0.68485, 0.40203], abs=1e-5)
    assert sampler.draw(scene.scorer, scene.targets).items.item() == 3


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("dop", {"shortlist": 5}, "between negatives"),
        ("dop", {"shortlist": 501}, "and pool"),
        ("dns", {"pool": 5}, "cannot exceed pool"),
        ("uniform", {"negatives": 0}, "between 1 and"),
        ("uniform", {"exclude": "all"}, "prefix, train, none"),
        ("ask", {"weights": (1, 0, 1, 1)}, "four positive"),
    ],
)
def test_impossible_settings_are_refused(name, settings, message):
    with pytest.raises(SettingError, match=message):
        SAMPLERS[name](**settings)


@pytest.mark.parametrize("name", ["gdns", "nearest"])
def test_a_table_past_its_limit_is_refused(name, monkeypatch):
    monkeypatch.setattr("nextstop.models.core.limits.MAX_CELLS", 3)
    with pytest.raises(SettingError, match="past the limit"):
        Scene([0.5, 0.5], [1, 2]).sampler(name)


def test_a_pools_items_line_up_with_each_slots_scores():
    pools = torch.tensor([[4, 5], [6, 7]])
    assert Sampler.by_slot(pools, torch.zeros(1, 3, 2)).tolist() == [[[4, 5], [6, 7], [4, 5]]]
