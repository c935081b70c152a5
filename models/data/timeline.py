"""A log on a device, and the batches that are cut from it there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..core import Domain
from .facets import Ints
from .log import Log
from .visits import Visits

T = TypeVar("T")


class Timeline:
    """The tensors of a `Log`, so that assembling a batch is indexing and nothing else.

    Attributes:
        predicted: The items whose events are training targets. Negatives come from them too.
        warm: If items are held out as cold, the rising numbers of the others. Training must not
            see a cold item, even as a negative.
        request: The `Query.behaviour` that `top_k` asks for. Models do not read it.
    """

    def __init__(
        self,
        log: Log,
        device: torch.device | str = "cpu",
        predicts: Domain = "target",
        request: int = 0,
    ) -> None:
        self.log, self.request = log, request
        self.catalogue = log.catalogue
        self.predicted = log.catalogue.span(predicts)
        self._views: dict[Domain, tuple[Timeline, Ints]] = {}
        self._cache: dict[object, Any] = {}
        self.device = torch.device(device)
        self.user = torch.tensor(log.user, device=device)
        warm = log.warm_items()
        self.warm = None if warm is None else torch.tensor(warm, device=device)
        absent = np.zeros((len(log.user), 0), np.float32)
        content = absent if log.user_content is None else log.user_content
        self.user_content = torch.tensor(content, device=device)
        self.visits = Visits(log, self.device)
        columns = {name: values for name, values in log.columns().items() if name != "part"}
        if log.behaviour is not None:
            goes_on = np.diff(log.sequence, append=-1) == 0
            columns["next_behaviour"] = np.roll(log.behaviour, -1) * goes_on
        self.columns = {name: torch.tensor(a, device=device) for name, a in columns.items()}

    def cached(self, key: object, make: Callable[[], T]) -> T:
        """What a model works out of this timeline once, and keeps for as long as it lives."""
        if key not in self._cache:
            self._cache[key] = make()
        found: T = self._cache[key]
        return found

    def drawable(self) -> Tensor:
        """The rising numbers of the items that may be negatives, on the CPU."""
        warm = self.log.warm_items()
        return torch.arange(self.catalogue.items)[self.predicted if warm is None else warm]

    def is_warm(self, items: Tensor) -> Tensor:
        """Which of `items` training may see."""
        if self.warm is None:
            return torch.ones_like(items, dtype=torch.bool)
        place = torch.searchsorted(self.warm, items.contiguous()).clamp_(max=len(self.warm) - 1)
        return self.warm[place] == items

    def view(self, domain: Domain, row: Ints) -> tuple["Timeline", Ints]:
        """One domain's events alone, and where among them those before each `row` end."""
        if domain not in self._views:
            within = self.log.within(domain)
            if within.all():
                return self, row
            earlier = np.concatenate([[0], np.cumsum(within)])
            own = Timeline(self.log.only(domain), self.device)
            self._views[domain] = own, earlier
        timeline, earlier = self._views[domain]
        return timeline, earlier[row]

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
        request: What is `Query.known` of the request at each slot [B, L, ...], by name, and zero
            at a slot that nobody asks about. A batch of training windows has None.
    """

    timeline: Timeline
    sequence: Tensor
    rows: Tensor
    mask: Tensor
    request: Mapping[str, Tensor] | None = None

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

    @property
    def behaviour(self) -> Tensor:
        """[B, L] each event's set, as bits."""
        return self.timeline.columns["behaviour"][self.rows]

    @property
    def next_behaviour(self) -> Tensor:
        """[B, L] the next event's set, or 0 if none follows. It is only for training."""
        return self.timeline.columns["next_behaviour"][self.rows]


@dataclass(frozen=True)
class Targets:
    """What each slot of a training batch should predict. An encoder never sees these.

    Attributes:
        rows: [B, L] the targets' rows in the training timeline.
        item: [B, L] the positives.
        mask: [B, L] false for padding, and where the next event is in a domain that is only read.
        in_order: Whether the model has seen only the events before them, and not all of training.
    """

    batch: Batch
    rows: Tensor
    item: Tensor
    mask: Tensor
    in_order: bool = True

    @classmethod
    def after(cls, batch: Batch, steps: int = 1) -> "Targets":
        """Each slot's next event. With `steps` 0 it is its own, for a model without order."""
        rows, among = batch.rows + steps, batch.timeline.predicted
        item = batch.timeline.columns["item"][rows]
        mask = batch.mask & (item >= among.start) & (item < among.stop)
        return cls(batch, rows, item, mask, in_order=steps > 0)

    @property
    def among(self) -> slice:
        """The items of the domain that is predicted."""
        return self.batch.timeline.predicted

    @property
    def competitors(self) -> slice | Tensor:
        """An index of the items that a positive competes with: the warm ones of that domain."""
        warm = self.batch.timeline.warm
        return self.among if warm is None else warm

    def numbers(self) -> Tensor:
        """[B·L] each positive's place among the `competitors`, or 0 where it is masked."""
        if (warm := self.batch.timeline.warm) is not None:
            return (torch.searchsorted(warm, self.item) * self.mask).flatten()
        return (self.item.sub(self.among.start) * self.mask).flatten()
