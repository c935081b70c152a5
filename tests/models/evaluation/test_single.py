"""Lists for one request at a time, against the batched path that the evaluator takes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import fitted_at_random, make_log, random_log, small

from nextstop.models import NextstopError, Query, SettingError, Timeline, best_items
from nextstop.models.data import Clock, SingleQuery
from nextstop.models.evaluation import SingleLists
from nextstop.models.evaluation.single import _largest
from nextstop.models.recommenders.places.habit.model import Habit
from nextstop.models.recommenders.places.habit.single import discovery, ranker
from nextstop.models.scoring import Shifted

SWITCHES = ["visits", "transitions", "clock", "rhythm", "distance", "popularity", "categories"]
SETTINGS = [{}, {"memory": 5}, {"memory": 1}, {"blend": 0.5}, {"neighbours": 0}, {"trends": False}]
SETTINGS += [{switch: False} for switch in SWITCHES] + [{"clock": False, "rhythm": False}]


def singles(query):
    """Each request of `query` with its own history."""
    log = query.timeline.log
    for number, (sequence, end) in enumerate(zip(query.sequence, query.end, strict=True)):
        rows = slice(log.offsets[sequence], end)
        yield SingleQuery(
            log.item[rows],
            None if log.time is None else Clock(log.time[rows], log.hour[rows]),
            log.repeats,
            None if query.time is None else int(query.time[number]),
            None if query.position is None else tuple(query.position[number]),
            None if query.candidates is None else query.candidates[number],
            query.new_only,
        )


def assert_same_lists(model, query, k=1000, **options):
    """Neighbours in a list may change places only where rounding decides between them."""
    batched = best_items(model, query, k, **options)
    single = SingleLists.of(model).best_items(list(singles(query)), k, **options)
    np.testing.assert_array_equal(single.sequence, batched.sequence)
    np.testing.assert_array_equal(single.rank, batched.rank)
    np.testing.assert_allclose(single.score, batched.score, atol=2e-4)
    assert len(single.item) > len(query.end)
    theirs = dict(zip(zip(batched.sequence, batched.item, strict=True), batched.score, strict=True))
    scores = [theirs[entry] for entry in zip(single.sequence, single.item, strict=True)]
    np.testing.assert_allclose(single.score, scores, atol=2e-4)


def before_every_event(log, **known):
    rows = np.arange(len(log.item))
    return replace(Query.before(Timeline(log), rows, lead_minutes=20), **known)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_habit_scores_one_request_as_it_scores_a_batch(settings):
    log = random_log(lengths=(60, 9, 17, 8, 41))
    assert_same_lists(fitted_at_random("habit-now", log, **settings), before_every_event(log))


def without(log, column):
    if column == "time":
        return replace(log, time=None, hour=None)
    return replace(log, catalogue=replace(log.catalogue, **{column: None}))


def with_some_positions_unknown(log):
    log.catalogue.coordinates[::3] = np.nan
    return log


LOGS = {
    "no repeats": lambda: random_log(repeats=False),
    "no times": lambda: without(random_log(), "time"),
    "no categories": lambda: without(random_log(), "category"),
    "no coordinates": lambda: without(random_log(), "coordinates"),
    "some coordinates": lambda: with_some_positions_unknown(random_log()),
    "two domains": lambda: random_log(sources=25),
    "before 1970": lambda: replace(log := random_log(), time=log.time - 2_000_000_000),
}


@pytest.mark.parametrize("kind", LOGS)
def test_they_agree_on_every_kind_of_log(kind):
    log = LOGS[kind]()
    assert_same_lists(fitted_at_random("habit", log, transformer=False), before_every_event(log))


def test_they_agree_on_a_model_that_reads_both_domains():
    log = random_log(sources=25)
    model = fitted_at_random("habit-now", log)
    model.reads = "both"
    assert_same_lists(model, before_every_event(log))


@pytest.mark.parametrize(
    "asked",
    ["untold", "too early", "after training", "far ahead", "position", "candidates", "new only"],
)
@pytest.mark.parametrize("items_at_once", [17, 40])
def test_they_agree_whatever_is_known_of_the_request(asked, items_at_once, monkeypatch):
    monkeypatch.setattr(ranker, "_ITEMS_AT_ONCE", items_at_once)
    monkeypatch.setattr(discovery, "_CELLS_IN_CACHE", 50)
    log, random = random_log(), np.random.default_rng(0)
    count = len(log.item)
    known = {
        "untold": {"time": None},
        "too early": {"time": log.time - 10**6},
        "after training": {"time": log.time.max() + random.integers(-9, 10**5, count) ** 2 // 999},
        "far ahead": {"time": log.time + 6 * 10**9},
        "position": {"position": random.normal([40.7, -74.0], 0.03, (count, 2))},
        "candidates": {"candidates": random.random((count, 40)) < 0.08},
        "new only": {"new_only": True},
    }
    assert_same_lists(fitted_at_random("habit-now", log), before_every_event(log, **known[asked]))


@pytest.mark.parametrize("share", [None, 0.5, 0.02, 0.0005])
@pytest.mark.parametrize("new_only", [False, True])
def test_they_agree_on_a_shortlist(share, new_only, monkeypatch):
    monkeypatch.setattr("nextstop.models.evaluation.lists.SHORTLIST_FROM", 1000)
    log = random_log(items=6000)
    allowed = share and np.random.default_rng(0).random((len(log.user), 6000)) < share
    query = Query.latest(Timeline(log), candidates=allowed, new_only=new_only)
    assert_same_lists(fitted_at_random("habit-now", log), query, k=10, shortlist=True)


@pytest.mark.parametrize("kept_bytes", [0, 1 << 14, 1 << 20])
def test_a_users_kept_state_changes_no_score_and_its_memory_is_bounded(kept_bytes, monkeypatch):
    """Of the 18 histories, two end like others, but for an item that is no longer remembered."""
    monkeypatch.setattr(ranker, "_KEPT_BYTES", kept_bytes)
    log = make_log([[5, 0, 0, 1, 2, 3, 4], [6, 0, 0, 1, 2, 3, 7], [1, 1, 1, 2, 3], [1, 2, 3]], 9)
    model = fitted_at_random("habit-now", log, memory=3)
    query, lists = before_every_event(log), SingleLists.of(model)
    assert_same_lists(model, query)
    first, again = (lists.best_items(list(singles(query)), 9).score for _ in range(2))
    np.testing.assert_array_equal(first, again)
    kept = lists.read.users.cache_info()
    assert kept.currsize * 4096 <= kept_bytes and (kept.misses == 16) == (kept_bytes == 1 << 20)


def test_only_the_shortlist_of_a_large_catalogue_is_scored(monkeypatch):
    monkeypatch.setattr(ranker._Ranker, "shortlist", lambda _: np.arange(10, 30))
    log = random_log()
    lists = SingleLists.of(fitted_at_random("habit-now", log))
    queries = list(singles(Query.latest(Timeline(log))))
    exact = lists.best_items(queries, 2, shortlist=True).item
    monkeypatch.setattr("nextstop.models.evaluation.lists.SHORTLIST_FROM", 40)
    assert set(lists.best_items(queries, 2, shortlist=True).item) <= set(range(10, 30))
    assert set(exact) - set(range(10, 30))
    np.testing.assert_array_equal(lists.best_items(queries, 2).item, exact)


@pytest.mark.parametrize(
    ("k", "best"),
    [(1, [3]), (2, [3, 0]), (3, [3, 0, 2]), (5, [3, 0, 2, 5, 4]), (9, [3, 0, 2, 5, 4])],
)
def test_ties_go_by_item_number_and_excluded_items_never_fill_a_list(k, best):
    assert _largest(np.array([2, -np.inf, 2, 7, 1, 2]), k).tolist() == best


def test_a_model_without_such_a_way_says_so():
    log = make_log([[0, 1, 2]])
    for config in (small("sasrec"), small("habit-now-transformer")):
        assert SingleLists.of(config.build(log.catalogue)) is None

    class Changed(Habit):
        def encode(self, batch):
            return Shifted(super().encode(batch), torch.tensor(1.0))

    assert SingleLists.of(Changed(small("habit"), log.catalogue)) is None


def test_a_bad_length_and_a_score_that_is_no_number_are_refused():
    log = random_log()
    model, queries = fitted_at_random("habit", log), list(singles(Query.latest(Timeline(log))))
    with pytest.raises(SettingError, match="at least 1"):
        SingleLists.of(model).best_items(queries, 0)
    with torch.no_grad():
        model.returns.out.weight.fill_(torch.nan)
    with pytest.raises(NextstopError, match="NaN"):
        SingleLists.of(model).best_items(queries, 3)
