"""Weighted matrix factorisation (Hu, Koren and Volinsky, ICDM 2008)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ...core import Around, bounded, require_size
from ...data import Catalogue, Log
from ..base import Matcher, Model, ModelConfig, Users

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, kw_only=True)
class WMFConfig(ModelConfig):
    """Factors of width D that fit the matrix R of users' items, by alternating least squares.

    It minimises Σ (1 + alpha·R)(R − U·V)² + penalty·(‖U‖² + ‖V‖²), with R of 0 and 1. A user's
    vector is solved for from their items at each request, so a new user has one too.
    """

    name = "wmf"
    has_vectors = True
    search_space = {"width": [16, 64, 128, 200], "alpha": Around(10), "penalty": Around(30)}

    width: int = bounded(200, 1, 2048)
    alpha: float = bounded(10.0, 0)
    penalty: float = bounded(1.0, 1e-3)
    sweeps: int = bounded(10, 1, 1000)

    def build(self, catalogue: Catalogue) -> Model:
        return WMF(self, catalogue)


class WMF(Matcher):
    def __init__(self, config: WMFConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.config, rows = config, max(catalogue.items, catalogue.users)
        require_size("wmf", rows, config.width, "Lower model.width.")
        self.factors = nn.Buffer(torch.zeros(catalogue.items, config.width))
        self.whitener = nn.Buffer(torch.zeros(config.width, config.width))

    def fit(self, train: Log) -> None:
        super().fit(train)
        by_user = train.matrix()
        sides = [
            (torch.tensor(each.indices).long(), torch.tensor(np.diff(each.indptr)).long())
            for each in (by_user, by_user.T.tocsr())
        ]
        factors = torch.randn_like(self.factors) * 0.01 * (self.popularity > 0).unsqueeze(1)
        for partners, counts in sides * self.config.sweeps:
            whitener = whitening(factors, self.config.penalty)
            factors = solve(factors, whitener, partners, counts, self.config.alpha)
        self.factors.copy_(factors)
        self.whitener.copy_(whitening(factors, self.config.penalty))

    def user_vectors(self, users: Users) -> Tensor:
        return solve(self.factors, self.whitener, *users.items(), self.config.alpha)

    def item_vectors(self) -> Tensor:
        return self.factors


def whitening(fixed: Tensor, penalty: float) -> Tensor:
    """The W [D, D] with W Wᵀ = (FᵀF + penalty·I)⁻¹, for the factors F that are `fixed` [M, D]."""
    identity = torch.eye(fixed.shape[1], dtype=torch.float64)
    lower = torch.linalg.cholesky(fixed.double().T @ fixed.double() + penalty * identity)
    inverse: Tensor = torch.linalg.solve_triangular(lower, identity, upper=False)
    return inverse.T.float().contiguous()


def solve(
    fixed: Tensor, whitener: Tensor, partners: Tensor, counts: Tensor, alpha: float
) -> Tensor:
    """[Q, D] the best vectors of Q users or items, given the other side's `fixed` factors.

    `partners` are the rows of `fixed` that each one has, end to end, and `counts` says how many.
    Those with similar counts are solved together. One without partners gets zero.
    """
    width, starts = fixed.shape[1], counts.cumsum(0) - counts
    solved, sizes = fixed.new_zeros(len(counts), width), (counts.log2() * 2).ceil()
    for size in sizes[counts > 0].unique():
        alike = (sizes == size).nonzero()[:, 0]
        steps = torch.arange(int(counts[alike].max()), device=fixed.device)
        for block in alike.split(max(_BLOCK_CELLS // (len(steps) * width), 1)):
            real = steps < counts[block, None]
            rows = fixed[partners[(starts[block, None] + steps) * real]] * real.unsqueeze(-1)
            solved[block] = _whitened_solve(rows @ whitener, alpha)
    return (1 + alpha) * solved @ whitener.T


def _whitened_solve(rows: Tensor, alpha: float) -> Tensor:
    """(I + α SᵀS)⁻¹ Sᵀ1 for `rows` S [Q, n, D]. It equals Sᵀ(I + α SSᵀ)⁻¹ 1, which is n × n."""
    few = rows.shape[1] < rows.shape[2]
    system = alpha * (rows @ rows.mT if few else rows.mT @ rows)
    system.diagonal(dim1=1, dim2=2).add_(1)
    right = torch.ones_like(rows[..., :1]) if few else rows.sum(1).unsqueeze(-1)
    answer = torch.cholesky_solve(right, torch.linalg.cholesky(system))
    return (rows.mT @ answer if few else answer)[..., 0]
