"""Each model's seconds per epoch with DoP and with uniform negatives, and their ratio."""

import argparse

from timing import dataset_log, epoch_seconds

from nextstop.assets.workspace import Workspace
from nextstop.models import MODELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a dataset of the workspace")
    parser.add_argument("--model", action="append", help="default: all that train")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--device", default="auto")
    given, workspace = parser.parse_args(), Workspace.open()
    log = dataset_log(workspace, given.dataset)
    print("| Model | Uniform, s | DoP, s | Ratio |\n|---|---|---|---|")
    for model in given.model or [name for name in MODELS if MODELS[name].default_sampler]:
        uniform, dop = (
            epoch_seconds(workspace, log, f"{model}+{sampler}", given.epochs, given.device)
            for sampler in ("uniform", "dop")
        )
        print(f"| `{model}` | {uniform:.2f} | {dop:.2f} | {dop / uniform:.2f} |", flush=True)


if __name__ == "__main__":
    main()
