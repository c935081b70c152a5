"""Trains one of our experiments for `against_rivals.py`, and answers as the rivals do."""

import sys

from timing import dataset_log

from nextstop.assets import Workspace
from nextstop.models import EpochLog, train


def report(epoch: EpochLog) -> None:
    print(epoch.seconds, epoch.valid_ndcg, flush=True)
    input()


if __name__ == "__main__":
    home, dataset, experiment = sys.argv[1:]
    workspace = Workspace.open(home)
    recipe = workspace.experiment(experiment).recipe
    train(recipe, dataset_log(workspace, dataset), device="cpu", on_epoch=report)
