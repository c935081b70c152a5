"""What every model offers to the trainer and the evaluator.

Shapes: B windows, each of L slots (a slot holds one event), V items.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor, nn

from ...core import Component, Domain, Need, bounded
from ...data import Atlas, Batch, Catalogue, Log, Targets, Timeline
from ...scoring import Ranker, Scorer, Shifted, SingleReader, Vectors
from .released import reconcile
from .ways import ClosedForm, GradientDescent, NextEvents, Way

# What a model is told of a held-out event: nothing, the time of the request, or its behaviours.
Track = Literal["history", "time", "oracle"]


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Component, ABC):
    """The base class for a model's settings. For a sequential network, extend `NetworkConfig`.

    A subclass is a `@dataclass(frozen=True, kw_only=True)` that sets the class attribute `name`,
    adds its hyperparameters as fields, and implements `build`. Of the attributes below, only
    `reads` is a field, and the others are class attributes.

    Attributes:
        way: How the model is trained: `ClosedForm()`, which is the default, `NextEvents()`,
            `Pairs()` or `OwnLoss()`.
        baseline: Whether leaderboards show it first, as what a trained model has to beat.
        oracle: Whether it is told the held-out event's behaviours. If so, it cannot be a champion.
        training_on_places: Defaults for `Training` on sequences of places with coordinates. They
            take precedence over the class attribute `training_defaults`.
        reads: With two domains, whether its input is the `target`'s events or those of `both`.
    """

    way: ClassVar[Way] = ClosedForm()
    baseline: ClassVar[bool] = False
    oracle: ClassVar[bool] = False
    training_on_places: ClassVar[Mapping[str, Any]] = {}

    reads: Literal["target", "both"] = "target"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        reconcile(cls)

    @property
    def track(self) -> Track:
        """What it is told when it is evaluated. Models are compared only within a track."""
        return "oracle" if self.oracle else "history"

    @property
    def has_vectors(self) -> bool:
        """Whether its scores are dot products of embeddings, as a teacher and some samplers need.

        By default it is true for a model that is trained by gradient descent. Set it to false if
        your model returns a `Scorer` that is not a `DotScorer`.
        """
        return isinstance(self.way, GradientDescent)

    @property
    def takes_request(self) -> bool:
        """Whether its lists follow `Query.behaviour`."""
        return False

    @property
    def draws_maps(self) -> bool:
        """Whether the model's `attention_maps` has both `events` and `behaviours`."""
        return False

    @property
    def variant(self) -> str | None:
        """A few words beside its name in every table, where the name alone could mislead."""
        return None

    def configured_way(self) -> Way:
        """Its `way`, with whatever of it these settings decide."""
        return self.way

    def encoder(self) -> "ModelConfig":
        """The model that is pretrained for it on two domains. Usually that is the model itself."""
        return self

    @abstractmethod
    def build(self, catalogue: Catalogue) -> "Model":
        """Create an untrained model, sized for `catalogue`. Every subclass must implement this."""

    def notes(self, catalogue: Catalogue) -> list[str]:
        """What a reader of its results must know, such as a substitute for missing data."""
        return []


@dataclass(frozen=True, kw_only=True)
class TimedConfig(ModelConfig):
    """The base class for the settings of a model that is told the time of each request.

    The model finds the times in `Batch.request`, and needs a dataset with timestamps. It is
    compared only with others of its kind, on the leaderboard of the track `time`.

    Attributes:
        lead_minutes: How long before a held-out event its request is made. A request is never
            made before the user's previous event.
    """

    lead_minutes: int = bounded(0, 0, 365 * 24 * 60)

    @property
    def track(self) -> Track:
        return "time"

    def needs(self) -> set[Need]:
        return {"times"}


