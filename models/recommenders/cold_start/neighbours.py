"""The cold-start baseline: items like the user's own, or the items of similar users."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data import Catalogue, Log
from ..base import Matcher, Model, Users
from .inputs import ContentConfig, item_content


@dataclass(frozen=True, kw_only=True)
class ContentKNNConfig(ContentConfig):
    """An item's mean cosine with the user's items, by content.

    For a user with no such items, training users vote for their items, weighted by their cosine.
    """

    name = "content-knn"
    baseline = True

    def build(self, catalogue: Catalogue) -> Model:
        return ContentKNN(catalogue)


class ContentKNN(Matcher):
    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.reads_users = catalogue.user_width > 0
        self.directions = nn.Buffer(F.normalize(item_content(catalogue)), persistent=False)
        votes = torch.zeros(catalogue.items, catalogue.user_width)
        self.votes = nn.Buffer(votes, persistent=self.reads_users)

    def fit(self, train: Log) -> None:
        super().fit(train)
        if train.user_content is not None:
            directions = F.normalize(torch.tensor(train.user_content)).numpy()
            self.votes.copy_(torch.tensor(train.matrix().T @ directions))

    def user_vectors(self, users: Users) -> Tensor:
        profile = users.mean(self.directions)
        return torch.cat([profile, F.normalize(users.content) * ~profile.any(1, keepdim=True)], 1)

    def item_vectors(self) -> Tensor:
        return torch.cat([self.directions, self.votes], 1)
