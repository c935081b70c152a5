"""SQL views over the stored results, through DuckDB."""

import glob
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import duckdb
import polars as pl

from ...models import NextstopError
from ...models.core import DamagedError
from ..sources import connect
from ..stages import (
    CONTENT_FEATURES,
    DATASET_PROFILE,
    EVALUATION,
    FILTERED_SEQUENCES,
    RAW_EVENTS,
    RECOMMENDATIONS,
    SAMPLED_NEGATIVES,
    SPLITS,
    TRAINED_MODEL,
    TUNED_SETTINGS,
    attempted,
    standings,
)
from ..store import Dataset, Facts, Key, Result, Stage, Task, Workspace

_TYPES = {
    "VARCHAR": "dataset experiment user_id item_id domain category part slice metric name km step "
    "side column kind file problem track state settings reason",
    "BIGINT": "seed position epoch targets k n pairs fifth events users items terms line "
    "trial epochs",
    "DOUBLE": "order latitude longitude loss valid_ndcg valid_recall seconds score share "
    "unseen_rank filled rating",
    "TIMESTAMPTZ": "timestamp",
    "BOOLEAN": "is_repeat is_target oracle is_best",
    "VARCHAR[]": "behaviours",
}
_FAULT = "Stored result: "  # marks the error that a view raises for a damaged result
_TRIES = 3
_CASTS = {"hugeint": "::BIGINT", "interval": "::VARCHAR"}
_TYPE = {column: kind for kind, columns in _TYPES.items() for column in columns.split()}


class Origin(NamedTuple):
    """A stored result that gives some rows of a view. If it is damaged, `fault` says how."""

    key: Key
    result: Result | None
    track: str | None = None
    fault: str | None = None


@dataclass(frozen=True)
class View:
    """A view of one stage's `table`, with the rows of all datasets, experiments and seeds.

    A column that a dataset lacks is null. `track` and `oracle` come from the experiment's model.

    Attributes:
        lowest_seed: Show one seed of each experiment, and no `seed` column.
        other_type: The SQL type of `rank` and `value`, which differs between views.
    """

    stage: Stage
    table: str
    columns: str
    lowest_seed: bool = False
    other_type: str = "DOUBLE"

    def sql(self, name: str, sources: list[Origin]) -> str:
        labels = ["dataset"]
        if self.stage.per_experiment:
            labels += ["experiment"] if self.lowest_seed else ["experiment", "seed"]
        columns = labels + self.columns.split()
        nulls = (f'NULL::{_TYPE.get(c, self.other_type)} AS "{c}"' for c in columns)
        selects = [f"SELECT {', '.join(nulls)} WHERE false"]  # gives every column its type
        for key, result, track, fault in sources:
            constants = ", ".join(
                f'{duckdb.ConstantExpression(getattr(key, label))} AS "{label}"' for label in labels
            )
            if result is None:  # a query fails on it, unless its conditions rule these rows out
                message = duckdb.ConstantExpression(f"{_FAULT}{fault}")
                selects.append(f"SELECT {constants} FROM range(1) WHERE error({message})")
            else:
                file = duckdb.ConstantExpression(glob.escape(str(result.path(self.table))))
                selects.append(
                    f"SELECT {constants}, '{track}' AS track, {track == 'oracle'} AS oracle, * "
                    f"FROM read_parquet({file}, hive_partitioning = false)"
                )
        shown = ", ".join(f'"{column}"' for column in columns)
        union = " UNION ALL BY NAME ".join(selects)
        return f'CREATE VIEW "{name}" AS SELECT {shown} FROM ({union})'


