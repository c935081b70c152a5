"""Every `nextstop` command and Python example of the manual, on simulated stand-ins for its files.

To be quick, models train for one epoch, and a study has two arms and one seed. No report is
drawn, and only the README's run has the track `time` among its default experiments. `ui`, `worker`
and `serve`, which never end, are only parsed. The guides' tests go through Dagster, draw a report
and start a server.
"""

import shlex
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from pages import GUIDES, PAGES, blocks, commands, hurry, write_files
from stand_ins import write_stand_in

from nextstop.assets.adding.presets import Preset
from nextstop.assets.settings import DatasetSettings
from nextstop.assets.settings.study import Study
from nextstop.models.__main__ import main as run_pack

# extending.md and the guides have tests of their own.
WITH_COMMANDS = [
    p
    for p in PAGES
    if blocks(p, "sh") + blocks(p, "python") and p.stem != "extending" and p.parent != GUIDES
]
LONGEST = ("results", "cold-start", "running", "studies", "behaviours", "tuning")
BEFORE = {"recommending": "nextstop run nyc -e habit"}
NOT_OURS = ("make", "export", "python -m venv", "python benchmarks/", "rectools/", "recbole/")
NOT_OURS += ("curl",)


@pytest.fixture
def hurried(monkeypatch, tmp_path, without_dagster):
    hurry(monkeypatch, tmp_path)
    monkeypatch.setattr("nextstop.assets.report.page.render", lambda *_: "")
    monkeypatch.setattr(Preset, "fetch", lambda *_: write_stand_in("checkins.csv").resolve())
    grid = Study.grid
    monkeypatch.setattr(Study, "grid", lambda *given: grid(*given)[:2])


def our_commands(page):
    lines = [BEFORE.get(page.stem, ""), *map(shlex.join, commands(page))]
    ours = (line for line in lines if line and not line.startswith(NOT_OURS))
    return [shlex.split(line.replace("--seeds 3", "--seeds 1")) for line in ours]


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, marks=[pytest.mark.slow] * (p.stem in LONGEST)) for p in WITH_COMMANDS],
    ids=lambda page: page.name,
)
def test_the_pages_commands_succeed(page, hurried, nextstop, monkeypatch):
    if page.name != "README.md":
        monkeypatch.setattr(DatasetSettings, "timed_defaults", lambda _: [])
    write_files(page)
    own, checkins = our_commands(page), write_stand_in("checkins.csv")
    if not any(words[1] == "add" for words in own):
        assert nextstop("add", "nyc", checkins).code == 0
    for words in own:
        if words[:3] == ["python", "-m", "nextstop.models"]:
            monkeypatch.setattr(sys, "argv", words[2:])
            with chdir("work"):
                assert run_pack() == 0
            continue
        assert words[0] == "nextstop"
        arguments = words[1 : words.index(">")] if ">" in words else words[1:]
        for word in arguments:
            write_stand_in(word.rpartition("=")[2])
        if arguments[0] == "add":  # a page may show several ways to add one dataset
            arguments.append("--replace")
        ran = nextstop(*arguments, *["--help"] * (arguments[0] in ("ui", "worker", "serve")))
        assert ran.code == 0, f"{shlex.join(words)}\n{ran.err}"
        assert ran.out.strip()
    for code in blocks(page, "python"):
        exec(code, {})
    assert list(Path("data/datasets").iterdir())


def test_the_librarys_example_learns_its_ring():
    (page,) = (page for page in PAGES if page.stem == "python")
    exec(blocks(page, "python")[-1], names := {})
    assert (names["lists"].item == (names["items"][:, -1] + 1) % 50).mean() > 0.9
    assert {metric[:3]: metric.value for metric in names["metrics"]}["all", "hr", 1] > 0.9
