"""A file of histories, read against a trained model's items."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ...models import NextstopError
from ..settings import Behaviours, DatasetSettings, Split
from ..sources import find_files, names_target, read_events, with_local_hours
from ..store import IdMap

History = str | Path | pl.DataFrame


def read_history(history: History, settings: DatasetSettings, model: IdMap) -> pl.DataFrame:
    """Its events, each with the `domain` that its item has in the `model`.

    An item's position and category are the model's, so a history need not repeat them. Its own
    positions, if it has any, serve only for the local hour.
    """
    if isinstance(history, pl.DataFrame):
        with TemporaryDirectory() as folder:
            history.write_parquet(file := Path(folder) / "history.parquet")
            return read_history(file, replace(settings, layout="table"), model)
    files, domains = find_files([str(history)], Path.cwd()), settings.domains
    by = domains.by if domains else None
    told = by == "column" or (by == "file" and domains and names_target(files, domains))
    rating = None if settings.filter.min_rating is None else settings.columns.rating
    columns = replace(settings.columns, category=None, rating=rating)
    if not settings.hour_follows_position:
        columns = replace(columns, latitude=None, longitude=None)
    own = replace(
        settings,
        columns=columns,
        time=replace(settings.time, zone_by_position=None),
        domains=domains if told else None,
        split=Split(),
        bad_rows="stop",
        behaviours=_known_behaviours(settings, model),
    )
    events = in_domains_of(model, read_events(files, own, whole=False).events)
    return with_local_hours(events, model.items) if settings.hour_follows_position else events


def in_domains_of(model: IdMap, events: pl.DataFrame) -> pl.DataFrame:
    """With each `domain` as the model has it, which may be older than the settings."""
    items = model.items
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


def _known_behaviours(settings: DatasetSettings, model: IdMap) -> Behaviours | None:
    """With the model's names spelt out, so that any other is a bad value."""
    if not (settings.behaviours and settings.columns.behaviour and model.behaviour_names()):
        return settings.behaviours
    target, auxiliary = (tuple(model.behaviour_names(target=side)) for side in (True, False))
    ignore = tuple(name for name in settings.behaviours.ignore if name not in target + auxiliary)
    return replace(settings.behaviours, target=target, auxiliary=auxiliary, ignore=ignore)
