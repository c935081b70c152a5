"""Dropout that is quick on a CPU. Its plain version is `torch.nn.Dropout`."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Dropout that cuts four 16-bit draws from each random word.

    torch draws one number per element, which on a CPU costs as much as the layers around it.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        dropped = round(rate * 2**16)
        self.threshold = dropped - 2**15
        self.scale = 2**16 / (2**16 - dropped)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.scale == 1:
            return x
        words = torch.empty(-(-x.numel() // 4), dtype=torch.int64, device=x.device)
        draws = words.random_(-(2**63), None).view(torch.int16)[: x.numel()].view(x.shape)
        return x * draws.ge_(self.threshold).to(x.dtype).mul_(self.scale)
