"""Choosing a device, and seeding its random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from .errors import SettingError


def choose_device(name: str = "auto") -> torch.device:
    """The device called `name`. `auto` is CUDA where there is one, else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in known:
        raise SettingError(f"There is no device {name!r} here. Choose from {', '.join(known)}.")
    if name in ("auto", "cuda"):
        name = f"cuda:{torch.cuda.current_device()}" if gpus else "cpu"
    return torch.device(name)


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[None]:
    """Draw from the stream that `key` names, then put the caller's stream back.

    Each epoch has a stream of its own, so a checkpoint need not hold a generator's state.
    """
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for index in gpus:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield
