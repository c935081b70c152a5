"""Every setting of an experiment as typed config for the launchpad, and back to `@KEY=VALUE`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import dagster as dg
from docstring_parser import DocstringStyle, parse

from ...models import MODELS, SAMPLERS, NextstopError, Recipe, SettingError, Training
from ...models.core import C, Config, Registry
from ...models.scoring import LOSSES


def override_fields() -> dict[str, dg.Field]:
    """Laid out as an experiment's file is. No field has a default, as each model has its own."""
    kinds = {
        "model": (_by_name(MODELS), "Settings of the experiment's model, under its name."),
        "sampler": (_by_name(SAMPLERS), "Settings of its negative sampler, under its name."),
        "loss": (_choice("loss", [*LOSSES]), "What it learns by, if it has a sampler."),
        "training": (_settings("training", Training), "Settings of the trainer."),
        "teacher": (str, "The experiment that it learns from, if it has a teacher."),
    }
    return {
        name: dg.Field(kind, is_required=False, description=about)
        for name, (kind, about) in kinds.items()
    }


def overrides_of(config: Mapping[str, Any], recipe: Recipe) -> Iterator[str]:
    """`KEY=VALUE` for each of the `override_fields` that is set. `recipe` is the experiment's."""
    parts = {"model": recipe.model, "sampler": recipe.sampler, "training": recipe.training}
    keys = [each.name for part in parts.values() if part for each in fields(part)]
    for table, part in parts.items():
        settings = config.get(table, {})
        if settings and table != "training":
            ((name, settings),) = settings.items()
            if name != (actual := getattr(part, "name", "none")):
                raise SettingError(f"The experiment's {table} is {actual}, not {name}.")
        for key, value in sorted(settings.items()):
            text = _as_text(value)
            yield f"{table}.{key}={text}" if keys.count(key) > 1 else f"{key}={text}"
    yield from (f"{key}={config[key]}" for key in ("loss", "teacher") if key in config)


def _as_text(value: object) -> str:
    """As TOML has it, less the plus of an exponent and a list's commas, which no name may hold."""
    if isinstance(value, list):
        return "_".join(map(_as_text, value))
    return value if isinstance(value, str) else str(value).lower().replace("+", "")


def _by_name(registry: Registry[C]) -> dg.Selector:
    choices = {}
    for name in registry:
        with suppress(NextstopError):  # a broken plug-in must not stop the others from loading
            about = (registry[name].__doc__ or "").strip().partition("\n")[0]
            settings = _settings(f"{registry.kind}.{name}", registry[name])
            choices[name] = dg.Field(settings, is_required=False, description=about)
    return dg.Selector(choices)  # type: ignore[no-untyped-call]


def _settings(prefix: str, config: type[Config]) -> dg.Shape:
    """Those that an experiment's name can hold: a plug-in may have others."""
    docstrings = (parse(base.__doc__ or "", DocstringStyle.GOOGLE) for base in config.__mro__[::-1])
    about = {each.arg_name: each.description for doc in docstrings for each in doc.params}
    shape, hints = {}, get_type_hints(config)
    for setting in fields(config):
        name, kind = setting.name, hints[setting.name]
        if get_origin(kind) in (Union, UnionType):
            kind = next(each for each in get_args(kind) if each is not NoneType)
        if get_origin(kind) is Literal:
            kind = _choice(f"{prefix}.{name}", get_args(kind))
        if get_origin(kind) is tuple and get_args(kind)[0] in (int, float):
            kind = dg.Array(get_args(kind)[0])
        if isinstance(kind, dg.Enum | dg.Array) or kind in (bool, int, float, str):
            text = f"{about.get(name) or ''} Usually {setting.default}."
            shape[name] = dg.Field(kind, is_required=False, description=" ".join(text.split()))
    return dg.Shape(shape)  # type: ignore[no-untyped-call]


def _choice(name: str, values: Iterable[object]) -> dg.Enum:
    return dg.Enum(name, [dg.EnumValue(str(value)) for value in values])
