"""What a model is asked, and what it is told of each request."""

import numpy as np
import pytest
import torch
from support import FixedScores, fitted_at_random, make_log, random_log

from nextstop.models import Model, NextstopError, Query, Ranker, Timeline, best_items


class Told(Model):
    """Recommends the item whose number is `read` from the request."""

    def __init__(self, log, read):
        super().__init__(log.catalogue)
        self.read = read

    def encode(self, batch):
        return _OneHot(self.read(batch.request).long().flatten(), self.catalogue.items)


class _OneHot(Ranker):
    def __init__(self, wanted, items):
        self.scores = torch.nn.functional.one_hot(wanted, items).double()

    def catalogue(self, slots):
        return self.scores[slots]


def lists_of(found):
    return [found.item[found.sequence == each].tolist() for each in np.unique(found.sequence)]


@pytest.mark.parametrize(
    ("name", "values", "read"),
    [
        ("time", np.array([4, 2, 3]), lambda request: request["time"]),
        ("behaviour", np.array([4, 2, 3]), lambda request: request["behaviour"]),
        ("position", np.array([[0, 4.0], [0, 2], [0, 3]]), lambda told: told["position"][..., 1]),
    ],
)
def test_each_request_reaches_the_model_though_two_share_a_history(name, values, read):
    log = make_log([[0, 1, 2], [3, 4]])
    query = Query.latest(Timeline(log), np.array([1, 0, 1]), **{name: values})
    assert lists_of(best_items(Told(log, read), query, 1)) == [[4], [2], [3]]


def test_a_held_out_event_tells_nothing_of_itself_except_to_an_oracle():
    timeline, rows = Timeline(log := random_log()), np.array([5, 33])
    assert Query.before(timeline, rows).known() == {}
    told = Query.before(timeline, rows, oracle=True).known()
    assert {name: each.tolist() for name, each in told.items()} == {
        "behaviour": log.behaviour[rows].tolist()
    }


def test_only_candidates_are_listed_and_a_list_is_short_when_they_run_out():
    log = make_log([[0, 1], [3, 4]])
    model, candidates = FixedScores(log, [5, 4, 3, 2, 1]), [False, True, False, True, True]
    query = Query.latest(Timeline(log), candidates=candidates, new_only=True)
    assert lists_of(best_items(model, query, 3)) == [[3, 4], [1]]


def test_visits_after_the_end_of_a_request_do_not_count_as_visited():
    log = make_log([[0, 1, 2]])
    query = Query(Timeline(log), np.array([0, 0]), np.array([1, 2]), new_only=True)
    assert lists_of(best_items(FixedScores(log, [3, 2, 1]), query, 3)) == [[1, 2], [2]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sequence": [2]}, "numbered from 0 to 1"),
        ({"sequence": [-1]}, "numbered from 0 to 1"),
        ({"candidates": [True]}, r"candidates must have the shape \(5,\)"),
        ({"candidates": [0, 1, 2, 3, 4]}, "must be booleans"),
        ({"time": [1, 2, 3]}, r"time must have the shape \(2,\)"),
        ({"position": [40.7, -74.0]}, r"position must have the shape \(2, 2\)"),
    ],
)
def test_a_mistaken_query_is_refused_by_name(arguments, message):
    with pytest.raises(NextstopError, match=message):
        Query.latest(Timeline(make_log([[0, 1, 2], [3, 4]])), **arguments)


def test_a_request_cannot_end_in_another_history():
    with pytest.raises(NextstopError, match="row of its history"):
        Query(Timeline(make_log([[0, 1, 2], [3, 4]])), [0], [4])


@pytest.mark.parametrize("variant", ["sasrec", "habit", "lightgcn"])
def test_some_histories_of_a_shared_timeline_get_the_lists_that_all_would(variant):
    timeline = Timeline(log := random_log())
    model, some = fitted_at_random(variant, log), np.array([4, 1])
    everyone = lists_of(best_items(model, Query.latest(timeline), 5))
    assert lists_of(best_items(model, Query.latest(timeline, some), 5)) == [
        everyone[4],
        everyone[1],
    ]
