"""The three guides, followed from their own blocks, and the pages of the API reference.

To be quick, the demo keeps only its first users, models train for one epoch, a study has two seeds,
and only the first guide's report is drawn, without charts.
"""

import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from pages import GUIDES, ROOT, blocks, commands, hurry, write_files
from served import Server
from services import wait_for
from support import constant_scorer, make_log, whole_histories

from nextstop import assets, models, pipelines, server
from nextstop.assets import Workspace, champion
from nextstop.assets.adding.demo.city import simulate_city
from nextstop.assets.adding.demo.datasets import DEMOS
from nextstop.models import SAMPLERS

SERVING, PAPER, PRODUCTION = (
    GUIDES / f"{name}.md" for name in ("log-to-server", "sampler-to-paper", "production")
)
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")


class Reader:
    """Types a guide's commands. Its server takes a free port, and pip installs into `site`."""

    def __init__(self, nextstop, servers, site):
        self.nextstop, self.servers, self.site = nextstop, servers, site

    def follow(self, typed):
        """What the commands printed, in order, under `curl` or the name of nextstop's command."""
        printed = defaultdict(list)
        for words in typed:
            match words:
                case ["make", "install"] | ["source", _]:
                    pass
                case ["cp", source, target]:
                    shutil.copy(source, target)
                case ["pip", "install", "--editable", folder]:
                    pip = "-m pip install --quiet --no-index --no-build-isolation --target"
                    subprocess.run([sys.executable, *pip.split(), self.site, folder], check=True)
                    _forget_plugins()
                case ["curl", *arguments]:
                    printed["curl"].append(self.curl(arguments))
                case ["nextstop", "serve", dataset]:
                    self.dataset, home = dataset, SimpleNamespace(workspace=Workspace.open())
                    self.server = self.servers.enter_context(Server(home, dataset))
                case ["nextstop", *arguments, ">", file]:
                    Path(file).write_text(self.run(arguments), "utf-8")
                case ["nextstop", *arguments]:
                    printed[arguments[0]].append(self.run(arguments))
                case _:
                    pytest.fail(f"The test cannot run {words}.")
        return printed

    def run(self, arguments):
        if "--seeds" in arguments:
            arguments[arguments.index("--seeds") + 1] = "2"
        ran = self.nextstop(*arguments)
        assert ran.code == 0, f"{arguments}\n{ran.err}"
        return ran.out

    def curl(self, arguments):
        """It first gives the server its moment to take up the champion."""
        with self.server.client() as client:
            name = champion(Workspace.open(), self.dataset).name
            wait_for(lambda: name in client.get("/v1").text, seconds=60)
        (address,) = (word for word in arguments if word.startswith("localhost:8000/"))
        ours = address.replace("localhost:8000", self.server.url)
        words = [ours if word == address else word for word in arguments]
        curl = ["curl", "--disable", "--silent", "--fail", "--noproxy", "*"]
        text = subprocess.check_output([*curl, *words], encoding="utf-8")
        return json.loads(text) if text.startswith("{") else text


def _forget_plugins():
    vars(SAMPLERS).pop("_offered", None)
    sys.modules.pop("same_category", None)


@cache
def _first_users():
    return simulate_city().filter(pl.col("user_id") < "sim-user-020")


@pytest.fixture
def without_report(monkeypatch):
    monkeypatch.setattr("nextstop.assets.report.page.render", lambda *_: "")


@pytest.fixture
def reader(monkeypatch, tmp_path, nextstop, history_in_memory, without_charts):
    hurry(monkeypatch, tmp_path)
    monkeypatch.setitem(DEMOS, "demo", (_first_users, DEMOS["demo"][1]))
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    with ExitStack() as servers:
        yield Reader(nextstop, servers, site)
    _forget_plugins()


def looks_like(shown, real):
    """Whether an answer has all that a page shows of it. Scores and names depend on training."""
    if isinstance(shown, dict):
        return all(key in real and looks_like(value, real[key]) for key, value in shown.items())
    if isinstance(shown, list):
        return len(shown) == len(real) and all(map(looks_like, shown, real))
    return type(shown) is type(real) and (isinstance(shown, float | str) or shown == real)


def assert_shown(page, answers):
    for shown, real in zip(blocks(page, "json"), answers, strict=True):
        assert looks_like(json.loads(shown), real), f"{shown}\n{real}"


