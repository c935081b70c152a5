"""The manual names all that there is, and its links lead somewhere."""

import re

import pytest
from pages import PAGES, ROOT
from pydantic import TypeAdapter

from nextstop import assets, models, pipelines, server
from nextstop.assets.serving.views import VIEWS
from nextstop.assets.settings.dataset import DatasetSettings
from nextstop.models import MODELS, SAMPLERS

NAMED = {
    "models": MODELS,
    "samplers": SAMPLERS,
    "reference": [*VIEWS, *TypeAdapter(DatasetSettings).json_schema()["properties"]],
    "python": [*assets.__all__, *models.__all__, *pipelines.__all__, *server.__all__],
}


@pytest.mark.parametrize("page", NAMED)
def test_a_page_names_all_of_its_kind(page):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    assert [name for name in NAMED[page] if not re.search(rf"`{name}[`.]", text)] == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_architecture_names_only_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    paths = re.findall(r"`((?:assets|models|pipelines|server)/[\w./]*)`", text)
    assert len(paths) > 30
    assert [path for path in paths if not (ROOT / path).exists()] == []
