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
    """The settings in `studies/NAME.toml`.

    Attributes:
        question: What the study should answer. It is shown above the study's table.
        models: The models that take the place of `{model}` in the arms, one at a time.
        arms: Maps each arm's label to its experiment.
        reference: The label of the arm that the others are compared with.
        against: Maps an arm's label to that of another reference, if it has one.
        overrides: Settings such as `epochs=40` for every arm that trains, as `--set` gives them.
    """

    question: str = ""
    models: Names = ("sasrec",)
    arms: dict[str, str]
    reference: str
    against: dict[str, str] = field(default_factory=dict)
    overrides: tuple[str, ...] = ()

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
                against = None if reference == label else names[reference]
                arms.append(Arm(model, label, name, against))
        return arms


def study_files(folder: Path) -> dict[str, Path]:
    """Find the shipped studies and the user's in `folder`. The user's win if names clash."""
    paths = [*sorted(_SHIPPED.glob("*.toml")), *sorted(folder.glob("*.toml"))]
    return {path.stem: path for path in paths}


def load_study(name: str, folder: Path) -> Study:
    files = study_files(folder)
    if name not in files:
        raise unknown("study", name, files)
    with located(files[require_name("a study", name)]):
        return validate(Study, read_toml(files[name]))
