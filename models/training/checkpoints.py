"""Unfinished training as one file: its tensors, and the log of its epochs."""

import hashlib
import json
import warnings
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ..core import FORMAT_VERSION, DamagedError, replacing, require_format
from .fitted import EpochLog


def save_checkpoint(path: Path, tensors: dict[str, Tensor], epochs: list[EpochLog]) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    log = json.dumps(list(map(asdict, epochs)))
    about = {"format_version": str(FORMAT_VERSION), "log": log, "checksum": _checksum(tensors, log)}
    with replacing(path) as draft:
        save_file(tensors, draft, about)


def load_checkpoint(path: Path) -> tuple[dict[str, Tensor], list[EpochLog]]:
    try:
        with safe_open(path, framework="pt") as file:
            about = file.metadata()
            require_format(path, int(about["format_version"]))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if "checksum" in about and about["checksum"] != _checksum(tensors, about["log"]):
            raise ValueError("Its checksum differs.")  # 0.1.0 wrote none
        return tensors, [EpochLog(**epoch) for epoch in json.loads(about["log"])]
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise DamagedError(f"{path} is damaged. Delete it to train afresh.") from error


def usable_checkpoint(path: Path) -> Path:
    """Return `path`, where a checkpoint may be, after deleting the file if it is damaged."""
    try:
        if path.exists():
            load_checkpoint(path)
    except DamagedError:
        warnings.warn(f"{path} is damaged, so this training starts afresh.", stacklevel=2)
        path.unlink(missing_ok=True)
    return path


def _checksum(tensors: dict[str, Tensor], log: str) -> str:
    digest = hashlib.sha256(log.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
