"""One trial of a search: a recipe with some settings changed, and how it does on validation.

Choosing a trial's settings takes Optuna, and is left to the pipeline. So a GPU host needs none.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from math import inf
from statistics import median
from time import perf_counter
from typing import Any, Literal

from ..core import Around, Config, DamagedError, NextstopError, Span, Value
from ..data import Log, Part
from ..evaluation import Evaluator, criterion
from .fitted import EpochLog, Fitted
from .recipe import Recipe
from .trainer import Stop

# Both go by a setting's full name, such as `model.dropout`.
Space = dict[str, Span | list[Value]]
Settings = dict[str, Value]

# A trial is chosen and pruned by those that are at least so many places before it. That many can
# therefore run at once, and a search ends the same however many workers it has had.
TRIALS_AT_ONCE = 4
_LEAST_EPOCHS, _LEAST_RIVALS = 3, 2  # that a trial is pruned after, and against


@dataclass(frozen=True)
class Trial:
    """What a trial has found.

    Attributes:
        settings: Those that it has changed. The first trial changes none.
        value: The metric that picks the best model, on all validation rows. None if it failed.
        curve: That metric after each epoch, on the rows that epochs are judged by.
        reason: Why it failed.
    """

    settings: Settings
    state: Literal["complete", "pruned", "failed"]
    value: float | None = None
    curve: list[float] = field(default_factory=list)
    seconds: float = 0.0
    reason: str | None = None


def search_space(recipe: Recipe, fixed: Collection[str] = ()) -> Space:
    """What a search may change of `recipe`, which is all that it declares but the `fixed` names.

    After pretraining on two domains that is the sampler alone, so that its encoders stay the same.
    """
    parts = _parts(recipe)
    if recipe.training.pretrain_epochs:
        parts = {"sampler": parts["sampler"]}
    space: Space = {}
    for table, config in parts.items():
        for key, values in config.search_space.items():
            if key not in {each.name for each in fields(config)}:
                raise NextstopError(f"{type(config).__name__}.search_space has no setting {key!r}.")
            found: Span | list[Value] | None
            if isinstance(values, list):  # the default is always among the choices
                found = list(dict.fromkeys([*values, getattr(config, key)]))
            else:
                found = _span(config, key, values)
            if found and f"{table}.{key}" not in fixed:
                space[f"{table}.{key}"] = found
    return space


def _span(config: Config, key: str, values: Span | Around) -> Span | None:
    """The values within the setting's bounds, as whole numbers if its default is one."""
    default = getattr(config, key)
    if isinstance(values, Around):
        if not default:
            return None
        values = Span(default / values.factor, default * values.factor, log=True)
    (setting,) = (each for each in fields(config) if each.name == key)
    low, high = setting.metadata.get("bounds", (-inf, inf))
    low, high = max(values.low, low), min(values.high, high)
    if setting.type is int:
        return Span(max(round(low), int(values.log)), round(high), values.log)
    return Span(float(low), float(high), values.log)


def _parts(recipe: Recipe) -> dict[str, Config]:
    parts: dict[str, Config] = {"model": recipe.model}
    parts |= {"sampler": recipe.sampler} if recipe.sampler else {}
    return parts | ({"training": recipe.training} if recipe.trains else {})


def settings_of(recipe: Recipe, names: Collection[str]) -> dict[str, Any]:
    """The values that the settings with these `names` have in `recipe`."""
    keys = {name: name.split(".") for name in names}
    return {name: getattr(_parts(recipe)[table], key) for name, (table, key) in keys.items()}


def with_settings(recipe: Recipe, settings: Mapping[str, Value]) -> Recipe:
    changed: dict[str, Any] = {}
    for table, config in _parts(recipe).items():
        own = {k.partition(".")[2]: v for k, v in settings.items() if k.startswith(f"{table}.")}
        changed[table] = replace(config, **own)
    return replace(recipe, **changed)


def known_to(number: int) -> range:
    """The numbers of the trials that the trial `number` is chosen and pruned by."""
    return range(number - TRIALS_AT_ONCE + 1)


def is_weak(curve: Sequence[float], earlier: Sequence[Trial]) -> bool:
    """The median rule: whether a trial's best so far is behind that of most complete ones by then.

    No trial is weak before a quarter of their usual number of epochs.
    """
    rivals = [each.curve for each in earlier if each.state == "complete" and each.curve]
    if len(rivals) < _LEAST_RIVALS:
        return False
    if len(curve) < max(_LEAST_EPOCHS, median(map(len, rivals)) / 4):
        return False
    return max(curve) < median(max(each[: len(curve)]) for each in rivals)


def run_trial(
    settings: Settings, log: Log, earlier: Sequence[Trial], fit: Callable[[Log, Stop], Fitted]
) -> tuple[Trial, Fitted | None]:
    """Judge the model that `fit` trains with these `settings`. It is not given the test rows.

    Settings that cannot be trained fail their trial. If they are the defaults, the error is raised.
    """

    def curve(epochs: Sequence[EpochLog]) -> list[float]:
        return [epoch.merit or 0.0 for epoch in epochs]

    log, started = log.without_test(), perf_counter()
    if not len(rows := log.rows(Part.VALID)):
        raise NextstopError("There are no validation events to tune on. Enlarge that part.")
    try:
        fitted = fit(log, lambda epochs: is_weak(curve(epochs), earlier))
        ranks = Evaluator(log, fitted.model.popularity.device).rank(fitted.model, rows, brief=True)
    except NextstopError as error:
        if not settings or isinstance(error, DamagedError):
            raise
        return Trial(settings, "failed", reason=str(error)), None
    value, seen = criterion(log.repeats, log.held_out).of(ranks) or 0.0, curve(fitted.epochs)
    pruned = len(seen) < fitted.recipe.training.epochs and is_weak(seen, earlier)
    state: Literal["complete", "pruned"] = "pruned" if pruned else "complete"
    return Trial(settings, state, value, seen, perf_counter() - started), fitted


def best_of(trials: Sequence[Trial]) -> int:
    """The number of the best complete trial. A tie goes to the earlier one."""
    complete = (number for number, each in enumerate(trials) if each.state == "complete")
    return max(complete, key=lambda number: trials[number].value or 0)