@needs_curl
def test_from_a_log_to_a_running_server(reader):
    printed = reader.follow(commands(SERVING))
    assert (
        Path("checkins.csv").read_text("utf-8").split()[0] == blocks(SERVING, "csv")[0].split()[0]
    )
    assert "events of 20 users" in printed["add"][0]
    serving = champion(Workspace.open(), "city")
    assert "simulated" in printed["run"][0] and f"Champion: {serving.name}" in printed["run"][0]
    assert serving.name in Path("data/reports/city/index.html").read_text("utf-8")

    morning, lunch = printed["curl"]
    assert_shown(SERVING, [morning, lunch])
    assert morning["model"] == serving.name
    in_the_shell = re.findall(r"sim-place-\d+", printed["recommend"][0])
    assert [item["item_id"] for item in morning["items"]] == in_the_shell[:2]
    (restaurant,) = lunch["items"]
    assert restaurant["category"] == "Restaurant" and restaurant["distance_km"] <= 1
    assert f"sim-user-003,{restaurant['item_id']}" not in Path("checkins.csv").read_text("utf-8")

    # The README's request is for the demo, which is the same log.
    (request,) = (words for words in commands(ROOT / "README.md") if words[0] == "curl")
    answer = reader.curl([word.replace("/demo/", "/city/") for word in request[1:]])
    assert_shown(ROOT / "README.md", [answer])


def test_from_an_idea_for_a_sampler_to_a_table_for_a_paper(reader, without_report):
    write_files(PAPER)
    printed = reader.follow(commands(PAPER))
    assert re.search(r"my-same-category +categories +Hard negatives", printed["list"][0])
    table = Path("table.tex").read_text("utf-8")
    assert r"\begin{tabular}" in table and "imulated" in table
    rows = dict(re.findall(r"^([\w ]+?) +& (.*\\pm.*)$", table, re.M))
    assert list(rows) == ["Uniform", "DNS", "Same category"]
    assert rows["Same category"] != rows["DNS"]
    assert [row.count(r"\pm") for row in rows.values()] == [2, 2, 2]


def test_the_guides_sampler_prefers_the_positives_category():
    exec(blocks(PAPER, "python")[0], names := {"__name__": __name__})
    log = make_log([[0, 3]], items=6)
    log = replace(log, catalogue=replace(log.catalogue, category=np.array([0, 0, 1, 1, 0, 1])))
    targets = whole_histories(log)
    scorer = constant_scorer(targets, [0, 3, 2, 9, 5, 0.5])

    def drawn(bonus):
        config = names["SameCategoryConfig"](negatives=2, bonus=bonus, exclude="none")
        negatives = config.build(targets.batch.timeline).draw(scorer, targets)
        return sorted(negatives.items.flatten().tolist())

    assert (drawn(0), drawn(2), drawn(100)) == ([1, 4], [2, 4], [2, 5])


@needs_curl
def test_keeping_it_fresh_in_production(reader, without_report):
    _first_users().write_csv("checkins.csv")
    reader.follow(words for words in commands(SERVING) if words[1] in ("add", "run", "serve"))
    first = champion(Workspace.open(), "city").name
    printed = reader.follow(commands(PRODUCTION))
    *answers, metrics = printed["curl"]
    assert_shown(PRODUCTION, answers)
    stranger, _, known, retrained, rolled_back = answers
    assert stranger["fallback"] and not known["fallback"] and known["model"] == first
    assert known["items"][0]["item_id"] == "sim-place-435"

    second = retrained["datasets"][0]["model"]
    assert second != first and f"Champion: {second}" in printed["run"][0]
    assert re.findall(r"promoted +(\S+)", printed["query"][0]) == [first, second]
    assert rolled_back["datasets"][0]["model"] == first
    assert 'nextstop_events_total{dataset="city"} 2.0' in metrics
    for name in re.findall(r"`(nextstop_\w+)`", PRODUCTION.read_text("utf-8")):
        assert name in metrics


@pytest.mark.parametrize("package", [assets, models, pipelines, server], ids=lambda p: p.__name__)
def test_the_api_reference_has_every_public_name_and_no_other(package):
    page = ROOT / f"docs/api/{package.__name__.rpartition('.')[2]}.md"
    listed = re.findall(r"^::: (\S+)", page.read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(f"{package.__name__}.{name}" for name in package.__all__)
