"""`python -m nextstop.models FOLDER`: run a pack."""

import argparse
import sys
from math import inf
from pathlib import Path

from .core import NextstopError
from .kernels import choose_device
from .training import run_pack


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m nextstop.models",
        description="Train what `nextstop pack` wrote. Run it again to go on where it stopped.",
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--time-limit", type=float, default=inf, metavar="SECONDS")
    parser.add_argument("--no-weights", action="store_true", help="keep only ranks and lists")
    given = parser.parse_args()
    try:
        choose_device(given.device)
        left, failed = run_pack(
            given.folder,
            device=given.device,
            time_limit=given.time_limit,
            weights=not given.no_weights,
        )
    except (NextstopError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    print(
        f"{left} job(s) left, {failed} failed. Run this again to go on."
        if left
        else "All jobs are done."
    )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
