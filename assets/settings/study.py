"""Studies: named grids of experiments, each arm compared with a reference arm."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...models.core import Config, unknown
from .toml import located, read_toml, require_name, validate
from .types import Names

_SHIPPED = Path(__file__).with_name("studies")


class Arm(NamedTuple):
    """One row of a study's table. `against` is the experiment that it is compared with."""

    model: str
    label: str
    experiment: str
    against: str | None


@dataclass(frozen=True, kw_only=True)
class Study(Config):
    """`studies/NAME.toml`.

    Attributes:
        question: What it should tell, shown above its table.
        models: Each takes the place of `{model}` in turn.
        arms: Label → experiment.
        reference: The label of the arm that the others are compared with.
        against: Label → label, for arms that have another reference.
    """

    question: str = ""
    models: Names = ("sasrec",)
    arms: dict[str, str]
    reference: str
    against: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.arms) < 2:
            raise ValueError("arms: a study needs at least two.")
        for label in (self.reference, *self.against, *self.against.values()):
            if label not in self.arms:
                raise unknown("arm", label, self.arms)

    def grid(self, models: Sequence[str] = ()) -> list[Arm]:
        """Every arm for every model: those given, or else the study's own."""
        arms = []
        varies = any("{model}" in experiment for experiment in self.arms.values())
        for model in dict.fromkeys(models or self.models) if varies else [""]:
            names = {label: name.replace("{model}", model) for label, name in self.arms.items()}
            for label, name in names.items():
                reference = self.against.get(label, self.reference)
                arms.append(
                    Arm(model, label, name, None if reference == label else names[reference])
                )
        return arms


def study_files(folder: Path) -> dict[str, Path]:
    """The shipped studies, and the user's own in `folder`, which win."""
    return {
        path.stem: path for place in (_SHIPPED, folder) for path in sorted(place.glob("*.toml"))
    }


def load_study(name: str, folder: Path) -> Study:
    files = study_files(folder)
    if name not in files:
        raise unknown("study", name, files)
    with located(files[require_name("a study", name)]):
        return validate(Study, read_toml(files[name]))
