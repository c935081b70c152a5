"""Sparse updates against dense ones, and the limits of size."""

import numpy as np
import pytest
import torch
from support import StopError, make_log, random_log, same_weights, small, stop_at
from torch.testing import assert_close

from nextstop.models import (
    MODELS,
    SAMPLERS,
    Catalogue,
    Epoch,
    Part,
    Recipe,
    SettingError,
    Timeline,
    Training,
    train,
)
from nextstop.models.evaluation.evaluator import validation_rows
from nextstop.models.kernels import tables
from nextstop.models.kernels.optimizer import LazyAdamW
from nextstop.models.recommenders.classic import item_knn
from nextstop.models.training.step import Step


def gradients(model, sampler):
    torch.manual_seed(0)
    log, recipe = random_log().training(), Recipe(small(model), SAMPLERS[sampler](), "softmax")
    network = recipe.build(log.catalogue)
    network.fit(log)
    step = Step(recipe, network, Timeline(log))
    step.sampler.start_epoch(Epoch([], lambda: iter(())))
    step.total_loss(step.targets(torch.arange(4))).backward()
    return {name: weight.grad for name, weight in network.named_parameters()}


@pytest.mark.parametrize("model", ["sasrec", "gru4rec", "habit-now-transformer"])
@pytest.mark.parametrize("sampler", ["uniform", "dop", "familiar"])
def test_sparse_gradients_equal_dense_ones(model, sampler, monkeypatch):
    dense = gradients(model, sampler)
    monkeypatch.setattr(tables, "SPARSE_FROM", 40)
    sparse = gradients(model, sampler)
    (table,) = (name for name in dense if name.endswith("items.weight"))
    assert sparse[table].is_sparse and not dense[table].is_sparse
    assert_close({name: grad.to_dense() for name, grad in sparse.items()}, dense)


def test_lazy_adam_moves_the_rows_that_were_read_as_adam_does_and_no_others():
    whole = torch.nn.Parameter(torch.randn(6, 3))
    before, part = whole.detach().clone(), torch.nn.Parameter(whole.detach()[[1, 4]])
    lazy = LazyAdamW([whole], rate=0.1, decay=0.1)
    plain = torch.optim.AdamW([part], lr=0.1, weight_decay=0.1)
    for _ in range(5):
        values = torch.randn(3, 3)
        whole.grad = torch.sparse_coo_tensor([[4, 1, 4]], values, (6, 3), check_invariants=True)
        part.grad = torch.stack([values[1], values[0] + values[2]])
        lazy.update()
        plain.step()
    assert_close(whole[[1, 4]], part)
    assert torch.equal(whole[[0, 2, 3, 5]], before[[0, 2, 3, 5]])


def test_with_dense_gradients_it_is_adamw_and_leaves_a_weight_without_one_alone():
    ours = [torch.nn.Parameter(torch.randn(size)) for size in (5, 3)]
    theirs = [torch.nn.Parameter(each.detach().clone()) for each in ours]
    lazy, plain = LazyAdamW(ours, 0.1, 0.2), torch.optim.AdamW(theirs, 0.1, weight_decay=0.2)
    for used in (1, 2, 1, 2):
        lazy.zero_grad()
        plain.zero_grad()
        for one, other in zip(ours[:used], theirs, strict=False):
            one.grad = other.grad = torch.randn_like(one)
        lazy.update()
        plain.step()
    assert_close(ours, theirs)


@pytest.mark.parametrize("sparse_from", [40, 41])
def test_averaged_training_resumes_exactly(sparse_from, monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "SPARSE_FROM", sparse_from)
    training = Training(epochs=4, min_steps=2, keep="last", averaging=0.8)
    recipe, file = (
        Recipe(small("habit"), SAMPLERS["familiar"](), "softmax", training),
        tmp_path / "c",
    )
    with pytest.raises(StopError):
        train(recipe, random_log(), checkpoint=file, on_epoch=stop_at(2))
    assert same_weights(train(recipe, random_log(), checkpoint=file), train(recipe, random_log()))


