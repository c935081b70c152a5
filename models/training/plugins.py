"""Making a user's model or sampler known by its name."""

from typing import Any, TypeVar

from ..core import Registry, SettingError
from ..recommenders import MODELS
from ..samplers import SAMPLERS

ConfigClass = TypeVar("ConfigClass", bound=type)


def register(config: ConfigClass) -> ConfigClass:
    """Register the settings class of your own model or sampler in this process, and return it.

    Its `name` then works in experiments, in `run`, and when a saved model is loaded. As a
    decorator, it stands above `@dataclass`.

    Args:
        config: A dataclass that extends `ModelConfig` or `DrawConfig`, and sets the class attribute
            `name`. It replaces any class that was registered under that name before.

    Raises:
        SettingError: If it is not such a class, or its name is malformed or is a built-in one.
    """
    registries: tuple[Registry[Any], ...] = MODELS, SAMPLERS
    for registry in registries:
        if isinstance(config, type) and issubclass(config, registry.base):
            registry.register(config)
            return config
    raise SettingError(
        f"register takes a class that extends ModelConfig, NetworkConfig or DrawConfig: {config!r}."
    )
