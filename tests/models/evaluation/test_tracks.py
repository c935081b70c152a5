"""What each track is told of a held-out event, and that nothing else of it leaks."""

from dataclasses import replace
from math import cos, exp, pi

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import fitted_at_random, make_log, random_log, small
from torch.testing import assert_close

from nextstop.models import MODELS, Part, Query, Recipe, Timeline, best_items, train
from nextstop.models.recommenders import score_blocks

NAMES = ["habit", "habit-now", "habit-now-transformer", "most-visited-now"]
LOG = random_log()
HELD_OUT = np.flatnonzero(LOG.part != Part.TRAIN).tolist()


def scores(model, log, row):
    """The scores for the event at `row`, asked together with its user's other events."""
    rows = np.flatnonzero((log.sequence == log.sequence[row]) & (log.part != Part.TRAIN))
    query = Query.before(Timeline(log), rows, lead_minutes=model.lead_minutes)
    return next(
        block[rows[numbers.numpy()] == row]
        for numbers, block in score_blocks(model, query)
        if row in rows[numbers.numpy()]
    )


def test_the_time_of_a_request_by_hand():
    log = replace(make_log([[0, 1, 2], [3]]), time=np.array([0, 600, 9000, 5000]))
    told = Query.before(Timeline(log), np.arange(1, 4), lead_minutes=60).known()
    assert {name: each.tolist() for name, each in told.items()} == {"time": [0, 5400, 1400]}


@pytest.mark.parametrize("name", NAMES)
@given(st.sampled_from(HELD_OUT), st.integers(0, 2**16))
def test_scores_ignore_the_event_and_its_users_later_ones(name, row, seed):
    """Another item has another position and category, and another local hour is another zone."""
    model, random, rows = (
        fitted_at_random(name, LOG),
        np.random.default_rng(seed),
        np.arange(len(LOG.item)),
    )
    hidden = (rows >= row) & (LOG.sequence == LOG.sequence[row])
    untimed = hidden & (rows >= row + (small(name).track == "time"))
    other = replace(
        LOG,
        item=np.where(hidden, random.integers(40, size=len(rows)), LOG.item),
        time=LOG.time + np.cumsum(random.integers(1, 90_000, len(rows)) * untimed) * untimed,
        hour=np.where(hidden, random.integers(168, size=len(rows)), LOG.hour),
    )
    assert_close(scores(model, other, row), scores(model, LOG, row), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_only_the_track_time_reads_the_events_time(name):
    model, row = fitted_at_random(name, LOG), 29
    later = replace(LOG, time=LOG.time + 20_000 * (np.arange(len(LOG.item)) == row))
    same = torch.allclose(scores(model, later, row), scores(model, LOG, row), atol=1e-4)
    assert same == (small(name).track == "history")


@pytest.mark.parametrize("name", ["habit", "habit-now", "most-visited-now"])
@pytest.mark.parametrize("seed", range(2))
def test_under_a_cut_in_time_nothing_later_than_the_request_is_read(name, seed):
    """Not in training either, and not of other users: the log is cut off, and trained again."""
    random = np.random.default_rng(seed)
    log = random_log(seed, lengths=[20] * 6)
    time = np.sort(random.integers(10**6, size=(6, 20)), 1).flatten()
    part = np.searchsorted([700_000, 800_000], time)
    log = replace(log, time=time, hour=time // 3600 % 168, part=part)
    row = random.choice(log.rows(Part.TEST))
    training = {"epochs": 1, "min_steps": 3} if "habit" in name else None
    recipe = Recipe.resolve(small(name), log, training=training)
    found = []
    for kept in (time > -1, time <= time[row]):
        model = train(recipe, cut := log.where(kept), device="cpu").model
        found.append(scores(model, cut, kept[:row].sum()))
    assert_close(*found, atol=1e-4, rtol=1e-4)


def test_most_visited_now_by_hand():
    """Item 0 was visited twice at 20:00, and item 1 at 08:00 a week ago. It is now 09:00."""
    hours = np.array([8, 20, 44])
    log = replace(make_log([[1, 0, 0]], 3), time=hours * 3600, hour=hours)
    config = MODELS["most-visited-now"](day_hours=1.0, week_hours=2.0, floor=0.1)
    model = train(Recipe(config), log, device="cpu").model
    lists = best_items(model, Query.latest(Timeline(log), time=[177 * 3600]), 2)
    day, week = exp((cos(pi / 12) - 1) * (12 / pi) ** 2), exp((cos(pi / 84) - 1) * (42 / pi) ** 2)
    assert lists.item.tolist() == [1, 0]
    assert lists.score == pytest.approx(
        [0.1 * (1 + 1 / 3) + day + week, 0.1 * (2 + 2 / 3)], abs=1e-4
    )
    assert best_items(model, Query.latest(Timeline(log)), 2).item.tolist() == [0, 1]