def test_the_linear_schedule_by_hand(monkeypatch):
    rates, update = [], LazyAdamW.update
    monkeypatch.setattr(
        LazyAdamW,
        "update",
        lambda self: rates.append(float(self.rate)) or update(self),
    )
    training = Training(epochs=2, batch_size=4, min_steps=1, learning_rate=0.04, schedule="linear")
    train(
        Recipe(small("sasrec", window=50), SAMPLERS["uniform"](), training=training), random_log()
    )
    assert rates == pytest.approx([0.04, 0.03, 0.02, 0.01])


def test_the_average_by_hand():
    """The old average's share is 1/4 at epoch 2, and at epoch 3 the setting's 0.3, not 2/5."""

    def weights(epochs, averaging=0.0):
        training = Training(epochs=epochs, min_steps=2, keep="last", averaging=averaging)
        recipe = Recipe(small("sasrec"), SAMPLERS["uniform"](), training=training)
        return train(recipe, random_log(), device="cpu").model.items.weight

    expected = 0.3 * (0.25 * weights(1) + 0.75 * weights(2)) + 0.7 * weights(3)
    assert_close(weights(3, averaging=0.3), expected)


def test_a_validation_subset_is_fixed_and_of_whole_histories():
    log = random_log()
    rows = validation_rows(log, 9)
    assert np.array_equal(rows, validation_rows(log, 9))
    assert (log.part[rows] == Part.VALID).all()
    assert np.unique(log.sequence[rows], return_counts=True)[1].tolist() == [3, 3, 3]
    assert np.array_equal(validation_rows(log, 1000), log.rows(Part.VALID))


@pytest.mark.parametrize("name", ["sasrec", "habit", "gru4rec", "item-knn"])
def test_a_table_past_the_limit_is_refused(name):
    with pytest.raises(SettingError, match=r"6,000,000 × \d+ numbers, past the limit"):
        MODELS[name]().build(Catalogue(6_000_000, 10))


def test_a_full_softmax_that_holds_all_its_logits_is_refused_past_the_limit(monkeypatch):
    monkeypatch.setattr("nextstop.models.core.limits.MAX_CELLS", 1000)
    recipe = Recipe(
        small("habit", neighbours=0), SAMPLERS["full"](), "softmax", Training(min_steps=1)
    )
    with pytest.raises(SettingError, match="use a sampler such as familiar"):
        train(recipe, random_log())


def test_item_knn_counts_its_pairs_before_it_starts(monkeypatch):
    log, recipe = make_log([[0, 1, 2], [2, 3]]), Recipe(MODELS["item-knn"]())
    monkeypatch.setattr(item_knn, "MAX_PAIRS", 13)  # 3² + 2²
    train(recipe, log)
    monkeypatch.setattr(item_knn, "MAX_PAIRS", 12)
    with pytest.raises(SettingError, match="would count 13 pairs"):
        train(recipe, log)


def test_item_knn_is_the_same_in_small_blocks(monkeypatch):
    recipe = Recipe(MODELS["item-knn"]())
    whole = train(recipe, random_log())
    monkeypatch.setattr(item_knn, "_BLOCK_CELLS", 100)
    assert same_weights(train(recipe, random_log()), whole)


@pytest.mark.parametrize(
    ("items", "kept"), [(40, 40), (16_777, 1000), (32_768, 512), (90_000, 200)]
)
def test_item_knn_keeps_fewer_neighbours_in_a_larger_catalogue(items, kept):
    with torch.device("meta"):
        assert MODELS["item-knn"]().build(Catalogue(items, 1)).neighbour.shape == (items, kept)


@pytest.mark.parametrize(
    ("sampler", "instructions", "auto"),
    [("full", True, "bfloat16"), ("full", False, "float32"), ("uniform", True, "float32")],
)
def test_precision_changes_the_rounding_and_little_else(monkeypatch, sampler, instructions, auto):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": instructions})
    losses = {}
    for precision in ("auto", "float32", "bfloat16"):
        training = Training(epochs=3, min_steps=2, precision=precision)
        recipe = Recipe(small("sasrec"), SAMPLERS[sampler](), "softmax", training)
        losses[precision] = train(recipe, random_log(), device="cpu").epochs[-1].loss
    assert losses["float32"] != losses["bfloat16"]
    assert losses["auto"] == losses[auto]
    assert losses["bfloat16"] == pytest.approx(losses["float32"], rel=0.01)
