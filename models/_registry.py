"""Models and samplers by name: ours, and those that other packages offer as entry points."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoints, entry_points
from typing import Generic, TypeVar

from ._config import Component
from ._errors import NextstopError, SettingError, unknown

C = TypeVar("C", bound=Component)


class Registry(Mapping[str, type[C]], Generic[C]):
    """Name → class of settings. An entry point is imported only when its name is asked for."""

    def __init__(self, kind: str, base: type, own: Iterable[type[C]]) -> None:
        self.kind, self._base = kind, base
        self._own = {config.name: config for config in own}

    def named(self, name: object) -> type[C]:
        """As `self[name]`, with a message for the user if there is none."""
        if not isinstance(name, str):
            raise SettingError(f"{self.kind}.name must be one of {', '.join(self)}.")
        if name not in self:
            raise unknown(self.kind, name, self)
        return self[name]

    def __getitem__(self, name: str) -> type[C]:
        offers = self._offered.select(name=name)
        if not offers:
            return self._own[name]
        owners = sorted({offer.value for offer in offers}) + ["nextstop"] * (name in self._own)
        if len(owners) > 1:
            raise NextstopError(
                f"The {self.kind} {name!r} is offered by {' and by '.join(owners)}. Rename one."
            )
        about = f"The {self.kind} {name!r}, from {owners[0]},"
        try:
            config: type[C] = offers[name].load()
        except Exception as error:
            raise NextstopError(f"{about} cannot be loaded: {error!r}") from error
        if not (isinstance(config, type) and issubclass(config, self._base)):
            raise NextstopError(f"{about} must extend {self._base.__name__}.")
        if "__dataclass_fields__" not in vars(config):  # or its own settings would go unseen
            raise NextstopError(f"{about} needs @dataclass(frozen=True, kw_only=True).")
        if getattr(config, "name", None) != name:  # or it would pass for the one that it extends
            raise NextstopError(f'{about} must say name = "{name}".')
        return config

    def __contains__(self, name: object) -> bool:
        return name in self._own or name in self._offered.names

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._own, *sorted(self._offered.names)]))

    def __len__(self) -> int:
        return len(self._own.keys() | self._offered.names)

    @cached_property
    def _offered(self) -> EntryPoints:
        return entry_points(group=f"nextstop.{self.kind}s")
