"""Making a user's model or sampler known by its name."""

from typing import Any, TypeVar

from ..core import Registry, SettingError
from ..recommenders import MODELS
from ..samplers import SAMPLERS

ConfigClass = TypeVar("ConfigClass", bound=type)


def register(config: ConfigClass) -> ConfigClass:
    """Make the settings class of a model or a sampler known in this process, and return it.

    Its `name` then works in experiments, in `run`, and when a saved model is loaded. As a
    decorator, it stands above `@dataclass`.
    """
    registries: tuple[Registry[Any], ...] = MODELS, SAMPLERS
    for registry in registries:
        if isinstance(config, type) and issubclass(config, registry.base):
            registry.register(config)
            return config
    raise SettingError(
        f"register takes a class that extends ModelConfig, NetworkConfig or DrawConfig: {config!r}."
    )
