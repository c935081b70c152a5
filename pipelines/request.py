"""Which experiments and seeds a command is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..assets.settings import MOST_TRIALS, Experiment, with_members
from ..assets.stages import TRAINED_MODEL
from ..assets.store import Dataset, StudyRun, Task, overridden
from ..models import SettingError

MAX_SEEDS = 1000


def listed(names: Sequence[str]) -> list[str]:
    """One name by itself is not a sequence of letters."""
    return [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class Request:
    """Selects the experiments and seeds that `run` or `pack` trains.

    With neither `experiments` nor `study`, it selects the experiments in each dataset's settings.

    Attributes:
        experiments: The experiments' names, such as `habit` or `sasrec+dns`.
        study: The name of a study, which is a predefined comparison of experiments. Its
            experiments are run in addition to `experiments`.
        models: The models to run the study on, in place of its own. It needs `study`.
        overrides: Settings as `KEY=VALUE`, such as `epochs=40`. They apply to every experiment
            that is trained in epochs, and become part of its name.
        seeds: How many seeds to run, counted from 0. By default each experiment runs its own.
        retrain: Train again even if the results are up to date, as is needed for a model that
            was stored without its weights.
        trials: Tune each experiment that has settings to tune, with this many trials.
    """

    experiments: Sequence[str] = ()
    study: str | None = None
    models: Sequence[str] = ()
    overrides: Sequence[str] = ()
    seeds: int | None = None
    retrain: bool = False
    trials: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.overrides, Mapping):
            raise SettingError('overrides is a list of settings, such as ["epochs=40"].')
        for name in ("experiments", "models", "overrides"):
            object.__setattr__(self, name, listed(getattr(self, name)))
        if self.seeds is not None and not 1 <= self.seeds <= MAX_SEEDS:
            raise SettingError(f"--seeds must be between 1 and {MAX_SEEDS}, not {self.seeds}.")
        if self.trials is not None and not 1 <= self.trials <= MOST_TRIALS:
            raise SettingError(f"--trials must be between 1 and {MOST_TRIALS}, not {self.trials}.")
        if self.models and not self.study:
            raise SettingError("--model chooses a study's model. Add --study, or use -e.")

    def resolve(self, dataset: Dataset) -> tuple[list[Experiment], StudyRun | None]:
        """The experiments, each with the seeds to run. One that cannot be served is refused.

        A blend brings its members along.
        """
        study = None
        asked = (
            self.experiments
            if self.experiments or self.study
            else dataset.settings.experiment_names()
        )
        names = [overridden(dataset, name, self.overrides, self.trials) for name in asked]
        if self.study:
            study = StudyRun.of(dataset, self.study, self.models, self.overrides, self.trials)
            names += [arm.experiment for arm in study.arms]
        experiments = [dataset.experiment(name) for name in dict.fromkeys(names)]
        if self.seeds:
            experiments = [replace(each, seeds=tuple(range(self.seeds))) for each in experiments]
        return with_members(experiments), study


def ask_to_retrain(dataset: Dataset, experiments: list[Experiment]) -> None:
    """Make their stored models stale. Each goes on serving until the new one is stored."""
    for experiment in experiments:
        for seed in experiment.seeds:
            if result := TRAINED_MODEL.reusable(Task(dataset, experiment, seed)):
                result.redo()
