"""The vectorised models against their equations, written out as loops."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import fitted_at_random, make_log, random_log, small
from torch.testing import assert_close

from nextstop.models import MODELS, Recipe, Timeline, top_k, train
from nextstop.models.data.geo import distance_km
from nextstop.models.recommenders.places.categories import categories
from nextstop.models.recommenders.places.geosan import quadkeys
from nextstop.models.recommenders.places.stkgrec import session_gru
from nextstop.models.recommenders.places.transr import TransR

L, V = 12, 40
CLOSE = {"atol": 2e-4, "rtol": 1e-4}


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def encoded(variant):
    """A model, one window of user 0, and its [L, V] scores."""
    log = random_log()
    model, batch = fitted_at_random(variant, log), Timeline(log).batch(torch.tensor([[0, 0, L]]), L)
    return model, batch, model(batch).catalogue(torch.arange(L))


def weighted(logits, values):
    return torch.stack(list(logits)).softmax(0) @ torch.stack(list(values))


def test_stan():
    model, batch, scores = encoded("stan")
    item, time = batch.item[0], batch.time[0]
    x = model.places(item) + model.users.weight[0] + model.hours(batch.hour[0])
    query, key, value = model.project(x).chunk(3, -1)
    (a, b, c), (far, long) = model.interval, model.longest

    def phi(i, places, now):
        km = distance_km(model.points[item[i]], model.points[places])
        return a * km / far + b * (now - time[i]).abs() / long + c

    z = [
        weighted(
            (query[i] @ key[j] + phi(j, item[i], time[i]) for j in range(i + 1)), value[: i + 1]
        )
        for i in range(L)
    ]
    match = [model.position[i] / L**0.5 * (model.places.weight @ z[i]) for i in range(L)]
    for t in range(L):
        plain = sum(match[i] * phi(i, torch.arange(V), time[t]) for i in range(t + 1))
        assert_close(scores[t], plain, **CLOSE)


def test_plspl():
    model, batch, scores = encoded("plspl")
    place, kind = model.places(batch.item[0]), model.kinds(model.category[batch.item[0]])
    hour, day = model.hours(batch.hour[0] % 24), model.weekdays(batch.hour[0] // 24)
    user, (beta, gamma) = model.users.weight[0], model.mix.weight[0]
    a = model.place_lstm(torch.cat([place, user.expand(L, -1), hour], -1))[0]
    b = model.kind_lstm(torch.cat([kind, user.expand(L, -1), hour], -1))[0]
    events = torch.cat([place, kind, hour, day], -1)
    w1, w2, w3, biases = model.output.weight.split([16, 16, events.shape[1], 3], 1)
    for t in range(L):
        past = weighted((model.key(e).relu() @ user for e in events[: t + 1]), events[: t + 1])
        f1, f2, f3 = torch.stack([w1 @ a[t], w2 @ b[t], w3 @ past]) + biases.T
        assert_close(scores[t], beta * f1 + gamma * f2 + (1 - beta - gamma) * f3, **CLOSE)


def test_catdm():
    model, batch, scores = encoded("catdm")
    p, user, hours = model.places.weight, model.users.weight[0], batch.hour[0]
    h = model.lstm(model.merge(torch.cat([p[batch.item[0]], user.expand(L, -1)], -1)))[0]
    period = model.period[hours % 24]
    for t in range(L):
        means = {k: h[: t + 1][period[: t + 1] == k].mean(0) for k in set(period[: t + 1].tolist())}
        logits = (
            model.period_weights.weight[k] @ torch.cat([user, m * user, m, torch.ones(1)]).relu()
            for k, m in means.items()
        )
        slot = model.slots.weight[period[t] + 12 * (hours[t] >= 120)]
        anchors = (user, slot, h[t], weighted(logits, means.values()))
        delta = sum((p - anchor).square().sum(1) for anchor in anchors) + model.bias[:, 0]
        delta += (model.kinds(model.category) - user).square().sum(1)
        assert_close(scores[t], -delta, **CLOSE)


def test_catdm_ranks_what_its_filter_rejects_last():
    model, batch, _ = encoded("catdm-filter")
    model.filter.kept, model.filter.radius_km = 2, 4.0
    scores = model(batch).catalogue(torch.tensor([L - 1]))[0]
    wanted = model.filter.logits(batch)[0, -1].topk(2).indices
    near = distance_km(model.filter.points, model.filter.points[batch.item[0, -1]]) < 4
    kept = torch.isin(model.category, wanted) & near
    assert 0 < kept.sum() < V
    assert scores[kept].min() > scores[~kept].max()


def test_geosan_decoder():
    model, batch, scores = encoded("geosan-decoder")
    scorer = model(batch)
    h, table = scorer.states[0], scorer.table
    for t in range(L):
        context = (table @ h[: t + 1].T / table.shape[1] ** 0.5).softmax(1) @ h[: t + 1]
        assert_close(scores[t], (table * model.decoder_norm(h[t] + context)).sum(1), **CLOSE)


def test_quadkeys():
    # At level 3, (−50°, −20°) is in column ⌊8 × 160/360⌋ = 3 = 011 and row 5 = 101.
    keys = quadkeys(np.array([[-50.0, -20.0], [90, -180], [-90, 180]]))
    assert keys[0, :3].tolist() == [2, 1, 3]
    assert keys[1:, :14].tolist() == [[0] * 14, [3] * 14]  # the poles are clipped to 85.05°


def test_stkgrec_sessions_end_after_a_day_or_ten_check_ins():
    gaps = [0] + [3600] * 11 + [86_400, 86_401, 60]
    log = replace(make_log([range(15)]), time=np.cumsum(gaps))
    batch = Timeline(log).batch(torch.tensor([[0, 0, 15]]), 15)
    depth = small("stkgrec").build(log.catalogue)._sessions(batch).depth
    assert depth[0].tolist() == [*range(10), 0, 1, 2, 0, 1]


def test_stkgrec_gru_by_depth():
    cell, inputs = torch.nn.GRUCell(4, 4), torch.randn(2, 5, 4)
    depth = torch.tensor([[0, 1, 2, 0, 1], [0, 0, 1, 2, 3]])
    parent = torch.tensor([[0, 0, 0, 0, 3], [0, 0, 1, 2, 2]])
    plain = torch.zeros(2, 5, 4)
    for b, t in np.ndindex(2, 5):
        plain[b, t] = cell(inputs[b, t], plain[b, parent[b, t]] if depth[b, t] else None)
    assert_close(session_gru(cell, inputs, parent, depth), plain)


def test_transr():
    graph, entities = TransR(7, 5, std=1), torch.randn(200, 3, 5)
    relation = torch.tensor([6, 0, 0, 3])[torch.randint(4, (200,))]
    head, true, false = (entities @ graph.matrices(relation).view(-1, 5, 5)).unbind(1)
    r = graph.vectors(relation)
    plain = F.softplus((head + r - true).square().sum(1) - (head + r - false).square().sum(1))
    plain += 1e-5 / 2 * sum(each.square().sum(1) for each in (head, true, false, r))
    assert_close(graph.loss(relation, entities), plain)


@pytest.mark.parametrize("name", ["plspl", "catdm"])
def test_regions_stand_in_for_missing_categories_and_the_model_says_so(name):
    catalogue = make_log([[0]], 128).catalogue
    bare = replace(catalogue, category=None)
    assert MODELS[name]().notes(catalogue) == []
    assert "no categories" in MODELS[name]().notes(bare)[0]
    assert categories(bare).bincount().tolist() == [2] * 64


def lists_of(config, histories, held_out=(0, 0)):
    log = make_log(histories, held_out=held_out)
    lists = top_k(train(Recipe(config), log, device="cpu").model, Timeline(log), 9)
    first = lists.sequence == 0
    return dict(zip(lists.item[first].tolist(), lists.score[first].tolist(), strict=True))


def test_popular_counts_training_rows_and_most_visited_all_earlier_ones():
    histories = [[0, 1, 3, 3], [2, 2, 2, 1, 1, 3, 3]]
    assert lists_of(MODELS["popular"](), histories, (1, 1)) == {1: 3, 2: 3, 0: 1, 3: 0}
    assert list(lists_of(MODELS["most-visited"](), histories, (1, 1))) == [3, 1, 0, 2]


def test_item_knn():
    # Items 0, 1 and 2 have 1, 2 and 1 visitors. User 0 was last at 1, and at 0 before that.
    scores = lists_of(MODELS["item-knn"](shrink=1.0, decay=0.5), [[0, 0, 1], [1, 2]])
    pair = 1 / 6**0.5
    assert scores == pytest.approx({0: pair + 0.5 / 2, 1: 2 / 3 + 0.5 * pair, 2: pair})
