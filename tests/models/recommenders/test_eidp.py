"""EIDP against worked values and a plain version of its equations, and what each model is told."""

from dataclasses import replace
from math import ceil

import numpy as np
import pytest
import torch
from support import fitted_at_random, make_log, random_log, small
from torch.testing import assert_close

from nextstop.models import (
    SAMPLERS,
    Log,
    NextstopError,
    Part,
    Recipe,
    Timeline,
    Training,
    top_k,
    train,
)
from nextstop.models.evaluation.events import EventRanks, rank_events
from nextstop.models.evaluation.metrics import behaviour_metrics
from nextstop.models.recommenders.behaviours.eidp.explicit import hamming
from nextstop.models.recommenders.behaviours.eidp.implicit import Fusion, emphasis, probsparse
from nextstop.models.recommenders.behaviours.sets import NextSet, flags

CLICK, LIKE, SHARE = 1, 2, 4
SWITCHES = [
    {"sides": "item"},
    {"sides": "position"},
    {"paths": "explicit"},
    {"paths": "implicit"},
    {"plain": True},
    {"single": True},
    {"attention": "probsparse", "sparsity": 1},
    *({"fusion": kind} for kind in ("personal", "item", "mean", "weighted")),
]


def first_window(log, length=10):
    return Timeline(log).batch(torch.tensor([[0, 0, length]]), length)


def test_emphasis_matches_the_papers_figure():
    sets = torch.tensor([[1.0, 0, 0, 0], [1, 0, 1, 0]])
    shares = (torch.tensor([-0.1, 0.3, 0.4, 0.6]) * sets).softmax(-1)
    expected = torch.tensor([[0.9269, 0.2561, 0.2561, 0.2561], [0.8232, 0.2274, 1.3572, 0.2274]])
    assert_close(emphasis(shares, sets), expected, atol=1e-4, rtol=0)


def test_hamming_distances_count_differing_behaviours():
    sets = range(1, 32)
    plain = [[(a ^ b).bit_count() for b in sets] for a in sets]
    assert hamming(flags(torch.tensor([sets]), 5))[0].tolist() == plain


@pytest.mark.parametrize("budget", [1, 4, 12])
def test_probsparse_equals_a_row_by_row_version(budget):
    logits = torch.randn(6, 9, 9)
    for matrix, weights in zip(logits, probsparse(logits, budget, 12), strict=True):
        peaks = []
        for i in range(9):
            row = matrix[i, : i + 1]
            peaks.append(row.max() - row.mean())
            active = peaks[i] >= sorted(peaks)[-ceil((i + 1) * budget / 12)]
            expected = row.softmax(0) if active else torch.full_like(row, 1 / (i + 1))
            assert_close(weights[i], torch.cat([expected, torch.zeros(8 - i)]))


def test_fusion_projects_a_weighted_sum_as_it_would_each_view():
    """Dropped weights do not add up to 1, so the value's bias must be weighed too."""
    fusion = Fusion(8, 0.0, 0.0)
    torch.nn.init.normal_(fusion.value.bias)
    weights, views, wanted = torch.rand(2, 5, 3), torch.randn(2, 5, 3, 8), torch.randn(2, 5, 8)
    mixed = (weights.unsqueeze(-1) * fusion.value(views)).sum(2)
    assert_close(fusion(weights, views, wanted), fusion.finish(fusion.merge(mixed) + wanted))


