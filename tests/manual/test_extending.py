"""The manual's own sampler and model, from a package outside this one."""

import shlex
import subprocess
import sys

import pytest
from pages import ROOT, blocks, write_files
from stand_ins import write_stand_in
from support import constant_scorer, make_log, whole_histories

from nextstop.assets import Database, Recommender, Workspace
from nextstop.models import MODELS, SAMPLERS, NextstopError

PAGE = ROOT / "docs/extending.md"


@pytest.fixture
def site(monkeypatch, tmp_path):
    """A folder on the path, to install into. The registries look again, before and after."""

    def forget():
        for registry in (MODELS, SAMPLERS):
            vars(registry).pop("_offered", None)
        for module in ("my_model", "my_sampler", "other"):
            sys.modules.pop(module, None)

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEXTSTOP_HOME")
    (folder := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(folder)
    forget()
    yield folder
    forget()


def test_they_register_and_run_in_a_study(site, nextstop, without_dagster):
    write_files(PAGE)
    install = "-m pip install --quiet --no-index --no-build-isolation ./my-plugin --target"
    subprocess.run([sys.executable, *install.split(), site], check=True)
    assert nextstop("add", "nyc", write_stand_in("checkins.csv")).code == 0
    _, study, recommend = map(shlex.split, blocks(PAGE, "sh")[0].splitlines())
    ran = nextstop(*study[1:], "--set", "epochs=10", "-e", "popular")
    assert ran.code == 0 and "Semi-hard" in ran.out, ran.err
    recommend[3] += "@epochs=10"
    assert len(nextstop(*recommend[1:], "--csv").rows) == 10
    assert "older ones fade" in nextstop("list").out

    sql = "FROM metrics WHERE part = 'test' AND slice = 'all' AND metric = 'ndcg' AND k = 10"
    values = dict(Database(Workspace.open()).query(sql).select("experiment", "value").rows())
    popular = values.pop("popular")
    assert len(values) == 2 and min(values.values()) > popular + 0.1

    assert nextstop("export", "nyc", recommend[3], "out").code == 0
    assert len(Recommender.load("out").recommend(["42"], k=3).lists) == 3


def test_the_sampler_does_what_it_says():
    exec(blocks(PAGE, "python")[0], names := {"__name__": __name__})
    targets = whole_histories(make_log([[0, 3]], items=6))
    sampler = names["SemiHardConfig"](negatives=2).build(targets.batch.timeline)
    drawn = sampler.draw(constant_scorer(targets, [2.5, 1, 2, 3, 4, 0]), targets)
    assert sorted(drawn.items.flatten().tolist()) == [1, 2]  # 0 is visited, and 4 is above


CONFIG = """
from dataclasses import dataclass
from nextstop.models import MODELS
{decorator}
class Config(MODELS["sasrec"]):
    {body}
"""
DECORATOR = "@dataclass(frozen=True, kw_only=True)"


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("my-own", "import absent", "cannot be loaded: ModuleNotFoundError"),
        ("my-own", "Config = 3", "must extend ModelConfig"),
        ("my-own", CONFIG.format(decorator="", body="name = 'my-own'"), "needs @dataclass"),
        ("my-own", CONFIG.format(decorator=DECORATOR, body="pass"), 'must say name = "my-own"'),
        ("stan", "", "offered by other:Config and by nextstop"),
    ],
)
def test_a_faulty_one_is_refused_by_name_and_harms_no_other(site, nextstop, name, code, message):
    (site / "other.py").write_text(code)
    (about := site / "other-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: other\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[nextstop.models]\n{name} = other:Config\n")
    with pytest.raises(NextstopError, match=f"The model '{name}'.* {message}"):
        Workspace.open().experiment(name)
    assert Workspace.open().experiment("sasrec").recipe.model.name == "sasrec"
    listed = nextstop("list")
    assert listed.code == 0 and message in listed.out
