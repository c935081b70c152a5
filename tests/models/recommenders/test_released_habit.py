"""0.1.0's `habit` and its counts, against plain loops and values worked by hand."""

from dataclasses import replace
from math import cos, exp, log, log1p, pi, sin

import numpy as np
import pytest
import torch
from support import (
    make_log,
    random_log,
)
from torch.testing import assert_close

from nextstop.models import (
    MODELS,
    SAMPLERS,
    UNKNOWN_USER,
    Part,
    Recipe,
    Timeline,
    Training,
    top_k,
    train,
)
from nextstop.models.evaluation.events import rank_events
from nextstop.models.recommenders.places.habit.released.habits import Habits
from nextstop.models.recommenders.places.habit.released.scorer import log_distances


def plain_features(events, row, item):
    first, hour = events.offsets[events.sequence[row]], events.hour
    visits = [r for r in range(first, row + 1) if events.item[r] == item]

    def counts(rows, spans=(np.inf, 40)):
        return [log1p(sum(exp((r - row) / span) for r in rows)) for span in spans]

    def after(context):
        return counts([r - 1 for r in visits if r > first and context(r - 1) == context(row)])

    def since(earlier, later=row):
        return (events.time[later] - events.time[earlier]) / 3600

    def mean(value):
        weights = np.exp((np.array(visits) - visits[-1]) / 100)
        return weights @ [value(r) for r in visits] / (weights.sum() + 1)

    steps, hours = row - visits[-1], since(visits[-1])
    return [
        *counts(visits, (np.inf, 40, 8)),
        *(log1p(steps) / 2, steps == 0),
        *(log1p(sum(events.item[first:row] == events.item[row])) / 2, log1p(row - first) / 2),
        *after(lambda r: events.item[r]),
        *after(lambda r: (hour[r] % 24 // 4, hour[r] >= 120)),
        *after(lambda r: (events.item[r], hour[r] % 24 // 6)),
        *(log1p(hours) / 2, exp(-hours / 8)),
        *(cos(pi * hours / 12), sin(pi * hours / 12), cos(pi * hours / 84)),
        log1p((events.time[row] - events.time[max(row - 1, first)]) / 60) / 4,
        *(log1p(sum(exp(-since(r) / span) for r in visits)) for span in (24, 168, 720)),
        *(
            mean(lambda r, wave=wave, period=period: wave(2 * pi * since(r) / period))
            for period in (24, 12, 168, 84)
            for wave in (cos, sin)
        ),
        mean(lambda r: r == first or since(r - 1, r) > 6),
        mean(lambda r: r > first and since(r - 1, r) < 0.2),
        *(log1p(row - visits[0]) / 2, log1p(since(visits[0])) / 4),
        *(cos(pi * hour[row] / 12), sin(pi * hour[row] / 12), hour[row] >= 120),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_features_equal_a_plain_count_over_the_whole_history(seed):
    events = random_log(seed, lengths=(150, 1, 40), items=6, held_out=(0, 0))
    timeline, rows = Timeline(events), torch.arange(191)
    row, pair, item = timeline.visits.pairs(torch.tensor(events.sequence), rows + 1, slice(0, 6))
    fast = torch.stack(
        Habits.of(timeline).features(pair, row, transitions=True, clock=True, rhythm=True), 1
    )
    plain = [plain_features(events, r, i) for r, i in zip(row.tolist(), item.tolist(), strict=True)]
    assert len(plain) > 1000
    assert_close(fast, torch.tensor(plain).float(), atol=2e-4, rtol=1e-4)


def test_the_favourite_is_the_most_visited_so_far_and_the_latest_wins_a_tie():
    favourite = Habits.of(Timeline(make_log([[4, 4, 2, 2, 3, 4], [], [1, 0, 1]]))).favourite
    assert favourite.tolist() == [4, 4, 4, 2, 2, 4, 1, 0, 1]


def test_distances_by_hand():
    """On the equator, 0.009° is 1.0008 km."""
    points = (
        make_log([[0, 1, 2]], coordinates=[[0, 0], [0, 0.009], [0, 0.027]]).catalogue.points().T
    )
    columns = log_distances(points[:, [0, 2]], points[:, 1])
    squares = [(1.0008 / 0.02) ** 2, 1.0008**2, (2.0016 / 0.5) ** 2]
    assert [float(c) for c in columns] == pytest.approx([log1p(s) for s in squares], rel=1e-3)


def test_nearest_popular_by_hand():
    """Place 1 is 1.0008 km from the last, with two visitors. Place 2 is twice as far, with one."""
    coordinates = [[0, 0], [0, 0.009], [0, 0.018]]
    events = make_log([[0], [1, 1, 1], [1, 2]], coordinates=coordinates)
    model = train(Recipe(MODELS["nearest-popular"](reach_km=1.0, power=2.0)), events).model
    lists = top_k(model, Timeline(events), 3, new_only=True)
    assert lists.item[:2].tolist() == [1, 2]
    assert lists.score[:2] == pytest.approx([log(3 / 2.0008**2), log(2 / 3.0016**2)], abs=1e-3)


def trained(events, **settings):
    training = Training(epochs=12, patience=0, min_steps=6, learning_rate=0.01)
    config = MODELS["habit"].earlier(window=4, width=16, feed_forward=16, hidden=16, **settings)
    recipe = Recipe(config, SAMPLERS["familiar"](), "softmax", training)
    return train(recipe, events, device="cpu").model


def without_extras(events):
    catalogue = replace(events.catalogue, coordinates=None, category=None)
    return replace(events, catalogue=catalogue, time=None, hour=None)


def rounds(seed):
    """Each user goes round eight places of their own, which no window of four holds."""
    random = np.random.default_rng(seed)
    tours = [np.tile(random.choice(200, 8, replace=False), 6) for _ in range(12)]
    return without_extras(make_log(tours, 200, held_out=(4, 4)))


def test_from_ids_alone_it_follows_a_strangers_habits_from_before_its_window():
    strangers = replace(rounds(1), user=np.full(12, UNKNOWN_USER))

    def hits(model):
        return (rank_events(model, Timeline(strangers), strangers.rows(Part.TEST)).rank == 1).mean()

    assert hits(trained(rounds(0))) > 0.9
    assert hits(trained(rounds(0), visits=False)) < 0.2
