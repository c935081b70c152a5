from dataclasses import replace

import numpy as np
import pytest
import torch
from support import StopError, make_log, random_log, same_weights, small, stop_at

from nextstop.models import MODELS, SAMPLERS, Fitted, NextstopError, Part, Recipe, Training, train
from nextstop.models.core.files import read_manifest


def recipe(sampler="dop", model="sasrec", **training):
    training = {"epochs": 4, "min_steps": 3} | training
    return Recipe(small(model), SAMPLERS[sampler](), training=Training(**training))


def fit(recipe, log=None, **options):
    return train(recipe, log or random_log(), device="cpu", **options)


def script_validation(monkeypatch, values):
    monkeypatch.setattr(
        "nextstop.models.training.trainer._Loop._validate",
        lambda loop: (values[len(loop.epochs)], None),
    )


def test_the_seed_alone_decides_the_result_and_the_callers_stream_is_kept():
    state = torch.get_rng_state()
    first = fit(recipe())
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(99)
    assert same_weights(first, fit(recipe()))
    assert not same_weights(first, fit(recipe(), seed=1))


@pytest.mark.parametrize("model", ["sasrec", "catdm", "stan"])
@pytest.mark.parametrize("sampler", ["dop", "popularity", "gdns"])
def test_held_out_rows_change_no_weight(model, sampler):
    log, plan = random_log(), recipe(sampler, model, keep="last", epochs=3)
    held = log.part != Part.TRAIN
    other = replace(
        log,
        item=np.where(held, 0, log.item),
        time=log.time + held * 10**7,
        hour=np.where(held, 3, log.hour),
    )
    assert same_weights(fit(plan, log), fit(plan, other))


@pytest.mark.parametrize("sampler", ["dop", "gdns"])
def test_a_resumed_run_equals_an_unbroken_one(sampler, tmp_path):
    plan, checkpoint, ran = recipe(sampler, epochs=5, keep="last"), tmp_path / "checkpoint", []
    with pytest.raises(StopError):
        fit(plan, checkpoint=checkpoint, on_epoch=stop_at(3))
    resumed, whole = fit(plan, checkpoint=checkpoint, on_epoch=ran.append), fit(plan)
    assert [epoch.epoch for epoch in ran] == [4, 5]
    assert [e.loss for e in resumed.epochs] == [e.loss for e in whole.epochs]
    assert same_weights(resumed, whole)


def test_validation_picks_the_epoch_and_patience_survives_a_resume(monkeypatch, tmp_path):
    script_validation(monkeypatch, [0.1, 0.5, 0.4, 0.5, 0.3, 0.9])
    plan, checkpoint = recipe(epochs=9, patience=3), tmp_path / "checkpoint"
    with pytest.raises(StopError):
        fit(plan, checkpoint=checkpoint, on_epoch=stop_at(4))
    fitted = fit(plan, checkpoint=checkpoint)
    assert (fitted.best_epoch, len(fitted.epochs)) == (2, 5)
    assert same_weights(fitted, fit(recipe(epochs=2, keep="last")))


def test_an_epoch_counts_real_targets_only():
    assert fit(recipe(epochs=1)).epochs[0].targets == 24 + 3 + 11 + 2 + 35 + 6 + 19 - 7


def test_training_continues_from_the_warm_up():
    plan = recipe(warmup_epochs=2, epochs=1, learning_rate=0.01)
    warmed = fit(plan.encoders()["warmup"])
    assert warmed.recipe.sampler.name == "uniform" and len(warmed.epochs) == 2
    assert plan.encoders() == replace(plan, sampler=SAMPLERS["dns"]()).encoders()
    assert same_weights(fit(plan, pretrained={"warmup": warmed}), fit(plan))
    frozen = recipe(warmup_epochs=2, epochs=1, learning_rate=0)
    assert same_weights(fit(frozen, pretrained={"warmup": warmed}), warmed)
    afresh = recipe(warmup_epochs=2, epochs=1, learning_rate=0, warm_start=False)
    assert not same_weights(fit(afresh, pretrained={"warmup": warmed}), warmed)


def test_an_encoder_of_another_numbering_is_refused():
    plan = recipe(warmup_epochs=1)
    with pytest.raises(NextstopError, match="another numbering"):
        fit(plan, pretrained={"warmup": fit(plan.encoders()["warmup"], random_log(seed=5))})


def test_negatives_that_the_user_visits_later_are_counted():
    # The allowed negatives are {2, 3} before item 1 and {3} before item 2. Only 2 comes later.
    log = make_log([[0, 1, 2, 3]], held_out=(1, 0))
    diagnostics = fit(recipe("uniform", epochs=1), log).epochs[0].diagnostics
    assert diagnostics["visited_later"] == pytest.approx(1 / 3)
    for kind in ("drawn", "nearby"):
        assert sum(diagnostics[f"{kind}_{n}"] for n in range(1, 6)) == pytest.approx(1)


def test_early_stopping_without_validation_is_refused():
    log = random_log(held_out=(0, 3))
    with pytest.raises(NextstopError, match="no validation events"):
        fit(recipe(), log)
    assert fit(recipe(keep="last", patience=0), log).best_epoch == 4


def test_validation_of_revisits_alone_names_the_setting():
    log = make_log([[0, 1, 2, 0, 1]] * 2, held_out=(1, 1), repeats=False)
    with pytest.raises(NextstopError, match="Set repeats = true"):
        fit(recipe(), log)


def test_a_checkpoint_of_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("nextstop.models.training.checkpoints.FORMAT_VERSION", 2)
        fit(recipe(), checkpoint=tmp_path / "state")
    with pytest.raises(NextstopError, match="state has format version 2"):
        fit(recipe(), checkpoint=tmp_path / "state")


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(NextstopError, match=r"not finite at epoch 1, step \d"):
        fit(recipe("uniform", learning_rate=1e30))


def test_a_missing_need_is_refused_by_name():
    log = random_log()
    with pytest.raises(NextstopError, match="dop needs coordinates"):
        fit(recipe(), replace(log, catalogue=replace(log.catalogue, coordinates=None)))


def test_an_unknown_device_is_refused():
    with pytest.raises(NextstopError, match="no device 'tpu'"):
        train(recipe(), random_log(), device="tpu")


def test_a_newer_format_and_damaged_weights_are_refused(tmp_path):
    fit(Recipe(MODELS["popular"]())).save(tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(NextstopError, match="cannot be loaded"):
        Fitted.load(tmp_path)
    (tmp_path / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(NextstopError, match="Upgrade nextstop"):
        read_manifest(tmp_path / "model.json")
