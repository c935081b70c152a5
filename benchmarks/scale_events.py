"""Seconds and peak memory from simulated check-ins to checked splits, and for one more day."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from large_logs import as_dataset, later_than, usual_sizes, write_events
from timing import alone, peak_gb

from nextstop.assets.stages.filtered_sequences import FILTERED_SEQUENCES
from nextstop.assets.stages.raw_events import RAW_EVENTS
from nextstop.assets.stages.splits import SPLITS


def to_splits(*files: Path) -> tuple[list[float], float]:
    """The seconds of each stage with its checks, and the peak memory."""
    task, seconds = as_dataset(*files), []
    for stage in (RAW_EVENTS, FILTERED_SEQUENCES, SPLITS):
        started = perf_counter()
        stage.materialize(task)
        seconds.append(perf_counter() - started)
    return seconds, peak_gb()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--format", choices=("csv", "parquet"), default="parquet")
    options = parser.parse_args()
    print("| Events | File, MB | Read, s | Filter, s | Split, s | In all, s | Peak, GB |")
    print("|---" * 7 + "|")
    for events in options.events:
        with TemporaryDirectory() as folder:
            file = Path(folder, f"events.{options.format}")
            alone(write_events, file, *usual_sizes(events))
            for name, files in ((f"{events:,}", [file]), ("and 1% more", [file, later_than(file)])):
                seconds, peak = alone(to_splits, *files)
                times = " | ".join(f"{each:.1f}" for each in (*seconds, sum(seconds)))
                size = files[-1].stat().st_size / 1e6
                print(f"| {name} | {size:.0f} | {times} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
