"""Rules of the design that nothing else would notice being broken."""

import ast
import subprocess
import sys
from dataclasses import asdict

from pages import ROOT

from nextstop import assets, models, pipelines
from nextstop.assets._stage import digest
from nextstop.models import MODELS, SAMPLERS, Training

# A fingerprint leaves out settings that are at their default. So if a default changes, raise the
# version with it. If a setting was only added, just update the digest.
DEFAULTS = {
    "popular": (1, "9fc5ae"),
    "most-visited": (1, "9fc5ae"),
    "item-knn": (2, "e3cf8b"),
    "nearest-popular": (1, "73ac65"),
    "habit": (2, "68c6ef"),
    "sasrec": (1, "4a973d"),
    "gru4rec": (1, "edd0f8"),
    "plspl": (1, "5bcf31"),
    "catdm": (1, "674dae"),
    "stan": (1, "a313b1"),
    "geosan": (1, "dc0f37"),
    "stkgrec": (1, "9152bb"),
    "tricdr": (1, "98c8ad"),
    "eidp": (1, "ad0f26"),
    "eidp-oracle": (1, "ad0f26"),
    "sasrec-sets": (1, "0b976d"),
    "sasrec-sets-oracle": (1, "0b976d"),
    "content-knn": (1, "9fc5ae"),
    "wmf": (1, "319ca5"),
    "dropoutnet": (1, "a68cb6"),
    "dropoutnet-plus": (1, "2d0ce6"),
    "deepmusic": (1, "5f325f"),
    "heater": (1, "6e59c2"),
    "linear-map": (1, "ecd30f"),
    "bpr-mf": (1, "05b052"),
    "lightgcn": (1, "8ea9e7"),
    "sgl": (1, "0d0d59"),
    "xsimgcl": (1, "0d59e6"),
    "cgi": (1, "2b1a49"),
    "ease": (1, "54d8bd"),
    "uniform": (1, "dc2bbc"),
    "dns": (1, "9945b2"),
    "dop": (1, "6cb202"),
    "full": (1, "964b42"),
    "familiar": (1, "8f3f14"),
    "popularity": (1, "c22061"),
    "nearest": (1, "e35e13"),
    "hardest": (1, "dc2bbc"),
    "easiest": (1, "dc2bbc"),
    "ask": (1, "e0ea89"),
    "gdns": (1, "69fb2d"),
    "exhans": (1, "cc53ae"),
    "dns-plus": (1, "e1abab"),
    "mixgcf": (1, "f109d7"),
    "srns": (1, "cf4bc9"),
    "gnno": (1, "49d235"),
    "realhns": (1, "125aaf"),
    "aobpr": (1, "efcf32"),
}


def test_no_default_changes_without_its_version():
    found = {
        name: (c.version, digest([asdict(c()), c.training_defaults, c.pairwise_defaults])[:6])
        for name, c in {**MODELS, **SAMPLERS}.items()
    }
    assert found == DEFAULTS
    assert digest(asdict(Training()))[:6] == "f0b8e9"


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


def test_all_that_is_not_exported_is_marked_private():
    for package in (assets, models, pipelines):
        folder = ROOT / package.__name__.removeprefix("nextstop.")
        modules = {
            path.name for path in [*folder.glob("*.py"), *(p.parent for p in folder.glob("*/*.py"))]
        }
        assert {name for name in modules if name[0] != "_"} <= {"definitions.py"}
        assert all(hasattr(package, name) for name in package.__all__)


def test_help_loads_nothing_heavy():
    code = "import sys, nextstop.pipelines._cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "typer" in loaded and not {"torch", "polars", "dagster", "numpy"} & set(loaded)
