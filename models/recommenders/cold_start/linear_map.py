"""The simplest student: ridge regression from content to the teacher's factors."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...core import Around, bounded
from ...data import Catalogue, Log
from ...scoring import Vectors
from ..base import Matcher, Model, Users
from .inputs import Standardised, StudentConfig, balanced, item_content


@dataclass(frozen=True, kw_only=True)
class LinearMapConfig(StudentConfig):
    """The teacher's factors, and a linear map from content for users and items that have none.

    Attributes:
        ridge: The penalty on the map, for each row that it is fitted on.
    """

    name = "linear-map"
    search_space = {"ridge": Around(100)}

    ridge: float = bounded(0.1, 1e-6)

    def build(self, catalogue: Catalogue) -> Model:
        return LinearMap(self, catalogue)


class LinearMap(Matcher):
    def __init__(self, config: LinearMapConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.config, self.reads_users = config, catalogue.user_width > 0
        self.content = nn.Buffer(item_content(catalogue), persistent=False)
        self.users = nn.Buffer(torch.zeros(catalogue.users, config.width))
        self.items = nn.Buffer(torch.zeros(catalogue.items, config.width))
        self.user_map = _Ridge(catalogue.user_width, config.width)
        self.item_map = _Ridge(self.content.shape[1], config.width)

    def learn_from(self, teacher: Vectors, train: Log) -> None:
        users, items = balanced(teacher, self.config.width)
        self.users[train.user], self.items[:] = users, items
        self.item_map.fit(self.content, items, self.config.ridge)
        if train.user_content is not None:
            self.user_map.fit(torch.tensor(train.user_content), users, self.config.ridge)

    def user_vectors(self, users: Users) -> Tensor:
        mean = users.mean(self.items)
        newcomer = mean.where(mean.any(1, keepdim=True), self.user_map(users.content))
        return self.users[users.number].where(users.number.unsqueeze(1) >= 0, newcomer)

    def item_vectors(self) -> Tensor:
        return self.items.where(self.items.any(1, keepdim=True), self.item_map(self.content))


class _Ridge(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.scale = Standardised(inputs)
        self.weight = nn.Buffer(torch.zeros(inputs, outputs), persistent=inputs > 0)
        self.bias = nn.Buffer(torch.zeros(outputs))

    def fit(self, content: Tensor, factors: Tensor, ridge: float) -> None:
        content, factors = content[factors.any(1)], factors[factors.any(1)]
        x = self.scale.fit(content)(content).double()
        system = x.T @ x + ridge * len(x) * torch.eye(x.shape[1])
        self.bias.copy_(factors.mean(0))
        self.weight.copy_(torch.linalg.solve(system, x.T @ (factors - self.bias).double()))

    def forward(self, content: Tensor) -> Tensor:
        return torch.addmm(self.bias, self.scale(content), self.weight)
