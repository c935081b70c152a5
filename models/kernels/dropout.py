"""Dropout that is quick on a CPU. Its plain version is `torch.nn.Dropout`."""

import numpy as np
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
        self._generator = np.random.SFC64(0)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.scale == 1 or not x.numel():
            return x
        words = self._random_words(-(-x.numel() // 4), x.device)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape)
        return x * draws.ge_(self.threshold).to(x.dtype).mul_(self.scale)

    def _random_words(self, count: int, device: torch.device) -> Tensor:
        """`count` words of 64 bits. On a CPU, torch's generator only starts a quicker one."""
        if device.type != "cpu":
            return torch.empty(count, dtype=torch.int64, device=device).random_(-(2**63), None)
        start = torch.empty(4, dtype=torch.int64).random_(-(2**63), None).numpy().view(np.uint64)
        self._generator.state = self._generator.state | {"state": {"state": start}}
        return torch.from_numpy(self._generator.random_raw(count).view(np.int64))
