"""What every registered model must do."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import (
    NETWORKS,
    VARIANTS,
    fitted_at_random,
    log_for,
    make_log,
    small,
    sources_for,
    trains,
)
from torch.testing import assert_close

from nextstop.models import (
    SAMPLERS,
    UNKNOWN_USER,
    Fitted,
    Pairs,
    Part,
    Query,
    Recipe,
    Targets,
    Timeline,
    Training,
    best_items,
    top_k,
    train,
)
from nextstop.models.evaluation.events import rank_events
from nextstop.models.recommenders import score_blocks
from nextstop.models.recommenders.base import HiddenEvents

every_model = pytest.mark.parametrize("variant", VARIANTS)
every_network = pytest.mark.parametrize("variant", NETWORKS)
CLOSE = {"atol": 3e-4, "rtol": 1e-4}


def scores_before(model, log, rows, batch_size=64):
    """[Q, V] the evaluator's scores for the events at `rows`."""
    scores = torch.zeros(len(rows), log.catalogue.target_items, dtype=torch.float64)
    query = Query.before(Timeline(log), rows, oracle=model.oracle, lead_minutes=model.lead_minutes)
    for queries, block in score_blocks(model, query, batch_size):
        scores[queries] = block.double()
    return scores


def two_windows(log):
    windows = torch.tensor([[0, 0, 12], [1, log.offsets[1], 7]])
    return Timeline(log).batch(windows, 12)


@every_model
@pytest.mark.parametrize("cut", [1, 5, 11, 20])
def test_later_events_never_change_an_earlier_score(variant, cut):
    log = log_for(variant)
    model, rows = fitted_at_random(variant, log), np.arange(1, 30)
    log = replace(log, part=np.full_like(log.part, Part.HISTORY))
    if not small(variant).way.needs_order:  # such a model may read the events of newcomers alone
        log = replace(log, user=np.full_like(log.user, UNKNOWN_USER))
    later = (np.arange(len(log.item)) >= cut) & (log.sequence == 0)
    untold = later & (np.arange(len(log.item)) >= cut + small(variant).oracle)
    untimed = later & (np.arange(len(log.item)) >= cut + (small(variant).track == "time"))
    other = replace(
        log,
        item=np.where(later, (log.item + 7) % 40, log.item),
        time=log.time + untimed * 90_000,
        hour=(log.hour + later * 25) % 168,
        behaviour=np.where(untold, log.behaviour % 7 + 1, log.behaviour),
    )
    before, after = scores_before(model, log, rows), scores_before(model, other, rows)
    # The query for the event at `cut` is among them: it sees nothing of its own event, but for the
    # time or the set, if its track tells it that.
    assert_close(before[:cut], after[:cut], **CLOSE)
    assert variant == "popular" or not torch.allclose(before[cut:], after[cut:], **CLOSE)


@every_model
def test_padding_and_batch_size_change_nothing(variant):
    log = log_for(variant)
    model, rows = fitted_at_random(variant, log), log.rows(Part.TEST)
    alone = torch.cat([scores_before(model, log, rows[n : n + 1]) for n in range(len(rows))])
    for batch_size in (1, 3, 64):
        assert_close(scores_before(model, log, rows, batch_size), alone, **CLOSE)


@every_network
def test_candidate_and_pool_scores_equal_full_scores(variant):
    log = log_for(variant)
    scorer, real = fitted_at_random(variant, log).encode(batch := two_windows(log)), batch.mask
    full = scorer.catalogue(torch.arange(24)).view(2, 12, 40)
    items = torch.randint(40, (2, 12, 5))
    assert_close(scorer.candidates(items)[real], full.gather(-1, items)[real], **CLOSE)
    shared = items[:, :1].expand_as(items)
    assert_close(scorer.shared(items[:, 0])[real], full.gather(-1, shared)[real], **CLOSE)
    for count in (1, 5, 12, 13):
        pools = torch.randint(40, (count, 9))
        plain = torch.stack([full[:, t, pools[t % count]] for t in range(12)], 1)
        assert_close(scorer.pool(pools)[real], plain[real], **CLOSE)


@every_network
def test_the_softmax_loss_is_the_plain_cross_entropy(variant):
    log = log_for(variant)
    model, targets = fitted_at_random(variant, log).train(), Targets.after(two_windows(log))
    scorer = model.encode(targets.batch)
    logits = scorer.catalogue(torch.arange(24))[targets.mask.flatten(), targets.among]
    plain = F.cross_entropy(logits, targets.item[targets.mask], reduction="sum")
    assert_close(scorer.softmax_loss(targets), plain, **CLOSE)


