"""What users' stored results and the manual rely on."""

import re
from dataclasses import asdict
from pathlib import Path

import pytest

from nextstop.assets._stage import digest
from nextstop.assets._stages import RECOMMENDATIONS
from nextstop.assets._views import VIEWS
from nextstop.models import MODELS, SAMPLERS, Training

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# A fingerprint leaves out settings that are at their default. So if a default changes, raise the
# version with it. If a setting was only added, just update the digest.
DEFAULTS = {
    "popular": (1, "9fc5ae"),
    "most-visited": (1, "9fc5ae"),
    "item-knn": (1, "d56c34"),
    "nearest-popular": (1, "73ac65"),
    "habit": (1, "af2be7"),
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
    assert digest(asdict(Training()))[:6] == "59a70d"


def test_an_upgrade_keeps_fingerprints(town):
    town.file.write_bytes(b"fixed bytes")
    assert (
        RECOMMENDATIONS.fingerprint(town.task("sasrec+dop@warmup_epochs=2"))
        == "1c6339d6a72b37e08ffb"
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
