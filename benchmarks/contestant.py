"""Trains one of our experiments for `against_rivals.py`, and answers as the rivals do."""

import sys

from rivals.rules import BLOCKS, DROPOUT, HEADS, LEARNING_RATE, WIDTH, WINDOW, Clock
from timing import dataset_log

from nextstop.assets import Workspace
from nextstop.models import EpochLog, train


def main(dataset: str, seed: str, queries: str, experiment: str) -> None:
    settings = {"blocks": BLOCKS, "heads": HEADS, "window": WINDOW, "width": WIDTH}
    settings |= {"feed_forward": WIDTH, "dropout": DROPOUT, "learning_rate": LEARNING_RATE}
    settings |= {"precision": "float32", "valid_queries": queries, "patience": 0, "epochs": 1000}
    workspace = Workspace.open()
    name = "@".join([experiment, *(f"{key}={value}" for key, value in settings.items())])
    recipe, log = workspace.experiment(name).recipe, dataset_log(workspace, dataset)
    same_size, clock = recipe.build(log.catalogue), Clock()

    def end_turn(epoch: EpochLog) -> None:
        clock.end_turn(same_size, epoch.valid_ndcg, epoch.seconds, epoch.targets)

    train(recipe, log, seed=int(seed), device="cpu", on_epoch=end_turn)


if __name__ == "__main__":
    main(*sys.argv[1:])
