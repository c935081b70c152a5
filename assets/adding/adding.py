"""Adds a dataset: guesses its columns, tries to read its files, and writes its settings."""

import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import tomli_w

from ...models import NextstopError, SettingError
from ...models.core import replacing
from ..settings import DatasetSettings, read_toml, validate
from ..sources import (
    BadValuesError,
    Frame,
    MisreadError,
    Parser,
    Side,
    StrayQuoteError,
    count_behaviours,
    in_batches,
    is_frame,
    length,
    one_clock_warnings,
    read_table,
    require_known_behaviours,
    row_counts,
    store_events,
    with_date_order,
)
from ..stages import apply_filters, counts
from ..store import Dataset, Workspace
from .doubts import doubts_about_users, harsh_filter, lost_order, require_real_times
from .origins import absolute, as_files, guess
from .presets import Preset, preset_named


@dataclass(frozen=True)
class Added:
    """The result of `add_dataset`: the settings that it wrote, and a summary of the data.

    Attributes:
        path: The dataset's settings file.
        settings: Its settings, both the given and the guessed ones.
        counts: The numbers of `events`, `users`, `items` and `duplicates`, among others.
            `kept_events`, `kept_users` and `kept_items` are what the filter leaves, if it leaves
            anything. It is empty if there are `bad_values`.
        bad_values: A message about the values that could not be read, if those stop a run.
        unnamed: If the source domain consists of several domains that the settings do not name,
            each one's name and number of events, the rarest first. One may be a misspelling of the
            target domain.
        behaviours: Each behaviour's `name`, `is_target` and number of `events`.
        span: The times of the first and the last event.
        can_run: False if there are bad values, or if the filter leaves nothing. The dataset's file
            is written all the same, so that its settings can be edited.
    """

    path: Path
    settings: DatasetSettings
    counts: dict[str, int]
    bad_values: str | None = None
    unnamed: tuple[tuple[str, int], ...] = ()
    behaviours: pl.DataFrame | None = None
    warnings: tuple[str, ...] = ()
    span: tuple[datetime, datetime] | None = None
    can_run: bool = True


