"""The GPU path from end to end: on a simulated device, and on a real one where there is one."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from simulated_gpu import simulated_gpu
from support import VARIANTS, StopError, log_for, random_log, small, sources_for, stop_at, trains

from nextstop.models import (
    MODELS,
    SAMPLERS,
    Fitted,
    Recipe,
    SettingError,
    Timeline,
    evaluate,
    top_k,
    train,
)
from nextstop.models.kernels.devices import choose_device, tuned_for_steps

CASES = [(variant, None) for variant in VARIANTS] + [("sasrec", name) for name in SAMPLERS]
# One of each family, and the samplers that keep state. The others take minutes when simulated.
QUICK = {"habit", "gru4rec", "dropoutnet-plus", "cgi", "item-knn", "dop", "srns"}
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["simulated", pytest.param("real", marks=NEEDS_CUDA)])
def gpu(request):
    return simulated_gpu if request.param == "simulated" else nullcontext


def brief(variant, sampler=None, **training):
    """A small recipe with the pipeline's defaults, and a log that serves it."""
    config, log = small(variant), log_for(variant)
    if sampler and sources_for(SAMPLERS[sampler]()):
        log = random_log(sources=10)
    teacher = Recipe(small("wmf")) if config.way.teacher else None
    if trains(config):
        training = {"epochs": 2, "min_steps": 2, "keep": "last"} | training
        usual = Recipe.resolve(config, log, sampler=sampler).training
        training |= {key: 1 for key in ("pretrain_epochs", "warmup_epochs") if getattr(usual, key)}
    return Recipe.resolve(config, log, sampler=sampler, training=training, teacher=teacher), log


def lists_of(model, log):
    return top_k(model, Timeline(log, model.popularity.device), 5)


def test_the_simulated_device_keeps_cudas_rules():
    with simulated_gpu():
        x, graph = torch.ones(2, 2, device="cuda"), torch.cuda.CUDAGraph()
        with pytest.raises(RuntimeError, match="same device"):
            x + torch.ones(2)
        with pytest.raises((RuntimeError, TypeError)):
            x.numpy()
        with torch.autocast("cuda", torch.bfloat16):
            assert ((x @ x).dtype, (x @ x).softmax(1).dtype) == (torch.bfloat16, torch.float32)
        with torch.cuda.graph(graph, stream=None):
            y = x * 2
            with pytest.raises(RuntimeError, match="synchronizing"):
                x[x > 0]
        x.fill_(5)
        graph.replay()
        assert y.tolist() == [[10, 10], [10, 10]]


@pytest.mark.filterwarnings("error:This training step cannot be captured")
@pytest.mark.parametrize(
    ("variant", "sampler"),
    [pytest.param(*c, marks=[] if (c[1] or c[0]) in QUICK else pytest.mark.slow) for c in CASES],
)
def test_it_trains_resumes_evaluates_and_recommends_on_a_gpu(gpu, variant, sampler, tmp_path):
    recipe, log = brief(variant, sampler)
    with gpu():
        whole = train(recipe, log)
        if recipe.trains:
            encoders = {name: train(first, log) for name, first in recipe.encoders().items()}
            options = {"checkpoint": tmp_path / "checkpoint", "pretrained": encoders}
            with pytest.raises(StopError):
                train(recipe, log, on_epoch=stop_at(1), **options)
            resumed = train(recipe, log, **options)
            assert [(e.device, e.captured) for e in resumed.epochs] == [("cuda", True)] * 2
            assert resumed.epochs[1].loss == pytest.approx(whole.epochs[1].loss, rel=0.02)
        assert whole.model.popularity.is_cuda
        whole.save(tmp_path / "model")
        model = Fitted.load(tmp_path / "model", "cuda").model
        lists, metrics = lists_of(model, log), evaluate(model, log)
    model = Fitted.load(tmp_path / "model").model
    np.testing.assert_allclose(lists.score, lists_of(model, log).score, rtol=2e-3, atol=2e-3)
    on_cpu = [metric.value for metric in evaluate(model, log)]
    assert np.abs(np.subtract([metric.value for metric in metrics], on_cpu)).mean() < 0.02


