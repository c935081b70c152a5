"""What the pipeline keeps of a model besides its weights, and how a pack carries it back."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from .data import Arrays, Log, Part
from .errors import NextstopError
from .files import replacing
from .metrics import CUTOFFS
from .ranking import Lists, Ranks, rank, top_k
from .recommenders import Model
from .set_ranking import SetRanks, rank_sets
from .timeline import Timeline

OUTPUTS = "outputs.safetensors"
_HELD_OUT = {"valid": Part.VALID, "test": Part.TEST}


def held_out_ranks(model: Model, log: Log) -> dict[str, Ranks | SetRanks]:
    """The ranks of the parts `valid` and `test`."""
    rows = {name: log.rows(part) for name, part in _HELD_OUT.items()}
    if log.held_out != "events":
        return {name: rank_sets(model, log, own, first_items=True) for name, own in rows.items()}
    timeline = Timeline(log, model.popularity.device)
    return {name: rank(model, timeline, own) for name, own in rows.items()}


def latest_lists(model: Model, log: Log, k: int) -> Lists:
    """Each history's list. It has visited items only where the log allows repeats."""
    return top_k(model, Timeline(log, model.popularity.device), k, new_only=not log.repeats)


def save_outputs(folder: Path, model: Model, log: Log, k: int) -> None:
    k = max(k, *CUTOFFS)
    groups: dict[str, Ranks | SetRanks | Lists] = {
        **held_out_ranks(model, log),
        "lists": latest_lists(model, log, k),
    }
    arrays = {
        f"{name}.{key}": a for name, group in groups.items() for key, a in asdict(group).items()
    }
    arrays["asked.k"] = np.array([k])
    with replacing(folder / OUTPUTS) as draft:
        save_file({name: np.ascontiguousarray(a) for name, a in arrays.items()}, draft)


def load_ranks(folder: Path, log: Log) -> dict[str, Ranks | SetRanks]:
    kind = Ranks if log.held_out == "events" else SetRanks
    ranks = {name: kind(**_group(folder, name)) for name in _HELD_OUT}
    for name, part in _HELD_OUT.items():
        found, wanted = ranks[name].row, log.rows(part)
        if not (np.array_equal(found, wanted) if kind is Ranks else np.isin(found, wanted).all()):
            raise NextstopError(f"The ranks in {folder} are not of this dataset's held-out events.")
    return ranks


def load_lists(folder: Path, k: int) -> Lists:
    lists, packed = _group(folder, "lists"), int(_group(folder, "asked")["k"][0])
    if k > packed:
        raise NextstopError(
            f"This model came from a pack without its weights, with lists of {packed}, not {k}."
        )
    return Lists(**{name: column[lists["rank"] <= k] for name, column in lists.items()})


def _group(folder: Path, name: str) -> Arrays:
    try:
        arrays = load_file(folder / OUTPUTS)
    except (OSError, SafetensorError) as error:
        raise NextstopError(f"{folder / OUTPUTS} is missing or damaged ({error}).") from error
    return {key.split(".")[1]: a for key, a in arrays.items() if key.startswith(f"{name}.")}