@every_network
def test_every_weight_gets_a_gradient(variant):
    log = log_for(variant)
    model, targets = fitted_at_random(variant, log).train(), Targets.after(two_windows(log))
    logits = (scorer := model.encode(targets.batch)).candidates(torch.randint(40, (2, 12, 3)))
    (logits.square().sum() + model.own_loss(targets) + scorer.penalty(targets, None)).backward()
    learnt = ((name, p) for name, p in model.named_parameters() if p.requires_grad)
    silent = [name for name, p in learnt if p.grad is None or not p.grad.any()]
    assert silent == []


@every_model
def test_save_and_load_round_trip(variant, tmp_path):
    log, config = log_for(variant), small(variant)
    recipe = Recipe(
        config,
        SAMPLERS["uniform"]() if isinstance(config.way, Pairs) else None,
        training=Training(epochs=1, min_steps=2) if trains(config) else Training(),
        teacher=Recipe(small("wmf")) if config.way.teacher else None,
    )
    fitted = train(recipe, log, device="cpu")
    fitted.save(tmp_path)
    loaded, rows = Fitted.load(tmp_path), log.rows(Part.TEST)
    assert (loaded.recipe, loaded.epochs) == (recipe, fitted.epochs)
    assert torch.equal(
        scores_before(loaded.model, log, rows), scores_before(fitted.model, log, rows)
    )
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


@every_model
def test_strangers_and_histories_of_length_0_1_and_50(variant):
    known = log_for(variant)
    model = fitted_at_random(variant, known)
    log = make_log([[], [3], np.arange(50) % 40], 40)
    log = replace(log, catalogue=known.catalogue, user=np.array([0, UNKNOWN_USER, UNKNOWN_USER]))
    lists = top_k(model, Timeline(log), 5)
    assert lists.sequence.tolist() == [0] * 5 + [1] * 5 + [2] * 5
    assert np.isfinite(lists.score).all()
    popular = np.argsort(-known.training().only("target").counts(), kind="stable")[:5]
    assert lists.item[:5].tolist() == popular.tolist()


@every_model
def test_a_held_out_rank_equals_the_exported_list_for_that_history(variant):
    log = log_for(variant)
    rows = np.flatnonzero(log.within("target") & (log.sequence == 0))[-3:]
    row = rows[0]
    model = fitted_at_random(variant, log)
    columns = {name: column[:row] for name, column in log.columns().items()}
    history = replace(log, offsets=np.array([0, row]), user=log.user[:1], **columns)
    told = {"oracle": {"behaviour": log.behaviour[[row]]}, "time": {"time": log.time[[row]]}}
    query = Query.latest(Timeline(history), **told.get(small(variant).track, {}))
    exported = best_items(model, query, 40)
    score = exported.score[exported.item == log.item[row]]
    expected = (exported.score > score).sum() + ((exported.score == score).sum() + 1) / 2
    assert rank_events(model, Timeline(log), rows).rank[0] == expected


def hit_rate(variant, histories):
    sources = sources_for(small(variant))
    histories = [[24] * bool(sources) + list(history) for history in histories]
    log = make_log(histories, 24 + sources, held_out=(4, 4), sources=sources)
    epochs = 54 if isinstance(small(variant).way, HiddenEvents) else 18  # each has fewer targets
    training = Training(epochs=epochs, patience=0, min_steps=8, learning_rate=0.02)
    keep_all = {"category_share": 1.0} if variant == "catdm-filter" else {}
    no_dropout = {"dropout": 0.0} if hasattr(small(variant), "dropout") else {}
    whole_ring = {"memory": 64} if hasattr(small(variant), "memory") else {}
    config = small(variant, window=4, **no_dropout, **keep_all, **whole_ring)
    recipe = Recipe(config, SAMPLERS["uniform"](exclude="none"), training=training)
    model = train(recipe, log, device="cpu").model
    return (rank_events(model, Timeline(log), log.rows(Part.TEST)).rank <= 2).mean()


@pytest.mark.parametrize(
    "variant",
    [pytest.param(v, marks=[] if v in ("sasrec", "habit") else pytest.mark.slow) for v in NETWORKS],
)
def test_a_planted_pattern_is_learnt(variant):
    """Everyone walks one ring of 24 places, so neither popularity nor habit tells what is next."""
    assert hit_rate(variant, [(start + 5 * np.arange(56)) % 24 for start in range(24)]) > 0.8


def test_noise_is_not_learnt():
    assert hit_rate("sasrec", np.random.default_rng(0).integers(24, size=(24, 56))) < 0.2
