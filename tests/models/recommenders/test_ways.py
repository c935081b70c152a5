"""A model names its way to train. The class attributes of 0.1.0 still describe one."""

from dataclasses import dataclass

import pytest
from support import random_log

from nextstop.models import (
    MODELS,
    ClosedForm,
    ModelConfig,
    NetworkConfig,
    NextEvents,
    OwnLoss,
    Pairs,
    Recipe,
    TimedConfig,
)


def subclass(base, **attributes):
    return dataclass(frozen=True, kw_only=True)(type("Mine", (base,), attributes))


@pytest.mark.parametrize(
    ("base", "attributes", "way"),
    [
        (ModelConfig, {}, ClosedForm()),
        (ModelConfig, {"sequential": True}, ClosedForm(needs_order=True)),
        (ModelConfig, {"trains": True, "default_teacher": "wmf"}, OwnLoss(teacher="wmf")),
        (NetworkConfig, {}, NextEvents()),
        (NetworkConfig, {"suits_bfloat16": False}, NextEvents(allows_bfloat16=False)),
        (
            NetworkConfig,
            {"sequential": False, "default_sampler": "uniform", "default_loss": "bpr"},
            Pairs(sampler="uniform", default_loss="bpr"),
        ),
    ],
)
def test_released_attributes_give_the_way_that_they_describe(base, attributes, way):
    assert subclass(base, **attributes).way == way


def test_released_attributes_can_be_read_from_a_way():
    mine = subclass(NetworkConfig, way=Pairs(sampler="dns", sampler_settings={"pool": 7}))
    assert (mine.trains, mine.sequential) == (True, False)
    assert (mine.default_sampler, mine.sampler_defaults) == ("dns", {"pool": 7})
    assert (MODELS["ease"].trains, MODELS["ease"].default_sampler) == (False, None)


def test_a_timed_model_is_told_the_time_though_its_build_does_not_ask():
    @dataclass(frozen=True, kw_only=True)
    class Timed(MODELS["popular"], TimedConfig):
        pass

    assert Recipe(Timed(lead_minutes=15)).build(random_log().catalogue).lead_minutes == 15
