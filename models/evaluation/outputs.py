"""A model's ranks and lists as one file, in which a pack carries them back from a GPU host."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ..core import NextstopError, replacing
from ..data import Arrays, Log
from ..recommenders import Model
from .evaluator import HELD_OUT, held_out_ranks
from .events import CUTOFFS, EventRanks
from .lists import Lists, latest_lists
from .ranks import Ranks
from .sets import SetRanks

OUTPUTS = "outputs.safetensors"


def save_outputs(folder: Path, model: Model, log: Log, k: int) -> None:
    k = max(k, *CUTOFFS)
    lists = latest_lists(model, log, k)
    arrays = {
        f"{name}.{key}": array
        for name, group in [*held_out_ranks(model, log).items(), ("lists", lists)]
        for key, array in vars(group).items()
    }
    arrays["asked.k"] = np.array([k])
    with replacing(folder / OUTPUTS) as draft:
        save_file({name: np.ascontiguousarray(a) for name, a in arrays.items()}, draft)


def load_ranks(folder: Path, log: Log) -> dict[str, Ranks]:
    kind = EventRanks if log.held_out == "events" else SetRanks
    ranks: dict[str, Ranks] = {name: kind(**_group(folder, name)) for name in HELD_OUT}
    for name, part in HELD_OUT.items():
        found, wanted = ranks[name].row, log.rows(part)
        fits = np.array_equal(found, wanted) if kind is EventRanks else np.isin(found, wanted).all()
        if not fits:
            raise NextstopError(f"The ranks in {folder} are not of this dataset's held-out events.")
    return ranks


def load_lists(folder: Path, k: int) -> Lists:
    lists, packed = _group(folder, "lists"), int(_group(folder, "asked")["k"][0])
    if k > packed:
        raise NextstopError(
            f"This model came from a pack without its weights, with lists of {packed}, not {k}. "
            "Lower top_k, or run or pack it again with --retrain."
        )
    return Lists(**{name: column[lists["rank"] <= k] for name, column in lists.items()})


def _group(folder: Path, name: str) -> Arrays:
    try:
        arrays = load_file(folder / OUTPUTS)
    except (OSError, SafetensorError) as error:
        raise NextstopError(f"{folder / OUTPUTS} is missing or damaged ({error}).") from error
    return {key.split(".")[1]: a for key, a in arrays.items() if key.startswith(f"{name}.")}
