"""Ranking where a user has a set of targets."""

from dataclasses import replace
from math import log2

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FixedScores, make_log

from nextstop.models import (
    MODELS,
    UNKNOWN_USER,
    Log,
    NextstopError,
    Part,
    Recipe,
    Timeline,
    top_k,
    train,
)
from nextstop.models.evaluation.metrics import criterion, rank_metrics, terms
from nextstop.models.evaluation.ranks import Ranked
from nextstop.models.evaluation.sets import rank_sets

T, V, X = Part.TRAIN, Part.VALID, Part.TEST


def set_log(histories, items, held_out="sets", **fields):
    """Each history is a list of (item, part)."""
    log = make_log([[item for item, _ in events] for events in histories], items, repeats=False)
    part = np.array([part for events in histories for _, part in events])
    trains = np.array([any(part == T for _, part in events) for events in histories])
    user = np.where(trains, trains.cumsum() - 1, UNKNOWN_USER)
    catalogue = replace(log.catalogue, users=int(trains.sum()))
    return replace(log, catalogue=catalogue, user=user, part=part, held_out=held_out, **fields)


def falling(log):
    """Item 0 first, then 1, and so on, whoever asks."""
    model = FixedScores(log, -np.arange(log.catalogue.items))
    model.popularity.copy_(model.scores)
    return model


def test_figures_by_hand():
    first = [(0, T), (2, X), (1, V), (9, X), (2, X), (4, X)]
    log = set_log([first, [(3, T), (5, X)], [(7, T)]], 12)
    ranks = rank_sets(falling(log), log, log.rows(X))
    # The first user's 0 and 1 are hidden, and the second event at 2 is no further target.
    assert (ranks.row.tolist(), ranks.rank.tolist()) == ([1, 3, 5, 7], [1, 8, 3, 5])
    found = {(f.slice, f.metric, f.k): (f.value, f.n) for f in rank_metrics(ranks)}
    ideal = 1 + 1 / log2(3) + 1 / 2
    assert found["unseen", "recall", 5] == (pytest.approx((2 / 3 + 1) / 2), 2)
    assert found["unseen", "ndcg", 5][0] == pytest.approx((1.5 / ideal + 1 / log2(6)) / 2)
    assert found["unseen", "ndcg", 1][0] == found["unseen", "hr", 1][0] == 0.5
    assert found["unseen", "mrr", 10][0] == pytest.approx((1 + 1 / 5) / 2)
    assert rank_sets(falling(log), log, log.rows(V)).rank.tolist() == [1]


def test_cold_items_by_hand():
    parts = np.array([X, T, V, T, X, T, X])
    log = set_log([[(1, T), (4, X), (5, X), (2, V)]], 7, "cold-items", item_part=parts)
    ranks = rank_sets(falling(log), log, log.rows(X))
    found = {name: ranks.of(name).rank.tolist() for name in ("warm", "cold", "mixed")}
    assert found == {"warm": [2], "cold": [2], "mixed": [3, 4]}


def test_the_epoch_goes_by_the_mean_of_warm_and_cold_recall():
    log = set_log([[(0, T), (1, V), (150, V)], [(2, V)], [(3, V)]], 200, "cold-users")
    assert criterion(False, "cold-users").of(rank_sets(falling(log), log, log.rows(V))) == 0.75


pairs = st.dictionaries(st.integers(0, 11), st.sampled_from([T, T, V, X]), min_size=1)


@given(st.lists(pairs, min_size=1, max_size=5), st.sampled_from([V, X]), st.randoms())
def test_ranks_equal_plain_counting(histories, part, random):
    assigned = np.array([random.choice([T, T, V, X]) for _ in range(11)] + [T])
    histories = [
        [(i, p if assigned[i] == T else assigned[i]) for i, p in h.items()] for h in histories
    ]
    log = set_log([*histories, [(11, T)]], 12, "cold-items", item_part=assigned)
    model = train(Recipe(MODELS["item-knn"]()), log).model
    lists = top_k(model, Timeline(log.where(log.part == T)), 12)
    scores = np.zeros((len(log.user), 12))
    scores[lists.sequence, lists.item] = lists.score
    ranks = rank_sets(model, log, log.rows(part))
    for name, groups in {"warm": [T], "cold": [part], "mixed": [T, part]}.items():
        plain = []
        for row in (row for row in log.rows(part) if assigned[log.item[row]] in groups):
            user, item = log.sequence[row], log.item[row]
            had = log.item[(log.sequence == user) & (log.part < part)]
            others = [i for i in range(12) if assigned[i] in groups and i not in had and i != item]
            lead = scores[user, others] - scores[user, item]
            plain.append(1 + (lead > 0).sum() + (lead == 0).sum() / 2)
        assert ranks.of(name).rank.tolist() == plain


class Spy(FixedScores):
    def __init__(self, log):
        super().__init__(log, -np.arange(log.catalogue.items))
        self.read = []

    def encode(self, batch):
        self.read.append(batch.item[batch.mask].tolist())
        return super().encode(batch)


@pytest.mark.parametrize("ordered", [True, False])
def test_a_cold_users_first_items_are_given_in_turn_and_never_ranked(ordered):
    cold = [(item, X) for item in (8, 1, 6, 0, 3, 9, 4)]
    log = set_log([[(2, T)], cold, cold[:5]], 10, "cold-users", ordered=ordered)
    ranks = rank_sets(spy := Spy(log), log, log.rows(X), first_items=True)
    assert [len(items) for items in spy.read] == [1, 2, 3, 4, 5]
    targets = log.item[ranks.of("first:5").row].tolist()
    assert sorted(spy.read[-1] + targets) == sorted(item for item, _ in cold)
    assert ranks.of("first:0").row.tolist() == ranks.of("first:5").row.tolist()
    if ordered:
        assert (spy.read[1], ranks.of("first:2").rank.tolist()) == ([8, 1], [5, 2])


def test_a_log_of_sets_is_stored_whole():
    log = set_log([[(0, T), (1, X)]], 2, "cold-items", item_part=np.array([T, X]), ordered=False)
    features = np.ones((2, 3), np.float32)
    catalogue = replace(log.catalogue, content=features, user_width=3)
    log = replace(log, catalogue=catalogue, user_content=features[:1])
    back = Log.from_arrays(log.arrays())
    assert (back.held_out, back.ordered, back.offers()) == ("cold-items", False, log.offers())
    torch.testing.assert_close(back.arrays(), log.arrays())
    with pytest.raises(NextstopError, match="go together"):
        replace(log, item_part=None)


def test_a_figure_above_1_is_not_hidden_unless_ties_explain_it():
    def ndcg(*ranks):
        rows = np.arange(len(ranks))
        return terms(Ranked(rows, rows * 0, np.array(ranks, float)), "ndcg", 10).value.item()

    assert ndcg(1, 1) == pytest.approx(2 / (1 + 1 / log2(3)))  # no true ranking gives these
    assert ndcg(*range(1, 11)) == pytest.approx(1) and ndcg(*range(1, 11)) <= 1
    assert ndcg(*[8] * 15) == 1  # fifteen targets that tie for the first fifteen places
