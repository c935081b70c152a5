"""One side of DropoutNet, its users or its items: their preferences, and how training hides them.

A preference is a teacher's factors as z-scores. A user's partners are their training items, and an
item's partners are its users. Shapes: Q users or items, D the width of a vector.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor, nn

from ...core import bounded, require_size
from .inputs import Standardised, StudentConfig
from .tower import Tower

_FEW = 5  # the most partners that a mean is made of in training


@dataclass(frozen=True, kw_only=True)
class TowersConfig(StudentConfig):
    """The settings of both sides.

    Attributes:
        hidden: The width of each hidden layer, of which there are `depth`.
        dropout: The chance that a whole preference is blanked in training, on a side with content.
        transform: The chance that a preference is replaced by the mean of a few partners'.
        content_only: On a side with content, preferences are never read, as in DeepMusic.
        experts: Above 0, Heater's mixture maps content to a preference. See `Tower`.
        noise: Ordinary dropout on the content's single features.
    """

    hidden: int = bounded(500, 1, 8192)
    depth: int = bounded(1, 0, 8)
    dropout: float = bounded(0.5, 0, 1)
    transform: float = bounded(0.25, 0, 1)
    content_only: bool = False
    experts: int = bounded(0, 0, 64)
    noise: float = bounded(0.0, 0, 0.99)


class Encoded(NamedTuple):
    """`vectors` [Q, D], which preferences were `kept` [Q, 1], and the experts' mean `error`."""

    vectors: Tensor
    kept: Tensor
    error: Tensor | float


class Side(nn.Module):
    """The users or the items."""

    def __init__(self, config: TowersConfig, rows: int, features: int) -> None:
        super().__init__()
        require_size(config.name, rows, max(config.width, config.hidden), "Lower model.hidden.")
        self.transform, self.blind = config.transform, config.content_only and features > 0
        self.dropout = config.dropout if features else 0.0
        hidden = [config.hidden] * config.depth
        self.tower = Tower(config.width, features, hidden, config.experts, config.noise)
        self.preference = nn.Buffer(torch.zeros(rows, config.width))  # zero if the teacher has none

    def fit(self, factors: Tensor, pairs: csr_array) -> None:
        self.preference.copy_(Standardised(factors.shape[1]).fit(factors)(factors))
        self.factors = nn.Buffer(factors, persistent=False)
        self.partners = nn.Buffer(torch.tensor(pairs.indices).long(), persistent=False)
        self.offsets = nn.Buffer(torch.tensor(pairs.indptr).long(), persistent=False)

    def vectors(self, preference: Tensor, content: Tensor) -> Tensor:
        return self.tower(preference * (not self.blind), content)[0]  # type: ignore[no-any-return]

    def in_training(self, index: Tensor, content: Tensor, other: "Side") -> Encoded:
        """Encode the rows `index` [Q], each from its preference, its partners' mean, or a blank."""
        actual, chance = self.preference[index], torch.rand(2, len(index), 1, device=index.device)
        given = actual.where(chance[0] >= self.transform, self._mean_of_few(index, other))
        kept = (chance[1] >= self.dropout) & (not self.blind)
        vectors, guess = self.tower(given * kept, content)
        return Encoded(vectors, kept, 0.0 if guess is None else F.mse_loss(guess.float(), actual))

    def _mean_of_few(self, index: Tensor, other: "Side") -> Tensor:
        """The mean preference of 1 to 5 of each row's partners, which is all that a new one has."""
        start, stop = self.offsets[index, None], self.offsets[index + 1, None]
        shape, device = (len(index), _FEW), index.device
        drawn = self.partners[start + torch.randint(2**40, shape, device=device) % (stop - start)]
        count = torch.randint(1, _FEW + 1, (len(index), 1), device=device)
        shares = (torch.arange(_FEW, device=device) < count) / count
        return F.embedding_bag(drawn, other.preference, mode="sum", per_sample_weights=shares)
