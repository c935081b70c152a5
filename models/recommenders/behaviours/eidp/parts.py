"""The layers that both paths are made of."""

from torch import Tensor, nn

from ....kernels import Dropout


def projection(width: int, *, bias: bool = True) -> nn.Linear:
    """A linear layer with Xavier weights. Keys take no `bias`, which a softmax would cancel."""
    layer = nn.Linear(width, width, bias)
    nn.init.xavier_normal_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-8)


class FeedForward(nn.Module):
    """x + Drop(ReLU(Drop(x W₁)) W₂), on the normalised input."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = norm(width)
        self.layers = nn.Sequential(
            nn.Linear(width, width),
            Dropout(dropout),
            nn.ReLU(),
            nn.Linear(width, width),
            Dropout(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        out: Tensor = x + self.layers(x)
        return out
