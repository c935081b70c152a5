"""Beginning a training from the weights of a model that was trained on another catalogue."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..data import Catalogue, Ints
from ..kernels import choose_device, seeded
from ..recommenders import Model
from .recipe import Recipe

# Two small catalogues, as (items, users, categories). How much longer an axis of a parameter is
# for the second than for the first tells what that axis runs over. A graph's nodes are its users
# and then its items.
_PROBES = (200, 20, 5), (201, 22, 9)
_RUNS_OVER = {1: ("items",), 2: ("users",), 3: ("users", "items"), 4: ("categories",)}


@dataclass(frozen=True)
class WarmStart:
    """A trained `model`, and for each of today's items, users and categories its number there.

    The number of one that the model did not know is -1.
    """

    model: Model
    items: Ints
    users: Ints
    categories: Ints

    @classmethod
    def within(cls, model: Model, users: Ints) -> Self:
        """For the model's own items, when only the users are numbered anew."""
        catalogue = model.catalogue
        return cls(model, np.arange(catalogue.items), users, np.arange(_categories(catalogue)))

    @staticmethod
    def shortened(recipe: Recipe) -> Recipe:
        """The recipe for a warm start: a quarter of its epochs, if it does not stop by itself."""
        if (training := recipe.training).patience:
            return recipe
        return replace(recipe, training=replace(training, epochs=max(training.epochs // 4, 1)))

    @torch.no_grad()
    def fill(self, model: Model, recipe: Recipe) -> None:
        """Copy the parameters into `model`, which `recipe` has built for today's catalogue.

        Buffers stay as they are, since `fit` takes them from today's rows. So does any parameter
        that has changed its shape in some other way.
        """
        earlier = dict(self.model.named_parameters())
        small, large = (_shapes(recipe, model.catalogue, *sizes) for sizes in _PROBES)
        for name, parameter in model.named_parameters():
            if name not in earlier or name not in small:
                continue
            values = earlier[name].cpu()
            for axis, (a, b) in enumerate(zip(small[name], large[name], strict=True)):
                if b - a in _RUNS_OVER:
                    numbers = self._numbers(b - a, values.shape[axis])
                    values = _rows(values, axis, numbers[: parameter.shape[axis]])
            if values.shape == parameter.shape:
                parameter.copy_(values)

    def _numbers(self, growth: int, length: int) -> Ints:
        """For each of today's rows of a table, its row among the earlier table's `length`."""
        catalogue, first, parts = self.model.catalogue, 0, []
        sizes = {"items": catalogue.items, "users": catalogue.users}
        sizes["categories"] = _categories(catalogue)
        for kind in _RUNS_OVER[growth]:
            numbers = getattr(self, kind)
            parts.append(np.where(numbers < 0, -1, numbers + first))
            first += sizes[kind]
        rows = np.concatenate([*parts, np.arange(first, length)])  # such as a last row for padding
        return np.where(rows < length, rows, -1)


def _categories(catalogue: Catalogue) -> int:
    return 0 if catalogue.category is None else int(catalogue.category.max()) + 1


def _rows(earlier: Tensor, axis: int, numbers: Ints) -> Tensor:
    """The rows `numbers` of `earlier` along `axis`.

    A new row, -1, is drawn with the mean and the spread of the old ones. Rows that all began at the
    mean would need many epochs to be told apart.
    """
    table, index = earlier.movedim(axis, 0), torch.tensor(numbers)
    rows, is_new = table[index.clamp(min=0)], index < 0
    rows[is_new] = table.mean(0) + table.std(0, correction=0) * torch.randn_like(rows[is_new])
    return rows.movedim(0, axis)


def _shapes(
    recipe: Recipe, like: Catalogue, items: int, users: int, categories: int
) -> dict[str, torch.Size]:
    """The shapes of the recipe's parameters on a made-up catalogue with the facets of `like`."""
    random = np.random.default_rng(0)
    catalogue = replace(
        like,
        items=items,
        users=users,
        coordinates=None if like.coordinates is None else random.random((items, 2)),
        category=None if like.category is None else np.arange(items) % categories,
        content=None if like.content is None else like.content[np.arange(items) % like.items],
        source_items=min(like.source_items, 1),
    )
    with seeded(choose_device("cpu"), 0):
        return {name: each.shape for name, each in recipe.build(catalogue).named_parameters()}
