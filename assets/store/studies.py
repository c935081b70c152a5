"""The studies that were run on a dataset, remembered so that its report can show their tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from ...models.core import DamagedError, digest, read_manifest, write_manifest
from ..settings import Arm, with_trials
from .workspace import Dataset


@dataclass(frozen=True)
class StudyRun:
    """A study with its models and overrides filled in."""

    name: str
    question: str
    arms: list[Arm]

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        name: str,
        models: Sequence[str] = (),
        overrides: Sequence[str] = (),
        trials: int | None = None,
    ) -> Self:
        study = dataset.workspace.study(name)
        grid = study.grid(models)
        settings = [*study.overrides, *overrides]
        names = {a.experiment: overridden(dataset, a.experiment, settings, trials) for a in grid}
        arms = [
            Arm(a.model, a.label, names[a.experiment], a.against and names[a.against]) for a in grid
        ]
        on_models = [f"on {', '.join(models)}"] if models else []
        changes = [*overrides, *[f"trials={trials}"] * bool(trials)]
        title = " ".join([name, *on_models, *(f"@{change}" for change in changes)])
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


def overridden(dataset: Dataset, name: str, overrides: Sequence[str], trials: int | None) -> str:
    """An experiment's name with `overrides` such as `epochs=40`, and with `trials`.

    It gets the first if it trains, and the second if it has settings to tune. A blend gets what any
    of its members would.
    """
    # Not `dataset.experiment`, which refuses what the dataset can serve only with the overrides.
    others = dataset.settings.experiment_names()
    load = partial(dataset.workspace.experiment, shape=dataset.shape, others=others)
    if overrides:
        experiment = load(name)
        if any(each.recipe.trains for each in (experiment, *experiment.members)):
            name = "@".join([name, *overrides])
    return with_trials(name, trials) if trials and load(name).is_tunable else name


def _folder(dataset: Dataset) -> Path:
    return dataset.workspace.store.root / dataset.name / "studies"
