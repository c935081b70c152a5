"""The cold-start baseline: what looks like the user's items, and what look-alike users had."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...data import Catalogue, Log
from ..base import Matcher, Model, Users
from .inputs import ContentConfig, item_content


@dataclass(frozen=True, kw_only=True)
class ContentKNNConfig(ContentConfig):
    """An item's mean cosine with the user's items, by content.

    Where that says nothing, each training user votes for their items with their cosine to the user.
    """

    name = "content-knn"
    baseline = True

    def build(self, catalogue: Catalogue) -> Model:
        return ContentKNN(catalogue)


class ContentKNN(Matcher):
    directions: Tensor  # [V, C]
    votes: Tensor  # [V, the users' C]

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.reads_users = catalogue.user_width > 0
        self.register_buffer("directions", F.normalize(item_content(catalogue)), persistent=False)
        votes = torch.zeros(catalogue.items, catalogue.user_width)
        self.register_buffer("votes", votes, persistent=self.reads_users)

    def fit(self, train: Log) -> None:
        super().fit(train)
        if train.user_content is not None:
            directions = F.normalize(torch.tensor(train.user_content)).numpy()
            self.votes.copy_(torch.tensor(train.matrix().T @ directions))

    def user_vectors(self, users: Users) -> Tensor:
        taste = users.mean(self.directions)
        return torch.cat([taste, F.normalize(users.content) * ~taste.any(1, keepdim=True)], 1)

    def item_vectors(self) -> Tensor:
        return torch.cat([self.directions, self.votes], 1)
