"""DropoutNet (Volkovs, Yu and Poutanen, NeurIPS 2017), and its relatives."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import SettingError, Span, bounded
from ...data import Catalogue, Log, Targets
from ...scoring import Vectors
from ..base import Learner, Matcher, Model, OwnLoss, Users
from .inputs import balanced, item_content
from .side import Side, TowersConfig
from .similarity import ContentSimilarity

Objective = Literal["teacher", "labels", "softmax"]

_HEATER_NEGATIVES = 5
_TRAINING = {"batch_size": 512, "min_steps": 100, "epochs": 15, "patience": 3, "averaging": 0.8}


@dataclass(frozen=True, kw_only=True)
class DropoutNetConfig(TowersConfig):
    """Two towers that reproduce a teacher's scores from its factors, from content, or from both.

    Attributes:
        objective: The squared error against the `teacher`'s scores, or against 0/1 `labels` as in
            Heater; or the `softmax` of each training pair's item among the pool.
        pool: How many uniformly drawn warm items each user is scored against in a step.
        similarity: The weight of the experts' mean squared distance from the teacher's factors.
        likeness: Above 0, the initial weight of `ContentSimilarity`, a further term in the score.
    """

    name = "dropoutnet"
    way = OwnLoss(teacher="wmf")
    training_defaults = _TRAINING | {"learning_rate": 1e-3}
    search_space = {"hidden": [250, 500, 1000], "depth": [0, 1, 2], "dropout": Span(0.1, 0.9)}

    objective: Objective = "teacher"
    pool: int = bounded(1024, 2, 16_384)
    similarity: float = bounded(0.1, 0)
    likeness: float = bounded(0.0, 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.likeness and self.objective == "teacher":
            raise SettingError("likeness needs the objective labels or softmax.")

    def build(self, catalogue: Catalogue) -> Model:
        return DropoutNet(self, catalogue)


@dataclass(frozen=True, kw_only=True)
class DeepMusicConfig(DropoutNetConfig):
    """dropoutnet's towers and loss, fed content alone."""

    name = "deepmusic"
    search_space = {"hidden": [250, 500, 1000], "depth": [0, 1, 2]}

    content_only: bool = True


@dataclass(frozen=True, kw_only=True)
class HeaterConfig(DropoutNetConfig):
    """Heater (Zhu et al., SIGIR 2020): experts predict a missing preference from content."""

    name = "heater"
    training_defaults = _TRAINING

    objective: Objective = "labels"
    pool: int = bounded(512, 2, 16_384)
    experts: int = bounded(5, 0, 64)


@dataclass(frozen=True, kw_only=True)
class DropoutNetPlusConfig(DropoutNetConfig):
    """dropoutnet's towers beside learned content neighbours, trained to rank."""

    name = "dropoutnet-plus"
    training_defaults = _TRAINING

    objective: Objective = "softmax"
    pool: int = bounded(512, 2, 16_384)
    noise: float = bounded(0.2, 0, 0.99)
    likeness: float = bounded(10.0, 0)


class DropoutNet(Matcher, Learner):
    def __init__(self, config: DropoutNetConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.config, self.reads_users = config, catalogue.user_width > 0
        self.content = nn.Buffer(item_content(catalogue), persistent=False)
        self.users = Side(config, catalogue.users, catalogue.user_width)
        self.items = Side(config, catalogue.items, self.content.shape[1])
        alike = config.likeness and catalogue.facets.content
        self.likeness = ContentSimilarity(self.content, config.likeness) if alike else None

    def learn_from(self, teacher: Vectors, train: Log) -> None:
        (users, items), by_number = balanced(teacher, self.config.width), np.argsort(train.user)
        pairs = train.matrix()[by_number]
        self.users.fit(users[by_number], pairs)
        self.items.fit(items, pairs.T.tocsr())
        # The items with training rows.
        self.warm = nn.Buffer(self.popularity.nonzero()[:, 0], persistent=False)
        self.items.tower.scale.fit(self.content[self.warm])
        if train.user_content is not None:
            self.users.tower.scale.fit(torch.tensor(train.user_content))
        if self.likeness:
            self.likeness.fit(pairs)

    def meet(self, log: Log, first_new: int) -> None:
        known = log.user >= 0
        pairs = log.matrix()[known][:, first_new:].T
        total = pairs @ self.users.preference[log.user[known]].cpu().numpy()
        mean = torch.tensor(total / np.maximum(pairs.sum(1), 1)[:, None])
        self.items.preference[first_new:] = mean.to(self.items.preference)

    def user_vectors(self, users: Users) -> Tensor:
        known, guess = users.number.unsqueeze(1) >= 0, users.mean(self.items.preference)
        preference = self.users.preference[users.number].where(known, guess)
        vectors = self.users.vectors(preference, users.content)
        return torch.cat([vectors, self.likeness.of(users)], 1) if self.likeness else vectors

    def item_vectors(self) -> Tensor:
        vectors = self.items.vectors(self.items.preference, self.content)
        return torch.cat([vectors, self.likeness.directions], 1) if self.likeness else vectors

    def own_loss(self, targets: Targets) -> Tensor:
        """Every user is scored against one shared pool of items, so each tower runs once."""
        batch, user, positive = targets.batch, targets.batch.user, targets.item[:, 0]
        item = self.warm[torch.randint(len(self.warm), (self.config.pool,), device=user.device)]
        if self.config.objective != "teacher":
            item = torch.cat([positive, item])
        profile = batch.timeline.user_content[batch.sequence]
        users, kept, user_error = self.users.in_training(user, profile, self.items)
        items, _, item_error = self.items.in_training(item, self.content[item], self.users)
        if self.likeness:
            users = torch.cat([users, self.likeness.without(user, positive) * kept], 1)
            items = torch.cat([items, self.likeness.directions[item]], 1)
        if self.config.objective == "teacher":
            wanted = self.users.factors[user] @ self.items.factors[item].T
            losses = (users @ items.T - wanted).float().square().mean(1)
        else:
            losses = self._ranking_losses(users, *items.split([len(user), self.config.pool]))
        losses = losses + self.config.similarity * (user_error + item_error)
        return (losses * targets.mask[:, 0]).sum()

    def _ranking_losses(self, users: Tensor, positives: Tensor, pool: Tensor) -> Tensor:
        positive, negative = (users * positives).float().sum(1), (users @ pool.T).float()
        if self.config.objective == "labels":
            return (1 - positive).square() + _HEATER_NEGATIVES * negative.square().mean(1)
        return F.softplus(negative.logsumexp(1) - positive)