def add_dataset(
    workspace: Workspace,
    name: str,
    files: str | Path | Sequence[str | Path] | Frame | pl.LazyFrame = (),
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> Added:
    """Add a log of interactions to the workspace as a dataset, as `nextstop add` does.

    It guesses the columns, reads the events as a check, and writes the settings to
    `datasets/NAME.toml`. It trains nothing.

    Args:
        name: The name by which other functions refer to the dataset.
        files: Paths, folders or globs, which stay where they are. Or `postgresql://` or `s3://`
            addresses, or a frame of pandas, Polars or Arrow, which the workspace keeps a copy of.
            Without any, the preset downloads its own.
        preset: The name of a public dataset whose settings are built in, such as `foursquare-nyc`.
        settings: The dataset's settings by dotted key, such as `{"filter.core": 10}`. They take
            precedence over the preset and the guesses.
        replace: Whether to overwrite a dataset of this name that has other settings.

    Returns:
        The settings and a summary of the data. Check `can_run`, because bad values and a filter
            that leaves nothing are reported there, and raise no error.

    Raises:
        NextstopError: If a setting is invalid, the files cannot be read as events, or the dataset
            exists with other settings and `replace` is false. No settings file is written then.
    """
    path = workspace.dataset_path(name)
    known = None if preset is None else preset_named(preset)
    given = {**(known.settings if known else {}), **_dotted(settings or {})}
    if not is_frame(files) and not files:
        if not (known and known.url):
            raise SettingError("Name the dataset's files, or a --preset that can fetch them.")
        files = [known.fetch(workspace.root / "downloads")]
    if "columns.split" in given:
        given.setdefault("split.method", "column")
    for key in ("places", "content.items", "content.users"):
        if isinstance(given.get(key), str | Path):
            given[key] = absolute(given[key])
    try:
        with as_files(workspace, name, files) as entries:
            attempt = partial(_add, workspace, name, entries, preset=known, replace=replace)
            return _with_or_without_quotes(attempt, given)
    finally:
        if not path.exists():
            shutil.rmtree(workspace.root / "copies" / name, ignore_errors=True)


def _with_or_without_quotes(
    attempt: Callable[[dict[str, Any]], Added], given: dict[str, Any]
) -> Added:
    """Many files with tabs never quote, so that a title may well begin with a double quote."""
    try:
        return attempt(given)
    except StrayQuoteError:
        if "quotes" not in given:
            with suppress(NextstopError):  # the first error says more
                return attempt(given | {"quotes": False})
        raise


def _add(
    workspace: Workspace,
    name: str,
    files: list[str],
    given: dict[str, Any],
    *,
    preset: Preset | None,
    replace: bool,
) -> Added:
    path = workspace.dataset_path(name)
    table = guess(workspace, name, {"files": files} | _nested(given))
    defaults = _new_defaults(validate(DatasetSettings, table), preset)
    if path.exists() and not replace:  # the same command may have written it in an earlier release
        defaults = {key: defaults[key] for key in defaults.keys() & _settings_in(path).keys()}
    if _settings_in(path).get("private") is True:  # replacing a dataset must not publish its users
        defaults["private"] = True
    table = _nested(_dotted(table) | {k: value for k, value in defaults.items() if k not in given})
    dataset = Dataset(workspace, name, validate(DatasetSettings, table))
    dataset.copy.renew()
    dataset = Dataset(workspace, name, with_date_order(dataset.settings, dataset.files))
    for experiment in dataset.settings.experiment_names():
        dataset.experiment(experiment)
    spelt_out = dataset.settings.spelt_out()
    if path.exists() and not replace and path.read_bytes() != tomli_w.dumps(spelt_out).encode():
        timed = dataset.settings.timed_defaults()  # which 0.1.0 did not list
        spelt_out["experiments"] = [each for each in spelt_out["experiments"] if each not in timed]
        if path.read_bytes() != tomli_w.dumps(spelt_out).encode():
            raise NextstopError(f"{path} exists. Edit it, choose another name, or pass --replace.")
    tables = dataset.content_files.items()
    content = {side: read_table(file, side, dataset.settings) for side, file in tables}
    require_known_behaviours(dataset.settings, dataset.files)
    try:
        with TemporaryDirectory() as scratch:
            added = _summarise(dataset, content, given.keys(), Path(scratch))
    except MisreadError:
        raise
    except BadValuesError as error:
        added = Added(path, dataset.settings, {}, str(error), can_run=False)
    write_dataset(workspace, name, spelt_out)
    dataset.copy.tidy()
    return added


def _new_defaults(settings: DatasetSettings, preset: Preset | None) -> dict[str, Any]:
    """Dotted settings that a new dataset gets, unless they are given.

    They are written into its file, so that a file without them keeps the meaning that it had.
    """
    defaults: dict[str, Any] = {}
    placed = settings.columns.time and settings.has_coordinates
    if preset and preset.worldwide and placed and settings.time.zone == "UTC":
        defaults["time.zone_by_position"] = True
    if settings.split.method == "global-time":
        defaults["filter.scope"] = "training"
    return defaults


def _settings_in(path: Path) -> dict[str, Any]:
    """The dotted settings of a dataset's file. One that is missing or damaged has none."""
    try:
        return _dotted(read_toml(path))
    except (SettingError, FileNotFoundError):
        return {}


def _summarise(
    dataset: Dataset, content: Mapping[Side, pl.DataFrame], given: Collection[str], scratch: Path
) -> Added:
    """Read the dataset's events, and count them and the ids that the `content` tables describe.

    `given` are the settings that were not guessed. The events are written to the folder `scratch`.
    """
    settings, parser = dataset.settings, Parser(dataset.settings, scratch / "parsed")
    read = store_events(dataset.files, parser, dataset.places, scratch / "events.parquet")
    shutil.rmtree(parser.folder)
    found = counts(events := read.events) | {"duplicates": read.duplicates}
    if settings.domains:
        found["target"] = length(events.filter(is_target=True))
        found["source"] = length(events.filter(is_target=False))
    for side, rows in content.items():
        ids = row_counts(in_batches(events.select(id=f"{side}_id")))
        found[f"described_{side}s"] = len(ids.join(rows, "id", "semi"))
    warnings = read.warnings + one_clock_warnings(events, settings)
    times = events.select(first=pl.min("timestamp"), last=pl.max("timestamp"))
    first, last = times.collect().row(0)
    if span := (first, last) if settings.columns.time else None:
        require_real_times(span, settings)
    warnings += doubts_about_users(events, settings, guessed="columns.user" not in given)
    warnings += lost_order(settings, read.duplicates)
    try:
        _, funnel, _ = apply_filters(events, settings, scratch)
        warnings += harsh_filter(found, funnel)
        kept = funnel[-1] if funnel else found
        found |= {f"kept_{what}": kept[what] for what in ("events", "users", "items")}
    except SettingError as error:
        warnings.append(f"`run` will stop. {error}")
    behaviours = count_behaviours(events, kinds) if (kinds := settings.behaviour_kinds) else None
    about = _unnamed(events, settings), behaviours, tuple(warnings), span
    return Added(dataset.path, settings, found, None, *about, can_run="kept_events" in found)


def write_dataset(workspace: Workspace, name: str, table: Mapping[str, Any]) -> None:
    with replacing(workspace.dataset_path(name)) as draft:
        draft.write_bytes(tomli_w.dumps(table).encode())


def _unnamed(events: pl.LazyFrame, settings: DatasetSettings) -> tuple[tuple[str, int], ...]:
    if settings.domains is None or settings.domains.source:
        return ()
    sizes = events.filter(is_target=False).group_by("domain").len().sort("len", "domain").collect()
    return tuple(sizes.rows()) if len(sizes) > 1 else ()


def _dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        inner = _dotted(value) if isinstance(value, Mapping) else {}
        flat |= {f"{key}.{name}": each for name, each in inner.items()} or {key: value}
    return flat


def _nested(dotted: Mapping[str, Any]) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for key, value in dotted.items():
        *tables, last = key.split(".")
        table = root
        for name in tables:
            if not isinstance(table := table.setdefault(name, {}), dict):
                raise SettingError(f"{key} cannot be set, since {name} has been given a value.")
        table[last] = dict(value) if isinstance(value, Mapping) else value
    return root
