"""Assigns each event to the target domain or to the source domain."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ...models import SettingError
from ...models.core import unknown
from ..settings import DatasetSettings, Domains
from .batches import Step, in_batches, row_counts

# Equal ids in two domains are two items. With one domain, `domain` is null.
ITEM = ("domain", "item_id")

_KINDS = {"column": "domain", "category": "category", "file": "file"}
_ENDINGS = r"(\.(csv|tsv|txt|dat|parquet|jsonl?|xlsx|gz|bz2|xz|zst|zip))*"


def assign_domains(events: pl.DataFrame, settings: DatasetSettings) -> pl.DataFrame:
    """Fill in `domain` and `is_target`, which is null for an event in neither domain.

    On entry, `domain` holds the text of the domain column, or the name of the file.
    """
    return domain_assigner(events.lazy(), settings)(events.lazy()).collect()


def domain_assigner(events: pl.LazyFrame, settings: DatasetSettings) -> Step:
    """What does `assign_domains` to any batch of `events`, going by all of them."""
    domains = settings.domains
    if domains is None:
        return lambda batch: batch.with_columns(is_target=pl.lit(True))
    if domains.by == "column":
        spelt_alike = _commonest(events, "domain", per=pl.col("domain").str.to_lowercase())
        return lambda batch: spelt_alike(batch).with_columns(is_target=side_of(domains))
    labelled, names = _labeller(events, domains), {True: "target", False: "source"}
    name = pl.col("is_target").replace_strict(names, default=None)
    return lambda batch: (
        labelled(batch).with_columns(is_target=side_of(domains)).with_columns(domain=name)
    )


def require_named(events: pl.LazyFrame, domains: Domains) -> None:
    """Refuse a name that matches nothing, or a label that both domains claim."""
    labels = _labeller(events, domains)(events).select("domain").unique().collect()
    for side, patterns in (("target", domains.target), ("source", domains.source or ())):
        for pattern in patterns:
            if labels.filter(_matches([pattern], domains)).is_empty():
                error = unknown(_KINDS[domains.by], pattern, labels["domain"].drop_nulls().sort())
                raise SettingError(f"domains.{side}: {error}")
    if domains.source:
        both = labels.filter(_matches(domains.target, domains), _matches(domains.source, domains))
        if len(both):
            raise SettingError(f"domains: {both['domain'].min()!r} is both source and target.")
    elif labels.select(side_of(domains).all()).item():
        raise SettingError("domains.target matches every event, which leaves no source.")


def require_one_order(events: pl.LazyFrame) -> None:
    """Without times, only an order that runs across the domains keeps the future out."""
    firsts = events.drop_nulls("is_target").group_by("user_id", "is_target").agg(pl.min("order"))
    spans = firsts.group_by("user_id").agg(domains=pl.len(), starts=pl.n_unique("order"))
    if len(shared := spans.filter(domains=2).collect()) and (shared["starts"] == 1).all():
        raise SettingError(
            "columns.order starts afresh in each domain, so a user's events cannot be merged into "
            "one timeline. Give an order that runs across both domains, or times."
        )


def names_target(files: Sequence[Path], domains: Domains) -> bool:
    """Whether one of `files` is named like the target domain's."""
    names = pl.DataFrame({"domain": [path.name for path in files]})
    return bool(names.select(_matches(domains.target, domains).any()).item())


def _labeller(events: pl.LazyFrame, domains: Domains) -> Step:
    """Sets `domain` to the text that the settings match. By category, it is an item's commonest."""
    if domains.by != "category":
        return lambda batch: batch
    return _commonest(events, "category", per=pl.col("item_id"))


def _commonest(events: pl.LazyFrame, column: str, per: pl.Expr) -> Step:
    """Sets `domain` to the commonest text of `column` among the `events` with the same `per`."""
    votes = row_counts(in_batches(events.select(key=per, text=column))).drop_nulls("text")
    winners = votes.sort("len", "text", descending=[True, False]).unique("key", keep="first")
    known = winners.lazy().drop("len")
    return lambda batch: (
        batch.with_columns(key=per)
        .join(known, "key", "left", maintain_order="left")
        .with_columns(domain="text")
        .drop("key", "text")
    )


def side_of(domains: Domains) -> pl.Expr:
    """True for the target domain, false for the source, and null for neither."""
    source = _matches(domains.source, domains) if domains.source else pl.lit(True)
    return pl.when(_matches(domains.target, domains)).then(True).when(source).then(False)


def _matches(patterns: Sequence[str], domains: Domains) -> pl.Expr:
    """Match `domain` in any letter case. `*` is any text, and a file's endings are optional."""
    parts = (re.split(r"\*+", pattern.strip()) for pattern in patterns)
    options = "|".join(".*".join(map(pl.escape_regex, pieces)) for pieces in parts)
    endings = _ENDINGS if domains.by == "file" else ""
    return pl.col("domain").str.contains(f"(?is)^({options}){endings}$").fill_null(False)
