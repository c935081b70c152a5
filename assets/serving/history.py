"""Reads histories that a caller supplies, so that they match a trained model's items."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ...models import NextstopError
from ..settings import Behaviours, DatasetSettings, Split
from ..sources import find_files, names_target, read_events, with_local_hours
from ..store import IdMap

History = str | Path | pl.DataFrame


def read_history(history: History, settings: DatasetSettings, id_map: IdMap) -> pl.DataFrame:
    """Read a file or a frame of events, and give each the `domain` that `id_map` has for its item.

    The model knows each item's position and category, so a history need not repeat them. If it has
    positions, they serve only to find the local hour.
    """
    if isinstance(history, pl.DataFrame):
        with TemporaryDirectory() as folder:
            history.write_parquet(file := Path(folder) / "history.parquet")
            return read_history(file, replace(settings, layout="table"), id_map)
    files, domains = find_files([str(history)], Path.cwd()), settings.domains
    if domains and domains.by != "column":
        names_domains = domains.by == "file" and names_target(files, domains)
        domains = domains if names_domains else None
    rating = None if settings.filter.min_rating is None else settings.columns.rating
    columns = replace(settings.columns, category=None, rating=rating)
    if not settings.hour_follows_position:
        columns = replace(columns, latitude=None, longitude=None)
    reading = replace(
        settings,
        columns=columns,
        time=replace(settings.time, zone_by_position=None),
        domains=domains,
        split=Split(),
        bad_rows="stop",
        behaviours=_known_behaviours(settings, id_map),
    )
    events = in_domains_of(id_map, read_events(files, reading, whole=False).events)
    return with_local_hours(events, id_map.items) if settings.hour_follows_position else events


def in_domains_of(id_map: IdMap, events: pl.DataFrame) -> pl.DataFrame:
    """Set each event's `domain` as `id_map` has it, which may be older than the settings."""
    items = id_map.items
    if not items["domain"].count():
        return events.with_columns(domain=pl.lit(None, pl.String))
    if events["domain"].count():
        spelt = {name.lower(): name for name in items["domain"].unique()}
        return events.with_columns(pl.col("domain").str.to_lowercase().replace(spelt))
    in_both = items.filter(pl.len().over("item_id") > 1)
    if len(doubtful := in_both.join(events, on="item_id", how="semi")):
        raise NextstopError(
            f"The model's domains both have an item {doubtful['item_id'][0]!r}, and the events do "
            "not say which is meant. Give one history file for each domain, named like the "
            "dataset's own, as a quoted glob."
        )
    known = items.select("item_id", "domain")
    return events.drop("domain").join(known, on="item_id", how="left", maintain_order="left")


def _known_behaviours(settings: DatasetSettings, id_map: IdMap) -> Behaviours | None:
    """The behaviour settings with the model's names spelt out, so that any other is refused."""
    if not (settings.behaviours and settings.columns.behaviour and id_map.behaviour_names()):
        return settings.behaviours
    target, auxiliary = (tuple(id_map.behaviour_names(target=side)) for side in (True, False))
    ignore = tuple(name for name in settings.behaviours.ignore if name not in target + auxiliary)
    return replace(settings.behaviours, target=target, auxiliary=auxiliary, ignore=ignore)
