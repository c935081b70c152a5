"""What every registered sampler must do."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from support import (
    NETWORKS,
    constant_scorer,
    make_log,
    random_log,
    ready,
    small,
    sources_for,
    whole_histories,
)

from nextstop.models import SAMPLERS, DrawConfig, Recipe, SettingError, Training, train

CONFIGS = {name: config() for name, config in SAMPLERS.items() if issubclass(config, DrawConfig)}
CONFIGS |= {"dns-plus-softmax": SAMPLERS["dns-plus"](choose="softmax")}
CONFIGS |= {"exhans-distance": SAMPLERS["exhans"](shortlist=20)}
CONFIGS |= {"exhans-replay-top": SAMPLERS["exhans"](replay_top=3)}
CONFIGS |= {"familiar-log-q": SAMPLERS["familiar"](log_q=True)}
CONFIGS |= {
    f"dop-{'-'.join(map(str, settings.values()))}": SAMPLERS["dop"](**settings)
    for settings in (
        {"shortlist": 0},
        {"shortlist_by": "distance"},
        {"scale": "global"},
        *({"choose": key} for key in ("far", "score", "distance", "sigmoid")),
    )
}
# The samplers that may leave a slot short while items are left, and the fewest that they draw here.
MAY_FALL_SHORT = {"nearest": 8}
every_sampler = pytest.mark.parametrize("name", CONFIGS)


def draw(config, log, seed=0):
    torch.manual_seed(seed)
    targets = whole_histories(log)
    scorer = constant_scorer(targets, torch.linspace(-3, 3, log.catalogue.items))
    # Late in training and after one step, so that every curriculum and memory is at work.
    sampler = ready(config, targets, scorer, losses=list(range(30, 0, -1)))
    sampler.draw(scorer, targets)
    items, weight, _ = sampler.draw(scorer, targets)
    return targets, (items.expand_as(weight), weight)


@every_sampler
@pytest.mark.parametrize("exclude", ["prefix", "train", "none"])
def test_it_draws_only_what_the_rule_allows(name, exclude):
    log = random_log(items=70).training()
    targets, (items, weight) = draw(replace(CONFIGS[name], exclude=exclude), log)
    assert name.startswith("familiar") or weight.shape == (*targets.item.shape, 10)
    revisits = 0
    for window, slot in targets.mask.nonzero().tolist():
        history = log.item[log.offsets[window] : log.offsets[window + 1]].tolist()
        banned = {"prefix": history[: slot + 1], "train": history, "none": []}[exclude]
        drawn = items[window, slot][weight[window, slot] > 0].tolist()
        assert len(drawn) >= MAY_FALL_SHORT.get(name, 10)
        assert not set(drawn) & {history[slot + 1], *banned}
        assert name in ("popularity", "nearest") or len(set(drawn)) == len(drawn)
        revisits += len(set(drawn) & set(history[: slot + 1]))
    assert (revisits > 0) == (exclude == "none")


@pytest.mark.parametrize("name", ["dns", "dop"])
def test_neighbouring_slots_choose_from_different_pools_by_the_rule(name):
    log = random_log(lengths=[400], items=600, held_out=(0, 0))
    _, (items, weight) = draw(replace(CONFIGS[name], pool=50), log)
    assert not set(items[0, 0].tolist()) & set(items[0, 1].tolist())
    for slot in range(399):
        assert not set(items[0, slot][weight[0, slot] > 0].tolist()) & set(log.item[: slot + 2])


@every_sampler
def test_slots_stay_empty_when_the_catalogue_runs_out(name):
    _, (items, weight) = draw(replace(CONFIGS[name], exclude="prefix"), make_log([[0, 1, 2, 3]], 4))
    drawn = [set(row[used > 0].tolist()) for row, used in zip(items[0], weight[0], strict=True)]
    assert drawn[0] <= {2, 3}
    assert drawn[1] == {3} or (name in MAY_FALL_SHORT and not drawn[1])
    assert not drawn[2]
    assert weight.isfinite().all()


@every_sampler
def test_the_seed_decides_the_draw(name):
    log = random_log(items=600).training()
    first, again, other = (draw(CONFIGS[name], log, seed)[1][0].sort().values for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert torch.equal(first, other) == (name in ("hardest", "easiest"))


@every_sampler
def test_it_draws_nothing_from_the_source_domain(name):
    targets, (items, weight) = draw(CONFIGS[name], random_log(items=90, sources=30).training())
    drawn = items[(weight > 0) & targets.mask.unsqueeze(-1)]
    assert len(drawn) and drawn.max() < 60


@every_sampler
def test_a_draw_for_the_diagnostics_changes_no_state(name):
    targets = whole_histories(random_log(items=70).training())
    scorer = constant_scorer(targets, torch.linspace(-3, 3, 70))
    sampler = ready(CONFIGS[name], targets, scorer, losses=[3, 2, 1]).eval()
    before = [buffer.clone() for buffer in sampler.buffers()]
    sampler.draw(scorer, targets)
    assert all(map(torch.equal, before, sampler.buffers()))


def pairs():
    """In the quick tests, sasrec meets every sampler, and each other model every sixth."""
    for (row, variant), (column, name) in product(enumerate(NETWORKS), enumerate(SAMPLERS)):
        is_quick = variant == "sasrec" or (row + column) % 6 == 0
        yield pytest.param(variant, name, marks=[] if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("variant", "name"), list(pairs()))
def test_every_model_trains_with_every_sampler(variant, name):
    model, sampler = small(variant), SAMPLERS[name]()
    loss, sources = "softmax" if name == "full" else "bce", sources_for(model, sampler)
    first = {"warmup_epochs": int(sampler.guided), "pretrain_epochs": int(sources > 0)}
    rate = model.training_defaults.get("learning_rate", 0.01)  # habit's first steps overshoot that
    training = Training(epochs=3, min_steps=2, learning_rate=rate, **first)
    if sampler.reads_vectors and not model.has_vectors:
        with pytest.raises(SettingError, match="needs dot-product scores"):
            Recipe(model, sampler, loss, training)
        return
    fitted = train(
        Recipe(model, sampler, loss, training), random_log(sources=sources), device="cpu"
    )
    losses = [epoch.loss for epoch in fitted.epochs]
    assert np.isfinite(losses).all()
    assert losses[-1] < losses[0]
