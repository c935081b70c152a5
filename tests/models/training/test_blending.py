"""A blend of trained models."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from simulated_gpu import simulated_gpu
from support import log_for, make_log, random_log, same_weights, small
from torch.testing import assert_close

from nextstop.models import (
    MODELS,
    Fitted,
    Model,
    ModelConfig,
    Part,
    Query,
    Recipe,
    SettingError,
    Timeline,
    best_items,
    evaluate,
    reasons,
    train,
)
from nextstop.models.recommenders import features, score_blocks
from nextstop.models.scoring import FunctionRanker
from nextstop.models.training import assembled

CPU = torch.device("cpu")


@dataclass(frozen=True, kw_only=True)
class Knows(ModelConfig):
    """Is sure of a step of `step` after the items of one `parity`, and guesses after the others."""

    name = "my-knows"

    parity: int
    step: int = 1
    scale: float = 1.0

    def build(self, catalogue):
        guesses = torch.rand(60, 60, generator=torch.Generator().manual_seed(self.parity))
        known = torch.arange(self.parity, 60, 2)
        guesses[known, (known + self.step) % 60] = 3
        return Table(catalogue, guesses * self.scale)


class Table(Model):
    def __init__(self, catalogue, table):
        super().__init__(catalogue)
        self.table = table

    def encode(self, batch):
        return FunctionRanker(lambda slots: self.table[batch.item.flatten()[slots]])


RING = make_log([(start + np.arange(24)) % 60 for start in range(40)], 60, held_out=(4, 4))


def blend_of(name="blend", settings=(), **members):
    recipes = tuple((key, m if isinstance(m, Recipe) else Recipe(m)) for key, m in members.items())
    return Recipe(MODELS[name](**dict(settings)), members=recipes)


def ndcg(fitted, log):
    return next(m.value for m in evaluate(fitted.model, log) if m[:3] == ("all", "ndcg", 10))


def scores_of(model, query):
    numbers, blocks = zip(*score_blocks(model, query), strict=True)
    return torch.cat([each.double() for each in blocks])[torch.cat(numbers).argsort()]


def test_the_features_by_hand():
    scores, listed = (
        torch.tensor([[5.0, 3, 3, 1, -2]]).double(),
        torch.tensor([[0, 1, 1, 1, 1]]) > 0,
    )
    z, tamed, by_rank = features(scores, listed)
    assert_close(z, (scores - 2) / 5.6**0.5)
    assert_close(tamed, (z + (z**2 + 1).sqrt()).log())
    assert_close(by_rank, (5 / torch.tensor([[5.0, 1, 1, 3, 4]]).double()).log())


def test_members_that_know_different_things_are_kept_and_a_wrong_one_is_not():
    members = {"even": Knows(parity=0), "wrong": Knows(parity=0, step=7)}
    members["odd"] = Knows(parity=1, scale=1e6)
    blend = train(blend_of(**members), RING, device="cpu")
    assert {name for name, _ in blend.recipe.members} == {"even", "odd"}
    assert ndcg(blend, RING) == 1 and ndcg(train(Recipe(members["even"]), RING), RING) < 0.6
    one = train(blend_of(settings={"most_members": 1}, **members), RING, device="cpu")
    assert len(one.recipe.members) == 1


def test_with_nothing_to_add_it_ranks_as_its_best_member():
    blend = train(blend_of(wrong=Knows(parity=1, step=7), even=Knows(parity=0)), RING, device="cpu")
    assert evaluate(blend.model, RING) == evaluate(train(Recipe(Knows(parity=0)), RING).model, RING)


def test_no_test_row_is_read():
    other = replace(RING, item=np.where(RING.part == Part.TEST, 0, RING.item))
    recipe = blend_of(even=Knows(parity=0), odd=Knows(parity=1))
    assert same_weights(train(recipe, RING, device="cpu"), train(recipe, other, device="cpu"))


def of_every_kind(log, *names):
    """A blend with fixed weights, and its members."""
    brief = {"epochs": 1, "min_steps": 2, "pretrain_epochs": 0, "warmup_epochs": 0}
    recipes = {
        name: Recipe.resolve(config, log, training=brief if config.trains else None)
        for name, config in ((name, small(name)) for name in names)
    }
    members = {name: train(recipe, log, device="cpu") for name, recipe in recipes.items()}
    weights = torch.rand(len(names), 3).double()
    return assembled(blend_of("blend-now", **recipes), members, weights, log, 0, CPU), members


@pytest.mark.parametrize("repeats", [True, False])
def test_its_scores_are_the_weighted_features_of_its_members_own(tmp_path, repeats):
    log = random_log(sources=10, repeats=repeats)
    blend, members = of_every_kind(log, "habit-now", "sasrec", "item-knn")
    blend.save(tmp_path)
    rows = np.flatnonzero(np.arange(len(log.item)) > log.offsets[log.sequence])
    query, plain = Query.before(Timeline(log), rows, lead_minutes=0), 0
    listed = torch.ones(len(rows), 30, dtype=torch.bool)
    for number, row in enumerate(rows) if not repeats else ():
        earlier = log.item[log.offsets[log.sequence[row]] : row]
        listed[number, earlier[earlier < 30]] = False
    for (name, member), weights in zip(members.items(), blend.model.weights, strict=True):
        scores = scores_of(
            member.model, query if name == "habit-now" else replace(query, time=None)
        )
        plain += torch.stack(features(scores, listed), -1) @ weights
    assert_close(scores_of(Fitted.load(tmp_path).model, query), plain, atol=1e-3, rtol=1e-3)


def test_it_gives_its_first_members_reasons_and_names_what_a_member_lacks():
    log = random_log()
    blend, members = of_every_kind(log, "most-visited", "stan")
    query = Query.latest(Timeline(log))
    said = reasons(blend.model, query, lists := best_items(blend.model, query, 3))
    assert all(said) and said == reasons(members["most-visited"].model, query, lists)
    with pytest.raises(SettingError, match="A member of this blend needs times"):
        best_items(blend.model, Query.latest(Timeline(replace(log, time=None, hour=None))), 3)


@pytest.mark.parametrize("split", ["events", "sets", "cold-items", "cold-users"])
def test_on_every_split_it_is_level_with_its_best_member_on_validation(split):
    log = log_for("content-knn")
    item_part = np.arange(40) % 10 // 4 if split == "cold-items" else None
    part = log.part if item_part is None else np.maximum(log.part, item_part[log.item])
    log = replace(log, held_out=split, item_part=item_part, part=part, repeats=False)
    names = ("popular", "item-knn", "content-knn")
    recipe = blend_of(**{name: small(name) for name in names})
    wanted = [("unseen", "ndcg", 10), ("warm", "recall", 100), ("cold", "recall", 100)]

    def valid(model):
        return sum(m.value for m in evaluate(model, log, Part.VALID) if m[:3] in wanted)

    best = max(valid(train(member, log, device="cpu").model) for _, member in recipe.members)
    assert valid(train(recipe, log, device="cpu").model) >= best - 1e-9


def test_it_is_learnt_and_asked_on_a_gpu():
    log, recipe = random_log(), blend_of(a=small("most-visited"), b=small("item-knn"))
    with simulated_gpu():
        model = train(recipe, log).model
        assert model.weights.is_cuda
        values = [metric.value for metric in evaluate(model, log)]
    on_cpu = evaluate(train(recipe, log, device="cpu").model, log)
    assert values == pytest.approx([metric.value for metric in on_cpu])


def test_a_member_that_is_told_more_than_the_blend_is_refused():
    with pytest.raises(SettingError, match="now cannot be a member of blend"):
        blend_of(now=small("most-visited-now"))
    with pytest.raises(SettingError, match="cannot be a member of blend-now"):
        blend_of("blend-now", early=small("most-visited-now", lead_minutes=5))
    with pytest.raises(SettingError, match="nothing to mix"):
        train(blend_of(), RING)
