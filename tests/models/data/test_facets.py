"""A facet is present whole or absent, and decides what a dataset offers."""

from dataclasses import replace

import numpy as np
import pytest
from support import make_log

from nextstop.models import Catalogue, Log, NextstopError
from nextstop.models.data.facets import Behaviours, Clock, required


def test_a_bare_log_has_no_facet_and_offers_only_its_order():
    zeros = np.zeros(2, np.int64)
    log = Log(Catalogue(2, 1), np.array([0, 2]), zeros[:1], np.array([0, 1]), zeros)
    assert log.facets == (None,) * 5
    assert log.offers() == {"an order"}
    with pytest.raises(NextstopError, match="lacks"):
        required(log.facets.places)


def test_each_facet_adds_what_it_offers():
    log = make_log([[0, 1, 2]], sources=1)
    expected = {"an order", "times", "coordinates", "categories", "two domains", "behaviours"}
    assert log.offers() == expected
    assert replace(log, behaviour=None).facets.behaviours is None
    described = replace(log.catalogue, content=np.ones((3, 2), np.float32))
    assert replace(log, catalogue=described).offers() == expected | {"content"}


def test_the_week_begins_on_monday():
    clock = Clock(np.zeros(3), np.array([25, 119, 120]))
    assert clock.hour_of_day.tolist() == [1, 23, 0]
    assert clock.is_weekend.tolist() == [False, False, True]


def test_a_set_of_auxiliary_behaviours_alone_has_no_target():
    sets = np.array([0b001, 0b011, 0b100, 0b101])
    assert Behaviours(kinds=3, auxiliary=2).has_target(sets).tolist() == [False, False, True, True]