class Model(nn.Module, ABC):
    """The base class of every recommender model.

    Extend it directly for a model that is fitted without gradients, and implement `fit` and
    `encode`. Otherwise extend `Learner` or `Network`. All that a model learns must be in its
    `state_dict`, as parameters or buffers, because only that is saved.

    Attributes:
        window: The most events of a history that it encodes at once.
        reads: The domain whose events are its input.
        oracle: Whether the evaluator tells it the held-out event's behaviours.
        lead_minutes: For a model that is told the time of a request, how long before a held-out
            event the evaluator asks. For any other model it is None.
        relates_items: Whether a user's items affect the scores of other items. If not,
            `similar_items` refuses the model.
        stored_names: A tensor's name → its name in files, where an earlier release chose another.
        popularity: [V] the number of training events of each of the V items. By default they are
            the scores for a user with no history.
    """

    window = 100
    reads: Domain = "target"
    oracle = False
    lead_minutes: int | None = None
    relates_items = True
    stored_names: ClassVar[Mapping[str, str]] = {}
    popularity: Tensor

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        self.catalogue = catalogue
        self._atlases: dict[torch.device, Atlas | None] = {}
        # Not an nn.Buffer, or a plug-in's reference to it would become a stored buffer too.
        self.register_buffer("popularity", torch.zeros(catalogue.items, dtype=torch.int64))

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        for name, stored in self.stored_names.items():
            state[prefix + stored] = state.pop(prefix + name)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, stored in self.stored_names.items():
            if prefix + stored in state:
                state[prefix + name] = state.pop(prefix + stored)
        super()._load_from_state_dict(state, prefix, *rest)

    def atlas(self) -> Atlas | None:
        """The items' positions on the model's device, if they have any."""
        if (device := self.popularity.device) not in self._atlases:
            places = self.catalogue.facets.places
            self._atlases[device] = None if places is None else Atlas(places).to(device)
        return self._atlases[device]

    def fit(self, train: Log) -> None:
        """Compute whatever needs no gradient from the training events, such as counts or a graph.

        It is called once, before any epoch. An override must call `super().fit(train)`, which fills
        in `popularity`.
        """
        self.popularity.copy_(torch.tensor(train.counts()))

    def learn_from(self, teacher: Vectors, train: Log) -> None:
        """After `fit`, take a teacher's vectors of each history in `train`, and of each item."""

    def meet(self, log: Log, first_new: int) -> None:
        """Read the first events of the items from `first_new` on, which training never saw."""

    def frozen(self) -> Self:
        """The model in eval mode. It may cache whatever depends only on its current weights."""
        return self.eval()

    @abstractmethod
    def encode(self, batch: Batch) -> Ranker:
        """Run the model on a batch, and return an object that scores items at each of its slots.

        A slot's scores must not depend on later slots or on other windows.
        """

    def single_reader(self) -> SingleReader | None:
        """If it has one, a quicker way than `encode` to score one request on a CPU.

        It may keep copies of the present weights. A model that offers one reads neither behaviours
        nor a user's id or content, and keeps the usual `without_history`.
        """
        return None

    def without_history(self, timeline: Timeline, sequence: Tensor) -> Tensor:
        """[Q, V] the scores for Q histories, `sequence`, that hold no event which it reads."""
        return self.popularity.double().repeat(len(sequence), 1)

    def attention_maps(self, batch: Batch) -> dict[str, Tensor]:
        """Attention weights for the report: `events` [B, L, L] and `behaviours` [B, L, kinds]."""
        return {}


class Learner(Model):
    """The base class for a model that is trained by gradient descent.

    A subclass implements `encode`, which must return a `Scorer`. On CUDA the training step is
    captured as a CUDA graph, so all that it calls must keep its shapes fixed and never read a
    tensor's value on the host.
    """

    @abstractmethod
    def encode(self, batch: Batch) -> Scorer: ...

    def start_from(self, encoders: Mapping[str, Model]) -> None:
        """Load the weights pretrained on two domains. `training/prerequisites.py` names them."""
        self.load_state_dict(encoders["merged"].state_dict())

    def start_epoch(self) -> None:
        """Draw whatever lasts for one epoch, into buffers that change in place."""

    def diagnostics(self) -> dict[str, float]:
        """Extra values between 0 and 1 for the epoch's log, by name."""
        return {}

    def own_loss(self, targets: Targets) -> Tensor | float:
        """An extra term that is added to the ranking loss. With `OwnLoss`, it is the whole loss.

        Returns:
            The sum, not the mean, over the slots where `targets.mask` is true. By default it is 0.
        """
        return 0.0


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(ModelConfig):
    """The base class for the settings of a `Network`, a sequential next-item model.

    Its `way` is `NextEvents()`, so it is trained to rank each next item above negative ones.

    Attributes:
        window: The most events that it encodes at once.
        offset: The initial value of a learned number that is added to every logit. BCE wants nearly
            all logits far below 0, and a model that starts at 0 spends its first epochs pushing
            every item's vector the same way. It changes no ranking by itself.
    """

    way: ClassVar[Way] = NextEvents()

    window: int = bounded(100, 1, 1024)
    offset: float = bounded(-4.0, -100, 100)


class Network(Learner):
    """The base class for a sequential network, such as SASRec, that predicts each next item.

    A subclass calls `super().__init__(config, catalogue)`, and implements `forward`.
    """

    def __init__(self, config: NetworkConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.window, self.oracle = config.window, config.oracle
        self.offset = nn.Parameter(torch.tensor(float(config.offset)))

    @abstractmethod
    def forward(self, batch: Batch) -> Scorer:
        """Encode a batch of B windows of L events. The output at slot t may read only slots 0 to t.

        Returns:
            The scorer of the next item at each slot. Usually it is a `DotScorer` of the hidden
                states [B, L, D] and the V items' embeddings [V, D], both of width D. The base class
                adds the learned `offset` to its logits.
        """

    def encode(self, batch: Batch) -> Scorer:
        return Shifted(self(batch), self.offset)
