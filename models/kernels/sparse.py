"""Sparse matrices over a graph's N nodes. The plain version of a product is `dense @ x`."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor, nn


class Sparse(nn.Module):
    """A square matrix of E entries, row by row. It is made from training rows, and not stored."""

    def __init__(self, matrix: csr_array) -> None:
        super().__init__()
        matrix.sort_indices()
        nodes = np.arange(matrix.shape[0])
        rows = np.repeat(nodes, np.diff(matrix.indptr))
        by_column = np.argsort(matrix.indices, kind="stable")
        self.rows, self.columns = _index(rows), _index(matrix.indices)  # [E]
        self.starts = _index(matrix.indptr[:-1])  # [N] each row's first entry
        # The entries in the order of the transpose, their rows, and each column's first entry.
        self.by_column, self.rows_by_column = _index(by_column), _index(rows[by_column])
        self.column_starts = _index(np.searchsorted(matrix.indices[by_column], nodes))
        self.values = nn.Buffer(torch.tensor(matrix.data).float(), persistent=False)

    def forward(self, x: Tensor, values: Tensor | None = None) -> Tensor:
        """[N, D] this matrix times `x` [N, D]. `values` [E] replace its entries, if given."""
        x, values = x.to(self.values.dtype), self.values if values is None else values
        sums = _weighted_sums(x, self.columns, self.starts, values)
        return _Transposing.apply(sums, x, values.detach(), self)  # type: ignore[no-untyped-call, no-any-return]

    def row_sums(self, values: Tensor) -> Tensor:
        """[N] the sum of `values` [E] over each row's entries."""
        return values.new_zeros(len(self.starts)).index_add_(0, self.rows, values)


class _Transposing(torch.autograd.Function):
    """Passes on a `product` Y = A X, and gives X the gradient Aᵀ ∂Y.

    `embedding_bag` gives the entries their gradient. For X's it would sort them in every step.
    """

    @staticmethod
    def forward(ctx: Any, product: Tensor, x: Tensor, values: Tensor, matrix: Sparse) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(values)
        return product

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        matrix, grad = ctx.matrix, grads[0].contiguous()
        values = ctx.saved_tensors[0].index_select(0, matrix.by_column)
        transposed = _weighted_sums(grad, matrix.rows_by_column, matrix.column_starts, values)
        return grad, transposed, None, None


def _index(values: np.ndarray) -> Tensor:
    return nn.Buffer(torch.tensor(values).long(), persistent=False)


def _weighted_sums(table: Tensor, index: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    """[len(starts), D] sums of the rows `index` of `table`, in runs that begin at `starts`."""
    return F.embedding_bag(index, table.detach(), starts, mode="sum", per_sample_weights=weights)
