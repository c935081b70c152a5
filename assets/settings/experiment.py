"""Experiments, from `experiments/NAME.toml` or from a name such as `sasrec+dop@negatives=5`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...models import Recipe, SettingError
from ...models.core import Config
from ...models.recommenders import BlendConfig
from ...models.training import TABLES, Choices, Shape, Space, parse_value, search_space
from .toml import located, read_toml, require_name, validate
from .types import MOST

MOST_TRIALS = 500
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Experiment:
    """A named recipe, with its seeds.

    Attributes:
        trials: How many settings a search tries before the seeds are trained. 0: it is not tuned.
        space: What that search may change of `recipe`.
        members: For a blend, the experiments that it mixes.
    """

    name: str
    recipe: Recipe
    seeds: tuple[int, ...]
    trials: int = 0
    space: Space = field(default_factory=dict)
    members: tuple["Experiment", ...] = ()

    @property
    def is_tunable(self) -> bool:
        return bool(self.space) or any(member.is_tunable for member in self.members)


@dataclass(frozen=True, kw_only=True)
class _File(Config):
    seeds: tuple[int, ...] = (0,)
    trials: int | None = None
    teacher: str | None = None
    members: tuple[str, ...] | None = None
    model: dict[str, Any]
    sampler: dict[str, Any] = field(default_factory=dict)
    loss: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.seeds and all(0 <= seed <= MOST for seed in self.seeds)):
            raise ValueError(f"seeds must be one or more numbers from 0 to {MOST}.")


def load_experiment(
    name: str,
    folder: Path,
    shape: Shape = "sequences",
    *,
    teaches: bool = False,
    earlier: bool = False,
    others: Sequence[str] | None = (),
) -> Experiment:
    """Load the experiment `name`, with the defaults for a dataset of this `shape`.

    A file in `folder` wins over the short form. `teaches` is set when loading another's teacher.
    With `earlier`, a model that has an earlier version gets that version's settings and defaults.
    `others` are the dataset's experiments, which a blend mixes. With None, it gets no members.
    """
    base, *overrides = name.split("@")
    path = folder / f"{require_name('an experiment', base)}.toml"
    with located(path if path.is_file() else f"Experiment {name}"):
        if len(name) > _LONGEST_NAME:
            raise SettingError(f"the name is over {_LONGEST_NAME} characters. Use a file.")
        if path.is_file():
            file = validate(_File, read_toml(path))
            choices = Choices({table: getattr(file, table) for table in TABLES}, file.teacher)
        else:
            file = _File(model={})
            choices = Choices.named(base, (p.stem for p in folder.glob("*.toml")))
        if earlier:
            choices.classes["model"] = vars(choices.model).get("earlier")
        trials, for_members = _apply(overrides, choices, file.trials)
        teacher = choices.teacher or choices.model.way.teacher
        if teaches and (teacher or trials):
            why = "has a teacher itself" if teacher else "is tuned"
            raise SettingError(f"it {why}, so it cannot teach.")
        first = load_experiment(teacher, folder, shape, teaches=True).recipe if teacher else None
        recipe = Recipe.from_choices(choices, shape, first, validate)
        experiment = Experiment(name, recipe, tuple(sorted(set(file.seeds))))
        if isinstance(recipe.model, BlendConfig):
            if others is None:
                return experiment
            named = [_member(each, folder, shape) for each in file.members or others]
            mixed = [e for e in named if file.members or recipe.model.takes(e.recipe.model)]
            renamed = (_passed_on(each, for_members, trials) for each in mixed)
            members = tuple(_member(each, folder, shape) for each in dict.fromkeys(renamed))
            recipe = replace(recipe, members=tuple((each.name, each.recipe) for each in members))
            return replace(experiment, recipe=recipe, members=members)
        if file.members:
            raise SettingError(f"{recipe.model.name} is no blend, so it takes no members.")
        if not (space := search_space(recipe, choices.given())) and trials:
            raise SettingError("it has no settings left to tune, so it takes no trials.")
        return replace(experiment, trials=trials, space=space)


def _apply(overrides: list[str], choices: Choices, trials: Any) -> tuple[int, list[str]]:
    """Apply the `overrides`. Returns the trials, and those that a blend leaves to its members."""
    for_members = []
    for override in overrides:
        key, _, text = override.partition("=")
        if key == "trials" and not choices.has(key):  # a plug-in may have a setting of that name
            trials = parse_value(text)
        elif issubclass(choices.model, BlendConfig) and not choices.has(key.removeprefix("model.")):
            for_members.append(override)
        else:
            choices.override(override)
    if trials is not None and not (type(trials) is int and 1 <= trials <= MOST_TRIALS):
        raise SettingError(
            f"trials must be a whole number from 1 to {MOST_TRIALS}, not {trials!r}."
        )
    return trials or 0, for_members


def _member(name: str, folder: Path, shape: Shape) -> Experiment:
    return load_experiment(name, folder, shape, others=None)


def _passed_on(member: Experiment, overrides: list[str], trials: int) -> str:
    """A member's name, with what `--set` and `--trials` would add to it."""
    name = "@".join([member.name, *overrides]) if member.recipe.trains else member.name
    return with_trials(name, trials) if trials and member.is_tunable else name


def with_trials(name: str, trials: int) -> str:
    """The name of an experiment with this many trials, in place of any that its name has."""
    parts = (part for part in name.split("@") if not part.startswith("trials="))
    return "@".join([*parts, f"trials={trials}"])


def with_members(experiments: Iterable[Experiment]) -> list[Experiment]:
    """The experiments, and the members of any blend with at least its seeds. Blends come last."""
    found: dict[str, Experiment] = {}
    for experiment in experiments:
        for each in (*experiment.members, experiment):
            seeds = {*experiment.seeds, *(found[each.name].seeds if each.name in found else ())}
            found[each.name] = replace(each, seeds=tuple(sorted(seeds)))
    return sorted(found.values(), key=lambda each: bool(each.members))