@pytest.mark.parametrize(
    ("variant", "sampler"),
    [
        pytest.param(*case, marks=[] if case[1] == "exhans" else pytest.mark.slow)
        for case in CASES
        if trains(small(case[0]))
    ],
)
def test_replaying_a_captured_step_equals_running_it(variant, sampler, monkeypatch):
    """A graph keeps the tensors and numbers that it was recorded with, whatever comes later."""
    recipe, log = brief(variant, sampler, epochs=3)
    with simulated_gpu() as device:
        captured = train(recipe, log)
        assert device.replays >= 6
        monkeypatch.setattr("nextstop.models.training.trainer.captured_or_eager", lambda s: s)
        eager = train(recipe, log)
    assert [epoch.loss for epoch in captured.epochs] == [epoch.loss for epoch in eager.epochs]


@pytest.mark.parametrize("split", ["sets", "cold-items", "cold-users"])
def test_sets_of_targets_are_ranked_on_a_gpu(gpu, split):
    recipe, log = brief("bpr-mf", "full", epochs=1)
    item_part = np.arange(40) % 10 // 4 if split == "cold-items" else None
    part = log.part if item_part is None else np.maximum(log.part, item_part[log.item])
    log = replace(log, held_out=split, item_part=item_part, part=part)
    with gpu():
        model = train(recipe, log).model
        metrics = evaluate(model, log)
        model = model.cpu()
    assert [f.value for f in metrics] == pytest.approx([f.value for f in evaluate(model, log)])


@dataclass(frozen=True, kw_only=True)
class NosyConfig(MODELS["sasrec"]):
    """Reads a value on the host in every step."""

    name = "my-nosy"

    def build(self, catalogue):
        model = super().build(catalogue)
        model.own_loss = lambda targets: 0.0 * targets.mask.sum().item()
        return model


def test_a_step_that_cannot_be_captured_runs_eagerly_and_says_so(gpu):
    recipe, log = brief("sasrec", "dns")
    nosy = replace(recipe, model=NosyConfig(**recipe.model.changes()))
    with gpu():
        with pytest.warns(RuntimeWarning, match="runs eagerly.*synchronizing"):
            eager = train(nosy, log)
        captured = train(recipe, log)
    assert eager.ran_eagerly and not captured.ran_eagerly
    assert eager.epochs[-1].loss == pytest.approx(captured.epochs[-1].loss, rel=0.02)


def test_a_run_on_a_gpu_reports_its_device_and_a_failed_capture(town, without_charts, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

    with simulated_gpu(), monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "graph", refuse)
        with pytest.warns(RuntimeWarning, match="not permitted"):
            town.build("tiny@epochs=1", device="auto")
    report, page = town.report()
    assert "<td>cuda</td> <td>bfloat16</td>" in " ".join(page.split())
    assert "ran eagerly" in report.facts["warnings"][-1]


@pytest.mark.parametrize(
    ("capability", "asked", "used"),
    [
        ((7, 5), "auto", "float32"),
        ((7, 0), "bfloat16", "float32"),
        ((8, 0), "auto", "bfloat16"),
        ((9, 0), "float32", "float32"),
    ],
)
def test_bfloat16_needs_a_gpu_from_ampere_on(capability, asked, used):
    with simulated_gpu(capability):
        assert train(*brief("bpr-mf", epochs=1, precision=asked)).precision == used


def test_a_card_that_cannot_be_used_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto") == torch.device("cpu")
    with pytest.raises(SettingError, match="no device 'cuda' here"):
        choose_device("cuda")


def test_denormals_are_flushed_on_every_thread_and_only_while_training():
    def denormals():
        return int((torch.full((1 << 18,), 1e-30) * 1e-10).view(torch.int32).count_nonzero())

    torch.set_num_threads(3)
    try:
        assert denormals() == 1 << 18  # which also starts the threads
        with tuned_for_steps():
            assert denormals() == 0
        assert denormals() == 1 << 18
    finally:
        torch.set_num_threads(1)
