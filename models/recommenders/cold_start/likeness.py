"""A learned form of content neighbours, to add to the towers' score."""

import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor, nn

from ..base import Users

# Adam moves every weight by about the same step, and these few have further to go than the towers'.
_GAIN = 5.0


class Likeness(nn.Module):
    """The cosine between an item's content and the sum of the user's items', each feature weighted.

    Attributes:
        directions: [V, C] each item's content at length 1.
        sums: [U, C] those of each user's training items, summed. It is for training.
    """

    directions: Tensor
    sums: Tensor

    def __init__(self, content: Tensor, weight: float) -> None:
        super().__init__()
        self.weight, self.log_weights = weight, nn.Parameter(torch.zeros(content.shape[1]))
        self.register_buffer("directions", F.normalize(content), persistent=False)

    def fit(self, pairs: csr_array) -> None:
        sums = torch.tensor(pairs @ self.directions.numpy())
        self.register_buffer("sums", sums, persistent=False)

    def of(self, users: Users) -> Tensor:
        """[Q, C] their vectors. An item's is its row of `directions`."""
        return self._weighted(users.mean(self.directions))

    def without(self, user: Tensor, item: Tensor) -> Tensor:
        """[Q, C] each `user`'s vector without their `item`, as a held-out item would find it."""
        return self._weighted(self.sums[user] - self.directions[item])

    def _weighted(self, tastes: Tensor) -> Tensor:
        return F.normalize(tastes, eps=1e-4) * self.weight * (_GAIN * self.log_weights).exp()
