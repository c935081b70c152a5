"""Sparse matrices of training rows, with E edges. Nodes are the users, and then the items."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from ...data import Log
from ...kernels import Sparse


def adjacency(train: Log) -> Sparse:
    """D^−½ A D^−½, with an edge both ways between a user and each of their distinct items."""
    users, items = train.catalogue.users, train.catalogue.items
    history, item = train.matrix().nonzero()
    ends = np.stack([train.user[history], users + item])
    cells = ends.ravel(), ends[::-1].ravel()
    graph = Sparse(csr_array((np.ones(ends.size), cells), shape=(users + items,) * 2))
    graph.values.copy_(normalised(graph, graph.values))
    return graph


def normalised(graph: Sparse, kept: Tensor) -> Tensor:
    """[E] 1 / √(degree · degree) for the edges that are `kept` [E], counting those alone."""
    scale = graph.row_sums(kept).clamp_(min=1).rsqrt_()
    return kept * scale[graph.rows] * scale[graph.columns]


def surroundings(graph: Sparse, steps: int) -> Sparse:
    """The matrix that averages each node with the distinct nodes of one random walk from it."""
    nodes = len(graph.starts)
    degree, walk = graph.rows.bincount(minlength=nodes), [torch.arange(nodes)]
    for _ in range(steps):
        here = walk[-1]
        edge = graph.starts[here] + torch.randint(2**40, (nodes,)) % degree[here].clamp(min=1)
        connected = degree[here] > 0
        walk.append(graph.columns[edge * connected].where(connected, here))
    cells = np.repeat(np.arange(nodes), steps + 1), torch.stack(walk, 1).flatten().numpy()
    visited = Sparse(csr_array((np.ones(len(cells[0])), cells), shape=(nodes, nodes)))
    visited.values.copy_(1 / visited.rows.bincount()[visited.rows])
    return visited
