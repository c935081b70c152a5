"""Sparse matrices over the nodes, and products whose both passes are linear in the entries."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor, nn


class Sparse(nn.Module):
    """A square matrix of E entries, row by row. It is made from training rows, and not stored.

    Attributes:
        rows: [E], rising.
        columns: [E].
        values: [E].
        starts: [N] each row's first entry.
        by_column: [E] the entries in the order of the transpose, whose rows start at `tops` [N].
    """

    rows: Tensor
    columns: Tensor
    values: Tensor
    starts: Tensor
    by_column: Tensor
    rows_by_column: Tensor
    tops: Tensor

    def __init__(self, matrix: csr_array) -> None:
        super().__init__()
        matrix.sort_indices()
        nodes = np.arange(matrix.shape[0])
        rows = np.repeat(nodes, np.diff(matrix.indptr))
        by_column = np.argsort(matrix.indices, kind="stable")
        indexes = {
            "rows": rows,
            "columns": matrix.indices,
            "starts": matrix.indptr[:-1],
            "by_column": by_column,
            "rows_by_column": rows[by_column],
            "tops": np.searchsorted(matrix.indices[by_column], nodes),
        }
        for name, index in indexes.items():
            self.register_buffer(name, torch.tensor(index).long(), persistent=False)
        self.register_buffer("values", torch.tensor(matrix.data).float(), persistent=False)

    def forward(self, x: Tensor, values: Tensor | None = None) -> Tensor:
        """[N, D] itself times `x` [N, D], with other `values` [E] if they are given."""
        x, values = x.to(self.values.dtype), self.values if values is None else values
        sums = _weighted_sums(x, self.columns, self.starts, values)
        product: Tensor = _Transposing.apply(sums, x, values.detach(), self)  # type: ignore[no-untyped-call]
        return product

    def row_sums(self, values: Tensor) -> Tensor:
        """[N] of `values` [E]."""
        return values.new_zeros(len(self.starts)).index_add_(0, self.rows, values)


class _Transposing(torch.autograd.Function):
    """Passes on a `product` Y = A X, and gives X the gradient Aᵀ ∂Y.

    `embedding_bag` itself gives each entry its ∂Y_a · X_b. For X it would sort the entries anew.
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
        return grad, _weighted_sums(grad, matrix.rows_by_column, matrix.tops, values), None, None


def _weighted_sums(table: Tensor, index: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    """[len(starts), D] sums of the rows `index` of `table`, in runs that begin at `starts`."""
    return F.embedding_bag(index, table.detach(), starts, mode="sum", per_sample_weights=weights)
