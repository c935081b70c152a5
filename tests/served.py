"""A small town with a champion, and servers for it: in this process, or in one of their own."""

import os
import re
import shutil
import sys
from contextlib import contextmanager
from functools import cache
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import polars as pl
from services import ONE_THREAD, wait_for
from starlette.testclient import TestClient
from town import Town

from nextstop.assets import Workspace, promote
from nextstop.pipelines.cli.application import main
from nextstop.server.application import create_app
from nextstop.server.origins import Origin

USER, NOW, TINY = "sim-user-003", "most-visited-now", "tiny"
LISTS, EVENTS = "/v1/town/recommendations", "/v1/town/events"
ODD_USER, ODD_ITEM = "a/b c?d=1&e#%2F 数据", "../café/№ 7"
_NUMBERS = count()
_PRELOADED = ["nextstop.server", "nextstop.assets.live.entries", "pytest", "starlette.testclient"]


@cache
def _built():
    """Once for each process. Its places have names and prices, and some of its ids are odd."""
    folder = TemporaryDirectory()
    town = Town(Workspace.open(Path(folder.name, "home")), Path(folder.name))
    town.events = town.events.with_columns(
        pl.col("user_id").replace("sim-user-011", ODD_USER),
        pl.col("place_id").replace(town.events["place_id"].mode().min(), ODD_ITEM),
    )
    town.events.write_csv(town.file)
    places = town.events.select("place_id", "latitude", "longitude").unique().sort("place_id")
    about = places.with_columns(Name="The " + pl.col("place_id"), price=pl.int_range(pl.len()) / 2)
    about.write_csv(town.workspace.root / "places.csv")
    town.configure(places="places.csv", filter={"core": 0, "min_length": 0})
    town.build(NOW, TINY, "most-visited")
    promote(town.workspace, town.name, NOW)
    return town, folder


def copy_of_town(folder):
    """One to change at will, whose champion is `most-visited-now`."""
    town, copy = _built()[0], object.__new__(Town)
    shutil.copytree(town.workspace.root, folder / "home", dirs_exist_ok=True)
    vars(copy).update(vars(town), workspace=Workspace.open(folder / "home"))
    copy.file = Path(shutil.copy(town.file, folder))
    copy.configure(files=[str(copy.file)])
    return copy


@contextmanager
def client_of(town, token=None, **options):
    app = create_app([Origin(town.workspace, town.name, **options)], token)
    with TestClient(app, "http://localhost") as client:
        client.service = app.state.services[town.name]
        yield client


def event(user, item, minute=0, **more):
    """One that is later than all of the town's own."""
    return {"user_id": user, "item_id": item, "timestamp": 1_720_000_000 + 60 * minute, **more}


def ids(answer):
    assert answer.status_code == 200, answer.text
    return [item["item_id"] for item in answer.json()["items"]]


class Server:
    """`nextstop serve` on loopback. It starts at once, since its imports are already done."""

    def __init__(self, town, *arguments, port=0, **variables):
        processes = get_context("forkserver")
        processes.set_forkserver_preload(_PRELOADED)
        self.log = town.workspace.root.parent / f"server-{next(_NUMBERS)}.log"
        self.log.touch()
        words = ["serve", *map(str, [*arguments, "--port", port, "--home", town.workspace.root])]
        environment = os.environ | ONE_THREAD | variables
        self.process = processes.Process(target=_become, args=(words, environment, self.log))

    def __enter__(self):
        self.process.start()
        try:
            wait_for(lambda: "Listening" in self.printed or not self.process.is_alive())
            assert self.process.is_alive(), self.printed
        except BaseException:
            self.__exit__()
            raise
        self.url = re.search(r"http://\S+", self.printed)[0]
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()

    def client(self):
        return client_at(self.url)

    @property
    def printed(self):
        return self.log.read_text()


def client_at(url):
    return httpx2.Client(base_url=url, trust_env=False, verify=False, timeout=60)


def _become(words, environment, log):
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["nextstop", *words]
    main()
