"""How fast lists are served: over HTTP with keep-alive, in Python, and by the command.

It serves an export of a trained experiment, and then a simulated catalogue. Each stands beside a
route that does nothing, and beside RecTools' `recommend` for one user. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, takewhile
from math import nan
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from urllib.parse import urlencode

import httpx2
import numpy as np
import polars as pl
import torch
from serving_catalogue import write_export
from serving_load import NEXTSTOP, Server, Timings, get, load, post, serving
from timing import alone

from nextstop.assets import Recommender, Workspace, export
from nextstop.assets.serving import Ask
from nextstop.models import best_items

RIVAL = Path(__file__).parent.absolute() / "rivals/serving_rectools.py"
LISTS = "/v1/data/recommendations"
CLIENTS, K = 32, 10
ASKED, COMPARED, COMMANDS = 5000, 200, 3
# Commands run as they do by default: on SQLite, and with compiled modules.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("NEXTSTOP_TOKEN", "NEXTSTOP_POSTGRES", "PYTHONDONTWRITEBYTECODE")
}


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def requests_of(folder: Path) -> list[dict]:
    """Users in a random order, each asking some hours after their last event, near its place."""
    events, random = pl.scan_parquet(folder / "events.parquet"), np.random.default_rng(0)
    last = events.group_by("user_id").agg(
        pl.max("timestamp"), pl.last("item_id", "latitude", "longitude")
    )
    rows = last.sort("user_id").collect().sample(ASKED, with_replacement=True, seed=0).rows()
    return [
        {
            "user": user,
            "at": int(time.timestamp() + random.integers(1, 86_400)),
            "item": item,
            "near": place,
        }
        for user, time, item, *place in rows
    ]


def list_request(request: dict) -> bytes:
    return get(f"{LISTS}?{urlencode({'user': request['user'], 'at': request['at'], 'k': K})}")


def over_http(server: Server, requests: list[dict], seconds: float) -> None:
    plain = list(map(list_request, requests))
    for clients in (1, CLIENTS):
        who = f"{clients} client{'s' * (clients > 1)}"
        show(f"A list, {who}", *load(server, plain, clients, seconds).cells())
        show(f"`/healthz`, {who}", *load(server, [get("/healthz")], clients, seconds / 2).cells())
    if None not in requests[0]["near"]:
        queries = (
            {"user": r["user"], "at": r["at"], "near": "{},{}".format(*r["near"]), "within_km": 2}
            for r in requests
        )
        filtered = [get(f"{LISTS}?{urlencode(query)}") for query in queries]
        show("A list within 2 km, 1 client", *load(server, filtered, 1, seconds / 2).cells())


def event_request(request: dict) -> bytes:
    time = request["at"] - 1
    visit = {"user_id": request["user"], "item_id": request["item"], "timestamp": time}
    return post("/v1/data/events", {"events": [visit]})


def with_events(server: Server, requests: list[dict], seconds: float) -> None:
    """A list that follows a new event of its user can use nothing that was kept of them."""
    in_turn = [each for r in requests for each in (event_request(r), list_request(r))]
    both = load(server, in_turn, 1, seconds, warm_up=False)
    for first, name in enumerate(["Storing an event, 1 client", "A list after a new event"]):
        theirs = both.seconds[first::2]
        show(name, *Timings(theirs, both.errors, sum(theirs), nan).cells())


def timed(call: Callable[[dict], object], requests: list[dict], seconds: float) -> Timings:
    for request in requests[:2]:
        call(request)
    timings, start, used = Timings(), perf_counter(), process_time()
    for request in cycle(requests):
        if (began := perf_counter()) > start + seconds:
            break
        call(request)
        timings.seconds.append(perf_counter() - began)
    return replace(timings, elapsed=perf_counter() - start, processor=process_time() - used)


def in_python(folder: Path, requests: list[dict], seconds: float) -> list[list[str]]:
    """Also returns the exact lists of the first requests, as many as there is time for."""
    torch.set_num_threads(1)
    model = Recommender.load(folder, "cpu")
    histories, engine = model.follower.histories, replace(model.engine, shortlist=True)
    ids = engine.items.table["item_id"]

    def ask(request: dict) -> Ask:
        return Ask(request["user"], histories[request["user"]], engine.options(at=request["at"]))

    def with_history(request: dict) -> object:
        return model.recommend(request["user"], at=request["at"], history=request["history"])

    def answer(request: dict) -> object:
        return engine.answer([ask(request)])

    def scoring(request: dict) -> object:
        return best_items(engine.model, request["query"], K, shortlist=True)

    few = [dict(request) for request in requests[:COMPARED]]
    for request in few:
        events = histories[request["user"]][-100:]
        visits = zip(ids.gather(events["item"]), events["time"].tolist(), strict=True)
        request["history"] = [{"item_id": item, "timestamp": time} for item, time in visits]
        request["query"] = engine.query([ask(request)])
    calls = {
        "The server's list, without HTTP": answer,
        "The same by `best_items`, which is made for batches": scoring,
        "`Recommender.recommend`, which is exact": lambda r: model.recommend(r["user"], at=r["at"]),
        "The same, with a history of up to 100 events": with_history,
    }
    for name, call in calls.items():
        show(name, *timed(call, few, seconds / 4).cells())
    until, exact = perf_counter() + 4 * seconds, replace(engine, shortlist=False)
    in_time = takewhile(lambda _: perf_counter() < until, few)
    return [ids.gather(exact.answer([ask(request)])[0].items).to_list() for request in in_time]


def with_rectools(python: Path, folder: Path, seconds: float) -> Timings:
    """It gets the same events, at the items that our model knows."""
    items = pl.read_parquet(folder / "items.parquet").select("item_id").with_row_index("item")
    events = pl.read_parquet(folder / "events.parquet").join(items, on="item_id")
    table = events.select(
        pl.col("user_id").rank("dense"), "item", pl.col("timestamp").dt.epoch("s")
    )
    np.save(file := folder.parent / "rival.npy", table.cast(pl.Int64).to_numpy().T)
    printed = subprocess.check_output(
        [python.absolute(), RIVAL, file, str(seconds)], cwd=file.parent
    )
    return Timings(**json.loads(printed))


def measure(title: str, folder: Path, given: argparse.Namespace) -> None:
    requests = alone(requests_of, folder)
    print(f"\n| {title} | Median, ms | p99, ms | Per second | Processor, ms | Calls | Errors |")
    print("|---" * 7 + "|", flush=True)
    with serving(folder, folder.parent / "home", ENVIRONMENT) as server:
        over_http(server, requests, given.seconds)
        with httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False) as client:
            queries = ({"user": r["user"], "at": r["at"], "k": K} for r in requests[:COMPARED])
            lists = [client.get(LISTS, params=query).json()["items"] for query in queries]
        with_events(server, requests, given.seconds)
        peak = server.peak_gb()
    exact = alone(in_python, folder, requests, given.seconds)
    if given.rectools:
        rival = alone(with_rectools, given.rectools, folder, given.seconds)
        show("RecTools' SASRec, `recommend` in Python", *rival.cells())
    pairs = zip(lists, exact, strict=False)
    share = mean(len({i["item_id"] for i in got} & set(best)) / len(best) for got, best in pairs)
    print(f"\nThe server's peak memory was {peak:.2f} GB.", end=" ")
    print(
        f"Its lists had {share:.1%} of the exact top {K}, over {len(exact)} requests.", flush=True
    )


def commands(given: argparse.Namespace, user: str) -> None:
    recommend = [*NEXTSTOP, "recommend", given.dataset, given.experiment, "--user", user]
    each = {
        "`nextstop recommend`, one user": recommend,
        "`import torch` alone": [sys.executable, "-c", "import torch"],
    }
    if given.rectools:
        each["`import rectools.models` alone"] = [given.rectools, "-c", "import rectools.models"]
    print("\n| Command | Median, s |\n|---|---|")
    for name, command in each.items():
        seconds = []
        for _ in range(COMMANDS):
            start = perf_counter()
            subprocess.run(command, check=True, capture_output=True, env=ENVIRONMENT)
            seconds.append(perf_counter() - start)
        show(name, f"{median(seconds):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", help="a dataset of the workspace, with times")
    parser.add_argument("--experiment", default="habit-now", help="one that is trained on it")
    parser.add_argument("--rectools", type=Path, help="the Python of a venv that has it")
    parser.add_argument("--seconds", type=float, default=10, help="of load, for each row")
    parser.add_argument("--items", type=int, default=1_000_000, help="simulated; 0 for none")
    parser.add_argument("--users", type=int, default=100_000, help="simulated")
    parser.add_argument("--training", type=float, default=30, help="seconds, on the simulation")
    given = parser.parse_args()
    if given.dataset:
        with TemporaryDirectory() as scratch:
            export(Workspace.open(), given.dataset, given.experiment, out := Path(scratch, "model"))
            measure(f"{given.dataset}, `{given.experiment}`", out, given)
            commands(given, requests_of(out)[0]["user"])
    if given.items:
        with TemporaryDirectory() as scratch:
            out, model = Path(scratch, "model"), given.experiment.partition("@")[0]
            alone(write_export, out, model, given.users, given.items, given.training)
            measure(f"Simulated: {given.items:,} items, {given.users:,} users", out, given)


if __name__ == "__main__":
    main()
