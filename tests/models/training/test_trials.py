"""Search spaces, and the rule that prunes a trial."""

from dataclasses import dataclass, replace
from itertools import product

import pytest
from support import random_log, small

from nextstop.models import MODELS, SAMPLERS, Around, NextstopError, Recipe, Span, bounded, train
from nextstop.models.training import Trial, best_of, run_trial, search_space, with_settings
from nextstop.models.training.trials import is_weak


@pytest.mark.parametrize("name", [*MODELS, *(f"sasrec+{sampler}" for sampler in SAMPLERS)])
def test_every_corner_of_a_search_space_is_a_valid_recipe(name):
    recipe = Recipe.resolve(name)
    space = search_space(recipe)
    # These have no setting that could be tuned.
    plain = ("popular", "most-visited", "content-knn", "blend", "blend-now")
    assert bool(space) == (name not in plain)
    ends = ((v.low, v.high) if isinstance(v, Span) else v for v in space.values())
    for corner in product(*ends):
        with_settings(recipe, dict(zip(space, corner, strict=True)))


def test_a_space_follows_the_defaults_and_keeps_within_the_bounds():
    @dataclass(frozen=True, kw_only=True)
    class Mine(MODELS["lightgcn"]):
        search_space = {"share": Around(4), "count": Around(3), "off": Around(2), "l2": [0.1]}

        share: float = bounded(0.5, 0, 1)
        count: int = bounded(10, 1)
        off: float = 0.0

    assert search_space(Recipe.resolve(Mine()), fixed={"model.l2", "sampler.negatives"}) == {
        "model.share": Span(0.125, 1.0, log=True),
        "model.count": Span(3, 30, log=True),
        "training.learning_rate": Span(0.005, 0.08, log=True),
    }
    Mine.search_space = {"shares": [1]}
    with pytest.raises(NextstopError, match="has no setting 'shares'"):
        search_space(Recipe.resolve(Mine()))


def test_after_pretraining_a_search_leaves_the_encoders_alone():
    recipe = Recipe.resolve("sasrec+exhans", random_log(sources=10))
    space = search_space(recipe)
    other = with_settings(recipe, {name: max(values[:2]) for name, values in space.items()})
    assert other != recipe and other.encoders() == recipe.encoders()


def test_the_median_rule():
    curves = [0.1, 0.2, 0.3, 0.4], [0.1, 0.5, 0.2], [0.3, 0.3, 0.4, 0.9]
    earlier = [Trial({}, "complete", 0.5, curve) for curve in curves]
    earlier.append(Trial({}, "pruned", 0.1, [0.0, 0.0, 0.0]))
    assert is_weak([0.0, 0.39, 0.1], earlier) and not is_weak([0.0, 0.4, 0.1], earlier)
    assert is_weak([0.4] * 4, earlier)  # the median of 0.4, 0.5 and 0.9
    assert not is_weak([0.0] * 2, earlier) and not is_weak([0.0] * 3, earlier[2:])
    slow = [Trial({}, "complete", 0.5, [0.5] * 40)] * 2
    assert is_weak([0.0] * 10, slow) and not is_weak([0.0] * 9, slow)


def trial_of(settings, earlier=()):
    recipe = Recipe.resolve(small("sasrec"), training={"epochs": 6, "min_steps": 2})

    def fit(log, stop):
        return train(with_settings(recipe, settings), log, device="cpu", stop=stop)

    return run_trial(settings, random_log(), earlier, fit)[0]


def test_a_weak_trial_is_stopped_and_cannot_win():
    whole, pruned = trial_of({}), trial_of({}, [Trial({}, "complete", 1.0, [1.0] * 6)] * 2)
    assert (whole.state, len(whole.curve), whole.value) == ("complete", 6, max(whole.curve))
    assert (pruned.state, pruned.curve) == ("pruned", whole.curve[:3])
    assert best_of([whole, replace(pruned, value=1.0), whole]) == 0


def test_settings_that_cannot_be_trained_fail_only_their_trial():
    trial = trial_of({"model.width": 15})
    assert (trial.state, trial.value) == ("failed", None) and "multiple of heads" in trial.reason
