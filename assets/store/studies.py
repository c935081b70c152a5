"""The studies that were run on a dataset, remembered so that its report can show their tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...models.core import DamagedError, read_manifest, write_manifest
from ..settings import Arm
from .stage import digest
from .workspace import Dataset, Workspace


@dataclass(frozen=True)
class StudyRun:
    """A study with its models and overrides filled in."""

    name: str
    question: str
    arms: list[Arm]

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        name: str,
        models: Sequence[str] = (),
        overrides: Sequence[str] = (),
    ) -> Self:
        study = workspace.study(name)
        grid = study.grid(models)
        names = {arm.experiment: overridden(workspace, arm.experiment, overrides) for arm in grid}
        arms = [
            Arm(a.model, a.label, names[a.experiment], a.against and names[a.against]) for a in grid
        ]
        on_models = [f"on {', '.join(models)}"] if models else []
        title = " ".join([name, *on_models, *(f"@{override}" for override in overrides)])
        return cls(title, study.question, arms)

    def remember(self, dataset: Dataset) -> None:
        content = {"name": self.name, "question": self.question, "arms": self.arms}
        write_manifest(_folder(dataset) / f"{digest(self.name)}.json", content)

    @classmethod
    def remembered(cls, dataset: Dataset) -> list[Self]:
        """The dataset's studies. One whose note is damaged is left out until it runs again."""
        runs = []
        for path in _folder(dataset).glob("*.json"):
            with suppress(DamagedError):
                note = read_manifest(path, "name", "question", "arms")
                runs.append(cls(note["name"], note["question"], [Arm(*a) for a in note["arms"]]))
        return sorted(runs, key=lambda run: run.name)


def overridden(workspace: Workspace, experiment: str, overrides: Sequence[str]) -> str:
    """Add `overrides` such as `epochs=40` to an experiment's name, if the experiment trains."""
    trains = overrides and workspace.experiment(experiment).recipe.trains
    return "@".join([experiment, *overrides]) if trains else experiment


def _folder(dataset: Dataset) -> Path:
    return dataset.workspace.store.root / dataset.name / "studies"
