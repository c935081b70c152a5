"""The report's section on where the models do well: the breakdowns, laid out as small charts."""

from math import ceil, floor, log10

from ..stages import SPLITS
from ..store import Facts, Task
from .breakdowns import Breakdown, breakdowns
from .choice import Choice, usable_boards
from .comparison import Board, Comparison

FEW_TARGETS = 30

# The edges of a chart's plotting area, in the units of its `viewBox`.
_LEFT, _RIGHT, _TOP, _BOTTOM = 36, 354, 10, 170
_TALLEST_BAR = 36
_HOURS = 24


def accuracy_section(task: Task, comparison: Comparison, choice: Choice) -> Facts | None:
    boards = {board.track: _shown(board, comparison, choice) for board in usable_boards(comparison)}
    entries = [comparison.entries[name] for names in boards.values() for name in names]
    if not (found := breakdowns(SPLITS.require(task), entries, comparison.measure)):
        return None
    ticks = _ticks(max(max(values) for each in found for values in each.values.values()))
    return {
        "few": FEW_TARGETS,
        "breakdowns": found,
        "tracks": [
            {"track": track, "names": names, "charts": [_chart(b, names, ticks) for b in found]}
            for track, names in boards.items()
            if names
        ],
    }


def _shown(board: Board, comparison: Comparison, choice: Choice) -> list[str]:
    """A track's chosen experiment, its best two and its baseline. More lines could not be read."""
    wanted = [choice.entry and choice.entry.name, board.leader, board.rival, board.reference]
    wanted += [] if board.leader else board.names[-2:]
    tested = [name for name in board.names if name in comparison.means]
    return [name for name in dict.fromkeys(wanted) if name and name in tested]


def _ticks(highest: float) -> list[float]:
    """Up to five round steps from 0, the last of which is at least `highest`."""
    highest = highest or 1
    unit = 10.0 ** floor(log10(highest / 5))
    step = next(unit * size for size in (1, 2, 5, 10, 20) if 5 * unit * size >= highest)
    return [step * number for number in range(ceil(highest / step) + 1)]


def _chart(breakdown: Breakdown, names: list[str], ticks: list[float]) -> Facts:
    by_hour = breakdown.kind == "hour"
    width = (_RIGHT - _LEFT) / (_HOURS if by_hour else len(breakdown.places))

    def x(place: int) -> float:
        return round(_LEFT + width * (place + 0.5), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / ticks[-1], 1)

    xs, counts = [x(place) for place in breakdown.places], breakdown.counts
    labels = list(zip(xs, breakdown.labels, strict=True))
    return {
        "breakdown": breakdown,
        "left": _LEFT,
        "right": _RIGHT,
        "bottom": _BOTTOM,
        "ticks": [(y(tick), f"{tick:.3g}") for tick in ticks],
        "labels": [(x(hour), str(hour)) for hour in range(0, _HOURS, 3)] if by_hour else labels,
        "xs": xs,
        "bar_width": round(0.7 * width, 1),
        "bars": [round(_TALLEST_BAR * count / max(counts), 1) for count in counts],
        "lines": {name: [y(value) for value in breakdown.values[name]] for name in names},
    }
