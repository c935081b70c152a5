"""Training a finished recipe again on every event, held-out ones included."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data import Log, Part
from .checkpoints import usable
from .fitted import Fitted
from .prerequisites import MODEL, prerequisites
from .recipe import Recipe
from .trainer import OnEpoch, train


def all_training(log: Log) -> Log:
    """With nothing held out, and its users numbered anew in the order of its histories."""
    return replace(
        log,
        catalogue=replace(log.catalogue, users=len(log.user)),
        user=np.arange(len(log.user)),
        part=np.full_like(log.part, Part.TRAIN),
        held_out="events",
        item_part=None,
    )


def refit(
    recipe: Recipe,
    log: Log,
    best_epochs: Mapping[str, int],
    *,
    seed: int = 0,
    device: str = "auto",
    checkpoints: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> Fitted:
    """Nothing is left to validate on, so each training runs to the epoch that validation once kept.

    Args:
        log: It is learnt as `all_training`.
        best_epochs: Of the model, under `MODEL`, and of each of its `prerequisites`.
        checkpoints: A folder to resume from.
    """
    everything = all_training(log)
    fitted: dict[str, Fitted] = {}
    for name, each in [*prerequisites(recipe), (MODEL, recipe)]:
        fitted[name] = train(
            _for_just(each, best_epochs[name]),
            everything,
            seed=seed,
            device=device,
            pretrained=fitted,
            checkpoint=checkpoints and usable(checkpoints / f"{name}.checkpoint.safetensors"),
            on_epoch=on_epoch,
        )
    return fitted[MODEL]


def _for_just(recipe: Recipe, epochs: int) -> Recipe:
    if not recipe.trains:
        return recipe
    return replace(
        recipe, training=replace(recipe.training, epochs=epochs, patience=0, keep="last")
    )
