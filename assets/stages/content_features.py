"""`content_features`: items' and users' content as vectors, by transforms fitted on warm rows."""

from dataclasses import replace
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import NextstopError
from ...models.core import require_size, unknown
from ..live import Seal
from ..settings import ContentSettings
from ..sources import PLACE, SIDES, Side, file_digest, folded, in_batches, read_table, row_counts
from ..store import Check, Dataset, Facts, IdMap, Result, Schema, Stage, Task, rule
from .content import Content, Transform, as_lists
from .splits import SPLITS

# A dataset with more items than this gets features only if its settings ask for content.
_MOST_ITEMS_BY_DEFAULT = 100_000


class Sided(Schema):
    side: str = pa.Field(isin=SIDES)


class Vectors(Sided):
    vector: pl.List = pa.Field(dtype_kwargs={"inner": pl.Float32()})

    @pa.dataframe_check(error="finite vectors, all of a side equally long")
    def sound(cls, data: pa.PolarsData) -> pl.LazyFrame:
        vector = pl.col("vector")
        even = (vector.list.len() == vector.list.len().max()).over("side")
        return data.lazyframe.select(even & vector.list.sum().is_finite())


class Features(Vectors):
    """Each item and user stands once, with finite features."""

    id: str

    distinct = rule("each id once", pl.struct("side", "id").is_first_distinct())


class Terms(Vectors):
    """Each term has a weight of at least 1, and a finite vector."""

    column: str
    term: str
    idf: pl.Float32 = pa.Field(ge=1)


class Columns(Sided):
    """Each column that is read has a known kind, and some terms in the warm rows."""

    column: str
    kind: str = pa.Field(isin=["text", "category", "tags", "number", "position"])
    terms: int = pa.Field(gt=0)
    filled: float = pa.Field(gt=0, le=1)
    edges: pl.List = pa.Field(dtype_kwargs={"inner": pl.Float64()})


def _ids(splits: Result, side: Side, *, in_training: bool = False) -> pl.Series:
    rows = row_counts(in_batches(splits.scan("splits").select(f"{side}_id", "part")))
    return (rows.filter(part="train") if in_training else rows).to_series().unique().sort()


def _content_rows(dataset: Dataset, side: Side, splits: Result) -> tuple[pl.DataFrame, pl.Series]:
    """The rows of content for items or for users, and which are warm: seen in training."""
    id_map, path = IdMap.read(splits), dataset.content_files.get(side)
    table = read_table(path, side, dataset.settings) if path else None
    if side == "user":
        ids = _ids(splits, "user")
        rows = ids.head(0).to_frame("id") if table is None else table.sort("id")
        rows = Seal.of(dataset).forgotten().left_out(rows, "id")
        warm = rows["id"].is_in(id_map.users["user_id"].implode())
    else:
        items, ids = id_map.items, id_map.items["item_id"]
        from_events = (c for c in PLACE if items[c].count() and (table is None or c not in table))
        rows = items.select(pl.col("item_id").alias("id"), *from_events)
        if table is not None:
            rows = rows.join(table, on="id", how="left", maintain_order="left")
        trained = _ids(splits, "item", in_training=True)
        warm = items["part"] == "train" if "part" in items else ids.is_in(trained.implode())
    if table is not None and not table["id"].is_in(ids.implode()).any():
        raise NextstopError(
            f"{path} describes no {side} of the events: it has {table['id'][0]!r}, and they have "
            f"{ids[0]!r}. Spell ids alike in both, or name their column with content.{side}_id."
        )
    return rows, warm


def _fit_content(dataset: Dataset, splits: Result) -> Content:
    settings, content = dataset.settings.content or ContentSettings(), Content.empty()
    kinds = {folded(name): kind for name, kind in settings.kinds.items()}
    sides = {side: _content_rows(dataset, side, splits) for side in SIDES}
    known = {name for rows, _ in sides.values() for name in rows.columns} - {"id", *PLACE[:2]}
    for name, kind in kinds.items():
        if name not in known and (name, kind) != ("coordinates", "ignore"):
            raise NextstopError(f"content.kinds: {unknown('column', name, known)}")
    for side, (rows, warm) in sides.items():
        require_size(f"The {side}s' features", len(rows), settings.width, "Lower content.width.")
        if transform := Transform.fit(rows.filter(warm), kinds, settings.width):
            features = rows.select("id", vector=as_lists(transform(rows)))
            content = content.with_rows(
                side, columns=transform.columns, terms=transform.terms, features=features
            )
        elif path := dataset.content_files.get(side):
            raise NextstopError(f"{path} says nothing of any warm {side}, besides its id.")
    return content


def _inputs(task: Task) -> object:
    dataset, content = task.dataset, task.dataset.settings.content
    files = {side: file_digest(path) for side, path in dataset.content_files.items()}
    unquoted = [] if dataset.settings.quotes else ["without quotes"]
    return content and [files, replace(content, items=None, users=None).changes(), *unquoted]


def _build(task: Task, folder: Path) -> Facts:
    splits, settings, content = SPLITS.require(task), task.dataset.settings, Content.empty()
    asked = settings.content or settings.split.method == "cold-items"
    is_small = splits.facts["target_items"] <= _MOST_ITEMS_BY_DEFAULT
    if "content" in settings.offers() and (asked or is_small):
        content = _fit_content(task.dataset, splits)
    content.write(folder)
    facts: Facts = {"warnings": []}
    described = content.features.filter(pl.col("vector").list.eval(pl.element() != 0).list.any())
    for (side,), rows in content.features.partition_by("side", as_dict=True).items():
        ids = _ids(splits, side)
        lacking = ids.filter(~ids.is_in(described.filter(side=side)["id"].implode()))
        facts[f"{side}_features"] = len(rows["vector"][0])
        if len(lacking) and side in task.dataset.content_files:
            facts["warnings"].append(
                f"{len(lacking):,} of {len(ids):,} {side}s, such as {lacking[0]!r}, have no "
                "content, or none that a warm one shares."
            )
    return facts


CONTENT_FEATURES = Stage(
    name="content_features",
    description="Items' and users' content as vectors, and the transforms for later arrivals.",
    version=1,
    upstream=(SPLITS,),
    inputs=_inputs,
    build=_build,
    checks=(
        Check("columns", "content_columns", Columns),
        Check("terms", "content_terms", Terms),
        Check("features", "content_features", Features),
    ),
    previews=("content_columns",),
)
