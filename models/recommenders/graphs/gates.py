"""CGI's small networks, which give each of N nodes and E edges a logit for being kept."""

import torch
from torch import Tensor, nn

from ...kernels import Sparse, edge_logits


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
        return edge_logits(graph, *halves, self.out.weight[0]) + self.out.bias
