"""How a machine's cores are shared among a dataset's experiments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from ...assets.settings import Experiment
from ...assets.stages import SPLITS
from ...assets.store import Dataset, Task
from ...models.kernels import choose_device

# Each process holds the log and a model, so these bound the memory that nobody has asked for.
_MOST_JOBS, _MOST_EVENTS = 4, 1_000_000


def usual_jobs(dataset: Dataset, experiments: Sequence[Experiment], device: str) -> int:
    """How many to train at once. A small model gains little from a second thread.

    It follows from what is asked for, and not from what is stale. The number of threads changes
    how sums are rounded, so a command that is run again after a kill must use the same.
    """
    facts = SPLITS.require(Task(dataset)).facts
    events = sum(facts[part] for part in ("train", "valid", "test"))
    if choose_device(device).type != "cpu" or events > _MOST_EVENTS:
        return 1
    trainings = sum(max(len(each.seeds), each.trials) for each in experiments if each.recipe.trains)
    return max(min(torch.get_num_threads(), trainings, _MOST_JOBS), 1)


@contextmanager
def share_of_threads(jobs: int) -> Iterator[None]:
    """Inside the block, torch has the threads of one of so many `jobs`."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads // jobs, 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
