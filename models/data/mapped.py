"""Arrays with a value for each event, which move to a temporary file once they are large.

The file is mapped into memory, so the array is used like any other. Only the pages that are in use
take memory, and the system can have those back at any time.
"""

import mmap
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core import NextstopError

Arrays = dict[str, NDArray[Any]]

BLOCK_ROWS = 1 << 21
MAPPED_FROM_BYTES = 1 << 26


def concatenated(blocks: Iterable[Arrays]) -> Arrays:
    """For each name, the arrays of all `blocks` laid end to end. One block is held at a time."""
    growing = defaultdict[str, _Growing](_Growing)
    try:
        for block in blocks:
            for name, values in block.items():
                growing[name].append(values)
        return {name: each.whole() for name, each in growing.items()}
    finally:
        for each in growing.values():
            each.close()


def in_blocks(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Consecutive slices of `values`, of which there is at least one."""
    for start in range(0, max(len(values), 1), BLOCK_ROWS):
        yield values[start : start + BLOCK_ROWS]
        release(values)


def release(*arrays: NDArray[Any]) -> None:
    """Give back the memory of any mapped `arrays`, after a pass over them. Their values stay."""
    for mapping in map(_mapping_of, arrays):
        if mapping is not None and sys.platform == "linux":
            mapping.madvise(mmap.MADV_DONTNEED)


def as_tensor(values: NDArray[Any], device: torch.device) -> Tensor:
    """`values` on the `device`. A CPU reads a mapped array where it is, and any other is copied."""
    if device.type == "cpu" and _mapping_of(values) is not None:
        return torch.from_numpy(values)
    tensor = torch.tensor(values, device=device)
    release(values)
    return tensor


def _mapping_of(values: NDArray[Any]) -> "_Mapping | None":
    owner: object = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, _Mapping) else None


class _Mapping(mmap.mmap):
    """A mapping of our own. A caller's may be private, and would lose its changes if released."""


class _Growing:
    """An array that is being appended to.

    The file is filled by writing, and not through its mapping, so that a full disk raises an error
    where it would otherwise kill the process.
    """

    def __init__(self) -> None:
        self._held, self._bytes = list[NDArray[Any]](), 0
        self._file: IO[bytes] | None = None

    def append(self, values: NDArray[Any]) -> None:
        self._held.append(values)
        self._bytes += values.nbytes
        if self._bytes >= MAPPED_FROM_BYTES:
            self._write_held()
            self._held = [values[:0].copy()]

    def whole(self) -> NDArray[Any]:
        like = self._held[0]
        if self._file is None:
            return like if len(self._held) == 1 else np.concatenate(self._held)
        mapping = _Mapping(self._file.fileno(), self._bytes)
        flat = np.ndarray(self._bytes // like.itemsize, like.dtype, mapping)
        return flat.reshape(-1, *like.shape[1:])

    def close(self) -> None:
        """The file's room is given back once its mapping is gone too."""
        if self._file:
            with suppress(OSError):  # a write that has failed would be tried again
                self._file.close()

    def _write_held(self) -> None:
        try:
            self._file = self._file or TemporaryFile()  # noqa: SIM115
            self._file.writelines(values.tobytes() for values in self._held)
            self._file.flush()
        except OSError as error:
            raise NextstopError(
                f"The arrays of a large log cannot be written to {gettempdir()}: {error.strerror}. "
                "Make room there, or set TMPDIR to another folder."
            ) from error
