"""A learned content similarity between a user and an item, to add to the towers' score."""

import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor, nn

from ..base import Users

# Adam moves every weight by about the same step, and these few have further to go than the towers'.
_GAIN = 5.0


class ContentSimilarity(nn.Module):
    """The cosine of an item's content with the sum of the user's items', with weighted features."""

    def __init__(self, content: Tensor, weight: float) -> None:
        super().__init__()
        self.weight, self.log_weights = weight, nn.Parameter(torch.zeros(content.shape[1]))
        self.directions = nn.Buffer(F.normalize(content), persistent=False)  # content at length 1

    def fit(self, pairs: csr_array) -> None:
        sums = torch.tensor(pairs @ self.directions.numpy())
        self.sums = nn.Buffer(sums, persistent=False)  # over each user's training items

    def of(self, users: Users) -> Tensor:
        """The vectors of `users`. An item's vector is its row of `directions`."""
        return self._weighted(users.mean(self.directions))

    def without(self, user: Tensor, item: Tensor) -> Tensor:
        """Each `user`'s vector without their `item`, as it would be if that item were held out."""
        return self._weighted(self.sums[user] - self.directions[item])

    def _weighted(self, profiles: Tensor) -> Tensor:
        return F.normalize(profiles, eps=1e-4) * self.weight * (_GAIN * self.log_weights).exp()
