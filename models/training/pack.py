"""A pack: training work as one folder, for a host that has only this library's dependencies.

pack.json                  the jobs, and the digests of their arrays
logs/ID.safetensors        their arrays
nextstop/models/           this library, so that nothing has to be installed
checkpoints/               unfinished jobs
results/JOB/               finished ones, and done.json with their files' digests
"""

import shutil
import sys
from dataclasses import asdict, dataclass
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any
from zlib import crc32

from safetensors.numpy import load_file, save_file

from ..core import (
    DamagedError,
    NextstopError,
    copy_files,
    read_manifest,
    replacing,
    sha256,
    write_manifest,
)
from ..data import Log
from ..evaluation import save_outputs
from ..kernels import out_of_memory_explained
from .checkpoints import usable_checkpoint
from .fitted import WEIGHTS, EpochLog, Fitted, load_encoders
from .recipe import Recipe
from .trainer import Stop, train
from .trials import Trial, known_to, run_trial

_JOBS, _DONE, _TRIAL = "pack.json", "done.json", "trial.json"
_LIBRARY = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Job:
    """One model to train.

    Attributes:
        id: A digest of its data, recipe and seed.
        log: The name of its arrays.
        recipe: `Recipe.tables`.
        pretrained: The ids of the jobs of its recipe's encoders, by name.
        top_k: The length of its lists, or None for an encoder or a trial, which are not tested.
        trial: For a trial, whose number is in `seed`, the settings that it has changed.
    """

    id: str
    dataset: str
    experiment: str
    seed: int
    log: str
    recipe: dict[str, dict[str, Any]]
    pretrained: dict[str, str]
    top_k: int | None = None
    trial: dict[str, Any] | None = None


class _OutOfTimeError(Exception):
    pass


def write_pack(folder: Path, jobs: list[Job], logs: dict[str, Log]) -> None:
    """Write a pack. Results and checkpoints that are already there are kept."""
    if folder.exists() and any(folder.iterdir()) and not (folder / _JOBS).exists():
        raise NextstopError(f"{folder} holds other files. Give a new or empty folder.")
    write_manifest(folder / _JOBS, {"jobs": []})  # so that a pack that is cut short can be redone
    for name, log in logs.items():
        with replacing(_log_path(folder, name)) as draft:
            save_file(log.arrays(), draft)
    if (library := folder / "nextstop" / "models").resolve() != _LIBRARY:
        shutil.rmtree(library, ignore_errors=True)  # an earlier version's modules must not linger
        copy_files(_LIBRARY, library)
    digests = {name: sha256(_log_path(folder, name)) for name in logs}
    write_manifest(folder / _JOBS, {"jobs": [asdict(job) for job in jobs], "logs": digests})


def _log_path(folder: Path, name: str) -> Path:
    return folder / "logs" / f"{name}.safetensors"


def _read_log(folder: Path, name: str) -> Log:
    path, digests = _log_path(folder, name), read_manifest(folder / _JOBS).get("logs")
    if not path.is_file() or (digests and digests[name] != sha256(path)):  # 0.1.0 wrote no digests
        raise DamagedError(f"{path} is missing or damaged. Copy the pack again.")
    return Log.from_arrays(load_file(path))


def read_jobs(folder: Path) -> list[Job]:
    if not (folder / _JOBS).is_file():
        raise NextstopError(
            f"{folder} is not a pack: it has no {_JOBS}. `nextstop pack` makes one."
        )
    return [Job(**job) for job in read_manifest(folder / _JOBS, "jobs")["jobs"]]


def result_folder(folder: Path, job_id: str) -> Path:
    return folder / "results" / job_id


def mark_finished(folder: Path, job_id: str) -> None:
    result = result_folder(folder, job_id)
    digests = {
        path.name: sha256(path) for path in sorted(result.glob("[!.]*")) if path.name != _DONE
    }
    write_manifest(result / _DONE, {"job": job_id, "digests": digests})


