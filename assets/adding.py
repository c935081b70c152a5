"""Adding a dataset: guess the columns, try the files, and write the settings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from ..models.errors import NextstopError, SettingError, unknown
from ..models.files import replacing
from .content import read_table
from .reading.behaviours import tally
from .reading.columns import candidates, count_named, guess_columns
from .reading.events import BadValuesError, read_events
from .reading.lists import label_of, looks_listed
from .reading.source import Source
from .settings.dataset import DatasetSettings
from .settings.sections import DEALT, PartLabels
from .settings.toml import validate
from .stages.raw_events import counts
from .workspace import Dataset, Workspace, find_files

# Settings that a known dataset needs, beyond what can be guessed from its file.
PRESETS: dict[str, dict[str, Any]] = {
    "foursquare-nyc": {"time.zone": "America/New_York"},
    "foursquare-tky": {"time.zone": "Asia/Tokyo"},
    "eidp-video": {
        "columns.behaviours": ["click", "like", "share", "follow"],
        "filter.core": 0,
        "split.method": "column",
    },
}


@dataclass(frozen=True)
class Added:
    """What `add_dataset` wrote and found. `bad_values` stands in for `counts` if there are any.

    Attributes:
        unnamed: If several domains make up the source without being named, each one's events,
            the rarest first. One of them may be a misspelling of the target.
        behaviours: Each one's `name`, `is_target` and `events`.
    """

    path: Path
    settings: DatasetSettings
    counts: dict[str, int]
    bad_values: str | None = None
    unnamed: tuple[tuple[str, int], ...] = ()
    behaviours: pl.DataFrame | None = None


def add_dataset(
    workspace: Workspace,
    name: str,
    files: Sequence[str | Path],
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> Added:
    """Write `datasets/NAME.toml`. Nothing is written if the files' layout cannot be read.

    Args:
        files: Paths or globs. They stay where they are.
        settings: Dotted keys, such as `filter.core`. They win over the preset and the guesses.
        replace: Whether to overwrite a dataset of this name that has other settings.
    """
    path = workspace.dataset_path(name)
    if preset is not None and preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    given = {**PRESETS.get(preset or "", {}), **(settings or {})}
    if "columns.split" in given:
        given.setdefault("split.method", "column")
    for key in ("content.items", "content.users"):
        if isinstance(given.get(key), str | Path):
            given[key] = _absolute(given[key])
    table = {"files": [_absolute(file) for file in files]} | _nested(given)
    table = _as_lists(table, workspace) or table | {"columns": _columns(table, workspace)}
    dataset = Dataset(workspace, name, validate(DatasetSettings, table))
    for experiment in dataset.settings.experiment_names():
        dataset.experiment(experiment)
    spelt_out = dataset.settings.spelt_out()
    if path.exists() and not replace and path.read_bytes() != tomli_w.dumps(spelt_out).encode():
        raise NextstopError(f"{path} exists. Edit it, choose another name, or pass --replace.")
    described = {
        side: read_table(file, side, dataset.settings)
        for side, file in dataset.content_files.items()
    }
    try:
        events, duplicates = read_events(dataset.files, dataset.settings)
        found = counts(events) | {"duplicates": duplicates}
        if dataset.settings.domains:
            found["target"] = len(events.filter(is_target=True))
            found["source"] = len(events.filter(is_target=False))
        for side, rows in described.items():
            ids = events[f"{side}_id"].unique()
            found[f"described_{side}s"] = int(ids.is_in(rows["id"].implode()).sum())
        unnamed, kinds = _unnamed(events, dataset.settings), dataset.settings.behaviour_kinds
        behaviours = tally(events, kinds) if kinds else None
        added = Added(path, dataset.settings, found, unnamed=unnamed, behaviours=behaviours)
    except BadValuesError as error:
        added = Added(path, dataset.settings, {}, str(error))
    write_dataset(workspace, name, spelt_out)
    return added


def write_dataset(workspace: Workspace, name: str, table: Mapping[str, Any]) -> None:
    with replacing(workspace.dataset_path(name)) as draft:
        draft.write_bytes(tomli_w.dumps(table).encode())


def _absolute(file: str | Path) -> str:
    return os.path.abspath(Path(file).expanduser())  # noqa: PTH100 (keeps links)


def _unnamed(events: pl.DataFrame, settings: DatasetSettings) -> tuple[tuple[str, int], ...]:
    if settings.domains is None or settings.domains.source:
        return ()
    sizes = events.filter(is_target=False).group_by("domain").len().sort("len", "domain")
    return tuple(sizes.rows()) if len(sizes) > 1 else ()


def _opening(table: dict[str, Any], workspace: Workspace) -> tuple[list[Path], str]:
    """The files and their encoding. These settings are checked before the others."""
    stand_in = {role: role for role in ("user", "item", "time")}
    opening = {key: table[key] for key in ("files", "encoding", "layout") if key in table}
    settings = validate(DatasetSettings, opening | {"columns": stand_in})
    return find_files(settings.files, workspace.root), settings.encoding


def _as_lists(table: dict[str, Any], workspace: Workspace) -> dict[str, Any] | None:
    """The settings of files with a line for each user. Parts that they name are kept whole."""
    files, encoding = _opening(table, workspace)
    if not (table["layout"] == "lists" if "layout" in table else looks_listed(files[0], encoding)):
        return None
    found: dict[str, Any] = {"layout": "lists", "columns": {"user": "user", "item": "item"}}
    split, labels = table.get("split", {}), PartLabels().parts()
    parted = {"train", "test"} <= {labels.get(label_of(path, labels) or "") for path in files}
    if isinstance(split, dict) and split.get("method", "column" if parted else None) == "column":
        found["columns"]["split"] = "file"
        return {"filter": {"core": 0}} | table | found | {"split": split | {"method": "column"}}
    return table | found


def _columns(table: dict[str, Any], workspace: Workspace) -> dict[str, Any]:
    if not isinstance(table.get("columns", {}), dict):
        raise SettingError("columns is a table: set columns.user, columns.item and so on.")
    given = {role: str(column) for role, column in table.get("columns", {}).items()}
    flags = {"behaviours": table["columns"]["behaviours"]} if given.pop("behaviours", 0) else {}
    files, encoding = _opening(table, workspace)
    source = Source.open(
        files[0], encoding, lambda header: len(candidates(header)) + count_named(header, given)
    )
    domains, split, rules = (table.get(key) for key in ("domains", "split", "filter"))
    needs = {
        "domain": isinstance(domains, dict) and domains.get("by", "column") == "column",
        "behaviour": "behaviours" in table and not flags,
        "split": isinstance(split, dict) and split.get("method") == "column",
        "rating": isinstance(rules, dict) and "min_rating" in rules,
    }
    wanted, row_order = [role for role in needs if needs[role]], table.get("row_order") is True
    dealt = isinstance(split, dict) and split.get("method") in DEALT
    return guess_columns(source, given, row_order=row_order, dealt=dealt, wanted=wanted) | flags


def _nested(dotted: Mapping[str, Any]) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for key, value in dotted.items():
        *tables, last = key.split(".")
        table = root
        for name in tables:
            if not isinstance(table := table.setdefault(name, {}), dict):
                raise SettingError(f"{key} cannot be set, since {name} has been given a value.")
        table[last] = value
    return root
