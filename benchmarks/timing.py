"""What the benchmarks share: data, and ways to measure time and memory."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

import numpy as np

from nextstop.assets import Workspace
from nextstop.assets.stages.order import DATA_STAGES
from nextstop.assets.stages.splits import SPLITS, load_log
from nextstop.assets.store.stage import Task
from nextstop.models import Catalogue, Log, Part, train
from nextstop.models.training.defaults import shape_of


def dataset_log(workspace: Workspace, name: str) -> Log:
    task = Task(workspace.dataset(name))
    for stage in DATA_STAGES:
        if not stage.fresh(task):
            stage.materialize(task)
    return load_log(SPLITS.require(task))


def simulated_log(users: int, length: int, items: int) -> Log:
    """Each user has 50 places, drawn with a long tail, and favours the first of them."""
    random, shape = np.random.default_rng(0), (users, length)
    own = random.permutation(items)[(random.random((users, 50)) ** 2 * items).astype(int)]
    item = np.take_along_axis(own, (random.random(shape) ** 2 * 50).astype(int), 1).ravel()
    time = 1_300_000_000 + random.integers(60, 100_000, shape).cumsum(1).ravel()
    share = np.tile(np.arange(1, length + 1) / length, users)
    places = random.normal([40.7, -74.0], 0.1, (items, 2))
    return Log(
        Catalogue(items, users, places, random.integers(200, size=items)),
        offsets=np.arange(users + 1) * length,
        user=np.arange(users),
        item=item,
        part=np.select([share <= 0.81, share <= 0.9], [Part.TRAIN, Part.VALID], Part.TEST),
        time=time,
        hour=time // 3600 % 168,
        repeats=True,
    )


def alone(function: Callable, *arguments: object):
    """Its result, from a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gb() -> float:
    """This process's largest resident size so far."""
    if sys.platform != "linux":  # Windows has no getrusage, and macOS counts in another unit
        sys.exit("This benchmark measures memory, which it can do only on Linux.")
    from resource import RUSAGE_SELF, getrusage

    return getrusage(RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def epoch_seconds(workspace: Workspace, log: Log, name: str, epochs: int, device: str) -> float:
    """The median over `epochs` epochs of an experiment, after one that is not counted.

    `earlier:` before the name takes the model's earlier version, as in `earlier:habit`.
    """
    earlier, name = name.startswith("earlier:"), name.removeprefix("earlier:")
    two_domains = "two domains" in log.offers()
    name += f"@epochs={epochs + 1}@patience=0"
    # An epoch costs the same however long its encoders were trained.
    name += "@pretrain_epochs=1@warmup_epochs=1" * two_domains
    shape = shape_of(two_domains=two_domains, ordered=log.ordered, places=bool(log.facets.places))
    recipe = workspace.experiment(name, shape, earlier=earlier).recipe
    return median(epoch.seconds for epoch in train(recipe, log, device=device).epochs[1:])
