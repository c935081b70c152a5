"""Choosing a device, seeding its random numbers, and setting the CPU up for training."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ._errors import SettingError

# glibc's mallopt parameters, and the largest values that it would reach by itself.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_USUAL_TRIM, _USUAL_MMAP = 1 << 26, 1 << 25


def choose_device(name: str = "auto") -> torch.device:
    """The device called `name`. `auto` is CUDA where there is one, else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in known:
        raise SettingError(f"There is no device {name!r} here. Choose from {', '.join(known)}.")
    if name in ("auto", "cuda"):
        name = f"cuda:{torch.cuda.current_device()}" if gpus else "cpu"
    return torch.device(name)


def cpu_has_bfloat16() -> bool:
    """Whether it has AVX-512 BF16, with which its matrix products are faster than in float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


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


@contextmanager
def tuned_for_steps() -> Iterator[None]:
    """Flush denormals, and keep up to 1 GB of freed memory for the next step.

    The gradients of easy negatives underflow, and CPUs are slow on such numbers. And glibc would
    hand a large step's memory back to the system, only to fault it in again page by page.
    """
    torch.set_flush_denormal(True)
    _keep_freed(1 << 30)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        _keep_freed(_USUAL_TRIM)


def _keep_freed(size: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _USUAL_MMAP)
        libc.mallopt(_M_TRIM_THRESHOLD, size)
