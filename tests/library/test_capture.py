"""A step can be captured as a CUDA graph, and run in bfloat16."""

import pytest
import torch
from support import NETWORKS, SAMPLED, fitted_at_random, log_for, random_log, small, sources_for
from torch.utils._python_dispatch import TorchDispatchMode

from nextstop.models import SAMPLERS, Epoch, Recipe, SettingError, Timeline, Training, _limits
from nextstop.models._scoring.scorers import Vectors
from nextstop.models._training.step import Step

CASES = [("sasrec", name) for name in SAMPLERS]
CASES += [
    (variant, name)
    for variant in SAMPLED
    if variant != "sasrec"
    for name in ("dop", "full", "familiar")
]
STUDENTS = [("dropoutnet", None), ("dropoutnet-plus", None), ("heater", None)]


def make_step(variant, name, device, **settings):
    torch.manual_seed(0)
    if name is None:
        log = log_for(variant).training()
        recipe = Recipe(small(variant), teacher=Recipe(small("wmf")))
        return Step(
            recipe, fitted_at_random(variant, log).to(device).train(), Timeline(log, device)
        )
    sampler = SAMPLERS[name]()
    log = random_log(sources=sources_for(small(variant), sampler)).training()
    training = Training(min_steps=2, warmup_epochs=int(sampler.guided))
    recipe = Recipe(
        small(variant, **settings), sampler, "softmax" if name == "full" else "bce", training
    )
    model, guide = (recipe.model.build(log.catalogue) for _ in range(2))
    model.fit(log)
    step = Step(recipe, model.to(device), Timeline(log, device))
    if step.sampler:
        source = Vectors(*(torch.ones(n, 4, device=device) for n in (len(log.item), 40)))
        encode = guide.to(device).eval().encode
        step.sampler.start_epoch(
            Epoch([], lambda: iter(()), encode, lambda: source, lambda: source)
        )
    return step


class NoUploads(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        on_host = [a for a in args if isinstance(a, torch.Tensor) and a.is_cpu and a.dim()]
        assert not on_host, f"{function} reads a tensor on the host"
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(("variant", "name"), CASES + STUDENTS)
def test_a_step_needs_no_value_on_the_host(variant, name):
    """Meta tensors have shapes and no values, so reading one, or a shape that needs one, raises."""
    step = make_step(variant, name, "meta")
    numbers = step.shuffled_batches()[0]
    step.total_loss(step.targets(numbers))  # as before a capture, a first step may build indexes
    with NoUploads():
        step.total_loss(step.targets(numbers)).backward()
    assert any(parameter.grad is not None for parameter in step.model.parameters())


@pytest.mark.parametrize(("variant", "name"), CASES + STUDENTS)
def test_a_step_in_bfloat16_is_near_one_in_float32(variant, name):
    losses = []
    for halved in (False, True):
        step = make_step(variant, name, "cpu")
        step.halved = halved and small(variant).suits_bfloat16
        losses.append(step(step.shuffled_batches()[0]))
    torch.testing.assert_close(*losses, rtol=0.03, atol=0)


def test_off_a_cpu_habit_refuses_more_candidates_than_it_has_room_for(monkeypatch):
    on_cpu, elsewhere = (make_step("habit", "full", device) for device in ("cpu", "meta"))
    monkeypatch.setattr(_limits, "MAX_CELLS", 2 * on_cpu.batch_size * 12 * 40)
    assert on_cpu(on_cpu.shuffled_batches()[0]).isfinite()
    with pytest.raises(SettingError, match="habit off a CPU"):
        elsewhere.total_loss(elsewhere.targets(elsewhere.shuffled_batches()[0]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("variant", "name"), CASES)
def test_the_captured_step_agrees_with_the_eager_one(variant, name):
    losses = []
    for captured in (False, True):
        step = make_step(variant, name, "cuda", **{"dropout": 0.0} if variant in NETWORKS else {})
        batches = step.shuffled_batches().repeat(4, 1)
        learn = step.capture() if captured else step
        torch.cuda.manual_seed(1)
        losses.append(torch.stack([learn(batch) for batch in batches]))
    torch.testing.assert_close(*losses, rtol=0.02, atol=0.02)
