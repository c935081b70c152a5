"""Each model's seconds per epoch with hard and with uniform negatives, and their ratio."""

import argparse

from timing import dataset_log, epoch_seconds

from nextstop.assets.workspace import Workspace
from nextstop.models import MODELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a dataset of the workspace")
    parser.add_argument("--model", action="append", help="default: all that train")
    parser.add_argument("--sampler", default="dop", help="the one to hold against uniform")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--device", default="auto")
    given, workspace = parser.parse_args(), Workspace.open()
    log = dataset_log(workspace, given.dataset)
    print(f"| Model | uniform, s | {given.sampler}, s | Ratio |\n|---|---|---|---|")
    usable = (n for n, c in MODELS.items() if c.default_sampler and c().needs() <= log.offers())
    for model in given.model or usable:
        uniform, hard = (
            epoch_seconds(workspace, log, f"{model}+{sampler}", given.epochs, given.device)
            for sampler in ("uniform", given.sampler)
        )
        print(f"| `{model}` | {uniform:.2f} | {hard:.2f} | {hard / uniform:.2f} |", flush=True)


if __name__ == "__main__":
    main()
