"""A step can be captured as a CUDA graph, and run in bfloat16."""

import pytest
import torch
from support import (
    NETWORKS,
    SAMPLED,
    fitted_at_random,
    log_for,
    random_log,
    small,
    sources_for,
    trains,
)
from torch.utils._python_dispatch import TorchDispatchMode

from nextstop.models import MODELS, SAMPLERS, Epoch, Recipe, SettingError, Timeline, Training
from nextstop.models.core import limits as _limits
from nextstop.models.scoring.scorers import Vectors
from nextstop.models.training.capture import captured_or_eager
from nextstop.models.training.step import Step

CASES = [("sasrec", name) for name in SAMPLERS]
CASES += [
    (variant, name)
    for variant in SAMPLED
    if variant != "sasrec"
    for name in ("dop", "full", "familiar")
]
STUDENTS = [(name, None) for name, each in MODELS.items() if trains(each) and each.way.teacher]


def make_step(variant, name, device, precision="auto", **settings):
    torch.manual_seed(0)
    if name is None:
        log = log_for(variant).training()
        recipe = Recipe(
            small(variant), None, "bce", Training(precision=precision), Recipe(small("wmf"))
        )
        return Step(
            recipe, fitted_at_random(variant, log).to(device).train(), Timeline(log, device)
        )
    sampler = SAMPLERS[name]()
    log = random_log(sources=sources_for(small(variant), sampler)).training()
    training = Training(min_steps=2, warmup_epochs=int(sampler.guided), precision=precision)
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


class Products(TorchDispatchMode):
    """Notes the types in which matrices are multiplied."""

    def __init__(self):
        super().__init__()
        self.dtypes = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__.endswith("mm"):
            self.dtypes.add(args[-1].dtype)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("variant", "name"), [case for case in CASES + STUDENTS if small(case[0]).way.allows_bfloat16]
)
def test_a_step_in_bfloat16_is_near_one_in_float32(variant, name):
    losses = []
    for precision in ("float32", "bfloat16"):
        step = make_step(variant, name, "cpu", precision)
        with Products() as products:
            losses.append(step(step.shuffled_batches()[0]))
        assert step.precision == precision
        # A graph model may score its few candidates one by one, with no product of matrices.
        if products.dtypes or variant not in ("bpr-mf", "lightgcn"):
            assert (torch.bfloat16 in products.dtypes) == (precision == "bfloat16")
    torch.testing.assert_close(*losses, rtol=0.03, atol=0)


@pytest.mark.parametrize(
    "variant", [name for name in SAMPLED if not small(name).way.allows_bfloat16]
)
def test_a_recurrent_model_keeps_to_float32(variant):
    assert make_step(variant, "dop", "cpu", "bfloat16").precision == "float32"


def test_off_a_cpu_habit_refuses_more_candidates_than_it_has_room_for(monkeypatch):
    on_cpu, elsewhere = (make_step("habit", "full", device) for device in ("cpu", "meta"))
    monkeypatch.setattr(_limits, "MAX_CELLS", 2 * on_cpu.batch_size * 12 * 40)
    assert on_cpu(on_cpu.shuffled_batches()[0]).isfinite()
    with pytest.raises(SettingError, match="habit off a CPU"):
        elsewhere.total_loss(elsewhere.targets(elsewhere.shuffled_batches()[0]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("variant", "name"), CASES + STUDENTS)
def test_the_captured_step_agrees_with_the_eager_one(variant, name):
    losses = []
    for captured in (False, True):
        step = make_step(variant, name, "cuda", **{"dropout": 0.0} if variant in NETWORKS else {})
        batches = step.shuffled_batches().repeat(4, 1)
        learn = captured_or_eager(step) if captured else step
        assert (learn is not step) == captured
        torch.cuda.manual_seed(1)
        losses.append(torch.stack([learn(batch) for batch in batches]))
    torch.testing.assert_close(*losses, rtol=0.02, atol=0.02)
