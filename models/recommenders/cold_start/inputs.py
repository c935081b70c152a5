"""What the cold-start models read: content, and a teacher's factors."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ...core import Need, bounded
from ...data import Catalogue
from ...scoring import Vectors
from ..base import ClosedForm, ModelConfig, Way

_CLIP = 5.0


@dataclass(frozen=True, kw_only=True)
class ContentConfig(ModelConfig):
    def needs(self) -> set[Need]:
        return {"content"}

    def notes(self, catalogue: Catalogue) -> list[str]:
        if not catalogue.facets.content:
            return ["Items have no content here, so it cannot tell new items apart."]
        return []


@dataclass(frozen=True, kw_only=True)
class StudentConfig(ContentConfig):
    """The settings of a model that learns from another's user and item vectors.

    Attributes:
        width: The teacher's factors are projected to this width. If it suffices, no score changes.
    """

    way: ClassVar[Way] = ClosedForm(teacher="wmf")

    width: int = bounded(200, 1, 2048)


def item_content(catalogue: Catalogue) -> Tensor:
    """[items, features] the items' content. There may be no features."""
    absent = np.zeros((catalogue.items, 0), np.float32)
    return torch.tensor(absent if catalogue.content is None else catalogue.content)


def balanced(teacher: Vectors, width: int) -> tuple[Tensor, Tensor]:
    """The teacher's user and item factors, `width` wide, on the axes of their product's SVD.

    Every teacher then looks alike: both sides have one scale, and the scores a mean square of 1.
    Users' vectors are first scaled to length 1, which changes no ranking. Otherwise a squared error
    would hardly notice the users with few events.
    """
    users, items = (each.cpu().double() for each in teacher)
    users = nn.functional.normalize(users)
    left, right = (torch.linalg.qr(each, mode="r").R for each in (users, items))
    from_left, values, from_right = torch.linalg.svd(left @ right.T, full_matrices=False)
    kept = min(width, int((values > 1e-6 * values[0]).sum()))
    size = values.norm() / (users.any(1).sum() * items.any(1).sum()).sqrt()
    scale = (values[:kept] * size).rsqrt()
    turned = users @ (right.T @ from_right[:kept].T), items @ (left.T @ from_left[:, :kept])
    user, item = (nn.functional.pad(each * scale, (0, width - kept)).float() for each in turned)
    return user, item


class Standardised(nn.Module):
    """Z-scores, clipped to ±5. A row of zeros stands for nothing known, and stays zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # A side without content has nothing to store.
        self.mean = nn.Buffer(torch.zeros(width), persistent=width > 0)
        self.deviation = nn.Buffer(torch.ones(width), persistent=width > 0)

    def fit(self, rows: Tensor) -> "Standardised":
        if len(known := rows[rows.any(1)]) > 1:
            self.mean.copy_(known.mean(0))
            self.deviation.copy_(known.std(0).where(known.std(0) > 1e-6, 1))
        return self

    def forward(self, rows: Tensor) -> Tensor:
        scores = (rows - self.mean).div_(self.deviation).clamp_(-_CLIP, _CLIP)
        return scores.mul_(rows.any(-1, keepdim=True))
