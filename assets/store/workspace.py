"""The folder that holds settings, stored results, reports and Dagster's state."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from ...models import NextstopError
from ...models.core import unknown
from ...models.training import Shape, shape_of
from ..remote import Copy
from ..settings import (
    ContentSettings,
    DatasetSettings,
    Experiment,
    Study,
    is_name,
    is_remote,
    load_experiment,
    load_study,
    located,
    read_toml,
    require_name,
    validate,
)
from ..sources import file_digest, find_files, require_local
from .champions import Champions
from .results import Store

HOME_VARIABLE = "NEXTSTOP_HOME"


@dataclass(frozen=True)
class Workspace:
    """The folder that holds the settings of datasets and experiments, and all of their results."""

    root: Path

    @classmethod
    def open(cls, home: str | Path | None = None) -> Self:
        """Open a workspace, and create its folder if it does not exist.

        Args:
            home: The folder. By default it is `$NEXTSTOP_HOME`, or else `./data`.
        """
        root = Path(home or os.environ.get(HOME_VARIABLE) or "data").expanduser().resolve()
        for folder in ("datasets", "experiments", "studies"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        return cls(root)

    @property
    def store(self) -> Store:
        return Store(self.root / "store")

    def champions(self, dataset: str) -> Champions:
        return Champions(self.root / "champions" / require_name("a dataset", dataset))

    def report_path(self, dataset: str) -> Path:
        """Where the dataset's report is published, whether or not it has been written yet."""
        return self.root / "reports" / dataset / "index.html"

    def dataset_path(self, name: str) -> Path:
        return self.root / "datasets" / f"{require_name('a dataset', name)}.toml"

    def names(self, folder: str) -> list[str]:
        """List the workspace's settings files of one kind, by name, sorted and without `.toml`.

        Args:
            folder: `datasets`, `experiments` or `studies`.
        """
        stems = (path.stem for path in (self.root / folder).glob("*.toml"))
        return sorted(stem for stem in stems if not stem.startswith("."))

    def dataset(self, name: str) -> "Dataset":
        if name not in self.names("datasets"):
            raise unknown("dataset", name, filter(is_name, self.names("datasets")))
        path = self.dataset_path(name)
        with located(path):
            return Dataset(self, name, validate(DatasetSettings, read_toml(path)))

    def experiment(
        self,
        name: str,
        shape: Shape = "sequences",
        *,
        earlier: bool = False,
        others: Sequence[str] = (),
    ) -> Experiment:
        folder = self.root / "experiments"
        return load_experiment(name, folder, shape, earlier=earlier, others=others)

    def study(self, name: str) -> Study:
        return load_study(name, self.root / "studies")


@dataclass(frozen=True)
class Dataset:
    """A dataset's settings and files, as they were when it was loaded."""

    workspace: Workspace
    name: str
    settings: DatasetSettings

    @property
    def path(self) -> Path:
        return self.workspace.dataset_path(self.name)

    @property
    def shape(self) -> Shape:
        domains, ordered = bool(self.settings.domains), self.settings.is_ordered
        return shape_of(two_domains=domains, ordered=ordered, places=self.settings.has_coordinates)

    @property
    def champions(self) -> Champions:
        return self.workspace.champions(self.name)

    @cached_property
    def files(self) -> list[Path]:
        """For a database or a bucket, these are the files of the workspace's `copy`."""
        found = (
            self.copy.files(each) if is_remote(each) else find_files([each], self.workspace.root)
            for each in self.settings.files
        )
        return list(dict.fromkeys(path for paths in found for path in paths))

    @property
    def copy(self) -> Copy:
        return Copy(self.workspace.root, self.name, self.settings)

    @cached_property
    def content_files(self) -> dict[Literal["item", "user"], Path]:
        content = self.settings.content or ContentSettings()
        names: dict[Literal["item", "user"], str | None]
        names = {"item": content.items, "user": content.users}
        return {side: self._file(name, f"content.{side}s") for side, name in names.items() if name}

    @cached_property
    def places(self) -> Path | None:
        return self._file(self.settings.places, "places") if self.settings.places else None

    @property
    def event_files(self) -> list[Path]:
        """The files that the events are read from, including any table of places."""
        return [*self.files, *filter(None, [self.places])]

    @cached_property
    def digests(self) -> list[str]:
        return [file_digest(path) for path in self.event_files]

    def _file(self, name: str, setting: str) -> Path:
        require_local(name)
        if not (path := self.workspace.root / Path(name).expanduser()).is_file():
            raise NextstopError(f"There is no file {path}. Check {setting}.")
        return path

    def experiment(self, name: str) -> Experiment:
        """The experiment called `name`, refused if this dataset cannot serve it."""
        others = self.settings.experiment_names()
        experiment = self.workspace.experiment(name, self.shape, others=others)
        with located(f"Experiment {name} on {self.name}"):
            experiment.recipe.require(self.settings.offers())
        return experiment
