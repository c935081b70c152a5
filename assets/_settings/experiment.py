"""Experiments, from `experiments/NAME.toml` or from a name such as `sasrec+dop@negatives=5`."""

import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from ...models import MODELS, SAMPLERS, DrawConfig, ModelConfig, Recipe, SettingError, Training
from ...models._config import Config
from ...models._errors import unknown
from ...models._losses import LossName
from ...models._recipe import takes_no_sampler
from ...models._samplers.base import SamplerConfig
from .toml import located, parse_value, read_toml, require_name, validate
from .types import MOST

Tables = dict[str, dict[str, Any]]
Shape = Literal["sequences", "two domains", "no order"]

_OVERRIDE = re.compile(r"([a-z_]+\.)?([a-z_][a-z0-9_]*)=([A-Za-z0-9._-]+)")
_LONGEST_NAME = 200
_PRETRAINED = {"pretrain_epochs": 100, "warmup_epochs": 100, "batch_size": 256}
_JOINT = {"predicts": "both", "batch_size": 256}


def shape_of(*, two_domains: bool, ordered: bool) -> Shape:
    return "two domains" if two_domains else "sequences" if ordered else "no order"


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


@dataclass(frozen=True, kw_only=True)
class _Loss(Config):
    name: LossName


def load_experiment(name: str, folder: Path, shape: Shape = "sequences") -> Experiment:
    """The experiment called `name`. A file in `folder` wins over the short form.

    The dataset's `shape` gives the defaults: BCE with ten negatives for sequences, and else BPR
    with one. Two domains are also pretrained.
    """
    return _load(name, folder, shape, teaches=False)


def _load(name: str, folder: Path, shape: Shape, *, teaches: bool) -> Experiment:
    base, *overrides = name.split("@")
    path = folder / f"{require_name('an experiment', base)}.toml"
    with located(path if path.is_file() else f"Experiment {name}"):
        if len(name) > _LONGEST_NAME:
            raise SettingError(f"the name is over {_LONGEST_NAME} characters. Use a file.")
        file = validate(_File, read_toml(path) if path.is_file() else _short_form(base, folder))
        tables = {role: getattr(file, role) for role in ("model", "sampler", "loss", "training")}
        teacher = file.teacher
        for override in overrides:
            if override.startswith("teacher="):
                teacher = require_name("a teacher", override.removeprefix("teacher="))
            else:
                _apply(override, tables)
        teacher = teacher or _model(tables).default_teacher
        if teacher and teaches:
            raise SettingError("it has a teacher itself, so it cannot teach.")
        first = _load(teacher, folder, shape, teaches=True).recipe if teacher else None
        return Experiment(name, _recipe(tables, shape, first), tuple(sorted(set(file.seeds))))


def _short_form(name: str, folder: Path) -> Tables:
    model, plus, sampler = name.partition("+")
    if not plus and model not in MODELS:
        raise unknown("experiment", model, [*MODELS, *(p.stem for p in folder.glob("*.toml"))])
    tables: Tables = {"model": {"name": model}}
    if plus:
        tables["sampler"] = {"name": sampler.removesuffix("-revisits")}
        if sampler.endswith("-revisits") and issubclass(_sampler(tables), DrawConfig):
            tables["sampler"]["exclude"] = "none"
    return tables


def _apply(override: str, tables: Tables) -> None:
    """Set `KEY=VALUE`. The key needs its table's name only where two tables have it."""
    match = _OVERRIDE.fullmatch(override)
    if not match:
        raise SettingError(f"@{override} should have the form @KEY=VALUE, as in @epochs=40.")
    table, key, value = (match[1] or "").rstrip("."), match[2], parse_value(match[3])
    if (table, key) == ("", "loss"):
        table, key = "loss", "name"
    if not table:
        configs: dict[str, Any] = {"model": _model(tables)}
        if configs["model"].default_sampler:
            configs["sampler"] = _sampler(tables)
        if configs["model"].trains:
            configs["training"] = Training
        keys = {role: [f.name for f in fields(config)] for role, config in configs.items()}
        owners = [role for role in keys if key in keys[role]]
        if not owners:
            raise unknown("setting", key, {name for names in keys.values() for name in names})
        if len(owners) > 1:
            raise SettingError(f"write {' or '.join(f'{role}.{key}' for role in owners)}.")
        table = owners[0]
    if table not in tables:
        raise unknown("table", table, tables)
    tables[table][key] = value


def _recipe(tables: Tables, shape: Shape, teacher: Recipe | None) -> Recipe:
    model = validate(_model(tables), _own(tables["model"]), "model")
    if model.default_sampler is None:
        if tables["sampler"] or tables["loss"]:
            raise takes_no_sampler(model)
        own = validate(Training, {**model.training_defaults, **tables["training"]}, "training")
        return Recipe(model, training=own, teacher=teacher)
    kind, drawing, usual = _sampler(tables), dict[str, Any](), "bce"
    training = {**model.training_defaults, **kind.training_defaults}
    if shape != "sequences":
        drawing, usual = dict(kind.pairwise_defaults), "bpr"
    if shape == "two domains":
        training |= _JOINT if model.joint and kind.any_domain else _PRETRAINED
    if "name" not in tables["sampler"]:
        drawing, usual = {**drawing, **model.sampler_defaults}, model.default_loss or usual
    sampler = validate(kind, drawing | _own(tables["sampler"]), "sampler")
    loss = validate(_Loss, {"name": sampler.default_loss or usual} | tables["loss"], "loss")
    training |= tables["training"]
    return Recipe(model, sampler, loss.name, validate(Training, training, "training"), teacher)


def _model(tables: Tables) -> type[ModelConfig]:
    return MODELS.named(tables["model"].get("name"))


def _sampler(tables: Tables) -> type[SamplerConfig]:
    usual = _model(tables).default_sampler
    return SAMPLERS.named(tables["sampler"].get("name", usual))


def _own(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key != "name"}
