"""Studies: named grids of experiments, each arm compared with a reference arm."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from ...models.errors import unknown
from .toml import Table, located, read_toml, require_name, validate

_SHIPPED = Path(__file__).with_name("studies")


class Arm(NamedTuple):
    """One row of a study's table. `against` is the experiment that it is compared with."""

    model: str
    label: str
    experiment: str
    against: str | None


class Study(Table):
    """`studies/NAME.toml`.

    Attributes:
        question: What it should tell, shown above its table.
        models: Each takes the place of `{model}` in turn.
        arms: Label → experiment.
        reference: The label of the arm that the others are compared with.
        against: Label → label, for arms that have another reference.
    """

    question: str = ""
    models: Annotated[list[str], Field(min_length=1)] = ["sasrec"]
    arms: Annotated[dict[str, str], Field(min_length=2)]
    reference: str
    against: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _labels_exist(self) -> Self:
        for label in (self.reference, *self.against, *self.against.values()):
            if label not in self.arms:
                raise unknown("arm", label, self.arms)
        return self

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