def finished_result(folder: Path, job_id: str) -> Path | None:
    """A finished job's folder, refused if it is not as the job left it. Weights may be absent."""
    result = result_folder(folder, job_id)
    if not (result / _DONE).exists():
        return None
    done = read_manifest(result / _DONE, "job", "digests")
    if done["job"] != job_id:
        raise NextstopError(f"{result} holds the result of another job, {done['job']}.")
    for name, digest in done["digests"].items():
        intact = sha256(result / name) == digest if (result / name).exists() else name == WEIGHTS
        if not intact:
            raise DamagedError(
                f"{result / name} is missing or damaged. Copy it back again, or run the pack again."
            )
    return result


def read_trial(result: Path) -> Trial:
    return Trial(**read_manifest(result / _TRIAL, "trial")["trial"])


def _trials_before(folder: Path, job: Job) -> list[Trial]:
    """The finished trials of the same search that the trial `job` is pruned by."""
    search, known = (job.dataset, job.experiment), known_to(job.seed)
    trials = (each for each in read_jobs(folder) if each.trial is not None and each.seed in known)
    ids = [each.id for each in trials if (each.dataset, each.experiment) == search]
    return [read_trial(result_folder(folder, i)) for i in ids if _is_finished(folder, i)]


def _is_finished(folder: Path, job_id: str) -> bool:
    try:
        return finished_result(folder, job_id) is not None
    except DamagedError:
        return False


def run_pack(
    folder: Path, *, device: str = "auto", time_limit: float = inf, weights: bool = True
) -> tuple[int, int]:
    """Run the unfinished jobs in order. Returns how many are left, and how many of those failed.

    Args:
        time_limit: Seconds. It stops once another epoch like the last would not fit.
        weights: Whether to keep the weights of models that no other job starts from.
    """
    deadline, failed = monotonic() + time_limit, 0
    jobs = read_jobs(folder)
    for job in jobs:
        if _is_finished(folder, job.id):
            continue
        try:
            with out_of_memory_explained():
                _run_job(folder, job, device, deadline, weights)
        except _OutOfTimeError:
            break
        except NextstopError as error:
            print(f"{job.dataset} {job.experiment} failed: {error}", file=sys.stderr)
            failed += 1
        if monotonic() > deadline:
            break
    return sum(not _is_finished(folder, job.id) for job in jobs), failed


def _run_job(folder: Path, job: Job, device: str, deadline: float, weights: bool) -> None:
    log = _read_log(folder, job.log)
    # A trial that is packed again keeps its id, but may get other settings.
    mark = f".{crc32(repr(job.trial).encode()):08x}" if job.trial else ""
    checkpoint, last = folder / "checkpoints" / f"{job.id}{mark}.safetensors", monotonic()

    def on_epoch(epoch: EpochLog) -> None:
        nonlocal last
        which = "seed" if job.trial is None else "trial"
        print(f"{job.dataset} {job.experiment} {which} {job.seed}: {epoch}", file=sys.stderr)
        took, last = monotonic() - last, monotonic()
        if last + took > deadline:
            raise _OutOfTimeError

    def fit(log: Log, stop: Stop | None = None) -> Fitted:
        encoders = {name: result_folder(folder, first) for name, first in job.pretrained.items()}
        return train(
            Recipe.from_tables(job.recipe),
            log,
            seed=job.seed if job.trial is None else 0,
            device=device,
            pretrained=load_encoders(encoders),
            checkpoint=usable_checkpoint(checkpoint),
            on_epoch=on_epoch,
            stop=stop,
        )

    result = result_folder(folder, job.id)
    shutil.rmtree(result, ignore_errors=True)
    if job.trial is None:
        (fitted := fit(log)).save(result)
        if job.top_k is not None:
            save_outputs(result, fitted.model, log, job.top_k)
            if not weights:
                (result / WEIGHTS).unlink()
    else:
        trial, _ = run_trial(job.trial, log, _trials_before(folder, job), fit)
        write_manifest(result / _TRIAL, {"trial": asdict(trial)})
    mark_finished(folder, job.id)
    checkpoint.unlink(missing_ok=True)