VIEWS = {
    "events": View(
        RAW_EVENTS,
        "events",
        "user_id item_id timestamp latitude longitude category order domain behaviours rating",
    ),
    "rejects": View(RAW_EVENTS, "rejects", "file line column value problem", other_type="VARCHAR"),
    "funnel": View(FILTERED_SEQUENCES, "funnel", "step events users items"),
    "splits": View(SPLITS, "splits", "user_id item_id timestamp position part domain behaviours"),
    "items": View(SPLITS, "items", "item_id latitude longitude category domain is_target"),
    "distances": View(DATASET_PROFILE, "distances", "km pairs share"),
    "content": View(CONTENT_FEATURES, "content_columns", "side column kind terms filled"),
    "sampled_negatives": View(SAMPLED_NEGATIVES, "negatives", "user_id item_id domain"),
    "trials": View(
        TUNED_SETTINGS,
        "trials",
        "trial state value epochs seconds is_best settings reason",
        lowest_seed=True,
    ),
    "epochs": View(
        TRAINED_MODEL, "epochs", "epoch loss valid_ndcg seconds targets oracle valid_recall track"
    ),
    "diagnostics": View(TRAINED_MODEL, "diagnostics", "epoch name share"),
    "ranks": View(
        EVALUATION,
        "ranks",
        "user_id position item_id rank is_repeat unseen_rank domain oracle track",
    ),
    "metrics": View(EVALUATION, "metrics", "part slice metric k value n oracle track"),
    "rank_buckets": View(EVALUATION, "rank_buckets", "fifth users share oracle track"),
    "recommendations": View(
        RECOMMENDATIONS,
        "recommendations",
        "user_id rank item_id score domain track",
        lowest_seed=True,
        other_type="BIGINT",
    ),
}


