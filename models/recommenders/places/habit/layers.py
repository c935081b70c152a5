"""A linear layer for the few weights that lie outside a Transformer."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Adam moves every weight by about the same step. These weights have much further to go than a
# Transformer's, so they are stored this much smaller, and multiplied by it when they are used.
GAIN = 3.0


class FastLinear(nn.Module):
    """`gain` is that of the bias."""

    def __init__(self, inputs: int, outputs: int, std: float, gain: float = GAIN) -> None:
        super().__init__()
        self.gain = gain
        self.weight = nn.Parameter(torch.randn(outputs, inputs) * std / GAIN)
        self.bias = nn.Parameter(torch.zeros(outputs))

    @torch.no_grad()
    def start_at(self, bias: Tensor) -> None:
        self.bias.copy_(bias / self.gain)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, GAIN * self.weight, self.gain * self.bias)
