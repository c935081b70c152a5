"""Choosing a device, seeding its random numbers, and setting the CPU up for training."""

import ctypes
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ..core import NextstopError, SettingError

# glibc's mallopt parameters, and the largest values that it would reach by itself.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_USUAL_TRIM, _USUAL_MMAP = 1 << 26, 1 << 25
_AMPERE = (8, 0)  # the first compute capability with bfloat16


def choose_device(name: str = "auto") -> torch.device:
    """The device called `name`. `auto` is CUDA where it can be used, else the CPU."""
    # Cards are counted even where the driver is too old for this build of torch.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{index}" for index in range(count)]
    known = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in known:
        raise SettingError(f"There is no device {name!r} here. Choose from {', '.join(known)}.")
    if name in ("auto", "cuda"):
        name = f"cuda:{torch.cuda.current_device()}" if gpus else "cpu"
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for bfloat16, so that it is faster there than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= _AMPERE
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def choose_precision(asked: str, device: torch.device, *, full_softmax: bool) -> str:
    """The precision to train in on this device, when the setting `precision` is `asked`."""
    on_gpu = device.type == "cuda"
    if asked == "auto":
        # On a CPU, only the full softmax spends enough of its time on matrix products.
        mixed = (on_gpu or full_softmax) and has_bfloat16(device)
    else:
        # Any CPU can emulate bfloat16, but some of CUDA's kernels refuse to.
        mixed = asked == "bfloat16" and (not on_gpu or has_bfloat16(device))
    return "bfloat16" if mixed else "float32"


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise NextstopError(
            "The GPU ran out of memory. Lower training.batch_size or the model's width, or use "
            f"--device cpu. torch says: {error}"
        ) from error


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[None]:
    """Seed torch from `key` inside the block, and restore the caller's random state after it.

    Each epoch has a key of its own, so a checkpoint need not hold a generator's state.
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
    _flush_denormals(True)
    _keep_freed(1 << 30)
    try:
        yield
    finally:
        _flush_denormals(False)
        _keep_freed(_USUAL_TRIM)


def _flush_denormals(flush: bool) -> None:
    """This mode is set per thread, so each thread of torch's OpenMP team has to set it."""

    def set_mode(_: object = None) -> None:
        torch.set_flush_denormal(flush)

    set_mode()
    if sys.platform == "linux":
        in_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
        if in_parallel:
            callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(set_mode)
            in_parallel(callback, None, torch.get_num_threads(), 0)


def _keep_freed(size: int) -> None:
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _USUAL_MMAP)
        libc.mallopt(_M_TRIM_THRESHOLD, size)
