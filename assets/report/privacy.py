"""What a private report leaves out besides its example users, and how a dataset is made private."""

import re
import tomllib
from contextlib import suppress
from dataclasses import replace

import tomli_w

from ...models.core import replacing
from ..settings import read_toml
from ..stages import Standing
from ..store import Dataset, Facts

PRIVATE_PAGE = '<body class="private">'

# From a message's first opening quote to its last quote, since a quotation may hold others.
_QUOTED = re.compile(r"""(?s)(?<!\w)['"].*['"]""")
_SETTING = re.compile(r"(?m)^private[ \t]*=[ \t]*(?:true|false)[ \t]*(?:\r?\n)?")
_LEFT_OUT = "[left out]"


def without_quotations(message: str) -> str:
    """A warning quotes ids and cells of the data, and any of those may be a user's."""
    return _QUOTED.sub(_LEFT_OUT, message)


def without_error(standing: Standing) -> Standing:
    """An error may hold anything, such as the rows that failed a check."""
    if standing.state != "failed":
        return standing
    return replace(standing, reason="A private report leaves out its error. The view stale has it.")


def without_ids(settings: Facts) -> Facts:
    """The dataset's settings, less the users that the filter ignores."""
    if not settings["filter"].get("ignore_users"):
        return settings
    return settings | {"filter": settings["filter"] | {"ignore_users": [_LEFT_OUT]}}


def set_private(dataset: Dataset, private: bool) -> Dataset:
    """Write `private` into the dataset's file, so that every later report follows it.

    A published page that may show users goes at once, since the run may never reach its report.
    """
    if dataset.settings.private != private:
        text = _with_setting(dataset, private)
        with replacing(dataset.path.resolve()) as draft:
            draft.write_bytes(text.encode())
    page = dataset.workspace.report_path(dataset.name)
    with suppress(FileNotFoundError):
        if private and PRIVATE_PAGE.encode() not in page.read_bytes():
            page.unlink()
    return dataset.workspace.dataset(dataset.name)


def _with_setting(dataset: Dataset, private: bool) -> str:
    """The file's text with one line changed, which keeps its comments. Failing that, anew."""
    others = {key: value for key, value in read_toml(dataset.path).items() if key != "private"}
    wanted = {"private": True} | others if private else others
    text = dataset.path.read_bytes().decode("utf-8-sig")
    text = "private = true\n" * private + _SETTING.sub("", text, count=1)
    with suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(text) == wanted:
            return text
    return tomli_w.dumps(wanted)
