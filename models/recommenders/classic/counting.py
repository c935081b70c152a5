"""The baselines that only count."""

from dataclasses import dataclass
from math import tau

import torch
from torch import Tensor

from ...core import Around, bounded
from ...data import DAY, HOUR, WEEK, Batch, Catalogue, Visited, zone_shift
from ...scoring import FunctionRanker, Ranker
from ..base import ClosedForm, Model, ModelConfig, TimedConfig, say_popularity, say_visits

_WEIGHED_EVENTS = 2000  # how many of the latest events `most-visited-now` weighs by their times


def visited_up_to(batch: Batch, slots: Tensor) -> Visited:
    """The items in the whole history up to each of the batch's events `slots`, inclusive."""
    return batch.timeline.visits.before(*batch.histories(slots))


@dataclass(frozen=True, kw_only=True)
class PopularConfig(ModelConfig):
    """Ranks by training count."""

    name = "popular"
    baseline = True

    def build(self, catalogue: Catalogue) -> Model:
        return Popular(catalogue)


class Popular(Model):
    relates_items = False

    def encode(self, batch: Batch) -> Ranker:
        scores = self.popularity.double()
        return FunctionRanker(lambda slots: scores.repeat(len(slots), 1), self._why)

    def _why(self, slots: Tensor, items: Tensor) -> list[str]:
        return [say_popularity(events) for events in self.popularity[items].tolist()]


@dataclass(frozen=True, kw_only=True)
class MostVisitedConfig(ModelConfig):
    """Ranks by the user's own count over all earlier events, ties by training count."""

    name = "most-visited"
    baseline = True

    def build(self, catalogue: Catalogue) -> Model:
        return MostVisited(catalogue)


class MostVisited(Popular):
    def encode(self, batch: Batch) -> Ranker:
        tie_break = self.popularity.double() / (self.popularity.max() + 1)  # below 1

        def counts(slots: Tensor) -> Tensor:
            scores, visited = tie_break.repeat(len(slots), 1), visited_up_to(batch, slots)
            scores[visited.query, visited.item] += visited.times
            return scores

        def why(slots: Tensor, items: Tensor) -> list[str]:
            times, places = visited_up_to(batch, slots).times_at(items).tolist(), bool(self.atlas())
            own = (say_visits(each, places=places) for each in times)
            return [mine or all_ for mine, all_ in zip(own, self._why(slots, items), strict=True)]

        return FunctionRanker(counts, why)


@dataclass(frozen=True, kw_only=True)
class MostVisitedNowConfig(TimedConfig):
    """`most-visited`, with more weight on the visits that were near the request's time.

    A visit weighs `floor` + near(day) + near(week). Each `near` is a bell curve around the
    request's local time in that period, with a height of 1. Without a time it is `most-visited`.

    Attributes:
        day_hours: The standard deviation of the day's curve.
        week_hours: The standard deviation of the week's.
    """

    name = "most-visited-now"
    baseline = True
    way = ClosedForm(needs_order=True)
    search_space = {"day_hours": Around(4), "week_hours": Around(4), "floor": Around(10)}

    day_hours: float = bounded(1.0, 0.01, 24)
    week_hours: float = bounded(2.0, 0.01, 168)
    floor: float = bounded(0.05, 1e-6)

    def build(self, catalogue: Catalogue) -> Model:
        return MostVisitedNow(self, catalogue)


class MostVisitedNow(MostVisited):
    def __init__(self, config: MostVisitedNowConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.config, self.lead_minutes = config, config.lead_minutes

    def encode(self, batch: Batch) -> Ranker:
        counts, asked = super().encode(batch), batch.request_time
        if asked is None:
            return counts
        columns, config = batch.timeline.columns, self.config
        local = (asked + zone_shift(batch.time, batch.hour)).flatten()

        def weighted(slots: Tensor) -> Tensor:
            sequence, end = batch.histories(slots)
            sizes = (end - batch.timeline.starts[sequence]).clamp_(max=_WEIGHED_EVENTS)
            query = torch.repeat_interleave(sizes)
            row = torch.arange(len(query), device=end.device) + (end - sizes.cumsum(0))[query]
            time = columns["time"][row]
            apart = local[slots][query] - time - zone_shift(time, columns["hour"][row])
            weight = _bell(apart, DAY, config.day_hours) + _bell(apart, WEEK, config.week_hours)
            scores = counts.catalogue(slots) * config.floor
            return scores.index_put_((query, columns["item"][row]), weight, accumulate=True)

        return FunctionRanker(weighted, counts.reasons)


def _bell(seconds: Tensor, period: int, hours: float) -> Tensor:
    """A von Mises curve: 1 at whole periods, and falling like a Gaussian that is `hours` wide."""
    angle = (seconds % period).double() * (tau / period)
    return ((angle.cos() - 1) * (period / (tau * hours * HOUR)) ** 2).exp()