def plain_state(model, items, sets, next_set):
    """The last position's x, from the equations, one query at a time. The user is number 0."""
    n, kinds, d = len(items), 3, 16
    e, p, g = (
        model.items.weight[items] * d**0.5,
        model.positions.weight[:n],
        model.behaviours.weight,
    )
    w = (model.factors.weight[0] * sets).softmax(1)
    b = w @ g

    def attention(query, keys):
        return (keys @ query / d**0.5).softmax(0)

    distances = (sets - sets[-1]).abs().sum(1).long()
    h = (model.hamming.logits.weight[0, distances] / d**0.5).softmax(0)
    sides = zip(model.explicit.sides.values(), (e + b, p + b), strict=True)
    both = sum((attention(s.query(x)[-1], s.key(x)) + h) @ s.value(x) for s, x in sides)
    explicit = model.explicit.finish(model.explicit.merge(both) + (e + p + b + b)[-1])

    views = []
    for k, encoder in enumerate(model.encoders):
        x = (w[:, k] * (1 + (kinds - 1) * sets[:, k]))[:, None] * (e + p)
        for block in encoder.blocks:
            heads = [layer(x).split(d // 4, 1) for layer in (block.query, block.key, block.value)]
            rows = [
                torch.cat(
                    [
                        attention(q[i], y[: i + 1]) @ v[: i + 1]
                        for q, y, v in zip(*heads, strict=True)
                    ]
                )
                for i in range(n)
            ]
            x = encoder.norm(block.finish(torch.stack(rows)))
        views.append(x[-1])
    views, gamma, fuse = torch.stack(views), next_set @ g, model.fuse
    a = attention(model.view_attention.query(gamma), model.view_attention.key(views))
    return (explicit + fuse.finish(fuse.merge(a @ fuse.value(views)) + gamma)) / 2, h, a


def test_the_model_equals_its_equations():
    log = random_log()
    model, batch = fitted_at_random("eidp-oracle", log), first_window(log)
    query, maps = model(batch).query[0], model.attention_maps(batch)
    items, sets = torch.tensor(log.item), flags(torch.tensor(log.behaviour), 3)
    for n in (1, 4, 10):
        state, by_distance, weights = plain_state(model, items[:n], sets[:n], sets[n])
        assert_close(query[n - 1], state, atol=1e-4, rtol=1e-4)
        assert_close(maps["events"][0, n - 1, :n], by_distance)
        assert_close(maps["behaviours"][0, n - 1], weights)


@pytest.mark.parametrize("switch", SWITCHES, ids=str)
def test_each_switch_changes_the_scores_and_stays_causal(switch):
    log = random_log()
    whole = fitted_at_random("eidp-oracle", log)
    model = small("eidp-oracle", **switch).build(log.catalogue).eval()
    model.load_state_dict(whole.state_dict(), strict=False)
    query = model(first_window(log)).query
    assert not torch.allclose(query, whole(first_window(log)).query, atol=1e-3)
    assert_close(model(first_window(log, 6)).query, query[:, :6], atol=1e-4, rtol=1e-4)


def test_plain_tpe_reads_no_sets_and_single_reads_only_the_strongest():
    log = random_log()
    strongest = replace(log, behaviour=2 ** np.log2(log.behaviour).astype(int))
    for switch in ({"plain": True, "paths": "explicit"}, {"single": True}):
        model = small("eidp-oracle", **switch).build(log.catalogue).eval()
        assert_close(model(first_window(log)).query, model(first_window(strongest)).query)


def told(variant, training=False, request=None):
    """What each slot is told, in a batch of training windows or with a `request` for each."""
    log = replace(make_log([[0, 1, 2, 3]]), behaviour=np.array([3, 1, 6, 6]))
    next_set = NextSet(small(variant, hint=1.0), log.catalogue).train(training)
    next_set.fit(log)
    batch = first_window(log, 4)
    if request is not None:
        batch = replace(batch, request={"behaviour": torch.tensor(request).expand(1, 4)})
    return next_set(batch)[0].int().tolist()


def test_an_oracle_learns_from_the_true_set_and_is_then_told_only_the_request():
    usual = [0, 1, 1]
    assert told("eidp-oracle") == [[1, 0, 0], [0, 1, 1], [0, 1, 1], usual]
    assert told("eidp-oracle", request=[SHARE, 0, CLICK, 0]) == [[0, 0, 1], usual, [1, 0, 0], usual]


def test_any_other_model_is_asked_the_same_question_at_every_event():
    assert told("eidp") == [[0, 0, 0, 1]] * 4
    assert told("eidp", request=SHARE) == [[0, 0, 1, 1]] * 4
    assert told("eidp", request=CLICK) == [[1, 0, 0, 0]] * 4
    assert told("eidp", training=True)[:2] == [[1, 0, 0, 0], [0, 1, 1, 1]]


@pytest.mark.parametrize("variant", ["eidp", "eidp-oracle", "sasrec-sets"])
def test_lists_follow_the_behaviour_that_is_asked_for(variant):
    """Items 0 to 7 are only clicked, 8 to 15 liked, and 16 to 23 shared."""
    log = random_log(lengths=[40] * 96, items=24)
    log = replace(log, behaviour=np.array([CLICK, CLICK | LIKE, CLICK | SHARE])[log.item // 8])
    training = Training(epochs=8, patience=0, keep="last", min_steps=24, learning_rate=0.01)
    recipe = Recipe(small(variant, dropout=0.0), SAMPLERS["full"](), "softmax", training)
    model = train(recipe, log).model
    click = CLICK * small(variant).oracle  # an oracle's request is a whole set
    for request, groups in {CLICK: [0], LIKE | click: [1], SHARE | click: [2], 0: [1, 2]}.items():
        listed = top_k(model, Timeline(log, request=request), 4).item // 8
        assert np.isin(listed, groups).mean() > 0.85


def test_only_an_oracles_ranks_depend_on_the_held_out_sets():
    log = random_log(held_out=(0, 1))
    rows = log.rows(Part.TEST)
    other = replace(log, behaviour=np.where(log.part == Part.TEST, 7, log.behaviour))
    for variant in ("eidp", "eidp-oracle", "sasrec-sets", "sasrec-sets-oracle"):
        model = fitted_at_random(variant, log)
        ranks = [rank_events(model, Timeline(each), rows).rank for each in (log, other)]
        assert np.array_equal(*ranks) != variant.endswith("oracle")


def test_figures_for_each_target_behaviour():
    log = replace(make_log([[0, 1, 2, 0]], repeats=False), behaviour=np.array([1, 2, 6, 4]))
    rank, none = np.array([1.0, 3, 1]), np.zeros(3, int)
    ranks = EventRanks(np.arange(1, 4), rank + 1, np.array([False, False, True]), rank, none, none)
    found = behaviour_metrics(ranks, log, ["click", "like", "share"])
    assert [(f.slice, f.value, f.n) for f in found if (f.metric, f.k) == ("ndcg", 10)] == [
        ("behaviour:like", 0.75, 2),
        ("behaviour:share", 0.5, 1),
    ]


def test_sets_survive_a_pack_and_bad_ones_are_refused():
    log = random_log()
    again = Log.from_arrays(log.arrays())
    assert (again.catalogue.behaviours, again.catalogue.auxiliary) == (3, 1)
    assert np.array_equal(again.behaviour, log.behaviour)
    for bad in (0, 8):
        with pytest.raises(NextstopError, match="3 behaviours"):
            replace(log, behaviour=np.full_like(log.item, bad))
