"""EXHANS and its rivals against values worked by hand."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from support import constant_scorer, make_log, random_log, ready, whole_histories

from nextstop.models import SAMPLERS, DotScorer, Epoch, SettingError
from nextstop.models.samplers import gnno
from nextstop.models.samplers.dns_plus import softmax_logits
from nextstop.models.samplers.exhans import popularity_boost
from nextstop.models.samplers.memory import EMPTY, remember
from nextstop.models.samplers.realhns import cohesion, peers
from nextstop.models.scoring.scorers import Vectors

EXHANS = SAMPLERS["exhans"]
PLAIN = {"source": False, "popularity": False, "replay": False, "curriculum": False}


class Scene:
    """Users who go from item 0 to item 1, with `logits` for the items from 2 on."""

    def __init__(self, logits, users=1, others=(), coordinates=None):
        histories = [[0, 1]] * users + list(others)
        log = make_log(histories, len(logits) + 3, sources=1, coordinates=coordinates)
        self.users, self.targets = users, whole_histories(log)
        self.scorer = constant_scorer(self.targets, [0, 0, *logits, 99])

    def sampler(self, name, losses=(), liked=None, **settings):
        config = SAMPLERS[name](**{"negatives": 1} | settings)
        return ready(config, self.targets, self.scorer, losses, liked and [0.0, 0, *liked, 0])

    def draw(self, sampler):
        return sampler.draw(self.scorer, self.targets).items[: self.users, 0].flatten().tolist()

    def shares(self, sampler):
        drawn = self.draw(sampler)
        return {item: count / len(drawn) for item, count in sorted(Counter(drawn).items())}


def test_the_popularity_correction():
    # The positive has 2 events, so counts of 1, 4 and 8 are 0, 1 and 3 times more popular.
    counts, masked = torch.tensor([1.0, 4, 8, 500]), torch.tensor([False, False, False, True])
    boost = popularity_boost(counts, torch.tensor(2.0), masked, temperature=1)
    assert (1 + boost).tolist() == pytest.approx([1.042, 1.114, 1.844, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "order"),
    [
        ({}, [4, 2, 3]),  # 1.042, 0.703, 1.256
        ({"source": False}, [4, 2, 3]),  # 1.042, 1.003, 1.106
        ({"popularity": False}, [2, 4, 3]),  # 1, 0.6, 0.75
        ({"source": False, "popularity": False}, [2, 3, 4]),
        ({"alpha": 3.0, "temperature": 1e3}, [4, 2, 3]),  # 1.333, -1.8, 2.3
        ({"temperature": 1e3}, [2, 4, 3]),  # 1.333, 0.9, 0.95
    ],
)
def test_exploration_takes_the_largest_corrected_scores(settings, order):
    scene = Scene([1, 0.9, 0.6], others=[[2, 3, 3, 4, 4, 4, 4]])
    for count in (1, 2):
        sampler = scene.sampler("exhans", liked=[0, 1, -0.5], negatives=count, **settings)
        assert set(scene.draw(sampler)) == set(order[:count])


def test_a_boost_by_magnitude_raises_a_popular_item_with_a_negative_score():
    scene = Scene([-1, -1.2], others=[[3] * 9])
    assert scene.draw(scene.sampler("exhans")) == [2]  # -1 against -2.4
    assert scene.draw(scene.sampler("exhans", boost="magnitude")) == [3]  # -1 against 0


def test_the_distance_step_prefers_the_nearer_of_two_hard_places():
    east = np.array([9, 0, 0.3, 0.1, 0.2, 0.01, 5])
    scene = Scene([3, 2, 1, -9], coordinates=np.stack([0 * east, east], 1))
    assert scene.draw(scene.sampler("exhans", **PLAIN)) == [2]
    assert scene.draw(scene.sampler("exhans", shortlist=3, **PLAIN)) == [3]


def test_the_curriculum():
    epsilons = [EXHANS().epsilon([1.0, 0.7, 0.6][:ended]) for ended in range(4)]
    assert epsilons == pytest.approx([1, 1, 0.9, 0.9 - 0.01 / math.sqrt(0.1)])
    steady = list(np.linspace(9, 1, 12))
    late = EXHANS(floor=0).epsilon(steady[:-1]) - EXHANS(floor=0).epsilon(steady)
    assert late == pytest.approx(0.1 / math.sqrt(5))
    assert EXHANS(floor=0.7).epsilon(steady) == 0.7
    assert (EXHANS(curriculum=False).epsilon([]), EXHANS(replay=False).epsilon(steady)) == (0.5, 1)


def test_without_its_four_parts_it_is_dns():
    targets = whole_histories(random_log(items=300, sources=10))
    scorer = DotScorer(torch.randn(*targets.item.shape, 4), torch.randn(300, 4))
    draws = []
    for config in (EXHANS(**PLAIN), SAMPLERS["dns"](pool=100)):
        torch.manual_seed(0)
        draws.append(ready(config, targets, scorer).draw(scorer, targets).items[targets.mask])
    assert torch.equal(*draws)


def test_what_was_explored_is_replayed_with_the_chance_one_less_epsilon():
    scene = Scene([3, 2, 1], users=2000)
    sampler = scene.sampler("exhans", [1.0, 0.7], decay_rate=0.25)
    assert scene.shares(sampler) == {2: 1}  # the buffers are empty, so all explore
    scene.scorer = constant_scorer(scene.targets, [0, 0, 1, 2, 3, 99])
    assert scene.shares(sampler) == pytest.approx({2: 0.25, 4: 0.75}, abs=0.03)


def test_a_memory_keeps_the_hardest_distinct_items_of_a_historys_first_window():
    targets = whole_histories(make_log([[0, 1]] * 3))
    targets.batch.sequence[:] = torch.tensor([2, 0, 2])
    memory = torch.full((4, 3), 9, dtype=torch.int32)
    items = torch.tensor([[5, 7, 5, 6, 8], [EMPTY, 4, 4, EMPTY, 3], [1, 2, 3, 4, 5]])
    remember(memory, targets, items, -items.float())
    assert memory.tolist() == [[3, 4, EMPTY], [9, 9, 9], [5, 6, 7], [EMPTY] * 3]


def test_memories_past_their_limits_are_refused(monkeypatch):
    monkeypatch.setattr("nextstop.models.core.limits.MAX_CELLS", 99)
    monkeypatch.setattr(gnno, "MAX_PAIRS", 1)
    for name in ("exhans", "gnno"):
        with pytest.raises(SettingError, match=f"{name} would .* past .* limit"):
            Scene([1, 2]).sampler(name)


def test_dns_plus_draws_evenly_from_the_top():
    scene = Scene([1, 4, 2, 3], users=2000)
    assert scene.shares(scene.sampler("dns-plus")) == pytest.approx({3: 0.5, 5: 0.5}, abs=0.04)


def test_dns_plus_softmax_weights():
    # Losses of 1 and 3 have variance 1, so at ρ = 2 the temperature is ½.
    margins = torch.tensor([1.0, 3.0, 0.0]).expm1().log()
    assert softmax_logits(margins, rho=2).tolist() == pytest.approx([-2, 2, -math.inf], abs=1e-5)
    assert softmax_logits(torch.ones(2), rho=1).tolist() == [0, 0]


def test_aobpr_draws_by_rank():
    scene = Scene([1, 3, 2], users=4000)
    shares = scene.shares(scene.sampler("aobpr", scale=1 / math.log(2)))
    assert shares == pytest.approx({2: 1 / 7, 3: 4 / 7, 4: 2 / 7}, abs=0.03)


def test_mixgcf_mixes_the_hardest_by_a_uniform_share():
    scene = Scene([1, 3, 2], users=2000)
    items, _, mix = scene.sampler("mixgcf").draw(scene.scorer, scene.targets)
    assert items.unique().tolist() == [3]
    assert mix.quantile(torch.tensor([0.25, 0.75])).tolist() == pytest.approx(
        [0.25, 0.75], abs=0.04
    )


@pytest.mark.parametrize(("alpha", "item"), [(0.6, 2), (0.8, 3)])
def test_srns_trades_hardness_against_unsteadiness(alpha, item):
    # Item 2 has P = 0.7 throughout. Item 3 had 0.2 and 0.8, a deviation of 0.3, and now has 0.5.
    scene = Scene(torch.tensor([0.7, 0.5]).logit().tolist())
    sampler = scene.sampler("srns", alpha=alpha, ramp=3)
    for ended, chance in enumerate((0.2, 0.8), 1):
        table = torch.tensor([0.5, 0.5, 0.7, chance, 0.5]).logit()[:, None]
        then = Vectors(torch.ones(1, 1), table)
        sampler.start_epoch(Epoch([1.0] * ended, None, None, lambda then=then: then))
    assert scene.draw(sampler) == [item]


def test_gnno_overlaps_equal_those_of_plain_sets():
    log = random_log(lengths=(6, 4, 9, 3), items=14, held_out=(0, 0))
    near = {item: set() for item in range(14)}
    for history in np.split(log.item, log.offsets[1:-1]):
        for place, item in enumerate(history):
            near[item] |= set(history[max(place - 2, 0) : place + 3]) - {item}
    expected = {
        i * 14 + j: len(near[i] & near[j]) / len(near[i] | near[j])
        for j in near
        for i in range(j)
        if near[i] & near[j]
    }
    assert dict(zip(*gnno.overlaps(log, reach=2), strict=True)) == pytest.approx(expected)


def test_gnno_draws_by_overlap_up_to_its_limit():
    # Item 1's only neighbour is 0. With it, four groups of 50 items overlap by 1, ½, 0 and 0.
    others = [path for n in range(2, 52) for path in ([n, 0], [n + 100, n + 50, 0])]
    scene = Scene([0] * 200, users=4000, others=others)

    def shares(losses):
        drawn = scene.draw(scene.sampler("gnno", losses, reach=1, start=1, growth_rate=0.5))
        return np.bincount((np.array(drawn) - 2) // 50) / len(drawn)

    weights = np.array([0, math.exp(0.5), 1, 1])
    assert shares([]) == pytest.approx([0.25] * 4, abs=0.03)
    assert shares([1.0]) == pytest.approx(weights / weights.sum(), abs=0.03)


def test_realhns_takes_ever_more_from_its_band_but_nothing_like_the_positive():
    scene = Scene([0] * 18, users=3000)
    # Of 20 items, 12 and 13 are the third and fourth best. Only 13 points the positive's way.
    table = torch.eye(21)
    table[:, 0] = torch.tensor([0.0] * 10 + [0.9, 0.8, 0.7, 0.6] + [0] * 7)
    table[13, 1] = 5
    query = torch.eye(21)[0].expand(3000, 21)
    scene.scorer, latest = DotScorer(query[:, None], table), Vectors(query, table)
    sampler = scene.sampler("realhns", outliers=0)
    sampler.start_epoch(Epoch([1.0] * 14, None, None, lambda: latest, lambda: latest))
    assert sampler.schedule() == {"hard_share": 0.25}
    shares = scene.shares(sampler)
    assert [shares[12], shares[13]] == pytest.approx([0.25 + 0.75 / 18, 0.75 / 18], abs=0.025)


def test_realhns_clusters():
    assert cohesion(torch.eye(2), 1) == pytest.approx(math.sqrt(0.5))
    queries = torch.tensor([[1.0, 0], [1, 0], [1, 0], [-1, 2]])
    means, outlier = peers(queries, torch.ones(4, 2), outliers=0.25)
    assert (means.tolist(), outlier.tolist()) == ([[0.5, 0.5]] * 4, [False, False, False, True])
