"""Seconds per epoch of pairs of experiments, and their ratio: by default, DoP against uniform."""

import argparse
from statistics import median

from timing import dataset_log, epoch_seconds

from nextstop.assets import Workspace
from nextstop.models import MODELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a dataset of the workspace")
    parser.add_argument("--pair", nargs=2, action="append", help="two experiments")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--turns", type=int, default=1, help="more, on a noisy machine")
    parser.add_argument("--device", default="auto")
    given, workspace = parser.parse_args(), Workspace.open()
    log = dataset_log(workspace, given.dataset)
    usable = (n for n, c in MODELS.items() if c.default_sampler and c().needs() <= log.offers())
    print("| Experiment | Seconds | Against | Seconds | Ratio |\n|---|---|---|---|---|")
    for pair in given.pair or [(f"{model}+dop", f"{model}+uniform") for model in usable]:
        turns = [
            [epoch_seconds(workspace, log, name, given.epochs, given.device) for name in pair]
            for _ in range(given.turns)
        ]
        own, other = map(median, zip(*turns, strict=True))
        cells = f"`{pair[0]}` | {own:.2f} | `{pair[1]}` | {other:.2f} | {own / other:.2f}"
        print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
