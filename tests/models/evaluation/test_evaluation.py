"""Ranks, metrics, losses, diagnostics and intervals against values worked by hand."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FixedScores, make_log, random_log

from nextstop.models import NextstopError, Part, Timeline, top_k
from nextstop.models.evaluation.bootstrap import holm_intervals, interval, resampled_means
from nextstop.models.evaluation.events import rank_events
from nextstop.models.evaluation.metrics import gains, rank_metrics
from nextstop.models.scoring.losses import LOSSES, loss_named
from nextstop.models.training.diagnostics import bucket_shares


def ranks_of(log, scores):
    return rank_events(FixedScores(log, scores), Timeline(log), log.rows(Part.TEST))


def test_a_repeat_and_a_new_target():
    ranks = ranks_of(make_log([[0, 1, 2, 2, 4]], 6, held_out=(0, 2)), [6, 5, 4, 3, 2, 1])
    assert ranks.rank.tolist() == [3, 5]
    found = {(f.slice, f.metric, f.k): (f.value, f.n) for f in rank_metrics(ranks)}
    assert len(found) == 4 * 4 * 4
    assert found["repeat", "ndcg", 10] == (0.5, 1)
    assert found["repeat", "mrr", 10] == (1 / 3, 1)
    assert found["repeat", "hr", 1] == (0, 1)
    assert found["new", "mrr", 5] == (1 / 5, 1)
    assert found["unseen", "mrr", 5] == (1 / 2, 1)
    assert found["all", "ndcg", 5] == (pytest.approx((0.5 + 1 / math.log2(6)) / 2), 2)


def test_a_constant_scorer_earns_nothing():
    ranks = ranks_of(make_log([[0, 1]], 100, held_out=(0, 1)), np.zeros(100))
    assert ranks.rank.tolist() == [50.5]
    assert gains(ranks.rank, "hr").tolist() == [0]


def test_a_score_that_is_not_a_number_is_an_error():
    with pytest.raises(NextstopError, match="NaN"):
        ranks_of(make_log([[0, 1]], 3, held_out=(0, 1)), [1, 2, np.nan])


@given(st.integers(0, 10_000), st.booleans())
def test_ranks_and_lists_equal_a_plain_sort(seed, new_only):
    log, scores = random_log(seed, items=25), np.random.default_rng(seed).integers(6, size=25)
    ranks = ranks_of(log, scores)
    for query, row in enumerate(ranks.row):
        target, past = log.item[row], set(log.item[log.offsets[log.sequence[row]] : row])
        above = {i: (1 + np.sign(scores[i] - scores[target])) / 2 for i in range(25) if i != target}
        assert ranks.rank[query] == 1 + sum(above.values())
        assert ranks.unseen_rank[query] == 1 + sum(v for i, v in above.items() if i not in past)
        assert ranks.is_repeat[query] == (target in past)
    lists = top_k(FixedScores(log, scores), Timeline(log), 8, new_only=new_only)
    for user, history in enumerate(np.split(log.item, log.offsets[1:-1])):
        plain = [i for i in np.argsort(-scores, kind="stable") if not (new_only and i in history)]
        assert lists.item[lists.sequence == user].tolist() == plain[:8]


def test_small_blocks_give_the_same_ranks(monkeypatch):
    log, scores = random_log(lengths=[60] * 4, held_out=(0, 30)), np.arange(40) % 7
    whole = ranks_of(log, scores)
    monkeypatch.setattr("nextstop.models.recommenders.base.queries.block_cells", lambda device: 1)
    assert ranks_of(log, scores).rank.tolist() == whole.rank.tolist()


def test_rank_buckets_take_each_last_check_in_and_count_ties_against_it():
    # Among 10 unvisited items, the last check-ins come 2nd, 3rd, and 10th by a tie of four.
    log = make_log([[10, 10, 1], [10, 10, 2], [10, 10, 6]], held_out=(0, 2))
    ranks = ranks_of(log, [9, 8, 7, 6, 5, 4, 0, 0, 0, 0, 99])
    assert ranks.fifths(log).tolist() == [1, 1, 0, 0, 1]


def test_score_buckets_close_the_last_bin():
    logits = torch.tensor([0.01, 0.19, 0.5, 0.81, 1.0]).logit()
    assert list(bucket_shares("x", logits).values()) == [0.4, 0, 0.2, 0, 0.4]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bce", -math.log(3 / 4 * 1 / 2 * 1 / 3)),
        ("bpr", -(math.log(3 / 4) + math.log(3 / 5)) / 2),
        ("softmax", -math.log(3 / 6)),
        # Two of eight other items are drawn: α = 1/4, and β = α (t (1 − 1/α) + 1/α) = 7/16.
        ("gbce", -math.log((3 / 4) ** (7 / 16) * 1 / 2 * 1 / 3)),
    ],
)
def test_losses_ignore_an_empty_slot(name, expected):
    positive, negative = torch.tensor(3.0).log(), torch.tensor([1.0, 2, 50]).log()
    loss = loss_named(name, items=9, calibration=0.75)
    assert loss(positive, negative, torch.tensor([1.0, 1, 0])) == pytest.approx(expected)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_losses_stay_finite_at_extreme_logits(name, weight):
    logits = torch.tensor([-200.0, 200.0], requires_grad=True)
    loss = loss_named(name, items=9, calibration=0)(logits[0], logits[1:], torch.tensor([weight]))
    loss.backward()
    assert loss.item() == (400 if weight else 200 * name.endswith("bce"))
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("users", [400, 25_000])
def test_the_bootstrap_agrees_with_the_standard_error(users):
    values = np.random.default_rng(1).random(users)
    low, high = interval(resampled_means(5 * values[:, None], np.full(users, 5))[:, 0])
    assert (low + high) / 2 == pytest.approx(values.mean(), abs=0.002)
    assert (high - low) / 2 == pytest.approx(1.96 * values.std() / users**0.5, rel=0.06)


def test_the_bootstrap_is_paired_and_weighs_events():
    events = np.array([1, 99] * 50)
    gain = np.random.default_rng(1).random(100) * (events > 1)
    samples = resampled_means(np.stack([gain * events, (gain + 0.01) * events], 1), events)
    assert samples[:, 0].mean() == pytest.approx(np.average(gain, weights=events), abs=0.003)
    assert interval(samples[:, 1] - samples[:, 0]) == pytest.approx((0.01, 0.01))


@pytest.mark.parametrize(
    ("z", "signs"),
    [
        ([2.0, -3.0, 2.3], [1, -1, 1]),  # p = .046, .003, .021 against .05, .017, .025
        ([2.0, 3.0, 2.1], [0, 1, 0]),  # .036 fails at .025, so .046 is not tested at .05
        ([2.3, 2.3, 2.3], [0, 0, 0]),
        ([], []),
    ],
)
def test_holm_steps_down(z, signs):
    noise = np.random.default_rng(0).normal(size=400_000)
    assert [each.sign for each in holm_intervals([noise + shift for shift in z])] == signs


def test_a_log_without_repeats_gets_no_visited_item():
    log = make_log([[0, 1]], items=4, repeats=False)
    assert top_k(FixedScores(log, [4, 3, 2, 1]), Timeline(log), 3).item.tolist() == [2, 3]
