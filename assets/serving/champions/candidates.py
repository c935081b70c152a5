"""The fresh experiments as candidates for champion, and how one of them is kept."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean

import polars as pl

from ....models import TimedConfig
from ....models.core import DamagedError, replacing_folder
from ....models.evaluation import criterion
from ...stages import (
    EVALUATION,
    LEARNT,
    RECOMMENDATIONS,
    SPLITS,
    TRAINED_MODEL,
    Standing,
    item_events,
    learnt_keys,
    measured,
    standings,
)
from ...store import (
    EXPORT,
    VALIDATED,
    Champion,
    Dataset,
    Result,
    Stage,
    Task,
    champion_name,
    item_columns,
)
from ..recommender import Recommender

ITEM_EVENTS = "item_events"


@dataclass(frozen=True)
class Candidate:
    """An experiment with fresh results.

    It is judged by the mean of its seeds, and its lowest seed would serve. Choosing the best seed
    would reward luck.

    Attributes:
        task: That of its lowest seed.
        trained: That seed's model, as it was scored on validation.
        served: The model that would serve: `trained`, or under `refit` the refitted one, if stored.
        evaluations: Those of all its seeds.
    """

    experiment: str
    task: Task
    trained: Result
    served: Result | None
    evaluations: list[Result]

    @property
    def name(self) -> str:
        return champion_name(self.experiment, self.trained, self.served)

    @property
    def obstacle(self) -> str | None:
        """Why it cannot serve, even by hand, if it cannot."""
        if self.task.recipe.model.track == "oracle":
            return "it is an oracle, which is told what no request knows"
        if not self.trained.facts["has_weights"]:
            return "it came from a pack without its weights"
        return None if self.served else "it has not been refitted"

    @property
    def exclusion(self) -> str | None:
        """Why a run does not choose it, whatever its metric, if it does not."""
        model, settings = self.task.recipe.model, self.task.dataset.settings.champion
        if settings.among and self.experiment not in settings.among:
            return "it is not in champion.among"
        if isinstance(model, TimedConfig) and model.lead_minutes != settings.lead_minutes:
            return f"its lead_minutes is not champion.lead_minutes, {settings.lead_minutes}"
        return self.obstacle

    def as_champion(self) -> Champion:
        """What it would be as champion. Its folder exists only after `keep`."""
        facts, dataset = SPLITS.require(self.task).facts, self.task.dataset
        measure = criterion(facts["repeats"], facts["held_out"])
        metrics = pl.concat(each.table("metrics") for each in self.evaluations)
        values = measured(metrics, measure, "valid")
        return Champion(
            self.name,
            self.experiment,
            dataset.champions.folder_of(self.name),
            self.task.seed,
            self.task.recipe.model.track,
            fmean(values) if values else None,
        )

    def keep(self) -> Champion:
        """Copy it out of the store, with what later challengers are checked against."""
        if (champion := self.as_champion()).is_whole():
            return champion
        assert self.served is not None
        splits, settings = SPLITS.require(self.task), self.task.dataset.settings
        refit = self.served is not self.trained
        shutil.rmtree(champion.folder.parent, ignore_errors=True)
        with replacing_folder(champion.folder.parent) as draft:
            columns, _ = item_columns(self.task.dataset)
            Recommender(self.served, settings, None, _columns=columns).save(draft / EXPORT)
            if refit:
                Recommender(self.trained, settings, None).save(draft / VALIDATED)
            learnt_keys(splits, self.trained).to_frame().write_parquet(draft / f"{LEARNT}.parquet")
            item_events(splits).write_parquet(draft / f"{ITEM_EVENTS}.parquet")
            Result.seal(draft, {"splits": splits.fingerprint, "refit": refit})
        return champion


def candidates(dataset: Dataset) -> list[Candidate]:
    """The experiments that have a fresh seed with undamaged results, in the order of names."""
    seeds = filter(None, (_of_seed(dataset, standing) for standing in standings(dataset)))
    groups = (list(group) for _, group in groupby(seeds, key=lambda seed: seed.experiment))
    return [
        replace(group[0], evaluations=[seed.evaluations[0] for seed in group]) for group in groups
    ]


def _of_seed(dataset: Dataset, standing: Standing) -> Candidate | None:
    if (task := standing.task) is None or standing.state != "fresh":
        return None
    trained, evaluation = _whole(TRAINED_MODEL, task), _whole(EVALUATION, task)
    if not (trained and evaluation):
        return None
    served = _whole(RECOMMENDATIONS, task) if dataset.settings.refit else trained
    return Candidate(standing.experiment, task, trained, served, [evaluation])


def _whole(stage: Stage, task: Task) -> Result | None:
    with suppress(DamagedError):
        if (result := stage.stored(task)) and not result.damaged_files():
            return result
    return None
