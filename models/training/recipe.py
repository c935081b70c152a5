"""An experiment's settings: model × sampler × loss, and how long to train."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from ..core import C, Component, Config, Domain, Need, Registry, SettingError, unknown
from ..data import Catalogue, Log
from ..recommenders import (
    MODELS,
    Blend,
    BlendConfig,
    GradientDescent,
    Model,
    ModelConfig,
    Pairs,
    TimedConfig,
)
from ..samplers import SAMPLERS, DrawConfig, SamplerConfig
from ..scoring import LOSSES, LossName
from .defaults import TABLES, Choices, Shape, shape_of, takes_no_sampler
from .prerequisites import TEACHER, prerequisites
from .settings import Training

MOST_MEMBERS = 32


@dataclass(frozen=True)
class Recipe:
    """A complete training configuration: a model, a sampler, a loss and the trainer's settings.

    With the data and the seed, it decides the trained model. Build one with `Recipe.resolve`, which
    fills in the defaults that the pipeline trains with. The constructor takes its settings exactly
    as given.

    A model that is fitted in closed form takes no sampler, loss or training settings. A model with
    an objective of its own takes only training settings.

    Attributes:
        model: The model's settings.
        sampler: The negative sampler's settings.
        loss: `bce`, `bpr`, `softmax`, `logq` (a sampled softmax with the logQ correction) or `gbce`
            (generalised BCE).
        training: The trainer's settings.
        teacher: For a model that learns from another's embeddings, the recipe of that other model.
            It is trained first.
        members: For a blend, the name and the recipe of each model that it combines. They are
            trained first.

    Raises:
        SettingError: If the parts do not go together, such as a sampler with a closed-form model.
    """

    model: ModelConfig
    sampler: SamplerConfig | None = None
    loss: LossName = "bce"
    training: Training = Training()
    teacher: Self | None = None
    members: tuple[tuple[str, Self], ...] = ()

    def __post_init__(self) -> None:
        name, way = self.model.name, self.model.way
        if self.loss not in LOSSES:
            raise unknown("loss", self.loss, LOSSES)
        self._require_teacher()
        self._require_members()
        plain = not (way.needs_order or self.teacher or self.training.needs())
        if self.training.false_pairs and not plain:
            raise SettingError("false_pairs is for a graph model, such as lightgcn, on one domain.")
        if self.training.balance_users and way.needs_order:
            raise SettingError("balance_users is for a model without order, such as lightgcn.")
        if not isinstance(way, Pairs):
            pretrained = self.training.warmup_epochs or self.training.needs()
            spare = pretrained if self.trains else self.training.changes()
            if self.sampler or self.loss != "bce" or spare:
                raise takes_no_sampler(self.model)
        elif self.sampler is None:
            raise SettingError(f"{name} needs a sampler, such as {way.sampler}.")
        elif not isinstance(self.sampler, DrawConfig) and self.loss != "softmax":
            raise SettingError(f"{self.sampler.name} takes the loss softmax, not {self.loss}.")
        else:
            self._require_support(self.sampler)

    @classmethod
    def resolve(
        cls,
        model: str | ModelConfig,
        log: Log | None = None,
        *,
        sampler: str | SamplerConfig | None = None,
        loss: LossName | None = None,
        training: Mapping[str, Any] | None = None,
        teacher: Self | None = None,
    ) -> Self:
        """Build the recipe that the pipeline would train, with every default filled in.

        Args:
            model: A name of the form `MODEL+SAMPLER@KEY=VALUE`, in which only the model is
                required, such as `habit` or `sasrec+dop@negatives=5`. Or a model's settings.
            log: The data. Places, two domains, and events without an order have defaults of their
                own. Without it, the defaults are those for sequences.
            sampler: A sampler's name or its settings, in place of the model's usual one.
            loss: The loss, in place of the default.
            training: Settings of `Training` in place of the defaults, such as `{"epochs": 10}`.
            teacher: For a model that has a teacher, its recipe, in place of the usual one.

        Raises:
            SettingError: If a name or a setting is unknown or invalid, or the parts do not go
                together.
        """
        shape: Shape = "sequences"
        if log is not None:
            places, domains = bool(log.facets.places), bool(log.facets.domains)
            shape = shape_of(two_domains=domains, ordered=log.ordered, places=places)
        if isinstance(model, str):
            name, *overrides = model.split("@")
            choices = Choices.named(name)
        else:
            choices, overrides = Choices({table: {} for table in TABLES}), []
            choices.choose("model", model)
        if isinstance(sampler, str):
            choices.choose_sampler(sampler)
        elif sampler is not None:
            choices.choose("sampler", sampler)
        for override in overrides:
            choices.override(override)
        choices.tables["loss"] |= {"name": loss} if loss else {}
        choices.tables["training"] |= training or {}
        if teacher is None and (usual := choices.teacher or choices.model.way.teacher):
            teacher = cls.resolve(usual, log)
        return cls.from_choices(choices, shape, teacher, _built)

    @classmethod
    def from_choices(
        cls, choices: Choices, shape: Shape, teacher: Self | None, build: Callable[..., Any]
    ) -> Self:
        """`build` makes settings from their class, their values and the name of their table."""
        built = {}
        for table, values in choices.completed(shape).items():
            named = table in ("model", "sampler")  # their name has chosen the class already
            settings = {key: v for key, v in values.items() if not (named and key == "name")}
            built[table] = build(choices.kind(table), settings, table)
        loss = built["loss"].name if "loss" in built else cls.loss
        return cls(built["model"], built.get("sampler"), loss, built["training"], teacher)

    def _require_teacher(self) -> None:
        name, usual, teacher = self.model.name, self.model.way.teacher, self.teacher
        if usual and not teacher:
            raise SettingError(f"{name} needs a teacher, such as {usual}.")
        if teacher and not usual:
            raise SettingError(f"{name} takes no teacher.")
        if teacher and (teacher.teacher or not teacher.model.has_vectors or teacher.model.oracle):
            raise SettingError(
                f"{teacher.model.name} cannot teach. A teacher scores by the dot product of two "
                f"vectors, and has no teacher itself: take {usual} or sasrec."
            )

    def _require_members(self) -> None:
        if len(self.members) > MOST_MEMBERS:
            raise SettingError(
                f"A blend takes up to {MOST_MEMBERS} members, not {len(self.members)}."
            )
        for name, member in self.members:
            if not isinstance(self.model, BlendConfig):
                raise SettingError(f"{self.model.name} is no blend, so it takes no members.")
            if not self.model.takes(member.model):
                raise SettingError(
                    f"{name} cannot be a member of {self.model.name}. It is a blend itself, or is "
                    "told more of a request. blend-now takes those that are told the time."
                )

    def _require_support(self, sampler: SamplerConfig) -> None:
        name, training = sampler.name, self.training
        if sampler.guided and not training.warmup_epochs:
            raise SettingError(f"{name} needs training.warmup_epochs of 1 or more.")
        if self.loss == "logq" and not sampler.knows_chances:
            raise SettingError(
                f"The loss logq needs each item's chance to be drawn, which {name} does not know. "
                "Use popularity or uniform, or familiar with the loss softmax and log_q = true."
            )
        if sampler.reads_vectors and not self.model.has_vectors:
            raise SettingError(f"{name} needs dot-product scores, which {self.model.name} lacks.")
        if training.predicts != "target" and not sampler.any_domain:
            raise SettingError(f"{name} draws from the target alone: leave training.predicts out.")

    def needs(self) -> set[Need]:
        return {need for needs in self._needs().values() for need in needs}

    def uses_positions(self, offered: set[Need]) -> bool:
        """Whether its model, its sampler or its teacher reads the coordinates of such a dataset."""
        used = any(component.uses_positions(offered) for component in self._components().values())
        return used or bool(self.teacher and self.teacher.uses_positions(offered))

    def draws_negatives(self) -> bool:
        """Whether it, or its teacher, learns by ranking positives above other items."""
        return bool(self.sampler or (self.teacher and self.teacher.draws_negatives()))

    def _needs(self) -> dict[str, set[Need]]:
        parts = {component.name: component.needs() for component in self._components().values()}
        if self.model.way.needs_order:
            parts[self.model.name] |= {"an order"}
        if self.teacher:
            parts[f"the teacher {self.teacher.model.name}"] = self.teacher.needs()
        parts |= {f"the member {name}": member.needs() for name, member in self.members}
        return parts | {"pretraining": self.training.needs()}

    def require(self, offered: set[Need]) -> None:
        """Refuse a dataset that lacks something which the model, sampler or training needs."""
        for name, needs in self._needs().items():
            if missing := " and ".join(sorted(needs - offered)):
                raise SettingError(f"{name} needs {missing}, which this dataset lacks.")
        if isinstance(self.model, BlendConfig) and not self.members:
            raise SettingError(
                f"{self.model.name} has nothing to mix. List other experiments in the dataset's "
                "`experiments`, or as `members` in an experiment's file."
            )
        if self.teacher and "two domains" in offered:
            raise SettingError(f"{self.model.name} serves one domain, and this dataset has two.")
        guided = self.training.source_epochs or (self.sampler and self.sampler.reads_source)
        if guided and not self.training.pretrain_epochs:
            raise SettingError("a source encoder needs training.pretrain_epochs of 1 or more.")

    @property
    def reads(self) -> Domain:
        """The domain whose events are the model's input."""
        return self.model.reads if self.training.predicts == "target" else self.training.predicts

    def build(self, catalogue: Catalogue) -> Model:
        """An untrained model."""
        model = self.model.build(catalogue)
        model.reads = self.reads
        if isinstance(self.model, TimedConfig):  # a plug-in's `build` need not know to
            model.lead_minutes = self.model.lead_minutes
        if isinstance(model, Blend):
            model.set_members([member.build(catalogue) for _, member in self.members], self.needs())
        return model

    def notes(self, catalogue: Catalogue) -> list[str]:
        """What a reader of its results must know."""
        mixed = (
            f"It has kept {', '.join(name for name, _ in self.members)}. Its weights were learnt "
            "on the validation events, so its metric on those is a little flattering."
        )
        return self.model.notes(catalogue) + [mixed] * bool(self.members)

    @property
    def trains(self) -> bool:
        """Whether the model is trained in epochs, and not fitted in closed form."""
        return isinstance(self.model.way, GradientDescent)

    def encoders(self) -> dict[str, "Recipe"]:
        """Its `prerequisites`, by the role under which `train` takes each as `pretrained`."""
        return {each.role: each.recipe for each in prerequisites(self)}

    def identity(self) -> dict[str, Any]:
        """What its fingerprint is made of."""
        parts = {role: [c.name, c.version, c.changes()] for role, c in self._components().items()}
        teacher = {TEACHER: self.teacher.identity()} if self.teacher else {}
        if self.members:
            parts["members"] = [member.identity() for _, member in self.members]
        return {**parts, "loss": self.loss, "training": self.training.changes(), **teacher}

    def tables(self) -> dict[str, dict[str, Any]]:
        """Every setting, laid out as in an experiment's file."""
        tables = {role: {"name": c.name, **c.table()} for role, c in self._components().items()}
        if self.sampler:
            tables["loss"] = {"name": self.loss}
        if self.trains:
            tables["training"] = self.training.table()
        if self.teacher:
            tables[TEACHER] = self.teacher.tables()
        if self.members:
            tables["members"] = {name: member.tables() for name, member in self.members}
        return tables

    @classmethod
    def from_tables(cls, tables: Mapping[str, Mapping[str, Any]]) -> Self:
        """The inverse of `tables`."""
        return cls(
            _component(MODELS, **tables["model"]),
            _component(SAMPLERS, **tables["sampler"]) if "sampler" in tables else None,
            tables["loss"]["name"] if "loss" in tables else cls.loss,
            Training(**tables.get("training", {})),
            cls.from_tables(tables[TEACHER]) if TEACHER in tables else None,
            tuple((name, cls.from_tables(t)) for name, t in tables.get("members", {}).items()),
        )

    def _components(self) -> dict[str, Component]:
        parts: dict[str, Component] = {"model": self.model}
        return parts | ({"sampler": self.sampler} if self.sampler else {})


def _built(kind: type[Config], values: Mapping[str, Any], table: str) -> Config:
    known = [f"{table}.{each.name}" for each in fields(kind)]
    for key in values:
        if f"{table}.{key}" not in known:
            raise unknown("setting", f"{table}.{key}", known)
    try:
        return kind(**values)
    except TypeError as error:
        raise SettingError(f"{table}: a setting has a value of the wrong type ({error}).") from None


def _component(registry: Registry[C], /, name: str, **settings: Any) -> C:
    # JSON has turned tuples into lists.
    values = {key: tuple(v) if isinstance(v, list) else v for key, v in settings.items()}
    kind: type[C] = registry.named(name)
    earlier = vars(kind).get("earlier")
    if earlier and kind.unaliased(values).keys() <= {each.name for each in fields(earlier)}:
        kind = earlier
    return kind(**values)
