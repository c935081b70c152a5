"""The baselines that reviewers ask for, against their equations written out as loops."""

from dataclasses import replace
from math import cos, exp, log, tau

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import fitted_at_random, make_log, random_log, small, whole_histories
from torch.testing import assert_close

from nextstop.models import Recipe, Targets, Timeline
from nextstop.models.data import distance_km
from nextstop.models.recommenders.places.flow_map import flows

L, V = 12, 40
CLOSE = {"atol": 3e-4, "rtol": 1e-4}


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def encoded(variant, told=None, **settings):
    """A model, one window of user 0, and its [L, V] scores."""
    events = random_log()
    model = fitted_at_random(variant, events, **settings)
    batch = Timeline(events).batch(torch.tensor([[0, 0, L]]), L)
    batch = told(batch) if told else batch
    return model, batch, model(batch).catalogue(torch.arange(L))


def test_fpmc():
    model, batch, scores = encoded("fpmc")
    by_user, by_last = model.next_items.weight.chunk(2, 1)
    for t, last in enumerate(batch.item[0]):
        plain = by_user @ model.users.weight[0] + by_last @ model.last_items.weight[last]
        assert_close(scores[t], plain, **CLOSE)


def test_flashback():
    model, batch, scores = encoded("flashback", decay_per_km=0.2)
    item, time = batch.item[0], batch.time[0].tolist()
    states = model.recurrent(model.places(item))[0]
    for t in range(L):
        weights = []
        for j in range(t + 1):
            days = (time[t] - time[j]) / 86_400
            km = float(distance_km(model.points[item[t]], model.points[item[j]]))
            weights.append((cos(tau * days) + 1) / 2 * exp(-0.1 * days) * exp(-0.2 * km))
        recalled = torch.tensor(weights) @ states[: t + 1] / sum(weights)
        query = torch.cat([recalled, model.users.weight[0], torch.ones(1)])
        assert_close(scores[t], model.output.weight @ query, **CLOSE)


@pytest.mark.parametrize(("variant", "later"), [("hstu", 0), ("hstu-now", 5000)])
def test_hstu(variant, later):
    model, batch, scores = encoded(
        variant, lambda batch: replace(batch, request={"time": batch.time + 5000}), heads=2
    )
    time, x = batch.time[0].tolist(), model.items(batch.item[0]) * 4 + model.positions.weight
    for block in model.blocks:
        u, v, q, k = F.silu(block.project(F.layer_norm(x, [16], eps=1e-6))).chunk(4, -1)
        mixed, wait = torch.zeros(L, 16), later * (block is model.blocks[-1])
        for t, j in torch.tril_indices(L, L).T.tolist():
            bucket = int(log(max(time[t] + wait - time[j], 1)) / 0.301)
            for head in (slice(8), slice(8, 16)):
                logit = q[t, head] @ k[j, head] + block.by_steps[t - j] + block.by_gap[bucket]
                mixed[t, head] += F.silu(logit) / L * v[j, head]
        x = x + block.merge(F.layer_norm(mixed, [16], eps=1e-6) * u)
    cosines = F.cosine_similarity(x.unsqueeze(1), model.items.weight, dim=-1)
    assert_close(scores, cosines / 0.05, atol=2e-3, rtol=1e-4)


def test_hstu_does_without_times():
    events = replace(random_log(lengths=[9, 12]), time=None, hour=None)
    scorer = fitted_at_random("hstu", events)(whole_histories(events).batch)
    assert scorer.query.norm(dim=-1).allclose(torch.tensor(20.0))


def test_esasrec():
    model, batch, scores = encoded("esasrec")
    first, _, *blocks, last = model.layers
    x = first(model.items(batch.item) + model.positions.weight)
    for block in blocks:
        attention, swiglu = block.branches
        x = x + block.gates[0](x).sigmoid() * attention(block.norms[0](x))
        h = block.norms[1](x)
        gate = h @ swiglu.gate.weight.T
        out = (gate * gate.sigmoid() * (h @ swiglu.up.weight.T)) @ swiglu.down.weight.T
        x = x + block.gates[1](x).sigmoid() * out
    assert_close(scores, last(x)[0] @ model.items.weight.T, **CLOSE)


