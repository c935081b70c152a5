"""Each fast path against a plain, slow version."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import make_log, random_log
from torch.testing import assert_close

from nextstop.models import Timeline
from nextstop.models.data.geo import chosen_km, distance_km, farthest_km, pairwise_km, unit_vectors
from nextstop.models.data.visits import Visits
from nextstop.models.data.windows import query_windows, training_windows
from nextstop.models.kernels import fused
from nextstop.models.kernels.candidates import candidate_logits
from nextstop.models.kernels.devices import tuned_for_steps
from nextstop.models.kernels.dropout import Dropout
from nextstop.models.kernels.self_attention import attention
from nextstop.models.kernels.softmax import softmax_loss
from nextstop.models.kernels.top_k import largest, sorted_items
from nextstop.models.recommenders.places.habit.released import tabulated

histories = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=30), min_size=1, max_size=4)


def assert_same_value_and_gradients(fast, plain, inputs):
    assert_close(fast, plain, rtol=1e-4, atol=1e-4)
    weights = torch.randn_like(plain)
    gradients = [torch.autograd.grad(value, inputs, weights) for value in (fast, plain)]
    assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("scale", [1, 30])
def test_the_blocked_softmax(scale):
    query, table = (
        (torch.randn(300, 8) * scale).requires_grad_(),
        torch.randn(50, 8, requires_grad=True),
    )
    positives, mask = torch.randint(50, (300,)), torch.rand(300) < 0.8
    plain = F.cross_entropy((query @ table.T)[mask], positives[mask], reduction="sum")
    assert_same_value_and_gradients(
        softmax_loss(query, table, positives, mask), plain, (query, table)
    )


def test_the_blocked_softmax_in_bfloat16():
    torch.manual_seed(0)
    inputs = [torch.randn(rows, 8, requires_grad=True) for rows in (600, 50)]
    rest = torch.randint(50, (600,)), torch.rand(600) < 0.8
    with torch.autocast("cpu", torch.bfloat16):
        halved = softmax_loss(*inputs, *rest)
    found = [
        (loss, *torch.autograd.grad(loss, inputs))
        for loss in (halved, softmax_loss(*inputs, *rest))
    ]
    for rough, exact in zip(*found, strict=True):
        assert 0 < (rough - exact).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize("causal", [True, False])
def test_attention_in_bfloat16(causal):
    torch.manual_seed(0)
    inputs = torch.randn(3, 4, 2, 9, 8).bfloat16()
    plain = F.scaled_dot_product_attention(*inputs.float(), is_causal=causal, scale=0.3)
    assert_close(attention(*inputs, 0.3, causal=causal).float(), plain, rtol=0, atol=0.03)


@pytest.mark.parametrize(
    ("columns", "count"), [(1, 1), (3, 5), (50, 10), (300, 400), (1024, 50), (1025, 50)]
)
def test_the_largest_keys_are_those_of_topk(columns, count):
    torch.manual_seed(0)
    keys = torch.randn(6, 40, columns)
    keys[0].masked_fill_(torch.rand(40, columns) < 0.97, -torch.inf)
    keys[1].clamp_(max=0)
    keys[2].round_()
    keys[3].masked_fill_(keys[3] > 2, torch.inf)
    keys[4].masked_fill_(keys[4] < 2, -1e30)
    before = keys.clone()
    with tuned_for_steps():
        where = largest(keys, count)
    assert torch.equal(keys, before)
    assert (where.sort().values.diff() > 0).all()
    found = keys.gather(-1, where).sort(descending=True).values
    assert_close(found, keys.topk(min(count, columns)).values, rtol=2**-13, atol=0)


@given(st.lists(st.integers(0, 5) | st.integers(0, 2**31 - 1), max_size=40))
def test_sorted_items_are_those_of_a_stable_sort(items):
    items = torch.tensor(items, dtype=torch.int64)
    assert_close(sorted_items(items.int()), tuple(items.sort(stable=True)))


def test_first_visits_in_shared_pools():
    torch.manual_seed(0)
    visits = Visits(random_log(), torch.device("cpu"))
    sequence, pools = torch.tensor([3, 0, 3, 5]), torch.randint(5, 30, (4, 12))
    first = visits.first_rows(sequence, pools)
    assert visits.most <= pools.numel() and 0 < (first < visits.events).float().mean() < 1
    assert torch.equal(first, visits.first_row(sequence[:, None, None], pools))


def test_candidate_logits():
    query, table = torch.randn(900, 64, requires_grad=True), torch.randn(70, 64, requires_grad=True)
    items = torch.randint(3, 60, (900, 11))  # with repeats, and rows that nobody asks for
    plain = (query @ table.T).gather(1, items)
    assert_same_value_and_gradients(candidate_logits(query, table, items), plain, (query, table))


def test_dropout_has_the_rate_and_keeps_the_mean():
    layer, ones = Dropout(0.3), torch.ones(333, 301)
    assert (layer(ones) == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert layer(ones).mean() == pytest.approx(1, abs=0.01)
    assert layer(ones[:, :0]).shape == (333, 0)
    assert torch.equal(layer.eval()(ones), ones)


def test_dropout_follows_the_seed_of_torch_alone():
    used, new, ones = Dropout(0.5), Dropout(0.5), torch.ones(1000)
    used(ones)
    torch.manual_seed(0)
    first, second = used(ones), used(ones)
    torch.manual_seed(0)
    assert torch.equal(new(ones), first)
    assert (first == second).float().mean() == pytest.approx(0.5, abs=0.06)


def haversine(a, b):
    (north_a, east_a), (north_b, east_b) = np.deg2rad([a, b])
    across = math.cos(north_a) * math.cos(north_b) * math.sin((east_a - east_b) / 2) ** 2
    return 2 * 6371 * math.asin(math.sqrt(math.sin((north_a - north_b) / 2) ** 2 + across))


def test_distances_hold_from_ten_metres_to_across_the_date_line():
    degrees = [(40.7, -74), (40.7001, -74), (51.5, 0), (0, 179.9), (0, -179.9), (-33.9, 151.2)]
    points = unit_vectors(torch.tensor(degrees, dtype=torch.float64)).float()
    plain = torch.tensor([[haversine(a, b) for b in degrees] for a in degrees])
    assert_close(pairwise_km(points, points), plain, rtol=1e-4, atol=1e-3)
    assert_close(distance_km(points[:, None], points), plain, rtol=1e-4, atol=1e-3)
    chosen = torch.tensor([[4, 0, 1]]).expand(len(points), -1)
    assert_close(chosen_km(points, chosen, points), plain[:, [4, 0, 1]], rtol=1e-4, atol=1e-3)
    assert_close(farthest_km(points), plain.amax(1), rtol=1e-4, atol=1e-3)


@given(histories, st.integers(1, 9))
def test_every_event_but_the_first_is_a_target_once(histories, width):
    log = make_log(histories)
    windows = training_windows(log, width)
    targets = [row + 1 for _, start, length in windows for row in range(start, start + length)]
    assert sorted(targets) == sorted(set(range(len(log.item))) - set(log.offsets))
    assert (windows[:, 2] <= width).all()


@given(histories, st.integers(1, 9))
def test_a_query_sees_half_a_window_and_its_cut_depends_on_no_other(histories, width):
    log = make_log(histories)
    rows = np.setdiff1d(np.arange(len(log.item)), log.offsets)
    windows, window, slot = query_windows(log, log.sequence[rows], rows, width)
    for query, row in enumerate(rows):
        sequence, start, length = windows[window[query]]
        assert start + slot[query] == row - 1 and slot[query] < length <= width
        assert row - start >= min(width / 2, row - log.offsets[sequence])
        assert query_windows(log, log.sequence[[row]], rows[[query]], width)[0][0, 1] == start


@given(histories)
def test_the_index_of_visits(histories):
    log = make_log(histories)
    rows = torch.arange(len(log.item))
    visited = Visits(log, torch.device("cpu")).before(torch.tensor(log.sequence), rows)
    plain = []
    for row, sequence in enumerate(log.sequence):
        past = log.item[log.offsets[sequence] : row].tolist()
        plain += [
            [row, item, n, past[::-1].index(item)] for item, n in sorted(Counter(past).items())
        ]
    assert torch.stack(visited, 1).tolist() == plain


def gradients(value, *leaves):
    shaken = torch.linspace(-1, 2, value.numel()).view_as(value)
    return value, *torch.autograd.grad((value * shaken).sum(), leaves)


@pytest.mark.parametrize("rows", [0, 1, 50])
def test_the_small_network_equals_its_layers(rows, monkeypatch):
    monkeypatch.setattr(fused, "_IN_CACHE", 16)
    inputs = torch.randn(rows, 5)
    weight, out = (torch.randn(size, requires_grad=True) for size in ((7, 5), (7,)))
    fast, plain = fused.small_network(inputs, weight, out), (inputs @ weight.T).relu() @ out
    assert_close(gradients(fast, weight, out), gradients(plain, weight, out))


def test_weighted_columns_equal_their_plain_sum():
    scores, weights = (torch.randn(size, requires_grad=True) for size in ((2, 3, 6), (2, 3, 4)))
    columns = [torch.randn(2, 1, 6), torch.randn(2, 3, 6), torch.randn(6)]
    plain = scores + sum(weights[..., n, None] * column for n, column in enumerate(columns))
    fast = fused.add_weighted(scores, weights, columns)
    assert_close(gradients(fast, scores, weights), gradients(plain, scores, weights))


def test_tabulated_features_are_those_worked_out_each_time(monkeypatch):
    monkeypatch.setattr(tabulated, "_BLOCK_CELLS", 37)
    timeline = Timeline(log := random_log(items=12))

    def features(*columns):
        return torch.stack(columns, 1).float()

    rows = torch.arange(len(log.item))
    cells = timeline.visits.pairs(torch.tensor(log.sequence), rows + 1, slice(0, 12))
    look_up = tabulated.tabulated(features, 3, timeline)
    assert look_up is not features and torch.equal(look_up(*cells), features(*cells))
    monkeypatch.setattr(tabulated, "MOST_NUMBERS", 3 * len(cells[0]) - 1)
    assert tabulated.tabulated(features, 3, timeline) is features
