"""The settings of `habit` and `habit-now`."""

from dataclasses import dataclass

from ....core import Span, bounded
from ....data import Catalogue
from ...base import Model, NextEvents, TimedConfig
from .model import Habit
from .released import ReleasedHabitConfig


@dataclass(frozen=True, kw_only=True)
class HabitConfig(ReleasedHabitConfig):
    """Attention over the user's own visits ranks their items, and counted terms rank all others.

    A part that the data cannot serve is left out.

    Attributes:
        visits: Whether the user's own items are scored from their visits. Otherwise they are scored
            as if they were new.
        transitions: A visit is compared with the present by what came before and after it.
        clock: It is compared by its age, and by the gap before it.
        rhythm: It is compared by the time of day and the day of the week.
        distance: Distances count, from the last place and from the user's others.
        popularity: An item's number of visitors counts.
        categories: The user's share of a new item's category counts.
        trends: Other users' visits to a new item just before the request count.
        neighbours: How many items that share visitors are kept for each item. 0: none count.
        memory: How many of the user's latest events are compared with the present.
        kernels: How many measures of likeness the attention learns.
        hidden: The width of the network that scores the user's own items.
        transformer: Whether `sasrec`'s Transformer adds to a new item's score. By default it does
            where there are no coordinates. `width`, `blocks` and the like are its settings.
        transformer_weight: Where the log has repeats, the factor on the Transformer's score. It has
            only the first visits to learn from there, and a small factor delays its overfitting.
        blend: The share of its score as a new item that is added to one of the user's own.
    """

    name = "habit"
    version = 3
    earlier = ReleasedHabitConfig
    way = NextEvents(
        sampler="familiar",
        sampler_settings={"negatives": 64, "nearby": 96, "log_q": True},
        joint=True,
        allows_bfloat16=False,
    )
    training_defaults = {"averaging": 0.8, "learning_rate": 0.004, "patience": 4}
    # Without the Transformer, it has too few weights to overfit, and no use for early stopping.
    training_on_places = {
        "epochs": 10,
        "schedule": "linear",
        "learning_rate": 0.004,
        "min_steps": 100,
        "averaging": 0.0,
        "patience": 0,
        "keep": "last",
        "valid_queries": 300,
    }
    search_space = {"hidden": [32, 64, 128], "kernels": [4, 8, 16], "dropout": Span(0.2, 0.7)}

    trends: bool = True
    neighbours: int = bounded(128, 0, 1024)
    memory: int = bounded(384, 1, 4096)
    kernels: int = bounded(8, 1, 64)
    transformer: bool | None = None

    @property
    def variant(self) -> str | None:
        return None

    def build(self, catalogue: Catalogue) -> Model:
        return Habit(self, catalogue)


@dataclass(frozen=True, kw_only=True)
class HabitNowConfig(HabitConfig, TimedConfig):
    """`habit`, told the time of the request.

    Attributes:
        untimed: The share of training targets whose time is hidden, so that one model serves
            requests with and without one.
    """

    name = "habit-now"
    version = 1

    untimed: float = bounded(0.2, 0, 1)

    def build(self, catalogue: Catalogue) -> Model:
        model = Habit(self, catalogue, untimed=self.untimed)
        model.lead_minutes = self.lead_minutes
        return model
