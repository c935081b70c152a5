"""How a model or a sampler says which values of its settings a search may try."""

from collections.abc import Mapping
from typing import NamedTuple

Value = bool | int | float | str | None


class Span(NamedTuple):
    """Any number from `low` to `high`. With `log`, each tenfold step is equally likely."""

    low: float
    high: float
    log: bool = False


class Around(NamedTuple):
    """Any number within this `factor` of the experiment's default. A default of 0 is left alone."""

    factor: float


# A setting's name → its values. A list holds all that may be chosen.
SearchSpace = Mapping[str, Span | Around | list[Value]]
