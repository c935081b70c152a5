"""Does every model and sampler learn as well on CUDA as on a CPU?

    nextstop pack work DATASET -e EXPERIMENT ... --seeds 3
    PYTHONPATH=work python benchmarks/devices.py figures.jsonl work --device cpu --processes 8
    PYTHONPATH=work python benchmarks/devices.py figures.jsonl work --device cuda
    python benchmarks/devices.py figures.jsonl

It needs only the library, so it runs on a bare GPU host. Each job's test figure is appended to the
file, and a job that is already there is skipped. Without packs, it prints the comparison.
"""

import argparse
import json
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from time import perf_counter

import torch
from safetensors.numpy import load_file

from nextstop.models import Log, Recipe, train
from nextstop.models.evaluation import criterion, held_out_ranks
from nextstop.models.training import Job, read_jobs


def measure(pack: Path, job: Job, device: str) -> dict:
    torch.set_num_threads(1)
    log = Log.from_arrays(load_file(pack / "logs" / f"{job.log}.safetensors"))
    started = perf_counter()
    fitted = train(Recipe.from_tables(job.recipe), log, seed=job.seed, device=device)
    ranks = held_out_ranks(fitted.model, log)["test"]
    return {
        "name": f"{job.dataset} {job.experiment}",
        "seed": job.seed,
        "device": device,
        "value": criterion(log.repeats, log.held_out).of(ranks),
        "eager": fitted.ran_eagerly,
        "seconds": perf_counter() - started,
    }


def run(figures: Path, packs: list[Path], device: str, processes: int) -> None:
    done = {(row["name"], row["seed"], row["device"]) for row in read(figures)}
    jobs = [
        (pack, job)
        for pack in packs
        for job in read_jobs(pack)
        if job.top_k and (f"{job.dataset} {job.experiment}", job.seed, device) not in done
    ]
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        futures = {pool.submit(measure, *each, device): each[1] for each in jobs}
        for future in as_completed(futures):
            if error := future.exception():
                print(f"{futures[future].experiment} failed on {device}: {error!r}", flush=True)
                continue
            with figures.open("a") as file:
                print(json.dumps(future.result()), file=file)


def read(figures: Path) -> list[dict]:
    return list(map(json.loads, figures.read_text().splitlines())) if figures.exists() else []


def compare(figures: Path) -> None:
    """The devices agree where the ranges of their seeds overlap, at four decimals."""
    values, eager = defaultdict(lambda: {"cpu": [], "cuda": []}), set()
    for row in read(figures):
        values[row["name"]][row["device"]].append(round(row["value"], 4))
        eager |= {row["name"]} if row["eager"] else set()
    print(f"{'':<36}{'CPU: mean, range, seeds':<32}{'CUDA':<32}")
    for name, both in sorted(values.items()):
        cells = [
            f"{mean(seeds):.4f} {min(seeds):.4f}-{max(seeds):.4f} {len(seeds)}" if seeds else ""
            for seeds in both.values()
        ]
        cpu, cuda = both.values()
        apart = cpu and cuda and (min(cpu) > max(cuda) or min(cuda) > max(cpu))
        print(f"{name:<36}{cells[0]:<32}{cells[1]:<32}", "apart" * bool(apart), end=" ")
        print("eager" * (name in eager))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("figures", type=Path)
    parser.add_argument("packs", type=Path, nargs="*")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--processes", type=int, default=1)
    given = parser.parse_args()
    if given.packs:
        run(given.figures, given.packs, given.device, given.processes)
    else:
        compare(given.figures)
