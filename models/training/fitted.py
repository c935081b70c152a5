"""A trained model with its history, and the folder that stores it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from ..core import NextstopError, read_manifest, replacing, write_manifest
from ..data import Catalogue, Log
from ..kernels import choose_device, seeded
from ..recommenders import Model
from .recipe import Recipe

MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"
CATALOGUE = "catalogue.safetensors"
EAGER = "Its step could not be captured as a CUDA graph and ran eagerly, so its times are longer."


@dataclass(frozen=True)
class EpochLog:
    """The loss, validation metrics and duration of one training epoch.

    Attributes:
        epoch: Its number, from 1.
        loss: The mean training loss per target.
        valid_ndcg: Validation NDCG@10 in the dataset's main slice, if that has events. The slice is
            `mixed` on a cold-start split, `all` where single events are held out and may be
            repeats, and otherwise `unseen`. See `Metric`.
        seconds: The time spent in training, without validation.
        targets: How many targets it trained on, without padding.
        diagnostics: Further measurements by name. For example, `drawn_1` to `drawn_5` are the
            shares of the sampler's negatives in five bins of σ(score), from easy to hard.
        valid_recall: On a cold-start split, the mean of warm and cold validation Recall@100. It
            then picks the best epoch, in place of `valid_ndcg`.
        device: `cpu` or `cuda`. A training that was resumed may have used both.
        precision: The precision of its matrix products. 0.1.0 recorded neither it nor the device.
        captured: Whether its steps were replayed as a CUDA graph.
    """

    epoch: int
    loss: float
    valid_ndcg: float | None
    seconds: float
    targets: int
    diagnostics: dict[str, float] = field(default_factory=dict)
    valid_recall: float | None = None
    device: str | None = None
    precision: str | None = None
    captured: bool = False

    @property
    def merit(self) -> float | None:
        """The validation metric by which the best epoch is picked."""
        return self.valid_ndcg if self.valid_recall is None else self.valid_recall

    def __str__(self) -> str:
        name = "NDCG@10" if self.valid_recall is None else "Recall@100"
        valid = "" if self.merit is None else f", valid {name} {self.merit:.4f}"
        return f"epoch {self.epoch}, loss {self.loss:.3f}{valid}"


@dataclass(frozen=True)
class Fitted:
    """The result of `train`: a trained model, with its recipe and the record of its epochs.

    Attributes:
        recipe: What was trained.
        seed: The seed that it was trained with.
        device: The kind of device that it was trained on. `load` may put the model on another.
        model: The model, in eval mode, for `evaluate`, `top_k` and `best_items`.
        epochs: One record for each epoch. It is empty for a model that is fitted in closed form.
        best_epoch: The epoch whose weights were kept, from 1, or 0 if none ran.
    """

    recipe: Recipe
    seed: int
    device: str
    model: Model
    epochs: list[EpochLog]
    best_epoch: int

    @property
    def precision(self) -> str | None:
        """The precision that it was trained in, or None if no epoch recorded one."""
        return _distinct(epoch.precision for epoch in self.epochs)

    @property
    def ran_eagerly(self) -> bool:
        """Whether it trained on CUDA with a step that could not be captured."""
        return any(epoch.device == "cuda" and not epoch.captured for epoch in self.epochs)

    def with_new_items(self, log: Log) -> Model:
        """The model for a `log` whose catalogue has more items, at its end, with their content.

        Nothing is trained again. The log's events at the new items are their first ones.
        """
        if "content" not in self.recipe.model.needs() or not self.model.catalogue.facets.content:
            raise NextstopError(
                f"This {self.recipe.model.name} reads no content of items, so it cannot rank new "
                "ones. Use dropoutnet or content-knn, on a dataset with content.items."
            )
        with seeded(choose_device("cpu"), 0):
            model = self.recipe.build(log.catalogue)
        longer = model.state_dict()
        for name, learnt in self.model.state_dict().items():
            longer[name][tuple(map(slice, learnt.shape))] = learnt.cpu()
        model.meet(log, self.model.catalogue.items)
        return model.to(self.model.popularity.device).eval()

    def save(self, folder: str | Path) -> None:
        """Write the weights, the catalogue, the recipe and the epochs to a folder, for `load`.

        The folder is created if need be, and a model that was saved there before is replaced.
        """
        folder = Path(folder)
        weights = {name: t.cpu().contiguous() for name, t in self.model.state_dict().items()}
        with replacing(folder / WEIGHTS) as draft:
            safetensors.torch.save_file(weights, draft)
        with replacing(folder / CATALOGUE) as draft:
            safetensors.numpy.save_file(self.model.catalogue.arrays(), draft)
        manifest = {
            "recipe": self.recipe.tables(),
            "seed": self.seed,
            "device": _distinct(epoch.device for epoch in self.epochs) or self.device,
            "precision": self.precision,
            "best_epoch": self.best_epoch,
            "ran_eagerly": self.ran_eagerly,
            "notes": self.recipe.notes(self.model.catalogue),
            "epochs": [asdict(epoch) for epoch in self.epochs],
            "tensors": [
                {"name": name, "shape": list(t.shape), "finite": bool(t.isfinite().all())}
                for name, t in weights.items()
            ],
        }
        write_manifest(folder / MANIFEST, manifest)

    @classmethod
    def load(cls, folder: str | Path, device: str = "cpu") -> Self:
        """Load a model from a folder that `save` has written.

        A model or a sampler of your own must be registered or installed first.

        Args:
            device: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where it is available.

        Raises:
            NextstopError: If a file is missing or damaged, or the model or the sampler is unknown.
        """
        folder = Path(folder)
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


def _distinct(names: Iterable[str | None]) -> str | None:
    return " and ".join(dict.fromkeys(filter(None, names))) or None


def load_encoders(folders: Mapping[str, Path]) -> dict[str, Fitted]:
    """Load the models in `folders` that still have weights. `train` trains the others again."""
    return {name: Fitted.load(at) for name, at in folders.items() if (at / WEIGHTS).exists()}
