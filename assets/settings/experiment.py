"""Experiments, from `experiments/NAME.toml` or from a name such as `sasrec+dop@negatives=5`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...models import Recipe, SettingError
from ...models.core import Config
from ...models.training import TABLES, Choices, Shape
from .toml import located, read_toml, require_name, validate
from .types import MOST

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Experiment:
    name: str
    recipe: Recipe
    seeds: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class _File(Config):
    seeds: tuple[int, ...] = (0,)
    teacher: str | None = None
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
) -> Experiment:
    """Load the experiment `name`, with the defaults for a dataset of this `shape`.

    A file in `folder` wins over the short form. `teaches` is set when loading another's teacher.
    With `earlier`, a model that has an earlier version gets that version's settings and defaults.
    """
    base, *overrides = name.split("@")
    path = folder / f"{require_name('an experiment', base)}.toml"
    with located(path if path.is_file() else f"Experiment {name}"):
        if len(name) > _LONGEST_NAME:
            raise SettingError(f"the name is over {_LONGEST_NAME} characters. Use a file.")
        if path.is_file():
            file = validate(_File, read_toml(path))
            choices = Choices({table: getattr(file, table) for table in TABLES}, file.teacher)
            seeds = tuple(sorted(set(file.seeds)))
        else:
            choices, seeds = Choices.named(base, (p.stem for p in folder.glob("*.toml"))), (0,)
        if earlier:
            choices.classes["model"] = vars(choices.model).get("earlier")
        for override in overrides:
            choices.override(override)
        teacher = choices.teacher or choices.model.way.teacher
        if teacher and teaches:
            raise SettingError("it has a teacher itself, so it cannot teach.")
        first = load_experiment(teacher, folder, shape, teaches=True).recipe if teacher else None
        return Experiment(name, Recipe.from_choices(choices, shape, first, validate), seeds)
