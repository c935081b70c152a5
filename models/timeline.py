"""A log on a device, and the batches that are cut from it there."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .data import Log
from .visits import Visits


class Timeline:
    """The tensors of a `Log`, so that assembling a batch is indexing and nothing else."""

    def __init__(self, log: Log, device: torch.device | str = "cpu") -> None:
        self.log = log
        self.catalogue = log.catalogue
        self.device = torch.device(device)
        self.user = torch.tensor(log.user, device=device)
        self.visits = Visits(log, self.device)
        columns = {"item": log.item, "time": log.time, "hour": log.hour}
        self.columns = {
            name: torch.tensor(values, device=device)
            for name, values in columns.items()
            if values is not None
        }

    def batch(self, windows: Tensor, width: int) -> "Batch":
        """The batch of `windows` [B, 3], each (history, first row, length), padded to `width`."""
        sequence, start, length = windows[:, 0], windows[:, 1:2], windows[:, 2:]
        slots = torch.arange(width, device=self.device)
        rows = start + slots.minimum((length - 1).clamp(min=0))
        return Batch(self, sequence, rows, slots < length)


@dataclass(frozen=True)
class Batch:
    """B windows of L slots. Slot t has seen slots 0 to t, and predicts the event after t.

    Padding comes last and repeats the window's last event, so a causal encoder needs no mask.

    Attributes:
        sequence: [B] the history that each window is cut from.
        rows: [B, L] each slot's row in the timeline.
        mask: [B, L] false for padding.
    """

    timeline: Timeline
    sequence: Tensor
    rows: Tensor
    mask: Tensor

    @property
    def user(self) -> Tensor:
        """[B], -1 for someone who was not in training."""
        return self.timeline.user[self.sequence]

    @property
    def item(self) -> Tensor:
        """[B, L]."""
        return self.timeline.columns["item"][self.rows]

    @property
    def time(self) -> Tensor:
        """[B, L] seconds since 1970, as integers: subtract before converting to float."""
        return self.timeline.columns["time"][self.rows]

    @property
    def hour(self) -> Tensor:
        """[B, L] the local hour of the week, from 0 to 167."""
        return self.timeline.columns["hour"][self.rows]


@dataclass(frozen=True)
class Targets:
    """What each slot of a training batch should predict. An encoder never sees these.

    Attributes:
        rows: [B, L] the targets' rows in the training timeline.
        item: [B, L] the positives.
    """

    batch: Batch
    rows: Tensor
    item: Tensor

    @classmethod
    def after(cls, batch: Batch) -> "Targets":
        rows = batch.rows + 1
        return cls(batch, rows, batch.timeline.columns["item"][rows])

    @property
    def mask(self) -> Tensor:
        """[B, L] false for padding."""
        return self.batch.mask
