"""TransR: a knowledge graph's loss, with a projection for each relation."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_BLOCK = 32
_PENALTY = 1e-5


class TransR(nn.Module):
    """f(h, r, t) = ‖W_r h + r − W_r t‖², which should be smaller for true tails than false ones."""

    def __init__(self, relations: int, width: int, std: float) -> None:
        super().__init__()
        self.vectors = nn.Embedding(relations, width)
        self.matrices = nn.Embedding(relations, width * width)
        nn.init.normal_(self.vectors.weight, std=std)
        nn.init.normal_(self.matrices.weight, std=width**-0.5)

    def loss(self, relation: Tensor, entities: Tensor) -> Tensor:
        """[N] from `relation` [N] and `entities` [N, 3, D]: a head, its tail and a false tail."""
        projected, shift = self.project(relation, entities), self.vectors(relation)
        head, true, false = projected.unbind(1)
        margin = ((head + shift - true).square() - (head + shift - false).square()).sum(-1)
        size: Tensor = projected.square().sum((1, 2)) + shift.square().sum(-1)
        return F.softplus(margin) + _PENALTY / 2 * size

    def project(self, relation: Tensor, entities: Tensor) -> Tensor:
        """entities[n] @ W[relation[n]], without gathering a matrix for each row.

        Rows are sorted into blocks that each hold one relation. There are at most N/32 + R such
        blocks whatever the data, so the shapes are fixed.
        """
        count, width = len(relation), entities.shape[-1]
        relations = torch.arange(self.vectors.num_embeddings + 1, device=relation.device)
        ordered, order = relation.sort(stable=True)
        starts = torch.searchsorted(ordered, relations)
        sizes = (starts.diff() + _BLOCK - 1) // _BLOCK
        ends = sizes.cumsum(0)
        rank = torch.arange(count, device=relation.device) - starts[ordered]
        cell = torch.empty_like(order).scatter_(0, order, (ends - sizes)[ordered] * _BLOCK + rank)
        blocks = torch.arange(count // _BLOCK + len(sizes), device=relation.device)
        owner = torch.searchsorted(ends, blocks, right=True).clamp_(max=len(sizes) - 1)
        padded = entities.new_zeros(len(blocks) * _BLOCK, *entities.shape[1:])
        padded = padded.index_copy(0, cell, entities)
        matrices: Tensor = self.matrices(owner).view(-1, width, width)
        products = padded.view(len(blocks), -1, width) @ matrices
        return products.view(padded.shape).index_select(0, cell)
