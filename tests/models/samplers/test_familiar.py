"""The weights of `familiar`'s draws."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import constant_scorer, make_log, ready, whole_histories
from torch.testing import assert_close

from nextstop.models import SAMPLERS


@pytest.mark.parametrize("visited", [0, 4, 128])
@pytest.mark.parametrize("nearby", [0, 16])
def test_in_a_familiar_draw_every_other_item_weighs_one_on_average(visited, nearby):
    targets = whole_histories(make_log([[3, 9, 3, 20, 21, 22, 40, 41, 7]] * 50, 60))
    scorer = constant_scorer(targets, torch.zeros(60))
    sampler = ready(
        SAMPLERS["familiar"](negatives=20, visited=visited, nearby=nearby), targets, scorer
    )
    total = torch.zeros(60)
    for _ in range(40):
        items, weight, _ = sampler.draw(scorer, targets)
        total.index_add_(0, items.flatten(), weight[:, 0].flatten())
    expected = torch.ones(60).index_fill(0, torch.tensor(9), 0)  # 9 is the first slot's positive
    assert_close(total / (40 * 50), expected, atol=0.1, rtol=0)


def test_a_familiar_draw_holds_all_own_places_and_near_ones():
    line = np.stack([np.zeros(5000), np.random.default_rng(0).permutation(5000) * 0.001], 1)
    targets = whole_histories(make_log([[0, 1, 2, 0]], 5000, coordinates=line))
    scorer = constant_scorer(targets, torch.zeros(5000))
    items, weight, _ = ready(SAMPLERS["familiar"](negatives=1), targets, scorer).draw(
        scorer, targets
    )
    exact = items[0, 0][weight[0, 0] == 1].numpy()
    assert {0, 2} <= set(exact) and len(exact) > 30
    assert np.abs(line[exact, 1:] - line[:3, 1]).min(1).max() < 0.03


@pytest.mark.parametrize("nearby", [0, 48])
def test_with_log_q_each_item_weighs_one_over_its_chance_of_being_drawn(nearby):
    histories = [[item, (item + 7) % 200] for item in range(200)] * 10
    targets = whole_histories(log := make_log(histories, 200))
    batch = replace(targets.batch, sequence=targets.batch.sequence * 0, rows=targets.batch.rows * 0)
    targets, scorer = replace(targets, batch=batch), constant_scorer(targets, torch.zeros(200))
    sampler = ready(SAMPLERS["familiar"](negatives=30, nearby=nearby, log_q=True), targets, scorer)
    items, weight, _ = sampler.draw(scorer, targets)
    total = torch.zeros(200).index_add_(0, items.flatten(), weight.flatten())
    assert_close(total / len(log.user), torch.ones(200), atol=0.2, rtol=0)
    # Every window starts at the same event, so a positive weighs what it does as a negative.
    as_negative = torch.zeros(200).scatter_reduce_(0, items.flatten(), weight.flatten(), "amax")
    assert_close(sampler.positive_weight(targets), as_negative[targets.item])
    assert (as_negative.max() > 3 * as_negative.min()) == bool(nearby)
