"""Reasons, neighbours and the request's position, against values worked by hand."""

import numpy as np
import pytest
from support import VARIANTS, fitted_at_random, log_for, make_log

from nextstop.models import (
    MODELS,
    NextstopError,
    Query,
    Recipe,
    SettingError,
    Timeline,
    best_items,
    reasons,
    similar_items,
    train,
)
from nextstop.models.recommenders import say_distance

# On the equator, 0.009° is 1.0008 km. The last place has no position.
LINE = [[0, 0], [0, 0.0027], [0, 0.018], [np.nan, np.nan]]
LOG = make_log([[1, 1, 1, 2, 0], [2, 2, 3, 0], []], coordinates=LINE)


def explained(name, sequence, **known):
    model = train(Recipe(MODELS[name]()), LOG, device="cpu").model
    query = Query.latest(Timeline(LOG), [sequence], **known)
    lists = best_items(model, query, 4)
    return dict(zip(lists.item.tolist(), reasons(model, query, lists), strict=True))


def test_the_baselines_give_their_counts_and_distances():
    assert explained("most-visited", 0) == {
        1: "here 3 times",
        2: "here once",
        0: "here once",
        3: "1 event in all",
    }
    assert explained("nearest-popular", 0) == {
        0: "2 visitors in all; 0 m away",
        1: "1 visitor in all; 300 m away",
        2: "2 visitors in all; 2.0 km away",
        3: "1 visitor in all",
    }


def test_a_position_stands_in_for_the_last_place():
    found = explained("nearest-popular", 0, position=[[0, 0.018]])
    assert next(iter(found.items())) == (2, "2 visitors in all; 0 m away")


def test_a_stranger_gets_what_is_popular_nearby():
    assert list(explained("popular", 2))[:3] == [1, 2, 0]
    found = explained("popular", 2, position=[[0, 0.017]])
    assert next(iter(found.items())) == (2, "3 events in all; 110 m away")


def test_a_position_off_the_globe_is_refused():
    for position in ([91, 0], [0, np.nan]):
        with pytest.raises(NextstopError, match="latitude within"):
            Query.latest(Timeline(LOG), [0], position=[position])


def test_each_request_can_have_candidates_of_its_own():
    model = train(Recipe(MODELS["popular"]()), LOG, device="cpu").model
    query = Query.latest(Timeline(LOG), [2, 0], candidates=np.eye(4, dtype=bool)[[3, 1]])
    assert best_items(model, query, 2).item.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("km", "words"), [(0.996, "1.0 km away"), (9.97, "10 km away"), (1234.5, "1,234 km away")]
)
def test_distances_have_about_two_digits(km, words):
    assert say_distance(km) == words


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_model_explains_its_lists_and_names_neighbours_or_refuses(variant):
    model = fitted_at_random(variant, log := log_for(variant))
    query = Query.latest(Timeline(log), [0, 3])
    assert len(reasons(model, query, best_items(model, query, 3))) == 6
    if variant in ("popular", "most-visited", "most-visited-now"):
        with pytest.raises(SettingError, match="only counts"):
            similar_items(model, 7, 5)
    else:
        items, scores = similar_items(model, 7, 5)
        assert len(set(items) - {7}) == 5 and (np.diff(scores) <= 0).all()


def test_the_neighbours_by_vectors_are_the_nearest_by_cosine():
    model = fitted_at_random("sasrec", log_for("sasrec"))
    table = model.items.weight.data
    table[3], table[5] = table[7] * 0.1, table[7] + 0.2 * table[9]
    items, scores = similar_items(model, 7, 2)
    assert items.tolist() == [3, 5] and scores[0] == pytest.approx(1)
