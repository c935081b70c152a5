"""Cutting the histories of N events into W windows, each (history, first row, length)."""

import numpy as np
from numpy.typing import NDArray

from .facets import Ints
from .log import Log


def training_windows(log: Log, width: int) -> Ints:
    """[W, 3] windows in which every event but a history's first is a target exactly once.

    They are cut from the end, so the only short window is the one at a history's true start.
    """
    inputs = np.maximum(np.diff(log.offsets) - 1, 0)
    counts = -(-inputs // width)
    sequence = np.repeat(np.arange(len(inputs)), counts)
    from_end = np.repeat(np.cumsum(counts), counts) - 1 - np.arange(counts.sum())
    end = inputs[sequence] - from_end * width
    start = np.maximum(end - width, 0)
    return np.stack([sequence, log.offsets[sequence] + start, end - start], axis=1)


def pair_windows(log: Log) -> Ints:
    """[W, 3] a window of one event for each distinct pair of a history and an item."""
    firsts = (each.row + np.unique(each.log.pairs(), return_index=True)[1] for each in log.blocks())
    rows = np.concatenate(list(firsts))
    return np.stack([log.sequence_at(rows), rows, np.ones_like(rows)], axis=1)


def with_targets(windows: Ints, predicted: NDArray[np.bool_]) -> tuple[Ints, int]:
    """The `windows` that have a target among the `predicted` [N] events, and the targets' count."""
    so_far = np.cumsum(predicted, dtype=np.min_scalar_type(len(predicted)))
    targets = so_far[windows[:, 1] + windows[:, 2]] - so_far[windows[:, 1]]
    return windows[targets > 0], int(targets.sum())


def earlier_equals(values: Ints) -> Ints:
    """For each of `values`, how many equal ones come before it."""
    order, earlier = np.argsort(values, kind="stable"), np.empty_like(values)
    earlier[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return earlier


def query_windows(
    log: Log, sequence: Ints, row: Ints, width: int, *, apart: bool = False
) -> tuple[Ints, Ints, Ints]:
    """Windows that answer Q queries, each of which has seen its history up to before `row`.

    A window starts at a multiple of half its width, so each query sees more than half a window,
    or all there is. The start depends on the query's own history length alone: a held-out event
    and an exported list with the same history get the same input. Equal queries share an answer,
    unless they are kept `apart`, as they must be if their requests differ.

    Returns:
        The windows [W, 3], each query's window [Q], and its position in that window [Q].
    """
    stride = max(width // 2, 1)
    first = log.offsets[sequence]
    start = first + -(-np.maximum(row - first - width, 0) // stride) * stride
    key = start + earlier_equals(row) * len(log.item) if apart else start
    _, query, window = np.unique(key, return_index=True, return_inverse=True)
    lengths = np.zeros_like(query)
    np.maximum.at(lengths, window, row - start)
    return np.stack([sequence[query], start[query], lengths], axis=1), window, row - start - 1
