"""The losses that correct for sampling, with every sampler that may serve them."""

import numpy as np
import pytest
import torch
from support import make_log, random_log, small, sources_for

from nextstop.models import SAMPLERS, Recipe, SettingError, Timeline, Training, train
from nextstop.models.training.step import Step


@pytest.mark.parametrize("loss", ["gbce", "logq"])
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_loss_takes_any_sampler_that_its_method_allows(loss, name):
    sampler = SAMPLERS[name]()
    sources = sources_for(sampler)
    first = {"warmup_epochs": int(sampler.guided), "pretrain_epochs": int(sources > 0)}
    training = Training(epochs=3, min_steps=2, learning_rate=0.01, **first)
    if name == "full" or (loss == "logq" and name not in ("uniform", "popularity")):
        with pytest.raises(SettingError, match=r"takes the loss softmax|chance to be drawn"):
            Recipe(small("sasrec"), sampler, loss, training)
        return
    recipe = Recipe(small("sasrec"), sampler, loss, training)
    epochs = train(recipe, random_log(sources=sources), device="cpu").epochs
    assert 0 < epochs[-1].loss < epochs[0].loss


@pytest.mark.parametrize("loss", ["gbce", "logq"])
def test_it_needs_no_value_on_the_host(loss):
    log = random_log().training()
    recipe = Recipe(small("sasrec"), SAMPLERS["popularity"](), loss)
    step = Step(recipe, recipe.build(log.catalogue).to("meta"), Timeline(log, "meta"))
    assert step.total_loss(step.targets(step.shuffled_batches()[0])).is_meta


def learnt_chances(sampler, loss, chances, **training):
    """The logits that are learnt from events which are drawn independently, with these chances."""
    histories = np.random.default_rng(0).choice(len(chances), (40, 100), p=chances)
    log, settings = make_log(histories), Training(learning_rate=0.02, schedule="linear", **training)
    recipe = Recipe(small("fpmc", width=1, offset=0.0), sampler, loss, settings.for_exactly(8))
    model = train(recipe, log, device="cpu").model
    batch = Timeline(log).batch(torch.tensor([[user, 100 * user, 12] for user in range(40)]), 12)
    return model.encode(batch).catalogue(torch.arange(480)).detach()


def test_logq_undoes_the_bias_of_popular_negatives():
    chances = 0.8 ** np.arange(20) / (0.8 ** np.arange(20)).sum()
    sampler, errors = SAMPLERS["popularity"](power=1.0, exclude="none"), {}
    for loss in ("softmax", "logq"):
        learnt = learnt_chances(sampler, loss, chances).softmax(1).mean(0).numpy()
        errors[loss] = np.abs(learnt - chances).sum() / 2
    assert errors["logq"] < 0.15 < 0.3 < errors["softmax"]


def test_calibrated_gbce_is_not_overconfident_where_bce_is():
    sampler, chances = SAMPLERS["uniform"](negatives=2, exclude="none"), np.full(20, 0.05)
    sums = {
        loss: learnt_chances(sampler, loss, chances, calibration=1.0).sigmoid().sum(1).mean()
        for loss in ("bce", "gbce")
    }
    assert sums["gbce"] == pytest.approx(1, abs=0.35) and sums["bce"] > 5
