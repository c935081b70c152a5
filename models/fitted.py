"""A trained model with its history, and the folder that stores it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from .data import Catalogue
from .devices import choose_device, seeded
from .errors import NextstopError
from .files import read_manifest, replacing, write_manifest
from .recipe import Recipe
from .recommenders import Model

MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"
CATALOGUE = "catalogue.safetensors"


@dataclass(frozen=True)
class EpochLog:
    """One epoch.

    Attributes:
        epoch: Its number, from 1.
        loss: The mean over its targets.
        valid_ndcg: Validation NDCG@10 in the headline slice, if there are such events.
        seconds: The time of training alone.
        targets: How many were real, not padding.
        diagnostics: See `diagnostics.Probe.measure` and `Sampler.schedule`.
    """

    epoch: int
    loss: float
    valid_ndcg: float | None
    seconds: float
    targets: int
    diagnostics: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        valid = "" if self.valid_ndcg is None else f", valid NDCG@10 {self.valid_ndcg:.4f}"
        return f"epoch {self.epoch}, loss {self.loss:.3f}{valid}"


@dataclass(frozen=True)
class Fitted:
    """What training returns. `best_epoch` is the one whose weights were kept, or 0 if none ran."""

    recipe: Recipe
    seed: int
    device: str
    model: Model
    epochs: list[EpochLog]
    best_epoch: int

    def save(self, folder: Path) -> None:
        """Write the weights, the catalogue and, last, a manifest that describes them."""
        weights = {name: t.cpu().contiguous() for name, t in self.model.state_dict().items()}
        with replacing(folder / WEIGHTS) as draft:
            safetensors.torch.save_file(weights, draft)
        with replacing(folder / CATALOGUE) as draft:
            safetensors.numpy.save_file(self.model.catalogue.arrays(), draft)
        manifest = {
            "recipe": self.recipe.tables(),
            "seed": self.seed,
            "device": self.device,
            "best_epoch": self.best_epoch,
            "notes": self.recipe.model.notes(self.model.catalogue),
            "epochs": [asdict(epoch) for epoch in self.epochs],
            "tensors": [
                {"name": name, "shape": list(t.shape), "finite": bool(t.isfinite().all())}
                for name, t in weights.items()
            ],
        }
        write_manifest(folder / MANIFEST, manifest)

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> Self:
        manifest = read_manifest(folder / MANIFEST)
        recipe = Recipe.from_tables(manifest["recipe"])
        try:
            catalogue = Catalogue.from_arrays(safetensors.numpy.load_file(folder / CATALOGUE))
            with seeded(choose_device("cpu"), 0):
                model = recipe.build(catalogue)
            model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise NextstopError(f"The model in {folder} cannot be loaded: {error}") from error
        model.to(choose_device(device)).eval()
        epochs = [EpochLog(**epoch) for epoch in manifest["epochs"]]
        return cls(
            recipe, manifest["seed"], manifest["device"], model, epochs, manifest["best_epoch"]
        )


def load_encoders(folders: Mapping[str, Path]) -> dict[str, Fitted]:
    """Those that still have their weights. The trainer repeats the others."""
    return {name: Fitted.load(at) for name, at in folders.items() if (at / WEIGHTS).exists()}
