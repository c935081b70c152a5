"""How a model or a sampler says which values of its settings a search may try."""

from collections.abc import Mapping
from typing import NamedTuple

Value = bool | int | float | str | None


class Span(NamedTuple):
    """A range from `low` to `high` for a hyperparameter, in a settings class's `search_space`.

    With `log`, it is searched on a logarithmic scale. The range is clipped to the setting's bounds,
    and an integer setting gets only integers.
    """

    low: float
    high: float
    log: bool = False


class Around(NamedTuple):
    """A range around a hyperparameter's default, in a settings class's `search_space`.

    It runs from the experiment's value divided by `factor` to that value times `factor`, on a
    logarithmic scale. A setting whose value is 0 is not searched.
    """

    factor: float


# A setting's name → its values. A list holds all that may be chosen.
SearchSpace = Mapping[str, Span | Around | list[Value]]
