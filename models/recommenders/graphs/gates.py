"""CGI's small networks, which say of each node and each edge how surely it is kept."""

from typing import Any

import torch
from torch import Tensor, nn

from ...kernels import Sparse

_IN_CACHE = 1 << 18


class NodeGate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(width, width), nn.Linear(width, 1)

    def forward(self, graph: Sparse, x: Tensor) -> Tensor:
        """[N] logits from the vectors `x` [N, D]."""
        hidden: Tensor = self.hidden(x).relu_()
        return (hidden @ self.out.weight[0]).float() + self.out.bias


class EdgeGate(nn.Module):
    """Reads [receiver ; sender]. Its first layer is linear, so it runs once for each node."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(2 * width, width), nn.Linear(width, 1)

    def forward(self, graph: Sparse, x: Tensor) -> Tensor:
        """[E] logits from the vectors `x` [N, D]."""
        receives, sends = self.hidden.weight.chunk(2, 1)
        halves = torch.addmm(self.hidden.bias, x, receives.T).float(), (x @ sends.T).float()
        logits: Tensor = _OnEdges.apply(graph, *halves, self.out.weight[0])  # type: ignore[no-untyped-call]
        return logits + self.out.bias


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
