"""What Optuna is asked: which settings to try next, and which of them have mattered.

Trials are kept in the store, so each question goes to a new study in memory.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ....models import Recipe
from ....models.core import Span, Value
from ....models.training import Settings, Space, Trial, settings_of

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution

_RANDOM_UNTIL = 4  # so many trials are known before the TPE sampler takes over
_DIGITS = 3  # a proposal is rounded, so that it can be typed
_LEAST_FOR_IMPORTANCE = 8


def propose(recipe: Recipe, space: Space, number: int, known: Sequence[Trial]) -> Settings:
    """The settings of the trial `number`. The first one changes nothing."""
    if not number:
        return {}
    study = _study(recipe, space, known, seed=number)
    chosen = study.ask({name: _distribution(values) for name, values in space.items()}).params
    spans = {name: values for name, values in space.items() if isinstance(values, Span)}
    return chosen | {name: _within(_rounded(chosen[name]), span) for name, span in spans.items()}


def importances(recipe: Recipe, space: Space, trials: Sequence[Trial]) -> dict[str, float]:
    """Each setting's share in what sets the best trials apart, by PED-ANOVA."""
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    if len({each.value for each in trials}) < _LEAST_FOR_IMPORTANCE:
        return {}
    evaluator = PedAnovaImportanceEvaluator(target_quantile=0.25)
    return get_param_importances(_study(recipe, space, trials, seed=0), evaluator=evaluator)


def _study(recipe: Recipe, space: Space, trials: Sequence[Trial], seed: int) -> "Study":
    import optuna  # only a search needs it

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_UNTIL, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    distributions = {name: _distribution(values) for name, values in space.items()}
    for trial in trials:
        tried = settings_of(recipe, space) | trial.settings
        inside = {name: _within(value, space[name]) for name, value in tried.items()}
        # Both the sampler and the importances go by the trials' order alone.
        behind = {"complete": 0, "pruned": 1, "failed": 2}[trial.state]
        value = (trial.value or 0) - behind
        study.add_trial(
            optuna.create_trial(params=inside, distributions=distributions, value=value)
        )
    return study


def _distribution(values: Span | list[Value]) -> "BaseDistribution":
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if not isinstance(values, Span):
        return CategoricalDistribution(values)
    if isinstance(values.low, int):
        return IntDistribution(values.low, int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def _within(value: Any, values: Span | list[Value]) -> Any:
    """A default may lie outside its span, and Optuna is then told the nearer end."""
    return min(max(value or 0, values.low), values.high) if isinstance(values, Span) else value


def _rounded(value: Value) -> Value:
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
