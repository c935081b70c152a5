"""Models and samplers by name: ours, those that are registered, and packages' entry points."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoints, entry_points
from typing import Generic, TypeVar

from .config import Component
from .errors import NextstopError, SettingError, unknown

C = TypeVar("C", bound=Component)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


class Registry(Mapping[str, type[C]], Generic[C]):
    """Name → class of settings. An entry point is imported only when its name is asked for."""

    def __init__(self, kind: str, base: type, built_in: Iterable[type[C]]) -> None:
        self.kind, self.base = kind, base
        self._registered: dict[str, type[C]] = {}
        self._built_in = {config.name: config for config in built_in}

    def named(self, name: object) -> type[C]:
        """The class called `name`. An unknown name raises an error that lists the known ones."""
        if not isinstance(name, str):
            raise SettingError(f"{self.kind}.name must be one of {', '.join(self)}.")
        if name not in self:
            raise SettingError(
                f"{unknown(self.kind, name, self)} If it is your own, call "
                "nextstop.models.register first, or install the package that offers it."
            )
        return self[name]

    def register(self, config: type[C]) -> None:
        """Add a class under its `name`, replacing any that was registered under it before."""
        about, name = f"The {self.kind} {config.__name__}", vars(config).get("name")
        self._require_dataclass(config, about)
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise SettingError(
                f'{about} needs a name of its own, such as name = "my-{self.kind}", of letters, '
                "digits and . _ -"
            )
        if name not in self._built_in:
            self._registered[name] = config
        elif config is not self._built_in[name]:
            raise SettingError(
                f"{about} cannot be called {name!r}, which is nextstop's. Rename it."
            )

    def __getitem__(self, name: str) -> type[C]:
        offers = self._offered.select(name=name)
        if not offers:
            return self._registered.get(name) or self._built_in[name]
        owners = sorted({offer.value for offer in offers}) + ["nextstop"] * (name in self._built_in)
        if len(owners) > 1:
            raise NextstopError(
                f"The {self.kind} {name!r} is offered by {' and by '.join(owners)}. Rename one."
            )
        about = f"The {self.kind} {name!r}, from {owners[0]},"
        try:
            config: type[C] = offers[name].load()
        except Exception as error:
            raise NextstopError(f"{about} cannot be loaded: {error!r}") from error
        if not (isinstance(config, type) and issubclass(config, self.base)):
            raise NextstopError(f"{about} must extend {self.base.__name__}.")
        self._require_dataclass(config, about)
        if self._registered.get(name, config) is not config:
            raise NextstopError(f"{about} has the name of one that was registered. Rename one.")
        if getattr(config, "name", None) != name:  # an inherited name would be its parent's
            raise NextstopError(f'{about} must say name = "{name}".')
        return config

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._registered or name in self._offered.names

    def __iter__(self) -> Iterator[str]:
        return iter(
            dict.fromkeys([*self._built_in, *sorted({*self._registered, *self._offered.names})])
        )

    def __len__(self) -> int:
        return len({*self._built_in, *self._registered, *self._offered.names})

    @staticmethod
    def _require_dataclass(config: type, about: str) -> None:
        if "__dataclass_fields__" not in vars(config):  # otherwise its new fields are ignored
            raise SettingError(f"{about} needs @dataclass(frozen=True, kw_only=True).")

    @cached_property
    def _offered(self) -> EntryPoints:
        return entry_points(group=f"nextstop.{self.kind}s")
