"""No sampling: the softmax over the whole catalogue."""

from dataclasses import dataclass

from ..data import Timeline
from .base import SamplerConfig


@dataclass(frozen=True, kw_only=True)
class FullConfig(SamplerConfig):
    """Every other item is a negative, visited or not. The loss is the softmax."""

    name = "full"
    any_domain = True
    default_loss = "softmax"

    def build(self, train: Timeline) -> None:
        return None
