"""WMF, DropoutNet and their controls."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import StopError, make_log, same_weights, stop_at, trains
from torch.testing import assert_close

from nextstop.models import (
    MODELS,
    SAMPLERS,
    UNKNOWN_USER,
    NextstopError,
    Part,
    Recipe,
    SettingError,
    Timeline,
    Training,
    top_k,
    train,
)
from nextstop.models.evaluation.metrics import Measure
from nextstop.models.evaluation.sets import rank_sets
from nextstop.models.recommenders.classic import wmf
from nextstop.models.recommenders.cold_start.inputs import Standardised, balanced
from nextstop.models.recommenders.cold_start.similarity import ContentSimilarity
from nextstop.models.scoring.scorers import Vectors
from nextstop.models.training.step import Step

CLUBS, USERS, ITEMS, WARM = 4, 48, 80, 64
WMF = Recipe(MODELS["wmf"](width=CLUBS))
STUDENTS = ["dropoutnet", "dropoutnet-plus", "deepmusic", "heater", "linear-map"]


def clubs(user_content=False):
    """Each user has items of one club, and content tells the club. The last items are cold."""
    random = np.random.default_rng(0)
    clubs = [np.arange(user % CLUBS, ITEMS, CLUBS) for user in range(USERS)]
    histories = [[*random.permutation(o[o < WARM])[:10], *o[o >= WARM]] for o in clubs]
    log = make_log(histories, ITEMS, repeats=False)
    part = np.tile([0] * 8 + [1, 2, 1, 1, 2, 2], USERS)

    def noisy(count):
        clean = np.eye(CLUBS + 2)[np.arange(count) % CLUBS]
        return (clean + random.normal(0, 0.1, clean.shape)).astype(np.float32)

    return replace(
        log,
        catalogue=replace(log.catalogue, content=noisy(ITEMS), user_width=6 * user_content),
        part=part,
        held_out="cold-items",
        item_part=np.repeat([0, 1, 2], [WARM, 8, 8]),
        user_content=noisy(USERS) if user_content else None,
    )


def student(name, epochs=8, teacher=WMF, **settings):
    kind = MODELS[name]
    if not trains(kind):
        return Recipe(kind(width=8), teacher=teacher) if kind.way.teacher else Recipe(kind())
    training = Training(epochs=epochs, patience=0, keep="last", min_steps=8, learning_rate=0.01)
    config = kind(width=8, hidden=16, pool=32, **settings)
    return Recipe(config, training=training, teacher=teacher)


def recall(model, log, name, k):
    return Measure("recall", k, (name,)).of(rank_sets(model, log, log.rows(Part.TEST)))


def test_a_solve_is_the_papers_formula(monkeypatch):
    monkeypatch.setattr(wmf, "_BLOCK_CELLS", 30)
    fixed, counts = torch.randn(20, 6), torch.tensor([0, 1, 3, 4, 4, 6, 15, 0])
    partners = [torch.randperm(20)[:count] for count in counts]
    solved = wmf.solve(fixed, wmf.whitening(fixed, 0.5), torch.cat(partners), counts, 10.0)
    for items, vector in zip(partners, solved, strict=True):
        had = torch.zeros(20).index_fill_(0, items, 1)
        weighted = fixed.T * (1 + 10 * had)
        plain = torch.linalg.solve(weighted @ fixed + 0.5 * torch.eye(6), weighted @ had)
        assert_close(vector, plain, atol=1e-4, rtol=1e-3)


def test_wmf_finds_the_clubs_and_leaves_cold_items_at_zero():
    model = train(WMF, log := clubs()).model
    assert recall(model, log, "warm", 7) == 1
    assert not model.factors[WARM:].any()


@pytest.mark.parametrize("width", [3, 5, 9])
def test_balanced_factors_keep_the_teachers_scores(width):
    users, items = torch.randn(12, 5) * 30, torch.randn(20, 5) * torch.arange(1, 6)
    items[-2:] = 0
    user, item = balanced(Vectors(users, items), width)
    left, values, right = torch.linalg.svd(F.normalize(users) @ items.T)
    best = left[:, :width] * values[:width] @ right[:width]
    assert_close(user @ item.T, best * (12 * 18) ** 0.5 / values.norm(), atol=1e-3, rtol=1e-3)
    assert not item[-2:].any()


def test_z_scores_by_hand():
    scale = Standardised(2).fit(torch.tensor([[1.0, 7], [0, 0], [3, 7], [5, 7]]))
    assert scale(torch.tensor([[5.0, 7], [0, 0], [99, 8]])).tolist() == [[1, 0], [0, 0], [5, 1]]


def test_content_neighbours_by_hand():
    log = make_log([[0, 1], [2]], 3)
    content = np.array([[2, 0], [0, 1], [3, 4]], np.float32)
    catalogue = replace(log.catalogue, content=content, user_width=2)
    log = replace(log, catalogue=catalogue, user_content=content[:2])
    model = train(student("content-knn"), log).model
    asked = replace(log.where(log.item < 2), user_content=content[1:])
    lists = top_k(model, Timeline(asked), 3)
    # The second user has no events, and cosines of 0.6 and 0.8 with the two in training.
    assert lists.item.tolist() == [2, 0, 1] * 2
    assert lists.score == pytest.approx([0.7, 0.5, 0.5, 0.8, 0.6, 0.6])


@pytest.mark.parametrize("name", [*STUDENTS, "content-knn"])
def test_cold_items_and_users_are_ranked_by_their_content(name):
    model = train(student(name), log := clubs(user_content=True)).model
    assert recall(model, log, "cold", 2) > 0.9  # by chance, 0.25
    strangers = replace(log.where(log.item < 0), user=np.full(USERS, UNKNOWN_USER))
    lists = top_k(model, Timeline(strangers), 5)
    assert (lists.item % CLUBS == lists.sequence % CLUBS).mean() > 0.9


@pytest.mark.parametrize("name", ["dropoutnet", "linear-map"])
def test_a_newcomer_is_ranked_for_by_their_first_item(name):
    model = train(student(name), log := clubs()).model
    first = log.where(np.isin(np.arange(len(log.item)), log.offsets))
    lists = top_k(model, Timeline(replace(first, user=np.full(USERS, UNKNOWN_USER))), 5)
    assert (lists.item % CLUBS == lists.sequence % CLUBS).mean() > 0.9


def test_a_new_item_is_ranked_by_its_content_or_by_its_first_users():
    fitted = train(student("dropoutnet", epochs=20), log := clubs())
    content = log.catalogue.content
    catalogue = replace(
        log.catalogue, items=ITEMS + 3, content=np.vstack([content, content[-1:], 0 * content[:2]])
    )
    log = replace(log, catalogue=catalogue, held_out="sets", item_part=None)
    first = replace(log, item=np.where((log.sequence == 1) & (log.part == 2), ITEMS + 1, log.item))
    lists = top_k(fitted.with_new_items(first), Timeline(replace(log, repeats=True)), ITEMS + 3)
    scores = np.zeros((USERS, ITEMS + 3))
    scores[lists.sequence, lists.item] = lists.score
    assert scores[:, ITEMS] == pytest.approx(scores[:, ITEMS - 1], abs=1e-5)
    gain = (scores[:, ITEMS + 1] - scores[:, ITEMS + 2]).reshape(-1, CLUBS).mean(0)
    assert gain.argmax() == 1
    with pytest.raises(NextstopError, match="cannot rank new"):
        train(WMF, clubs()).with_new_items(log)


@pytest.mark.parametrize("name", STUDENTS)
def test_neither_held_out_rows_nor_cold_content_change_training(name):
    log, recipe = clubs(), student(name, epochs=2)
    content = log.catalogue.content.copy()
    content[WARM:] = content[WARM:][::-1] * 9
    other = replace(
        log.where(log.part != Part.TEST), catalogue=replace(log.catalogue, content=content)
    )
    assert same_weights(train(recipe, log), train(recipe, other))


def test_the_loss_is_the_mean_squared_error_against_the_teacher():
    log, recipe = clubs().training(), student("dropoutnet", dropout=0.0, transform=0.0)
    model = train(recipe, clubs()).model
    targets = Step(recipe, model, Timeline(log)).targets(torch.tensor([0, 9, 20]))
    torch.manual_seed(1)
    items = model.warm[torch.randint(len(model.warm), (32,))]
    torch.manual_seed(1)
    loss = model.own_loss(targets)
    teacher = train(WMF, clubs()).model
    users = teacher.encode(Timeline(log).batch(last_events(log), 1)).query[:, 0]
    wanted = F.normalize(users) @ teacher.factors.T
    wanted = wanted / wanted[:, model.warm].square().mean().sqrt()
    scores = model.encode(targets.batch).catalogue(torch.arange(3))
    errors = (scores - wanted[targets.batch.user])[:, items]
    assert_close(loss, errors.square().mean(1).sum(), atol=1e-3, rtol=1e-3)


def last_events(log):
    return torch.tensor(np.stack([log.user, log.offsets[1:] - 1, np.ones_like(log.user)], 1))


def test_likeness_leaves_the_pairs_own_item_out():
    similarity = ContentSimilarity(torch.tensor([[2.0, 0], [0, 1], [3, 4]]), weight=10)
    similarity.fit(make_log([[0, 1, 2], [1]], 3).matrix())
    vectors = similarity.without(torch.tensor([0, 1]), torch.tensor([2, 1]))
    assert_close(vectors, torch.tensor([[50**0.5, 50**0.5], [0, 0]]))


def test_whole_vectors_are_blanked_and_only_where_there_is_content():
    model = train(student("dropoutnet", epochs=1, dropout=0.3, transform=0.0), clubs()).model
    index, seen = torch.arange(USERS).repeat(100), []
    for side, other, width in ((model.users, model.items, 0), (model.items, model.users, 6)):
        side.tower.layers.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        side.in_training(index, torch.ones(len(index), width), other)
        blank = ~seen[-1][:, :8].any(1)
        assert torch.equal(seen[-1][~blank, :8], side.preference[index[~blank]])
        assert blank.float().mean() == pytest.approx(0.3 * bool(width), abs=0.03)


def test_a_sequence_model_can_teach():
    sasrec = MODELS["sasrec"](width=16, feed_forward=16, dropout=0.0)
    training = Training(epochs=10, keep="last", learning_rate=0.02, min_steps=4)
    teacher = Recipe(sasrec, SAMPLERS["full"](), "softmax", training)
    model = train(student("dropoutnet", teacher=teacher), log := clubs()).model
    assert recall(model, log, "cold", 2) > 0.9


def test_a_stopped_training_resumes_to_the_same_weights(tmp_path):
    recipe = student("dropoutnet", epochs=3)
    recipe, file = replace(recipe, training=replace(recipe.training, averaging=0.5)), tmp_path / "c"
    with pytest.raises(StopError):
        train(recipe, clubs(), checkpoint=file, on_epoch=stop_at(2))
    assert same_weights(train(recipe, clubs(), checkpoint=file), train(recipe, clubs()))


def test_recipes_that_cannot_work_are_refused():
    config = MODELS["dropoutnet"]()
    for message, recipe in {
        "needs a teacher": lambda: Recipe(config),
        "popular cannot teach": lambda: Recipe(config, teacher=Recipe(MODELS["popular"]())),
        "takes no sampler": lambda: Recipe(config, SAMPLERS["dns"](), teacher=WMF),
        "takes no teacher": lambda: Recipe(WMF.model, teacher=WMF),
        "needs content": lambda: train(student("dropoutnet"), make_log([[0, 1]])),
        "needs an order": lambda: train(
            Recipe(MODELS["sasrec"](), SAMPLERS["dns"]()), replace(clubs(), ordered=False)
        ),
    }.items():
        with pytest.raises(SettingError, match=message):
            recipe()
