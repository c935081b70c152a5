"""The manual's pages, and the code in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = ROOT / "docs/guides"


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    return [code for own, code in found if own == language]


def commands(page):
    """The words of each command in its shell blocks."""
    text = "\n".join(blocks(page, "sh")).replace("\\\n", " ").replace("&&", "\n")
    return [words for line in _joined(text) if (words := shlex.split(line, comments=True))]


def _joined(text):
    """Its lines, with those of one quoted argument together."""
    pending = ""
    for line in text.splitlines():
        pending += line + " "
        try:
            shlex.split(pending, comments=True)
        except ValueError:  # a quotation is still open
            continue
        yield pending
        pending = ""
    assert not pending, f"unclosed quotation: {pending}"


def hurry(monkeypatch, folder):
    """Work in `folder` as a reader would, but train for one epoch and resample less."""
    monkeypatch.chdir(folder)
    monkeypatch.delenv("NEXTSTOP_HOME")
    finished = "nextstop.models.training.trainer._Loop._finished"
    monkeypatch.setattr(finished, lambda loop: bool(loop.epochs))
    monkeypatch.setattr("nextstop.models.evaluation.bootstrap.RESAMPLES", 250)


def write_files(page):
    """Write each block whose first line is a comment that gives its path."""
    for code in blocks(page, "toml") + blocks(page, "python"):
        if named := re.match(r"# ([\w/-]+\.\w+)\n", code):
            (path := Path(named[1])).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, "utf-8")
