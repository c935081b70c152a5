"""Seconds for the demo, from an empty workspace to its report, with one or more installations.

They take turns, so that a machine whose speed drifts slows all of them alike.
"""

import argparse
import os
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter


def seconds_to_report(command: Path) -> float:
    with TemporaryDirectory() as home:
        started, environment = perf_counter(), os.environ | {"NEXTSTOP_HOME": home}
        run = [command.absolute(), "run", "demo"]
        done = subprocess.run(run, env=environment, cwd=home, capture_output=True, text=True)
        if done.returncode or not Path(home, "reports/demo/index.html").exists():
            raise SystemExit(f"{command} wrote no report:\n{done.stderr}")
        return perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="+", type=Path, help="each installation's `nextstop`")
    parser.add_argument("--turns", type=int, default=3)
    given = parser.parse_args()
    turns = [[seconds_to_report(c) for c in given.commands] for _ in range(given.turns)]
    print("| Command | Seconds | Each turn |\n|---|---|---|")
    for command, times in zip(given.commands, zip(*turns, strict=True), strict=True):
        print(f"| {command} | {median(times):.0f} | {', '.join(f'{t:.0f}' for t in times)} |")


if __name__ == "__main__":
    main()
