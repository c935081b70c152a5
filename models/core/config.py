"""The one way to declare settings: those of models and samplers, and of every settings file."""

from abc import ABCMeta
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields
from math import inf
from operator import attrgetter
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from .errors import SettingError
from .search_space import SearchSpace

Need = Literal[
    "an order", "times", "coordinates", "categories", "two domains", "behaviours", "content"
]
Domain = Literal["target", "source", "both"]
Number = TypeVar("Number", int, float, None)


def bounded(default: Number, low: float, high: float = inf) -> Number:
    """Declare a numeric field of a settings class, with its default and its valid range.

    For example, `width: int = bounded(64, 1, 1024)`. Both ends are included. Building the settings
    with a value outside them raises `SettingError`. None is always accepted.
    """
    return field(default=default, metadata={"bounds": (low, high)})


class _AcceptsAliases(ABCMeta):
    def __call__(cls, *arguments: Any, **settings: Any) -> Any:
        return super().__call__(*arguments, **cls.unaliased(settings))  # type: ignore[attr-defined]


@dataclass(frozen=True, kw_only=True)
class Config(metaclass=_AcceptsAliases):
    """Frozen settings that check their bounds and `Literal` choices when they are built.

    Attributes:
        aliases: A setting's name in an earlier release → its name today. Both are accepted.
        search_space: The settings that tuning may change, and the values that it may give them.
    """

    aliases: ClassVar[Mapping[str, str]] = {}
    search_space: ClassVar[SearchSpace] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for released, name in vars(cls).get("aliases", {}).items():
            setattr(cls, released, property(attrgetter(name)))

    @classmethod
    def unaliased(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {cls.aliases.get(key, key): value for key, value in settings.items()}

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if get_origin(setting.type) is Literal and value not in get_args(setting.type):
                choices = ", ".join(get_args(setting.type))
                raise SettingError(f"{setting.name} must be one of {choices}, not {value!r}.")
            if "bounds" in setting.metadata and value is not None:
                low, high = setting.metadata["bounds"]
                if not (low <= value <= high and value < inf):
                    span = f"at least {low}" if high == inf else f"between {low} and {high}"
                    raise SettingError(f"{setting.name} must be {span}, not {value}.")

    def changes(self) -> dict[str, Any]:
        """The settings that differ from their defaults.

        Fingerprints are made of these, so adding a setting leaves stored results fresh. For the
        same reason, a renamed setting is listed under its original name.
        """
        changed, released = {}, {name: alias for alias, name in self.aliases.items()}
        for setting in fields(self):
            value, made = getattr(self, setting.name), setting.default_factory
            if value != (setting.default if made is MISSING else made()):
                name = released.get(setting.name, setting.name)
                changed[name] = value.changes() if isinstance(value, Config) else value
        return changed

    def table(self) -> dict[str, Any]:
        """Every setting that has a value, as a settings file would hold it."""
        return asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})


@dataclass(frozen=True, kw_only=True)
class Component(Config):
    """The settings of a model or a sampler.

    Attributes:
        name: What experiments call it.
        version: Raised when the same settings give other results, as when a default changes.
        earlier: If a version has changed its weights' shapes, the settings of the one before. They
            open what that version stored, which is known by its lack of any newer setting.
        training_defaults: The values that it prefers for settings of `Training`.
        pairwise_defaults: Defaults that replace its usual ones on datasets whose loss is BPR.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    earlier: ClassVar[Any] = None
    training_defaults: ClassVar[Mapping[str, Any]] = {}
    pairwise_defaults: ClassVar[Mapping[str, Any]] = {}

    def needs(self) -> set[Need]:
        """What a dataset must have for these settings. Override it to require something.

        Returns:
            Any of `an order`, `times`, `coordinates`, `categories`, `two domains`, `behaviours` and
                `content`. A dataset that lacks one of them is refused before training.
        """
        return set()

    def uses_positions(self, offered: set[Need]) -> bool:
        """Whether it would read coordinates, on a dataset that has them and what is `offered`."""
        return "coordinates" in self.needs()