def test_bert4rec_is_asked_for_a_hidden_event_after_each_prefix():
    model, batch, scores = encoded("bert4rec")
    for t in range(L):
        window = batch.timeline.batch(torch.tensor([[0, 0, t + 2]]), t + 2)
        filled = model(replace(window, hidden=window.rows == t + 1))
        assert_close(scores[t], filled.catalogue(torch.tensor([t + 1]))[0], **CLOSE)


def test_bert4rec_reads_both_sides_of_a_hidden_event_but_not_the_event():
    events = random_log()
    model = fitted_at_random("bert4rec", events)

    def scores(changed):
        item = np.where(np.arange(len(events.item)) == changed, (events.item + 1) % V, events.item)
        batch = Timeline(replace(events, item=item)).batch(torch.tensor([[0, 0, 9]]), L)
        return model(replace(batch, hidden=batch.rows == 4)).catalogue(torch.tensor([4]))

    moved = [not torch.allclose(scores(None), scores(row), **CLOSE) for row in (3, 4, 8, 9)]
    assert moved == [True, False, True, False]


def test_bert4rec_hides_the_last_event_and_its_share_of_the_others():
    events = make_log([range(11), range(21), range(2)], V)
    way = small("bert4rec", hidden_share=0.3).configured_way()
    windows, count = way.windows(events, 20, "target")
    targets = way.targets(Timeline(events).batch(torch.tensor(windows), 21))
    assert targets.mask.sum(1).tolist() == [4, 7, 1] and count == 12
    assert targets.mask[[0, 1, 2], [10, 20, 1]].all()
    assert torch.equal(targets.mask, targets.batch.hidden & targets.batch.mask)
    assert torch.equal(targets.item, targets.batch.item)


def test_the_flow_map_counts_moves_within_a_day_and_a_history():
    events = make_log([[0, 1, 0, 1, 2], [0, 2]])
    events = replace(events, time=np.array([0, 10, 20, 30, 100_000, 100_010, 100_020]))
    expected = [[1 / 4, 2 / 4, 1 / 4], [1 / 2, 1 / 2, 0], [0, 0, 1]]
    np.testing.assert_allclose(flows(events).toarray(), expected)


def test_getnext():
    model, batch, scores = encoded("getnext", destinations=V)
    places, scorer = model.flow_map, model(batch)
    flow = torch.tensor(flows(random_log().training()).toarray()).float()
    first = places.of_features(places.features) + places.of_category(places.category)
    x = F.leaky_relu(places.middle(flow @ F.leaky_relu(flow @ first[:, :-2], 0.2)), 0.2)
    assert_close(places.served, places.last(flow @ x), **CLOSE)
    attention = F.leaky_relu(first[:, -2, None] + first[:, -1], 0.2) * (1 + flow)
    decoded = F.pad(scorer.states[0], (0, 1), value=1.0) @ model.next_place.weight.T
    assert_close(scores, decoded + attention[batch.item[0]], **CLOSE)
    targets, states = Targets.after(batch), scorer.states[0]
    hours = batch.timeline.columns["hour"][1 : L + 1] % 24 / 24
    late = (model.next_time(states)[:, 0] - hours).square().sum()
    wrong = F.cross_entropy(model.next_category(states), targets.item[0] % 4, reduction="sum")
    assert_close(model.encode(batch).penalty(targets, None), 10 * late + wrong, **CLOSE)


@pytest.mark.parametrize(("name", "negatives"), [("esasrec", 256), ("hstu", 128)])
def test_the_sampled_softmax_is_over_uniform_negatives_of_equal_weight(name, negatives):
    events, recipe = random_log(items=600).training(), Recipe.resolve(name)
    sampler, targets = recipe.sampler.build(Timeline(events)), whole_histories(events)
    drawn = sampler.draw(None, targets)
    assert (recipe.loss, drawn.items.shape[-1]) == ("softmax", negatives)
    weights = torch.cat([drawn.weight[drawn.weight > 0], sampler.positive_weight(targets)[0]])
    assert weights.allclose(torch.tensor(600 / negatives))
