"""Training a finished recipe again on every event, held-out ones included."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data import Log, Part
from ..recommenders import Model
from .checkpoints import usable_checkpoint
from .fitted import Fitted
from .prerequisites import MODEL, prerequisites
from .recipe import Recipe
from .trainer import OnEpoch, train
from .warm_start import WarmStart


def all_training(log: Log) -> Log:
    """The log with nothing held out, and its users renumbered in the order of its histories."""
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
    start: Model | None = None,
) -> Fitted:
    """Train on every event. With no validation rows, each model runs for its known best epochs.

    Args:
        log: Its held-out rows are trained on too.
        best_epochs: The epochs for the model, under `MODEL`, and for each of its `prerequisites`.
        checkpoints: A folder to resume from.
        start: The model that `log`'s training rows gave, if that had a warm start. Its best epoch
            then comes far too early for a model that begins at random, so it is continued.
    """
    warm = WarmStart.within(start, users=log.user) if start else None
    everything = all_training(log)
    fitted: dict[str, Fitted] = {}
    for name, each in [*prerequisites(recipe), (MODEL, recipe)]:
        training = each.training.for_exactly(best_epochs[name]) if each.trains else each.training
        fitted[name] = train(
            replace(each, training=training),
            everything,
            seed=seed,
            device=device,
            pretrained=fitted,
            checkpoint=checkpoints
            and usable_checkpoint(checkpoints / f"{name}.checkpoint.safetensors"),
            on_epoch=on_epoch,
            start=warm if name == MODEL else None,
        )
    return fitted[MODEL]
