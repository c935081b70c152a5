"""Unfinished training as one file: its tensors, and the log of its epochs."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from .._errors import NextstopError
from .._files import FORMAT_VERSION, replacing, require_format
from .._fitted import EpochLog


def save_checkpoint(path: Path, tensors: dict[str, Tensor], epochs: list[EpochLog]) -> None:
    about = {"format_version": str(FORMAT_VERSION), "log": json.dumps(list(map(asdict, epochs)))}
    with replacing(path) as draft:
        save_file({name: t.cpu().contiguous() for name, t in tensors.items()}, draft, about)


def load_checkpoint(path: Path) -> tuple[dict[str, Tensor], list[EpochLog]]:
    try:
        with safe_open(path, framework="pt") as file:
            require_format(path, int(file.metadata()["format_version"]))
            epochs = [EpochLog(**epoch) for epoch in json.loads(file.metadata()["log"])]
            return {name: file.get_tensor(name).clone() for name in file.keys()}, epochs  # noqa: SIM118
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise NextstopError(f"{path} is damaged. Delete it to train afresh.") from error
