"""A file of histories, read against a trained model's items."""

from pathlib import Path

import polars as pl

from ..models import NextstopError
from .numbering import Numbering
from .reading.domains import names_target
from .reading.events import read_events
from .settings.dataset import DatasetSettings
from .settings.sections import Behaviours, Split
from .workspace import find_files


def read_history(pattern: Path, settings: DatasetSettings, model: Numbering) -> pl.DataFrame:
    """Its events, each with the `domain` that its item has in the `model`.

    An item's position and category are the model's, so a history need not repeat them.
    """
    files, domains = find_files([str(pattern)], Path.cwd()), settings.domains
    items, by = model.items, domains.by if domains else None
    told = by == "column" or (by == "file" and domains and names_target(files, domains))
    unread = dict.fromkeys(("latitude", "longitude", "category"))
    if settings.filter.min_rating is None:
        unread["rating"] = None
    update = {
        "columns": settings.columns.model_copy(update=unread),
        "domains": domains if told else None,
        "split": Split(),
        "bad_rows": "stop",
        "behaviours": _known_behaviours(settings, model),
    }
    events = read_events(files, settings.model_copy(update=update), whole=False).events
    if told:
        spelt = {name.lower(): name for name in items["domain"].unique()}
        return events.with_columns(pl.col("domain").str.to_lowercase().replace(spelt))
    if len(
        doubtful := items.filter(pl.len().over("item_id") > 1).join(
            events, on="item_id", how="semi"
        )
    ):
        raise NextstopError(
            f"{pattern}: both domains have an item {doubtful['item_id'][0]!r}. Give one history "
            "file for each domain, named like the dataset's own, as a quoted glob."
        )
    known = items.select("item_id", "domain")
    return events.drop("domain").join(known, on="item_id", how="left", maintain_order="left")


def _known_behaviours(settings: DatasetSettings, model: Numbering) -> Behaviours | None:
    """With the model's names spelt out, so that any other is a bad value."""
    if not (settings.behaviours and settings.columns.behaviour and model.behaviour_names()):
        return settings.behaviours
    sides = {"target": True, "auxiliary": False}
    names = {side: model.behaviour_names(target=target) for side, target in sides.items()}
    return settings.behaviours.model_copy(update=names)
