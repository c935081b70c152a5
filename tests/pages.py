"""The manual's pages, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    return [code for own, code in found if own == language]


def write_files(page):
    """Write each block whose first line is a comment that gives its path."""
    for code in blocks(page, "toml") + blocks(page, "python"):
        if named := re.match(r"# ([\w/-]+\.\w+)\n", code):
            (path := Path(named[1])).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, "utf-8")
