"""An experiment's settings: model × sampler × loss, and how long to train."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from .config import Component, Config, Need, bounded
from .errors import SettingError, unknown
from .losses import LOSSES, LossName
from .recommenders import MODELS, ModelConfig
from .samplers import SAMPLERS, DrawConfig, SamplerConfig
from .samplers.uniform import UniformConfig


@dataclass(frozen=True, kw_only=True)
class Training(Config):
    """The trainer's settings. The optimiser is AdamW.

    Attributes:
        epochs: The most epochs, after any warm-up.
        patience: Stop after this many epochs without a better validation NDCG@10. 0: never.
        keep: Keep the weights of the `best` epoch on validation, or of the `last`.
        warmup_epochs: Epochs with uniform negatives that pretrain the encoder.
        warm_start: Whether training continues from that encoder, or only the sampler uses it.
        batch_size: Windows in a batch, at most.
        min_steps: On a small log, batches shrink so that an epoch has about this many.
    """

    epochs: int = bounded(100, 1)
    patience: int = bounded(10, 0)
    keep: Literal["best", "last"] = "best"
    warmup_epochs: int = bounded(0, 0)
    warm_start: bool = True
    batch_size: int = bounded(32, 1, 65_536)
    min_steps: int = bounded(24, 1)
    learning_rate: float = bounded(2e-3, 0)
    weight_decay: float = bounded(0.01, 0)


@dataclass(frozen=True)
class Recipe:
    """All that decides a trained model, besides the data and the seed.

    A model that fits itself has no sampler, and takes no loss or training settings.
    """

    model: ModelConfig
    sampler: SamplerConfig | None = None
    loss: LossName = "bce"
    training: Training = Training()

    def __post_init__(self) -> None:
        name = self.model.name
        if self.loss not in LOSSES:
            raise unknown("loss", self.loss, LOSSES)
        if self.model.default_sampler is None:
            if self.sampler or self.loss != "bce" or self.training.changes():
                raise SettingError(f"{name} fits itself: it takes no sampler, loss or training.")
        elif self.sampler is None:
            raise SettingError(f"{name} needs a sampler, such as {self.model.default_sampler}.")
        elif not isinstance(self.sampler, DrawConfig) and self.loss != "softmax":
            raise SettingError(f"{self.sampler.name} takes the loss softmax, not {self.loss}.")
        elif self.sampler.guided and not self.training.warmup_epochs:
            raise SettingError(f"{self.sampler.name} needs training.warmup_epochs of 1 or more.")

    def needs(self) -> set[Need]:
        return {need for component in self._components().values() for need in component.needs()}

    def require(self, offered: set[Need]) -> None:
        """Refuse a dataset that lacks something which the model or the sampler needs."""
        for component in self._components().values():
            if missing := component.needs() - offered:
                needs = " and ".join(sorted(missing))
                raise SettingError(f"{component.name} needs {needs}, which this dataset lacks.")

    def warmup(self) -> Self | None:
        """The pretraining that comes first. Recipes that differ in the sampler alone share it."""
        if not self.training.warmup_epochs:
            return None
        uniform = UniformConfig(exclude="none")
        if isinstance(self.sampler, DrawConfig):
            uniform = UniformConfig(negatives=self.sampler.negatives, exclude=self.sampler.exclude)
        training = replace(
            self.training,
            epochs=self.training.warmup_epochs,
            patience=0,
            keep="last",
            warmup_epochs=0,
            warm_start=True,
        )
        return replace(self, sampler=uniform, training=training)

    def identity(self) -> dict[str, Any]:
        """What its fingerprint is made of."""
        parts = {role: [c.name, c.version, c.changes()] for role, c in self._components().items()}
        return {**parts, "loss": self.loss, "training": self.training.changes()}

    def tables(self) -> dict[str, dict[str, Any]]:
        """Every setting, laid out as in an experiment's file."""
        tables = {role: {"name": c.name, **asdict(c)} for role, c in self._components().items()}
        if self.sampler:
            tables |= {"loss": {"name": self.loss}, "training": asdict(self.training)}
        return tables

    @classmethod
    def from_tables(cls, tables: Mapping[str, Mapping[str, Any]]) -> Self:
        """The inverse of `tables`."""
        model = _component("model", MODELS, **tables["model"])
        if "sampler" not in tables:
            return cls(model)
        sampler = _component("sampler", SAMPLERS, **tables["sampler"])
        return cls(model, sampler, tables["loss"]["name"], Training(**tables["training"]))

    def _components(self) -> dict[str, Component]:
        parts: dict[str, Component] = {"model": self.model}
        return parts | ({"sampler": self.sampler} if self.sampler else {})


def _component(kind: str, registry: Mapping[str, type], /, name: str, **settings: Any) -> Any:
    if name not in registry:
        raise unknown(kind, name, registry)
    # JSON has turned tuples into lists.
    return registry[name](
        **{k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
    )
