"""Which experiment the report tells its reader to use, and how that relates to the champion."""

from dataclasses import dataclass
from typing import Self

from ..store import Champion, ChampionHistory, Dataset, champion_name
from .comparison import Board, Comparison
from .entries import Entry


@dataclass(frozen=True)
class Choice:
    """The experiment that the opening sentences and the example lists are about.

    Attributes:
        entry: The champion's experiment if its very weights are fresh, and otherwise the best on
            validation of the first track. It is None if there is neither.
        seed: The index, among the entry's seeds, of the one whose lists are shown.
        serves: Whether that seed's model is the `champion`.
    """

    entry: Entry | None
    seed: int = 0
    serves: bool = False
    champion: Champion | None = None
    pinned: bool = False

    @classmethod
    def of(cls, dataset: Dataset, comparison: Comparison, history: ChampionHistory) -> Self:
        champion = history.present
        if champion and (entry := comparison.entries.get(champion.experiment)):
            for seed, (trained, lists) in enumerate(zip(entry.trained, entry.lists, strict=True)):
                served = lists if dataset.settings.refit else trained
                if champion_name(entry.name, trained, served) == champion.name:
                    return cls(entry, seed, True, champion, history.pinned)
        leaders = (comparison.entries[b.leader] for b in usable_boards(comparison) if b.leader)
        return cls(next(leaders, None), champion=champion, pinned=history.pinned)


def usable_boards(comparison: Comparison) -> list[Board]:
    """The leaderboards of all tracks but that of oracles, which cannot answer a request."""
    return [board for board in comparison.boards.values() if board.track.name != "oracle"]
