"""Rules of the design that nothing else would notice being broken."""

import ast
import inspect
import subprocess
import sys
import tomllib
from dataclasses import field, make_dataclass
from importlib.metadata import metadata

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from pages import ROOT
from release import RELEASES
from released_defaults import unversioned_changes

from nextstop import assets, models, pipelines, server
from nextstop.models import MODELS, SAMPLERS, Training


def recorded(release):
    return (release / "defaults.jsonl").read_text("utf-8").splitlines()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_no_default_changes_without_its_version(workspace, release):
    assert len(lines := recorded(release)) > 100
    assert list(unversioned_changes(workspace, lines)) == []


@pytest.fixture
def redefine(monkeypatch):
    """Give a model or a sampler other `defaults` of its settings, or other class attributes."""

    def redefine(name, defaults=(), **attributes):
        registry = MODELS if name in MODELS else SAMPLERS
        own = [(key, type(value), field(default=value)) for key, value in dict(defaults).items()]
        config = make_dataclass(
            name, own, bases=(registry[name],), namespace=attributes, frozen=True, kw_only=True
        )
        monkeypatch.setitem(registry._built_in, name, config)
        return config

    return redefine


@pytest.mark.parametrize(
    ("name", "change", "key"),
    [
        ("gru4rec", {"defaults": {"width": 24}}, "model.width"),
        ("dns", {"defaults": {"negatives": 3}}, "sampler.negatives"),
        ("dns", {"pairwise_defaults": {"negatives": 3}}, "sampler.negatives"),
        ("gru4rec", {"training_defaults": {"epochs": 7}}, "training.epochs"),
        ("bpr-mf", {"sampler_defaults": {"negatives": 3}}, "sampler.negatives"),
        ("gru4rec", {"default_sampler": "popularity"}, "sampler.name"),
        ("bpr-mf", {"default_loss": "softmax"}, "loss.name"),
        ("dropoutnet", {"default_teacher": "bpr-mf"}, "teacher.model.name"),
    ],
)
def test_a_changed_default_is_found_until_its_version_rises(workspace, redefine, name, change, key):
    lines = [line for line in recorded(RELEASES[-1]) if f'"{name}"' in line]
    config = redefine(name, **change)
    assert any(name in found and key in found for found in unversioned_changes(workspace, lines))
    redefine(name, version=config.version + 1)
    assert list(unversioned_changes(workspace, lines)) == []


def test_a_changed_default_of_training_is_found(workspace):
    before = f'"valid_queries": {Training().valid_queries}'
    lines = [line.replace(before, '"valid_queries": 7') for line in recorded(RELEASES[-1])]
    assert "training.valid_queries was 7" in next(unversioned_changes(workspace, lines))


def test_a_new_setting_needs_no_new_version(workspace, redefine):
    redefine("gru4rec", {"novelty": 3})
    assert workspace.experiment("gru4rec").recipe.tables()["model"]["novelty"] == 3
    assert list(unversioned_changes(workspace, recorded(RELEASES[-1]))) == []


def test_the_pythons_that_are_allowed_are_those_that_the_dependencies_allow():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    theirs = SpecifierSet()
    for line in project["dependencies"]:
        theirs &= metadata(Requirement(line).name).get("Requires-Python", "")
    pythons = [f"3.{minor}.99" for minor in range(30)]
    ours = list(SpecifierSet(project["requires-python"]).filter(pythons))
    assert ours == list(theirs.filter(pythons))
    stated = f"Python {ours[0].removesuffix('.99')} to {ours[-1].removesuffix('.99')}"
    assert stated in (ROOT / "README.md").read_text("utf-8")


def test_no_module_imports_what_windows_lacks():
    posix = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"}

    def imported(code):
        top = ast.parse(code).body
        names = [each.name for node in top if isinstance(node, ast.Import) for each in node.names]
        names += [
            node.module for node in top if isinstance(node, ast.ImportFrom) and not node.level
        ]
        return posix.intersection(names)

    assert imported("import os, pwd\nfrom resource import getrusage") == {"pwd", "resource"}
    folders = ("models", "assets", "pipelines", "server", "benchmarks")
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    assert [file.name for file in files if imported(file.read_text("utf-8"))] == []


def test_no_code_branches_on_the_name_of_a_model_or_a_sampler():
    def tested(node):
        if isinstance(node, ast.Compare):
            sides = [part for side in (node.left, *node.comparators) for part in ast.walk(side)]
            return sides if any(getattr(part, "attr", "") == "name" for part in sides) else []
        return [node.value] if isinstance(node, ast.MatchValue) else []

    def named(code):
        parts = (part for node in ast.walk(ast.parse(code)) for part in tested(node))
        return {p.value for p in parts if isinstance(p, ast.Constant)} & {*MODELS, *SAMPLERS}

    assert named("recipe.model.name in ('habit', 'stan')") == {"habit", "stan"}
    files = (
        f for folder in ("models", "assets", "pipelines") for f in (ROOT / folder).rglob("*.py")
    )
    assert [file.name for file in files if named(file.read_text("utf-8"))] == []


def test_every_public_name_can_be_imported():
    for package in (assets, models, pipelines, server):
        found = {name: getattr(package, name) for name in package.__all__}
        assert [name for name, thing in found.items() if inspect.ismodule(thing)] == []


def test_help_loads_nothing_heavy():
    code = "import sys, nextstop.pipelines.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "typer" in loaded and not {"torch", "polars", "dagster", "numpy"} & set(loaded)
