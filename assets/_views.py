"""SQL over the stored results."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl

from ..models import NextstopError
from . import _stages as stages
from ._database import connect
from ._stage import Stage, Task
from ._standings import standings
from ._store import Key
from ._workspace import Dataset, Workspace

_TYPES = {
    "VARCHAR": "dataset experiment user_id item_id domain category part slice metric name km step "
    "side column kind file problem",
    "BIGINT": "seed position epoch targets k n pairs fifth events users items terms line",
    "DOUBLE": "order latitude longitude loss valid_ndcg valid_recall seconds score share "
    "unseen_rank filled rating",
    "TIMESTAMPTZ": "timestamp",
    "BOOLEAN": "is_repeat is_target oracle",
    "VARCHAR[]": "behaviours",
}
_CASTS = {"hugeint": "::BIGINT", "interval": "::VARCHAR"}
_TYPE = {column: kind for kind, columns in _TYPES.items() for column in columns.split()}


class Origin(NamedTuple):
    """One stored table of a view, and whether it is an oracle's."""

    key: Key
    path: Path
    oracle: bool = False


@dataclass(frozen=True)
class View:
    """A stage's table, after `dataset` and, for an experiment, `experiment` and `seed`.

    A column that a dataset lacks is null, and `oracle` comes from the experiment's model.

    Attributes:
        lowest_seed: Show one seed of each experiment, and no `seed` column.
        loose: The type of `rank` and `value`, which differs between views.
    """

    stage: Stage
    table: str
    columns: str
    lowest_seed: bool = False
    loose: str = "DOUBLE"

    def sql(self, name: str, sources: list[Origin]) -> str:
        labels = ["dataset", "experiment", "seed"][
            : 1 + self.stage.per_experiment * (2 - self.lowest_seed)
        ]
        columns = self.columns.split()
        empty = ", ".join(f'NULL::{_TYPE.get(c, self.loose)} AS "{c}"' for c in labels + columns)
        selects = [f"SELECT {empty} WHERE false"]
        for key, path, oracle in sources:
            values = [str(duckdb.ConstantExpression(getattr(key, label))) for label in labels]
            own = [f'{value} AS "{label}"' for value, label in zip(values, labels, strict=True)]
            file = duckdb.ConstantExpression(glob.escape(str(path)))
            selects.append(
                f"SELECT {', '.join(own)}, {oracle} AS oracle, * "
                f"FROM read_parquet({file}, hive_partitioning = false)"
            )
        shown = ", ".join(f'"{column}"' for column in labels + columns)
        return (
            f'CREATE VIEW "{name}" AS SELECT {shown} FROM ({" UNION ALL BY NAME ".join(selects)})'
        )


VIEWS = {
    "events": View(
        stages.RAW_EVENTS,
        "events",
        "user_id item_id timestamp latitude longitude category order domain behaviours rating",
    ),
    "rejects": View(
        stages.RAW_EVENTS, "rejects", "file line column value problem", loose="VARCHAR"
    ),
    "funnel": View(stages.FILTERED_SEQUENCES, "funnel", "step events users items"),
    "splits": View(
        stages.SPLITS, "splits", "user_id item_id timestamp position part domain behaviours"
    ),
    "items": View(stages.SPLITS, "items", "item_id latitude longitude category domain is_target"),
    "distances": View(stages.DATASET_PROFILE, "distances", "km pairs share"),
    "content": View(stages.CONTENT_FEATURES, "content_columns", "side column kind terms filled"),
    "epochs": View(
        stages.TRAINED_MODEL, "epochs", "epoch loss valid_ndcg seconds targets oracle valid_recall"
    ),
    "diagnostics": View(stages.TRAINED_MODEL, "diagnostics", "epoch name share"),
    "ranks": View(
        stages.EVALUATION,
        "ranks",
        "user_id position item_id rank is_repeat unseen_rank domain oracle",
    ),
    "metrics": View(stages.EVALUATION, "metrics", "part slice metric k value n oracle"),
    "rank_buckets": View(stages.EVALUATION, "rank_buckets", "fifth users share oracle"),
    "recommendations": View(
        stages.RECOMMENDATIONS,
        "recommendations",
        "user_id rank item_id score domain",
        lowest_seed=True,
        loose="BIGINT",
    ),
}


class Database:
    """The views of a workspace, in memory over its Parquet files.

    Attributes:
        warnings: What is out of date, or is left out because it is stale or has failed.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.warnings: list[str] = []
        self._store = workspace.store
        self._sources: dict[str, list[Origin]] = {name: [] for name in VIEWS}
        self._stale: list[tuple[str, str, int, str, str]] = []
        for name in workspace.names("datasets"):
            self._add_data(name)
            try:
                dataset = workspace.dataset(name)
                self._add_experiments(dataset)
                self.warnings += _outdated(dataset)
            except NextstopError as error:
                self.warnings.append(str(error))

    def query(self, sql: str) -> pl.DataFrame:
        with connect() as database:
            for name, view in VIEWS.items():
                database.execute(view.sql(name, self._sources[name]))
            database.execute(_STALE_TABLE)
            if self._stale:
                database.executemany("INSERT INTO stale VALUES (?, ?, ?, ?, ?)", self._stale)
            try:
                relation = database.sql(sql)
                return pl.DataFrame() if relation is None else _collect(relation)
            except (duckdb.Error, pl.exceptions.PolarsError) as error:
                raise NextstopError(
                    f"{error}\nThe views are {', '.join(VIEWS)} and stale."
                ) from error

    def _add_data(self, dataset: str) -> None:
        for name, view in VIEWS.items():
            key = Key(dataset, view.stage.name)
            if not view.stage.per_experiment and (result := self._store.current(key)):
                if result.rejected:
                    self.warnings.append(f"{key} failed a check, and is left out of {name}.")
                else:
                    self._sources[name].append(Origin(key, result.path(view.table)))

    def _add_experiments(self, dataset: Dataset) -> None:
        shown = set()
        for standing in standings(dataset):
            experiment, seed = standing.experiment, standing.seed
            if standing.state != "fresh":
                self._stale.append(
                    (dataset.name, experiment, seed, standing.state, standing.reason)
                )
                self.warnings.append(
                    f"{experiment}, seed {seed}, on {dataset.name} is left out as {standing.state}."
                )
            for name, view in VIEWS.items():
                result = standing.result(view.stage) if view.stage.per_experiment else None
                if result and not (view.lowest_seed and (name, experiment) in shown):
                    key = Key(dataset.name, view.stage.name, experiment, seed)
                    self._sources[name].append(
                        Origin(key, result.path(view.table), standing.oracle)
                    )
                    shown.add((name, experiment))


_STALE_TABLE = (
    "CREATE TABLE stale (dataset TEXT, experiment TEXT, seed BIGINT, state TEXT, reason TEXT)"
)


def _outdated(dataset: Dataset) -> Iterator[str]:
    task = Task(dataset)
    if task.store.current(stages.SPLITS.key(task)) and not stages.SPLITS.fresh(task):
        yield (
            f"The files or settings of {dataset.name} have changed, so what is shown is stale: it "
            "is from the last good run. `nextstop run` brings it up to date."
        )


def _collect(relation: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """The result, in types that Polars has, with repeated column names told apart."""
    named = relation.query("result", "FROM result")
    assert named is not None
    columns = [
        duckdb.SQLExpression(f"#{number}{_CASTS.get(kind.id, '')}").alias(name)
        for number, (name, kind) in enumerate(zip(named.columns, named.types, strict=True), 1)
    ]
    return pl.DataFrame(named.select(*columns))
