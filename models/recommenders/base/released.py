"""0.1.0 described a way to train by class attributes. Plug-ins may still set or read them."""

from dataclasses import fields
from typing import Any

from .ways import ClosedForm, GradientDescent, NextEvents, OwnLoss, Pairs, Way

# Each attribute, the field of a `Way` that has taken its place, and its value where that is absent.
_ATTRIBUTES: dict[str, tuple[str, Any]] = {
    "default_sampler": ("sampler", None),
    "sampler_defaults": ("sampler_settings", {}),
    "default_loss": ("default_loss", None),
    "default_teacher": ("teacher", None),
    "sequential": ("needs_order", False),
    "joint": ("joint", False),
    "suits_bfloat16": ("allows_bfloat16", True),
}


def reconcile(config: Any) -> None:
    """Make a settings class's `way` and its 0.1.0 attributes agree. Attributes that it sets win."""
    values = {old: getattr(config.way, *new) for old, new in _ATTRIBUTES.items()}
    values["trains"] = isinstance(config.way, GradientDescent)
    if given := {old: value for old, value in vars(config).items() if old in values}:
        values |= given
        kind: type[Way] = OwnLoss if values["trains"] else ClosedForm
        if values["default_sampler"]:
            kind = NextEvents if values["sequential"] else Pairs
        known = {each.name for each in fields(kind)}
        config.way = kind(**{n: values[old] for old, (n, _) in _ATTRIBUTES.items() if n in known})
    for old, value in values.items():
        setattr(config, old, value)
