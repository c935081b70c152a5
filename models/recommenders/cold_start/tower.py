"""One of DropoutNet's two towers, for users or for items."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ...kernels import Dropout
from .inputs import Standardised


class Tower(nn.Module):
    """From a preference [Q, D], zero where it is blank, and content [Q, C] to a vector [Q, D].

    DropoutNet reads the two side by side. With `experts`, as in Heater, the content is mapped to a
    preference, which stands in for a blank one.
    """

    def __init__(
        self, width: int, features: int, hidden: list[int], experts: int, noise: float
    ) -> None:
        super().__init__()
        self.scale, self.noise = Standardised(features), Dropout(noise)
        self.guess = _Experts(features, width, experts) if experts and features else None
        sizes = [width if self.guess else width + features, *hidden]
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(sizes):
            self.layers.extend([_linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.Tanh()])
        self.layers.append(_linear(sizes[-1], width))

    def forward(self, preference: Tensor, content: Tensor) -> tuple[Tensor, Tensor | None]:
        """The vectors, and the preferences that the experts predict, if there are experts."""
        content = self.noise(self.scale(content))
        if self.guess is None:
            return self.layers(torch.cat([preference, content], 1)), None
        guess = self.guess(content)
        return self.layers(preference.where(preference.any(1, keepdim=True), guess)), guess


class _Experts(nn.Module):
    """tanh(Σ_e tanh(φ W_g)_e · tanh(φ W_e))."""

    def __init__(self, features: int, width: int, experts: int) -> None:
        super().__init__()
        self.gate, self.experts = _linear(features, experts), _linear(features, experts * width)

    def forward(self, content: Tensor) -> Tensor:
        gates: Tensor = self.gate(content).tanh().unsqueeze(1)
        opinions: Tensor = self.experts(content).tanh().unflatten(1, (gates.shape[2], -1))
        return (gates @ opinions)[:, 0].tanh()


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.trunc_normal_(layer.weight, std=0.01, a=-0.02, b=0.02)
    nn.init.zeros_(layer.bias)
    return layer
