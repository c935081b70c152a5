"""The scores of `habit`: one formula for the user's own items, and another for all the rest.

Shapes: B windows, each of L slots (a slot holds one event), V items, K candidates, E (slot, visited
item) cells.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .....data import EARTH_RADIUS_KM, Batch
from .....kernels import Cells, add_weighted
from .....scoring import Scorer, per_slot

# The scales, in km, of the distances from the last place and of those from the favourite one.
REACHES = ((0.02, 1.0), (0.5,))


def log_distances(anchors: Tensor, places: Tensor) -> list[Tensor]:
    """ln(1 + (chord / reach)²) from unit vectors `anchors` [3, 2, ...] to `places` [3, ...]."""
    columns, one = [], places.new_ones(())
    for anchor, reaches in zip(anchors.unbind(1), REACHES, strict=True):
        squares = (anchor[0] - places[0]).square_()
        step = torch.empty_like(squares)
        for axis in (1, 2):
            torch.sub(anchor[axis], places[axis], out=step)
            squares.addcmul_(step, step)
        scales = ((EARTH_RADIUS_KM / km) ** 2 for km in reaches)
        columns += [torch.add(one, squares, alpha=scale).log_() for scale in scales]
    return columns


@dataclass(frozen=True)
class WithCategories(Scorer):
    """An item's score by `items`, plus that of its `category` [V] by `categories`."""

    items: Scorer
    categories: Scorer
    category: Tensor

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.among(slots, slice(None))

    def among(self, slots: Tensor, items: slice) -> Tensor:
        kinds = self.categories.catalogue(slots).index_select(1, self.category[items])
        return self.items.among(slots, items).add_(kinds)

    def candidates(self, items: Tensor) -> Tensor:
        return self.items.candidates(items) + self.categories.candidates(self.category[items])

    def shared(self, items: Tensor) -> Tensor:
        return self.items.shared(items) + self.categories.shared(self.category[items])

    def pool(self, items: Tensor) -> Tensor:
        return self.items.pool(items) + self.categories.pool(self.category[items])


@dataclass(frozen=True)
class HabitScorer(Scorer):
    """An unvisited item scores the `dot` product, plus weighted terms for popularity and distance.

    Attributes:
        weights: [B, L, ·] each slot's weights of `log_visitors` [V] and of the `log_distances`.
        places: [3, V] unit vectors.
        anchors: [3, 2, B, L] the unit vectors of each slot's last item, and of its favourite.
        visited: Scores visited items, from their slots, (history, item) pairs and numbers [E].
        blend: The share of its score as an unvisited item that a visited item also gets.
    """

    dot: Scorer
    batch: Batch
    weights: Tensor
    log_visitors: Tensor
    places: Tensor | None
    anchors: Tensor | None
    visited: Callable[[Tensor, Tensor, Tensor], Tensor] | None
    blend: float

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.among(slots, slice(0, len(self.log_visitors)))

    def among(self, slots: Tensor, items: slice) -> Tensor:
        anchors = None if self.anchors is None else self.anchors.flatten(2)[:, :, slots]
        weights = self.weights.flatten(0, 1)[slots]
        scores = self._as_unvisited(self.dot.among(slots, items), weights, anchors, items)
        if self.visited is None:
            return scores
        query, pair, item = self.batch.timeline.visits.pairs(*self.batch.histories(slots), items)
        cells = query, item - items.start
        returns = self.visited(slots[query], pair, item)
        return scores.index_put_(cells, returns + self.blend * scores[cells])

    def candidates(self, items: Tensor) -> Tensor:
        return self._complete(self.dot.candidates(items), items)

    def shared(self, items: Tensor) -> Tensor:
        return self._complete(self.dot.shared(items), items.unsqueeze(1))

    def pool(self, items: Tensor) -> Tensor:
        return self._complete(self.dot.pool(items), items)

    def _as_unvisited(
        self, dots: Tensor, weights: Tensor, anchors: Tensor | None, items: Tensor | slice
    ) -> Tensor:
        """Add to `dots` [..., K] the terms that every item has, seen from `anchors` [3, 2, ...]."""
        columns = [self.log_visitors[items]]
        if self.places is not None and anchors is not None:
            columns += log_distances(anchors.unsqueeze(-1), self.places[:, items])
        return add_weighted(dots.float(), weights, columns)

    def _complete(self, dots: Tensor, items: Tensor) -> Tensor:
        """Final scores of `items`: for each slot [B, L, K], window [B, 1, K] or pool [G, K]."""
        batch, (_, length, count) = self.batch, dots.shape
        scores = self._as_unvisited(dots, self.weights, self.anchors, per_slot(items, length))
        if self.visited is None:
            return scores
        pair, first = batch.timeline.visits.find(batch.sequence[:, None, None], items)
        visited = per_slot(first, length).mT <= batch.rows.where(batch.mask, -1).unsqueeze(1)
        # An item's slots are adjacent, so that its binary searches stay in the cache.
        cells = Cells.of(visited, "habit")
        window, place, step = cells.axes
        slot, rows = step.add(window, alpha=length), pair.shape[1]
        source = place.add(window if rows == 1 else window * rows + step % rows, alpha=count)
        pair, item = (t.expand_as(pair).flatten().index_select(0, source) for t in (pair, items))
        returns, cell = self.visited(slot, pair, item), place.add(slot, alpha=count)
        if self.blend:
            returns = returns + self.blend * scores.flatten().index_select(0, cell)
        return cells.scatter(scores.flatten(), cell, returns).view_as(dots)
