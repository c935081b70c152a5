"""A log on a device, and the batches that are cut from it there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..core import Domain
from .facets import Ints, required
from .log import Log
from .mapped import Arrays, as_tensor, concatenated
from .visits import Visits

T = TypeVar("T")


class Timeline:
    """A `Log` as tensors on a device, from which batches are cut by indexing alone.

    `top_k` and `Query` take one, which must be on the model's device. A sampler is built from the
    timeline of the training events.

    Args:
        log: The events.
        device: Where the tensors are kept.
        predicts: With two domains, whose events are training targets: those of the `target`, the
            `source` or `both`.
        request: The `Query.behaviour` that `top_k` asks for. Models do not read it.

    Attributes:
        log: The log that it was made from.
        catalogue: That log's `Catalogue`.
        starts: [S] the first row of each of the S histories.
        predicted: The range of items whose events are training targets, and which are negatives.
        warm: If some items are held out as cold, the sorted numbers of the others. Training must
            not see a cold item, even as a negative.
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
        self._cache: dict[object, Any] = {}
        self.device = torch.device(device)
        self.user = torch.tensor(log.user, device=device)
        self.starts = torch.tensor(log.offsets[:-1], device=device)
        warm = log.warm_items()
        self.warm = None if warm is None else torch.tensor(warm, device=device)
        absent = np.zeros((len(log.user), 0), np.float32)
        content = absent if log.user_content is None else log.user_content
        self.user_content = torch.tensor(content, device=device)
        self.visits = Visits(log, self.device)
        columns = {name: values for name, values in log.columns().items() if name != "part"}
        if log.behaviour is not None:
            columns |= concatenated(_next_behaviours(each.log) for each in log.blocks())
        self.columns = {name: as_tensor(values, self.device) for name, values in columns.items()}

    def cached(self, key: object, make: Callable[[], T]) -> T:
        """The result of `make`, which is computed once for each `key` and then kept."""
        if key not in self._cache:
            self._cache[key] = make()
        found: T = self._cache[key]
        return found

    def drawable(self) -> Tensor:
        """The sorted numbers of the items that may be negatives, on the CPU."""
        warm = self.log.warm_items()
        return torch.arange(self.catalogue.items)[self.predicted if warm is None else warm]

    def is_warm(self, items: Tensor) -> Tensor:
        """Which of `items` training may see."""
        if self.warm is None:
            return torch.ones_like(items, dtype=torch.bool)
        place = torch.searchsorted(self.warm, items.contiguous()).clamp_(max=len(self.warm) - 1)
        return self.warm[place] == items

    def view(self, domain: Domain, row: Ints) -> tuple["Timeline", Ints]:
        """The timeline of one domain's events, and where in it the events before each `row` end."""

        def restricted() -> tuple[Timeline, Ints] | None:
            if (within := self.log.within(domain)).all():
                return None
            return Timeline(self.log.only(domain), self.device), np.append(0, np.cumsum(within))

        if (found := self.cached(domain, restricted)) is None:
            return self, row
        timeline, earlier = found
        return timeline, earlier[row]

    def batch(self, windows: Tensor, width: int) -> "Batch":
        """The batch of `windows` [B, 3], each (history, first row, length), padded to `width`."""
        sequence, start, length = windows[:, 0], windows[:, 1:2], windows[:, 2:]
        slots = torch.arange(width, device=self.device)
        rows = start + slots.minimum((length - 1).clamp(min=0))
        return Batch(self, sequence, rows, slots < length)


def _next_behaviours(log: Log) -> Arrays:
    goes_on = np.diff(log.sequence, append=-1) == 0
    return {"next_behaviour": np.roll(required(log.behaviour), -1) * goes_on}


@dataclass(frozen=True)
class Batch:
    """A model's input: B windows of L slots each.

    A window is a run of consecutive events of one user, and a slot is a position in it that holds
    one event. The model's output at slot t has seen slots 0 to t, and predicts the event after t.
    Padding comes last and repeats the window's last event, so a causal encoder needs no mask.

    Attributes:
        timeline: The events that the windows are cut from.
        sequence: [B] the index of the history that each window is cut from.
        rows: [B, L] each slot's row in the timeline.
        mask: [B, L] false for padding.
        request: The context of the requests, under whichever of the keys `behaviour`, `time` and
            `position` the `Query` has. Each is [B, L, ...], and zero at a slot that no query asks
            about. In training it is None, or holds only `time`.
        hidden: [B, L] for a masked-item model such as BERT4Rec, the slots whose items it must not
            read. Its output at such a slot has seen all the others, and predicts that slot's item.
    """

    timeline: Timeline
    sequence: Tensor
    rows: Tensor
    mask: Tensor
    request: Mapping[str, Tensor] | None = None
    hidden: Tensor | None = None

    @property
    def user(self) -> Tensor:
        """[B] each window's user, or -1 for someone who was not in training."""
        return self.timeline.user[self.sequence]

    @property
    def item(self) -> Tensor:
        """[B, L] each event's item."""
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
    def request_time(self) -> Tensor | None:
        """[B, L] when each slot's request is made, if that is told. It never precedes the event."""
        told = self.request.get("time") if self.request else None
        return (
            None if told is None or "time" not in self.timeline.columns else told.maximum(self.time)
        )

    def request_position(self, slots: Tensor) -> Tensor | None:
        """[Q, 2] where the requests at `slots` are made, if that is told."""
        told = self.request.get("position") if self.request else None
        return None if told is None else told.flatten(0, 1)[slots]

    @property
    def behaviour(self) -> Tensor:
        """[B, L] each event's set of behaviours, as a bit mask: bit k stands for behaviour k."""
        return self.timeline.columns["behaviour"][self.rows]

    @property
    def next_behaviour(self) -> Tensor:
        """[B, L] the next event's behaviours, or 0 if none follows. Only training may read it."""
        return self.timeline.columns["next_behaviour"][self.rows]

    def asked_before_next(self, lead_minutes: int) -> "Batch":
        """This training batch, with a request `lead_minutes` before each slot's next event."""
        times = self.timeline.columns["time"]
        following = times[(self.rows + 1).clamp_(max=len(times) - 1)]
        return replace(self, request={"time": following - 60 * lead_minutes})

    def histories(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The history of each of `slots` [Q], numbered b·L + t, and its first unseen row."""
        return self.sequence[slots // self.rows.shape[1]], self.rows.flatten()[slots] + 1


@dataclass(frozen=True)
class Targets:
    """The labels of a training batch: the positive item at each of the L slots of its B windows.

    Samplers and losses receive them. A model's `encode` never does.

    Attributes:
        batch: The model's input.
        rows: [B, L] the targets' rows in the training timeline.
        item: [B, L] the positive items.
        mask: [B, L] true at the slots that count in the loss. It is false for padding, and where
            the next event is in a domain that is only read.
        in_order: True for a sequential model. False for a model without order, which learns from
            user–item pairs and has seen all of the training events.
    """

    batch: Batch
    rows: Tensor
    item: Tensor
    mask: Tensor
    in_order: bool = True

    @classmethod
    def after(cls, batch: Batch, steps: int = 1) -> "Targets":
        """Each slot's next event. With `steps` 0, for a model without order, its current one."""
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
        """[B·L] each positive's index among the `competitors`, or 0 where it is masked."""
        if (warm := self.batch.timeline.warm) is not None:
            return (torch.searchsorted(warm, self.item) * self.mask).flatten()
        return (self.item.sub(self.among.start) * self.mask).flatten()
