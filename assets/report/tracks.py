"""Tracks: the groups of experiments that were told the same, and so may be ranked together."""

from typing import NamedTuple, Self, get_args

from ...models import ModelConfig, TimedConfig
from ...models.recommenders import Track as TrackName

_TOLD = {
    "history": "These models are told the user's earlier events only.",
    "time": "These models are also told the time of the request.",
    "oracle": "These models are also told the held-out event's behaviours, which no request knows.",
}


class Track(NamedTuple):
    """A track, with its lead. A model that is asked further ahead of each event is told less."""

    name: TrackName
    lead_minutes: int = 0

    @classmethod
    def of(cls, model: ModelConfig) -> Self:
        return cls(model.track, model.lead_minutes if isinstance(model, TimedConfig) else 0)

    def __str__(self) -> str:
        return f"{self.name}, {self.lead_minutes} minutes ahead" if self.lead_minutes else self.name

    @property
    def told(self) -> str:
        return _TOLD[self.name]

    @property
    def place(self) -> tuple[int, int]:
        """Where its leaderboard stands among the others."""
        return get_args(TrackName).index(self.name), self.lead_minutes
