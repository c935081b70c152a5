"""What the benchmarks share: a workspace's dataset, and the time of an epoch on it."""

from statistics import median

from nextstop.assets.stage import Task
from nextstop.assets.stages import DATA_STAGES, SPLITS
from nextstop.assets.stages.splits import load_log
from nextstop.assets.workspace import Workspace
from nextstop.models import Log, train


def dataset_log(workspace: Workspace, name: str) -> Log:
    task = Task(workspace.dataset(name))
    for stage in DATA_STAGES:
        if not stage.fresh(task):
            stage.materialize(task)
    return load_log(SPLITS.require(task))


def epoch_seconds(workspace: Workspace, log: Log, name: str, epochs: int, device: str) -> float:
    """The median over `epochs` epochs of an experiment, after one that is not counted."""
    two_domains = "two domains" in log.offers()
    name += f"@epochs={epochs + 1}@patience=0"
    # An epoch costs the same however long its encoders were trained.
    name += "@pretrain_epochs=1@warmup_epochs=1" * two_domains
    recipe = workspace.experiment(name, two_domains=two_domains).recipe
    return median(epoch.seconds for epoch in train(recipe, log, device=device).epochs[1:])