class Database:
    """SQL access to a workspace's data and results, as DuckDB views over its Parquet files.

    It goes on showing the results that were current when it was opened. It looks for newer ones
    only if one of their files is deleted or changes.

    Attributes:
        warnings: What is out of date or damaged, or is left out because it is stale or has failed.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._find_results()

    def query(self, sql: str) -> pl.DataFrame:
        """Run DuckDB SQL over the workspace's views, and return the rows.

        The views include `events`, `splits`, `epochs`, `metrics`, `recommendations` and
        `champions`. Each covers all datasets, and has a column `dataset`. `SHOW TABLES` lists them.

        Raises:
            NextstopError: If the SQL is invalid, or it reads a stored result that is damaged.
        """
        for _ in range(_TRIES):
            if self._has_faults() or not self._is_intact():
                self._find_results()
            try:
                answer = self._answer(sql)
            except NextstopError:
                if self._is_intact():
                    raise
            else:
                if self._is_intact():
                    return answer
        raise NextstopError("Stored files kept changing while they were read. Try again.")

    def _answer(self, sql: str) -> pl.DataFrame:
        try:
            with connect() as database:
                for name, view in VIEWS.items():
                    database.execute(view.sql(name, self._sources[name]))
                database.execute(_STALE_TABLE)
                if self._stale:
                    database.executemany("INSERT INTO stale VALUES (?, ?, ?, ?, ?)", self._stale)
                database.execute(_CHAMPIONS_TABLE)
                if self._champions:
                    database.execute(_ADD_CHAMPIONS, [self._champions])
                relation = database.sql(sql)
                return pl.DataFrame() if relation is None else _collect(relation)
        except (duckdb.Error, pl.exceptions.PolarsError, UnicodeDecodeError) as error:
            if _FAULT in str(error):
                raise DamagedError(str(error).partition(_FAULT)[2].partition("\n")[0]) from error
            raise NextstopError(
                f"{error}\nThe views are {', '.join(VIEWS)}, champions and stale."
            ) from error

    def _has_faults(self) -> bool:
        return any(origin.fault for origins in self._sources.values() for origin in origins)

    def _is_intact(self) -> bool:
        return not any(
            result.damaged_files(result.path(VIEWS[name].table))
            for name, origins in self._sources.items()
            for _, result, _, _ in origins
            if result
        )

    def _find_results(self) -> None:
        self.warnings: list[str] = []
        self._sources: dict[str, list[Origin]] = {name: [] for name in VIEWS}
        self._stale: list[tuple[str, str, int, str, str]] = []
        self._champions: list[Facts] = []
        for name in self._workspace.names("datasets"):
            self._add_data(name)
            self._add_champions(name)
            try:
                dataset = self._workspace.dataset(name)
                self._add_experiments(dataset)
                self.warnings += _outdated(dataset)
            except NextstopError as error:
                self.warnings.append(str(error))
        self.warnings = list(dict.fromkeys(self.warnings))

    def _add(
        self, name: str, key: Key, find: Callable[[], Result | None], track: str | None = None
    ) -> None:
        """Add the result that `find` gives to the view `name`, or else record its damage."""
        try:
            if (result := find()) is None:
                if key.experiment:
                    self.warnings.append(
                        f"{key} is missing or out of date, and is left out of {name}. "
                        "`nextstop run` builds it."
                    )
                return
            result.verify(result.path(VIEWS[name].table))
        except DamagedError as error:
            self.warnings.append(str(error))
            self._sources[name].append(Origin(key, None, fault=str(error)))
            return
        if result.rejected:
            self.warnings.append(f"{key} failed a check, and is left out of {name}.")
        else:
            self._sources[name].append(Origin(key, result, track))

    def _add_data(self, dataset: str) -> None:
        for name, view in VIEWS.items():
            if not view.stage.per_experiment:
                key = Key(dataset, view.stage.name)
                self._add(name, key, partial(self._workspace.store.current, key))

    def _add_champions(self, dataset: str) -> None:
        try:
            rows = self._workspace.champions(dataset).history().rows()
        except NextstopError as error:
            self.warnings.append(str(error))
        else:
            self._champions += [row | {"dataset": dataset} for row in rows]

    def _add_experiments(self, dataset: Dataset) -> None:
        views = {name: view for name, view in VIEWS.items() if view.stage.per_experiment}
        try:
            found = standings(dataset)
        except DamagedError as error:  # without the split, nothing can be told to be fresh
            for name, view in views.items():
                self._sources[name] += [
                    Origin(Key(dataset.name, view.stage.name, *each), None, fault=str(error))
                    for each in attempted(dataset)
                ]
            raise
        for standing in found:
            experiment, seed, state = standing.experiment, standing.seed, standing.state
            if state != "fresh":
                self._stale.append((dataset.name, experiment, seed, state, standing.reason))
                self.warnings.append(
                    f"{experiment}, seed {seed}, on {dataset.name} is left out as {state}."
                )
            if not standing.is_shown:
                continue
            for name, view in views.items():
                key = Key(dataset.name, view.stage.name, experiment, seed)
                last = [origin.key for origin in self._sources[name][-1:]]
                has_lower_seed = [replace(each, seed=seed) for each in last] == [key]
                if standing.needs(view.stage) and not (view.lowest_seed and has_lower_seed):
                    self._add(name, key, partial(standing.result, view.stage), standing.track)


_STALE_TABLE = (
    "CREATE TABLE stale (dataset TEXT, experiment TEXT, seed BIGINT, state TEXT, reason TEXT)"
)
_CHAMPIONS_TABLE = (
    "CREATE TABLE champions (dataset TEXT, number BIGINT, time TIMESTAMPTZ, action TEXT, "
    "name TEXT, experiment TEXT, seed BIGINT, track TEXT, valid DOUBLE, reason TEXT, "
    "serving BOOLEAN, kept BOOLEAN)"
)
_ADD_CHAMPIONS = "INSERT INTO champions BY NAME SELECT unnest(?, recursive := true)"


def _outdated(dataset: Dataset) -> Iterator[str]:
    task = Task(dataset)
    if task.store.pointer(SPLITS.key(task)) not in (None, SPLITS.fingerprint(task)):
        yield (
            f"The files or settings of {dataset.name} have changed, so what is shown is stale: it "
            "is from the last good run. `nextstop run` brings it up to date."
        )


def _collect(relation: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Fetch a query's rows in types that Polars has, and rename any repeated columns."""
    named = relation.query("result", "FROM result")
    assert named is not None
    columns = [
        duckdb.SQLExpression(f"#{number}{_CASTS.get(kind.id, '')}").alias(name)
        for number, (name, kind) in enumerate(zip(named.columns, named.types, strict=True), 1)
    ]
    return pl.DataFrame(named.select(*columns))
