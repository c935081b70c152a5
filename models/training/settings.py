"""The trainer's settings."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from ..core import Around, Config, Domain, Need, bounded


@dataclass(frozen=True, kw_only=True)
class Training(Config):
    """The trainer's settings. The optimiser is AdamW.

    Attributes:
        epochs: The most epochs, after any warm-up.
        patience: Stop after this many epochs without a better validation metric. 0: never.
        keep: Keep the weights of the `best` epoch on validation, or of the `last`.
        predicts: With two domains, whose events are learnt. The target's alone are evaluated.
        pretrain_epochs: The most epochs on both domains' merged timeline, which come first.
        source_epochs: Epochs that continue the pretrained encoder on source events alone.
        warmup_epochs: Epochs with uniform negatives on the target. After pretraining this is a
            maximum, and validation picks among them.
        warm_start: Whether training continues from those encoders, or only the sampler uses them.
        batch_size: Windows in a batch, or pairs for a model without order, at most.
        min_steps: On a small log, batches shrink so that an epoch has about this many.
        schedule: Whether the learning rate is `constant`, or falls in a `linear` way, step by
            step, to 0 at the end of the last of the `epochs`.
        averaging: The decay of a moving average of the weights, updated after each epoch. Above 0,
            that average is what is validated and kept.
        precision: For a step's matrix products. `auto` is bfloat16 on CUDA, and for the full
            softmax on a CPU with AVX-512 BF16. Elsewhere it is float32, as it always is on a GPU
            before Ampere.
        valid_queries: The most validation events that an epoch is judged by. They are
            those of the same users in every epoch and experiment.
        false_pairs: For a graph model, the share of random pairs that is added to the training
            rows, as a test of robustness to noise.
        calibration: The t of the loss `gbce`. At 0 that loss is BCE, and at 1 it makes σ(score) an
            estimate of the item's probability.
        balance_users: For a model without order, an epoch draws a user and then one of their pairs,
            over and over, as LightGCN's authors do. Otherwise it takes each pair once.
    """

    search_space = {"learning_rate": Around(4), "weight_decay": Around(10)}

    epochs: int = bounded(100, 1)
    patience: int = bounded(10, 0)
    keep: Literal["best", "last"] = "best"
    predicts: Domain = "target"
    pretrain_epochs: int = bounded(0, 0)
    source_epochs: int = bounded(0, 0)
    warmup_epochs: int = bounded(0, 0)
    warm_start: bool = True
    batch_size: int = bounded(32, 1, 65_536)
    min_steps: int = bounded(24, 1)
    learning_rate: float = bounded(2e-3, 0)
    weight_decay: float = bounded(0.01, 0)
    schedule: Literal["constant", "linear"] = "constant"
    averaging: float = bounded(0.0, 0, 0.999)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    valid_queries: int = bounded(20_000, 1)
    false_pairs: float = bounded(0.0, 0, 1)
    calibration: float = bounded(0.75, 0, 1)
    balance_users: bool = False

    def needs(self) -> set[Need]:
        crosses = self.pretrain_epochs or self.source_epochs or self.predicts != "target"
        return {"two domains"} if crosses else set()

    def for_exactly(self, epochs: int) -> Self:
        """These settings, but with no early stopping and the last of `epochs` kept."""
        return replace(self, epochs=epochs, patience=0, keep="last")
