"""Each trial is a stored result of its own, so a search resumes, and several workers can share it.

A trial's task has its number in place of a seed. Every trial trains with the seed 0.
"""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from filelock import Timeout

from ....models import Fitted, Log
from ....models.training import (
    MODEL,
    Settings,
    Stop,
    Trial,
    best_of,
    known_to,
    read_trial,
    run_trial,
    with_settings,
)
from ...store import Facts, Result, Stage, Task, digest
from ..fitting import TRAINER_VERSION, copy_encoder, fit, job_id, log_for, made_of, packed_result
from ..splits import SPLITS
from .proposals import propose


def trial_tasks(task: Task) -> list[Task]:
    assert task.experiment is not None
    return [replace(task, seed=number) for number in range(task.experiment.trials)]


def trial_job_id(trial: Task) -> str:
    return f"{TRIAL.fingerprint(trial)}-trial"


def outcome(result: Result) -> Trial:
    return Trial(**result.facts["trial"])


def searched_inputs(task: Task) -> list[object]:
    """What decides every trial. Their count is left out, so a longer search adds to a shorter."""
    assert task.experiment is not None
    return [made_of(replace(task, seed=0), task.recipe), task.experiment.space]


def planned_trials(task: Task) -> Iterator[tuple[Task, Settings]]:
    """The trials that are not stored, with settings that are chosen now, from those that are."""
    assert task.experiment is not None
    stored = [(trial, TRIAL.reusable(trial)) for trial in trial_tasks(task)]
    known = [outcome(result) for _, result in stored if result]
    for trial in (trial for trial, result in stored if not result):
        yield trial, propose(task.recipe, dict(task.experiment.space), trial.seed, known)


def run_trials(task: Task) -> None:
    """Run the trials that no other worker has taken, and then wait for the rest.

    If a worker has died, its trial is taken over, and goes on from its last epoch.
    """
    trials, finished = trial_tasks(task), set[int]()

    def finish(number: int) -> None:
        if number not in finished and not TRIAL.fresh(trials[number]):
            TRIAL.materialize(trials[number])
        finished.add(number)

    if trials and task.recipe.encoders():  # all wait for the first, whose encoders they can share
        finish(0)
    for number, trial in enumerate(trials):
        claim = task.store.lock(TRIAL.key(trial), f"{TRIAL.fingerprint(trial)}.claim")
        with suppress(Timeout), claim.acquire(0):
            for each in (*known_to(number), number):
                finish(each)
    for number in range(len(trials)):
        finish(number)


def _build(task: Task, folder: Path) -> Facts:
    assert task.experiment is not None
    if packed := packed_result(task, trial_job_id(task)):
        return {"trial": asdict(read_trial(packed))}
    known = [outcome(TRIAL.require(replace(task, seed=each))) for each in known_to(task.seed)]
    settings = propose(task.recipe, dict(task.experiment.space), task.seed, known)
    if same := [each for each in known if each.settings == settings]:
        return {"trial": asdict(replace(same[0], seconds=0.0))}
    first_seed, jobs = replace(task, seed=0), dict[str, str]()

    def trained(log: Log, stop: Stop) -> Fitted:
        # If an earlier trial has been redone, this one may now have other settings than its
        # checkpoints were made with.
        recipe, mark = with_settings(task.recipe, settings), digest(settings)
        for role, encoder in recipe.encoders().items():
            if not copy_encoder(first_seed, encoder, folder / role):
                fit(TRIAL, task, encoder, log, folder, f"{role}.{mark}", seed=0).save(folder / role)
            jobs[job_id(first_seed, encoder)] = role
        return fit(TRIAL, task, recipe, log, folder, f"{MODEL}.{mark}", seed=0, stop=stop)

    trial, fitted = run_trial(settings, log_for(task, task.recipe), known, trained)
    if fitted and trial.state == "complete" and best_of([*known, trial]) == len(known):
        fitted.save(folder / MODEL)  # it may win, and then the seed 0 need not be trained again
    elif task.seed:
        while jobs:
            shutil.rmtree(folder / jobs.popitem()[1])
    return {"trial": asdict(trial), "jobs": jobs}


TRIAL: Stage = Stage(
    name="trial",
    description="One set of settings, and its metric on validation.",
    version=TRAINER_VERSION,
    upstream=(SPLITS,),
    inputs=lambda task: [searched_inputs(task), task.seed],
    build=_build,
    checks=(),
    per_experiment=True,
)
