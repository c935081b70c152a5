"""From an experiment's name, such as `sasrec+dop@negatives=5`, to all of its settings.

The pipeline and `Recipe.resolve` both come here, so a notebook trains as the pipeline does.
"""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from ..core import Config, SettingError, unknown
from ..recommenders import MODELS, GradientDescent, ModelConfig, Pairs
from ..samplers import SAMPLERS, DrawConfig, SamplerConfig
from ..scoring import LossName
from .settings import Training

Tables = dict[str, dict[str, Any]]
# The kind of dataset, on which some defaults depend.
Shape = Literal["sequences", "places", "two domains", "no order"]

TABLES = ("model", "sampler", "loss", "training")

_OVERRIDE = re.compile(r"([a-z_]+\.)?([a-z_][a-z0-9_]*)=([A-Za-z0-9._-]+)")
_PRETRAINED = {"pretrain_epochs": 100, "warmup_epochs": 100, "batch_size": 256}
_JOINT = {"predicts": "both", "batch_size": 256}


def shape_of(*, two_domains: bool, ordered: bool, places: bool = False) -> Shape:
    """`places` says whether the items have coordinates."""
    if two_domains or not ordered:
        return "two domains" if two_domains else "no order"
    return "places" if places else "sequences"


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


@dataclass(frozen=True, kw_only=True)
class _Loss(Config):
    name: LossName


@dataclass
class Choices:
    """The settings that a user has given, before any default is filled in.

    Attributes:
        tables: Each of `TABLES`, laid out as in an experiment's file.
        teacher: The name of the experiment that the model learns from.
        classes: For the model or the sampler, a class of settings in place of a name.
    """

    tables: Tables
    teacher: str | None = None
    classes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def named(cls, name: str, other_names: Iterable[str] = ()) -> Self:
        """The choices that a name makes: `MODEL`, `MODEL+SAMPLER` or `MODEL+SAMPLER-revisits`."""
        model, plus, sampler = name.partition("+")
        if not plus and model not in MODELS:
            raise unknown("experiment", model, [*MODELS, *other_names])
        choices = cls({table: {} for table in TABLES} | {"model": {"name": model}})
        if plus:
            choices.choose_sampler(sampler)
        return choices

    @property
    def model(self) -> type[ModelConfig]:
        return self.classes.get("model") or MODELS.named(self.tables["model"].get("name"))

    @property
    def sampler(self) -> type[SamplerConfig]:
        name = self.tables["sampler"].get("name", getattr(self.model.way, "sampler", None))
        return self.classes.get("sampler") or SAMPLERS.named(name)

    def kind(self, table: str) -> type[Config]:
        """The class of a table's settings."""
        if table in ("model", "sampler"):
            return self.model if table == "model" else self.sampler
        return Training if table == "training" else _Loss

    def choose_sampler(self, name: str) -> None:
        self.tables["sampler"]["name"] = name.removesuffix("-revisits")
        if name.endswith("-revisits") and issubclass(self.sampler, DrawConfig):
            self.tables["sampler"]["exclude"] = "none"

    def choose(self, table: str, config: ModelConfig | SamplerConfig) -> None:
        """Take the model's or the sampler's settings exactly as `config` has them."""
        self.classes[table] = type(config)
        values = {each.name: getattr(config, each.name) for each in fields(config)}
        self.tables[table] = {"name": config.name, **values}

    def override(self, assignment: str) -> None:
        """Set `KEY=VALUE`. The key needs its table's name only where two tables have it."""
        if assignment.startswith("teacher="):
            self.teacher = assignment.removeprefix("teacher=")
            return
        if not (match := _OVERRIDE.fullmatch(assignment)):
            raise SettingError(f"@{assignment} should have the form @KEY=VALUE, as in @epochs=40.")
        table, key = (match[1] or "").rstrip("."), match[2]
        if (table, key) == ("", "loss"):
            table, key = "loss", "name"
        if (table := table or self._table_with(key)) not in TABLES:
            raise unknown("table", table, TABLES)
        self.tables[table].pop(key, None)  # so that it comes last, and wins over an alias
        # A name cannot hold commas or brackets, so the numbers of a list are joined by `_`.
        kind = self.kind(table) if table in self.model.way.tables else None
        text, is_list = match[3], isinstance(getattr(kind, key, None), tuple)
        value = tuple(map(parse_value, text.split("_"))) if is_list else parse_value(text)
        self.tables[table][key] = value

    def completed(self, shape: Shape) -> Tables:
        """`tables` with the defaults of the model, the sampler and the kind of data.

        Sequences take BCE with ten negatives, and other data BPR with one. Two domains are also
        pretrained. A model that takes no sampler gets no tables `sampler` and `loss`.
        """
        model, way, given = self.model, self.model.way, self.tables
        defaults: Tables = {"model": {}, "training": dict(model.training_defaults)}
        if shape == "places":
            defaults["training"] |= model.training_on_places
        if isinstance(way, Pairs):
            sampler, pairwise = self.sampler, shape not in ("sequences", "places")
            drawing = dict(sampler.pairwise_defaults) if pairwise else {}
            loss = "bpr" if pairwise else "bce"
            if "name" not in given["sampler"]:
                drawing, loss = {**drawing, **way.sampler_settings}, way.default_loss or loss
            defaults |= {"sampler": drawing, "loss": {"name": sampler.default_loss or loss}}
            defaults["training"] |= sampler.training_defaults
            if shape == "two domains":
                jointly = way.joint and sampler.any_domain
                defaults["training"] |= _JOINT if jointly else _PRETRAINED
        elif given["sampler"] or given["loss"]:
            raise takes_no_sampler(model)
        return {
            table: self.kind(table).unaliased(usual) | self.kind(table).unaliased(given[table])
            for table, usual in defaults.items()
        }

    def given(self) -> set[str]:
        """The full names of the settings that the user has chosen, such as `model.dropout`."""
        tables = {table: self.kind(table).unaliased(self.tables[table]) for table in self._keys()}
        return {f"{table}.{key}" for table, values in tables.items() for key in values}

    def has(self, key: str) -> bool:
        """Whether the model, the sampler or the trainer has a setting of this name."""
        return any(key in keys for keys in self._keys().values())

    def _keys(self) -> dict[str, list[str]]:
        tables = (table for table in self.model.way.tables if table != "loss")
        return {table: [each.name for each in fields(self.kind(table))] for table in tables}

    def _table_with(self, key: str) -> str:
        keys = self._keys()
        owners = [table for table in keys if key in (*keys[table], *self.kind(table).aliases)]
        if not owners:
            raise unknown("setting", key, {name for names in keys.values() for name in names})
        if len(owners) > 1:
            raise SettingError(f"write {' or '.join(f'{table}.{key}' for table in owners)}.")
        return owners[0]


def takes_no_sampler(model: ModelConfig | type[ModelConfig]) -> SettingError:
    if isinstance(model.way, GradientDescent):
        return SettingError(
            f"{model.name} has an objective of its own: it takes no sampler, loss or pretraining."
        )
    return SettingError(f"{model.name} fits itself: it takes no sampler, loss or training.")
