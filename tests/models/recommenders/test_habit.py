"""`habit` and `habit-now`, against plain loops, values worked by hand and planted patterns."""

from dataclasses import replace
from math import cos, log1p, sin, tau

import numpy as np
import pytest
import torch
from support import fitted_at_random, make_log, random_log, small, whole_histories
from torch.testing import assert_close

from nextstop.models import (
    UNKNOWN_USER,
    Part,
    Query,
    Recipe,
    Timeline,
    best_items,
    reasons,
    train,
)
from nextstop.models.data import distance_km
from nextstop.models.evaluation.events import rank_events
from nextstop.models.recommenders.places.habit import returns
from nextstop.models.recommenders.places.habit.crowd import TIME_BITS, _search_rising, _spread
from nextstop.models.recommenders.places.habit.discovery import Asked
from nextstop.models.recommenders.places.habit.likeness import measure_names

MONDAY = 1_300_060_800  # its start, in UTC


def with_times(events, hours):
    time = MONDAY + (np.asarray(hours).flatten() * 3600).astype(np.int64)
    return replace(events, time=time, hour=(time - MONDAY) // 3600 % 168)


def plain_measures(events, row, visit, now):
    """How the `visit` is like a request at `now`, which follows the event at `row`."""
    item, time, first = events.item, events.time, events.offsets[events.sequence[row]]
    before = max(visit - 1, first)
    hours, points = (now - time[visit]) / 3600, events.catalogue.points().double()
    gap, wait = log1p((time[visit] - time[before]) / 60), log1p((now - time[row]) / 60)
    days = [(each - 4 * 3600) // 86400 % 7 for each in (now, time[visit])]  # as `make_log` counts
    return {
        "one": 1,
        "log steps": log1p(row - visit) / 2,
        "steps": (row - visit) / 100,
        "other previous": visit == first or item[before] != item[row],
        "other second previous": item[max(visit - 2, first)] != item[row],
        "other next": visit == row or item[visit + 1] != item[row],
        "previous distance": log1p(
            (distance_km(points[item[before]], points[item[row]]) / 0.5) ** 2
        )
        / 4,
        "log age": log1p(hours) / 2,
        "age": min(hours / 720, 4),
        "other gap": abs(gap - wait) / 3,
        "gap": gap / 6,
        "hours apart": log1p(3 * min(hours % 24, -hours % 24)),
        "cosine": cos(hours * tau / 24) - 1,
        "sine": sin(hours * tau / 24),
        "other day": days[0] != days[1],
        "other kind of day": (days[0] > 4) != (days[1] > 4),
        "previous cosine": cos((time[row] - time[before]) * tau / 86400) - 1,
    }


@pytest.mark.parametrize("memory", [5, 64])
def test_the_attention_equals_a_plain_sum_over_the_remembered_visits(memory, monkeypatch):
    monkeypatch.setattr(returns, "_PAIRS_IN_CACHE", 200)
    events = random_log(lengths=(40, 2, 17), items=6, held_out=(0, 0))
    model = fitted_at_random("habit-now", events, memory=memory)
    windows = torch.tensor([[0, 27, 12], [1, 40, 1], [2, 44, 9]])
    batch = Timeline(events).batch(windows, 12).asked_before_next(0)
    recent, slots = model.encode(batch).recent, batch.mask.flatten().nonzero()[:, 0]
    names = measure_names(model.returns.parts)
    weights = torch.randn(len(slots), 2, len(names)) * 0.3
    sums, _, rows = model.returns._attend(recent, slots, weights, recent.distinct.shape[1])
    sums = sums.transpose(0, 1)[rows]
    plain = torch.zeros_like(sums)
    for number, slot in enumerate(slots.tolist()):
        row, own = int(batch.rows.flatten()[slot]), recent.distinct[slot // 12].tolist()
        for visit in range(max(row + 1 - memory, events.offsets[events.sequence[row]]), row + 1):
            measures = plain_measures(events, row, visit, events.time[row + 1])
            values = torch.tensor([float(measures[name]) for name in names])
            plain[number, :, own.index(events.item[visit])] += (weights[number] @ values).exp()
    assert_close(sums, plain, rtol=2e-3, atol=1e-4)


def terms_at(model, events, row):
    """Each group's terms [·, V] for a request that is made at the time of the event after `row`."""
    sequence = events.sequence[row]
    batch = Timeline(events).batch(torch.tensor([[sequence, row, 1]]), 1).asked_before_next(0)
    scorer, zero = model.encode(batch), torch.tensor([0])
    asked = Asked(zero, zero, zero, torch.arange(events.catalogue.items)[None])
    terms = model.discovery.terms(scorer.recent, model.crowd, asked, scorer.recent.seen(zero))
    found = {}
    for name, term in zip(model.discovery.groups, terms, strict=True):
        found[name] = torch.cat([found.get(name, term[:0]), term])
    return found


def test_trends_equal_a_plain_count_of_the_earlier_training_events():
    events = random_log(items=8)
    events = with_times(
        events, [hour for n in np.diff(events.offsets) for hour in 5.3 * np.arange(n)]
    )
    training, now = events.training(), events.time[13]
    terms = terms_at(fitted_at_random("habit-now", events, untimed=0.0), events, 12)
    for item in range(8):
        earlier = np.flatnonzero((training.item == item) & (training.time < now))
        weights = [1 / (training.pairs() == training.pairs()[row]).sum() for row in earlier]
        hours = (now - training.time[earlier]) / 3600
        counts = [np.sqrt(weights) @ np.exp(-hours / span) for span in (3, 24, 336)]
        fit = 2 * np.dot(weights, np.cos(hours * tau / 24)) / (sum(weights) + 2)
        assert terms["trends"][:, item] == pytest.approx(np.log1p(3 * np.array(counts)), abs=1e-4)
        assert terms["hours"][0, item] == pytest.approx(fit, abs=1e-4)


@pytest.mark.parametrize("span", [1, 8, 60])
def test_counting_the_keys_between_two_searches_equals_searching_for_all(span):
    items = torch.arange(3, 12) << TIME_BITS
    keys = ((torch.randint(14, (300,)) << TIME_BITS) + torch.randint(60, (300,))).sort().values
    wanted = items + 60 - torch.randint(span, (12, 1))
    assert_close(_search_rising(keys, wanted), torch.searchsorted(keys, wanted))


@pytest.mark.parametrize("neighbours", [6, 40])
def test_in_training_a_users_later_visits_are_not_in_an_items_terms(neighbours):
    """Two logs differ in what the first user does after the request."""
    random = np.random.default_rng(0)
    others = [random.choice(30, 12, replace=False) for _ in range(9)]
    logs = [make_log([[0, 1, 2, *later], *others], 30) for later in ([3, 4], [5, 6])]
    models = [
        fitted_at_random("habit-now", each, neighbours=neighbours, untimed=0.0) for each in logs
    ]

    def both(name, training):
        return [
            terms_at(m.train(training), each, 2)[name][:, 3:]
            for m, each in zip(models, logs, strict=True)
        ]

    for name in ("popularity", "trends", *["neighbours", "outings"] * (neighbours == 40)):
        assert_close(*both(name, training=True), atol=1e-3, rtol=0)
    assert not torch.allclose(*both("popularity", training=False))
    # In a table that is cut short, a user's vote may raise the cutoff, but never helps their item.
    mine, theirs = both("neighbours", training=True)
    assert (mine[:, :2] <= theirs[:, :2] + 0.3).all() and mine.any()


def test_outings_by_hand():
    """Two users have 0 and 1 in a row, one of them twice. 2 comes a day later, and 3 with it."""
    events = with_times(make_log([[0, 1, 0, 2, 3], [1, 0], [0]], 5), [0, 1, 2, 30, 31, 0, 9, 0])
    model = small("habit-now").build(events.catalogue)
    model.fit(events)
    users = terms_at(model.eval(), events, 7)["outings"][0].expm1()
    assert users.tolist() == pytest.approx([0, 2, 1, 0, 0])


@pytest.mark.parametrize("size", [12, 1000])
def test_a_table_of_neighbours_is_spread_over_any_candidates(size):
    neighbour = torch.stack([torch.randperm(12)[:4] for _ in range(6)]).view(2, 3, 4)
    shared, items = torch.rand(2, 3, 4), torch.randint(12, (2, 9))
    whole = torch.zeros(2, 3, 12).scatter_(2, neighbour, shared)
    assert_close(_spread(neighbour, shared, slice(3, 8), size), whole[..., 3:8])
    assert_close(
        _spread(neighbour, shared, items, size), whole.gather(2, items[:, None].expand(2, 3, 9))
    )


def test_others_visits_never_count_against_an_item():
    model = fitted_at_random("habit", random_log())
    weights = model.discovery.term_weights(torch.randn(200, 32) * 30)
    signs = {
        name: bool((weights[..., n] >= 0).all()) for n, name in enumerate(model.discovery.groups)
    }
    assert {name for name in signs if signs[name]} == {
        "popularity",
        "neighbours",
        "outings",
        "trends",
    }


@pytest.mark.parametrize("repeats", [True, False])
def test_the_sampled_loss_is_the_full_softmax_on_average(repeats, monkeypatch):
    monkeypatch.setattr("nextstop.models.recommenders.places.habit.scorer._CHECKED_RETURNS", 0.6)
    events = random_log(items=20, held_out=(0, 0), repeats=repeats)
    targets = whole_histories(events)
    scorer = fitted_at_random("habit", events, memory=9).train().encode(targets.batch)
    items = torch.arange(20).expand(len(targets.item), -1)
    weight = (items.unsqueeze(1) != targets.item.unsqueeze(2)).float()
    with torch.no_grad():
        losses = torch.stack(
            [
                scorer.sampled_softmax(targets, items, weight, torch.ones(targets.item.shape))
                for _ in range(100)
            ]
        )
        error = max(3 * float(losses.std()) / 10, 1e-2)
        assert float(losses.mean()) == pytest.approx(float(scorer.softmax_loss(targets)), abs=error)
    assert error < 0.05 * losses.mean()


def trained(events, name="habit", **settings):
    training = {"epochs": 3, "min_steps": 12, "learning_rate": 0.02, "patience": 0, "keep": "last"}
    recipe = Recipe.resolve(small(name, window=8, **settings), events, training=training)
    return train(recipe, events, device="cpu").model


def hits(model, events, within=1, rank="rank"):
    return (
        getattr(rank_events(model, Timeline(events), events.rows(Part.TEST)), rank) <= within
    ).mean()


def without_places(events):
    return replace(events, catalogue=replace(events.catalogue, coordinates=None, category=None))


def test_from_ids_alone_it_follows_a_strangers_rounds_from_before_its_window():
    def rounds(seed):
        random = np.random.default_rng(seed)
        tours = [np.tile(random.choice(200, 10, replace=False), 5) for _ in range(8)]
        return replace(without_places(make_log(tours, 200, held_out=(4, 4))), time=None, hour=None)

    strangers = replace(rounds(1), user=np.full(8, UNKNOWN_USER))
    assert hits(trained(rounds(0)), strangers) > 0.9
    assert hits(trained(rounds(0), visits=False), strangers) < 0.2


@pytest.mark.parametrize("prepare", [lambda events: events, without_places])
def test_the_time_of_the_request_tells_what_the_history_cannot(prepare):
    """Each day, a user goes to one of three places at random. Each place has its own hour."""
    kind = np.random.default_rng(0).integers(3, size=(8, 50))
    events = make_log(kind + 3 * np.arange(8)[:, None], held_out=(5, 10))
    events = prepare(with_times(events, 24 * np.arange(50) + 8 + 5 * kind))
    model = trained(events, "habit-now")
    assert hits(model, events) > 0.95
    model.lead_minutes = None  # the same weights, asked without a time
    assert hits(model, events) < 0.55 and hits(model, events, 3) > 0.95


def test_it_discovers_places_that_nobody_has_visited_by_their_distance():
    """Each user walks along a stretch of the equator that is theirs alone."""
    line = np.stack([np.zeros(320), np.arange(320) * 0.005], 1)
    events = make_log(np.arange(320).reshape(8, 40), held_out=(4, 4), coordinates=line)
    assert hits(trained(events), events, 3, "unseen_rank") > 0.8
    assert hits(trained(events, distance=False), events, 3, "unseen_rank") < 0.2


def test_a_position_stands_in_for_the_last_place():
    line = np.stack([np.zeros(40), np.arange(40) * 0.01], 1)
    events = make_log([[0, 1, 2]], 40, coordinates=line)
    model = small("habit").build(events.catalogue)
    distances = [-5.0 * (name == "distance") for name in model.discovery.groups]
    model.discovery.weights.start_at(torch.tensor(distances * 3))

    def first(**known):
        return best_items(model, Query.latest(Timeline(events), new_only=True, **known), 1).item

    assert (first(), first(position=line[[30]]), first(position=line[[2]])) == (3, 30, 3)


def test_the_reasons_by_hand():
    """Five working days at home (0), a café (1) and a bar (2). Four others go to place 3."""
    line = [[0, 0], [0, 0.0027], [0, 0.018], [0, 0.009], *([0, 0.1 * n] for n in range(1, 30))]
    events = make_log([[0, 1, 2] * 5 + [0], *[[3]] * 4], 33, coordinates=line)
    mine = [24 * day + hour for day in range(5) for hour in (7, 9, 12 + 7 * (day % 2))] + [127]
    events = with_times(events, mine + [126] * 4)
    model = small("habit-now", categories=False, neighbours=0).build(events.catalogue)
    model.fit(events)
    query = Query.latest(Timeline(events), [0], time=[MONDAY + 128 * 3600])
    lists = best_items(model, query, 33)
    found = dict(zip(lists.item.tolist(), reasons(model, query, lists), strict=True))
    assert [found[item] for item in (0, 1, 2, 3, 32)] == [
        "here 6 times, mostly on weekday mornings; 0 m away",
        "here 5 times, mostly on weekday mornings, 5 times right after the last place; 300 m away",
        "here 5 times, mostly on weekday afternoons; 2.0 km away",
        "chosen by others lately; near this user's usual places; 1.0 km away",
        "322 km away",
    ]


@pytest.fixture(scope="module")
def wide():
    """A catalogue of 6,000 places, and an untrained model, which starts from sensible weights."""
    random = np.random.default_rng(0)
    places = random.normal([40.7, -74.0], 0.1, (6000, 2))
    nearest = np.abs(places[:20, None] - places).sum(2).argsort(1)[:, :200]
    events = make_log([*(random.choice(row, 30) for row in nearest), []], 6000, coordinates=places)
    torch.manual_seed(0)
    model = small("habit-now").build(events.catalogue)
    model.fit(events)
    return model, Timeline(events)


@pytest.mark.parametrize("share", [None, 0.5, 0.02, 0.0005])
@pytest.mark.parametrize("new_only", [False, True])
def test_a_shortlist_finds_the_exact_lists(wide, share, new_only, monkeypatch):
    monkeypatch.setattr("nextstop.models.evaluation.lists.SHORTLIST_FROM", 1000)
    model, timeline = wide
    allowed = share and np.random.default_rng(0).random((21, 6000)) < share
    query = Query.latest(timeline, candidates=allowed, new_only=new_only)
    exact, quick = (best_items(model, query, 10, shortlist=each) for each in (False, True))
    assert (exact.item == quick.item).mean() > 0.98
    np.testing.assert_allclose(
        *(each.score[exact.item == quick.item] for each in (exact, quick)), atol=1e-4
    )


def test_a_shortlist_is_short(wide):
    model, timeline = wide
    scorer = model.eval().encode(timeline.batch(torch.tensor([[0, 29, 1]]), 1))
    assert 300 < len(scorer.shortlist(torch.tensor([0]))) < 1500


def test_a_users_own_training_rows_do_not_vouch_for_an_item_that_they_had_long_ago():
    """Only the first user has had item 5, which is before the two events that are remembered."""
    events = make_log([[5, 0, 1, 2], [2, 3]], 8)
    terms = terms_at(fitted_at_random("habit", events, memory=2), events, 3)
    assert terms["earlier"][0, [3, 5]].tolist() == [0, 1]
    for name in ("neighbours", "outings"):
        assert terms[name][0, 3] > 0 and not terms[name][:, 5].any()
