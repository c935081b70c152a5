"""What users' stored results and the manual rely on."""

import re
from dataclasses import asdict
from pathlib import Path

import pytest

from nextstop.assets.stage import digest
from nextstop.assets.stages import RECOMMENDATIONS
from nextstop.assets.views import VIEWS
from nextstop.models import MODELS, SAMPLERS, Training

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# A fingerprint leaves out settings that are at their default. So if a default changes, raise the
# version with it. If a setting was only added, just update the digest.
DEFAULTS = {
    "popular": (1, "dee36a"),
    "most-visited": (1, "dee36a"),
    "item-knn": (1, "f8789b"),
    "sasrec": (1, "59cd8f"),
    "gru4rec": (1, "c92b0b"),
    "plspl": (1, "46f571"),
    "catdm": (1, "36aacb"),
    "stan": (1, "270262"),
    "geosan": (1, "6a9ff8"),
    "stkgrec": (1, "2e6d5e"),
    "uniform": (1, "48c61d"),
    "dns": (1, "f4d58e"),
    "dop": (1, "e93600"),
    "full": (1, "dee36a"),
    "popularity": (1, "1fd663"),
    "nearest": (1, "a92d07"),
    "hardest": (1, "48c61d"),
    "easiest": (1, "48c61d"),
    "ask": (1, "f06c06"),
    "gdns": (1, "585b7e"),
}


def test_no_default_changes_without_its_version():
    found = {
        name: (config.version, digest([asdict(config()), config.training_defaults])[:6])
        for name, config in (MODELS | SAMPLERS).items()
    }
    assert {name: found[name] for name in DEFAULTS} == DEFAULTS
    assert digest(asdict(Training()))[:6] == "dfa17c"


def test_an_upgrade_keeps_fingerprints(town):
    town.file.write_bytes(b"fixed bytes")
    assert (
        RECOMMENDATIONS.fingerprint(town.task("sasrec+dop@warmup_epochs=2"))
        == "9fd57322fc7039f9d20b"
    )


def test_the_manuals_example_learns_its_ring():
    code = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.S
    )
    exec(code[1], names := {})
    assert (names["lists"].item == (names["items"][:, -1] + 1) % 50).mean() > 0.9


def test_the_manual_lists_every_model_sampler_and_view():
    for page, names in (("models", MODELS), ("samplers", SAMPLERS), ("reference", VIEWS)):
        text = (ROOT / f"docs/{page}.md").read_text("utf-8")
        assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
