"""What a training step and ranking cost on a CPU as a simulated catalogue grows."""

import argparse
from pathlib import Path
from statistics import median
from time import perf_counter

from timing import alone, peak_gb, simulated_log

from nextstop.assets.settings.experiment import load_experiment
from nextstop.models import Epoch, Part, Timeline, top_k
from nextstop.models.evaluation.events import rank_events
from nextstop.models.kernels.devices import tuned_for_steps
from nextstop.models.training.step import Step

SIZES = (5_000, 100_000, 1_000_000)
EXPERIMENTS = ("sasrec+uniform", "sasrec+dop", "habit")
USERS = 1280


def prepared(name: str, items: int):
    log = simulated_log(USERS, length=126, items=items)  # one full training window each
    recipe = load_experiment(name, Path()).recipe
    model = recipe.build(log.catalogue)
    model.fit(log.training())
    return log, recipe, model


def step_ms(name: str, items: int) -> tuple[float, float]:
    log, recipe, model = prepared(name, items)
    step, seconds = Step(recipe, model, Timeline(log.training())), []
    step.sampler.start_epoch(Epoch([], lambda: iter(())))
    with tuned_for_steps():
        for batch in step.shuffled_batches():
            started = perf_counter()
            step(batch)
            seconds.append(perf_counter() - started)
    return median(seconds[5:]) * 1000, peak_gb()


def ranking_ms(name: str, items: int) -> tuple[float, float]:
    """For each query, over as many held-out ranks as top-10 lists."""
    log, _, model = prepared(name, items)
    timeline, started = Timeline(log), perf_counter()
    rank_events(model, timeline, log.rows(Part.TEST)[:USERS])
    top_k(model, timeline, 10)
    return (perf_counter() - started) / (2 * USERS) * 1000, peak_gb()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiment", action="append", help=f"default: {EXPERIMENTS}")
    print("| Experiment | Items | Step, ms | Ratio | Peak, GB | Query, ms | Peak, GB |")
    print("|---" * 7 + "|")
    for name in parser.parse_args().experiment or EXPERIMENTS:
        steps = [alone(step_ms, name, items) for items in SIZES]
        for items, (step, training) in zip(SIZES, steps, strict=True):
            query, ranking = alone(ranking_ms, name, items)
            print(
                f"| `{name}` | {items:,} | {step:.0f} | {step / steps[0][0]:.2f} | {training:.2f} "
                f"| {query:.2f} | {ranking:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
