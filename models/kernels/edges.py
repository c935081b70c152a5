"""A small network's output on each of a graph's E edges.

The plain version is `(by_row[graph.rows] + by_column[graph.columns]).relu() @ out`.
"""

from typing import Any

import torch
from torch import Tensor

from .sparse import Sparse

_IN_CACHE = 1 << 18


def edge_logits(graph: Sparse, by_row: Tensor, by_column: Tensor, out: Tensor) -> Tensor:
    """[E] `out` [D] · relu(`by_row`[a] + `by_column`[b]), for each edge from a to b."""
    return _OnEdges.apply(graph, by_row, by_column, out)  # type: ignore[no-untyped-call, no-any-return]


class _OnEdges(torch.autograd.Function):
    """out · relu(P_a + Q_b) for each edge ab, without ever holding [E, D] on a CPU.

    With M_ab = ∂_ab · [P_a + Q_b > 0], P's gradient is out ∘ M's row sums, and Q's likewise by
    column. Since relu(h) = h · [h > 0], out's gradient comes of the same two sums.
    """

    @staticmethod
    def forward(ctx: Any, graph: Sparse, p: Tensor, q: Tensor, out: Tensor) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(p, q, out)
        size = _block_size(graph, p)
        blocks = zip(graph.rows.split(size), graph.columns.split(size), strict=True)
        return torch.cat([_hidden(p, q, a, b).relu_() @ out for a, b in blocks]).float()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (p, q, out), graph = ctx.saved_tensors, ctx.graph
        by_row, by_column = torch.zeros_like(p), torch.zeros_like(q)
        size = _block_size(graph, p)
        blocks = (each.split(size) for each in (graph.rows, graph.columns, grads[0]))
        for a, b, grad in zip(*blocks, strict=True):
            active = _hidden(p, q, a, b).gt_(0).mul_(grad.unsqueeze(1))
            by_row.index_add_(0, a, active)
            by_column.index_add_(0, b, active)
        return None, by_row * out, by_column * out, (by_row * p).addcmul_(by_column, q).sum(0)


def _block_size(graph: Sparse, table: Tensor) -> int:
    return max(_IN_CACHE // table.shape[1] if table.is_cpu else len(graph.rows), 1)


def _hidden(p: Tensor, q: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return p.index_select(0, a).add_(q.index_select(0, b))
