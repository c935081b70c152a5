"""A model's parameters follow its items, users and categories into another numbering."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import VARIANTS, fitted_at_random, log_for, small, trains

from nextstop.models import Query, Recipe, Timeline
from nextstop.models.recommenders import score_blocks
from nextstop.models.training import WarmStart

WITH_TABLES = [
    variant
    for variant in VARIANTS
    if trains(config := small(variant)) and not (config.way.teacher or "content" in config.needs())
]


def scores(model, log):
    blocks = score_blocks(model, Query.latest(Timeline(log)))
    numbers, values = map(torch.cat, zip(*blocks, strict=True))
    return values[numbers.argsort()]


def started(variant, log, start, **settings):
    recipe = Recipe.resolve(small(variant, **settings), log)
    model = recipe.build(log.catalogue)
    model.fit(log.training())
    start.fill(model, recipe)
    return model.eval()


@pytest.mark.parametrize("variant", WITH_TABLES)
def test_it_scores_as_before_when_everything_is_numbered_backwards(variant):
    log, settings = log_for(variant), {"walk": 0} if hasattr(small(variant), "walk") else {}
    catalogue, before = (
        log.catalogue,
        fitted_at_random(variant, log, **settings),
    )  # walks are random
    target = catalogue.target_items
    items = np.r_[np.arange(target)[::-1], np.arange(target, catalogue.items)]
    users, categories = np.arange(catalogue.users)[::-1].copy(), np.arange(4)[::-1].copy()
    turned = replace(
        catalogue,
        coordinates=catalogue.coordinates[items],
        category=categories[catalogue.category[items]],
    )
    other = replace(log, catalogue=turned, item=items[log.item], user=users[log.user])
    after = started(variant, other, WarmStart(before, items, users, categories), **settings)
    expected = scores(before, log)[:, items[:target]]
    torch.testing.assert_close(scores(after, other), expected, rtol=1e-3, atol=1e-3)


def test_old_rows_move_with_their_ids_and_counts_come_from_the_new_rows():
    log = log_for("lightgcn")
    catalogue, before = log.catalogue, fitted_at_random("lightgcn", log)
    before.nodes.data *= 10
    grown = replace(catalogue, items=41, users=8, coordinates=None, category=None, content=None)
    other = replace(log, catalogue=grown, item=log.item + 1, user=log.user + 1)
    start = WarmStart(before, np.arange(-1, 40), np.arange(-1, 7), np.arange(0))
    after = started("lightgcn", other, start)
    assert torch.equal(torch.cat([after.nodes[1:8], after.nodes[9:]]), before.nodes)
    new = after.nodes[[0, 8]]  # as large as the old rows, and far larger than a new model's
    assert new.std().item() == pytest.approx(before.nodes.std().item(), rel=0.3)
    assert after.popularity.tolist() == [0, *before.popularity.tolist()]


@pytest.mark.parametrize(
    ("given", "epochs"), [("", 100), ("@patience=0", 25), ("@patience=0@epochs=3", 1)]
)
def test_only_a_training_that_does_not_stop_by_itself_is_shortened(given, epochs):
    assert WarmStart.shortened(Recipe.resolve(f"sasrec{given}")).training.epochs == epochs
