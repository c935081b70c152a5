"""What is redone, what is kept, and what a failure stops."""

import polars as pl
import pytest
from support import StopError
from town import BAD_ROW, GOOD_ROW, TINY, Town

from nextstop.assets import Database, recommend, stages
from nextstop.assets.store.checks import CheckError
from nextstop.models import NextstopError

ALL = [stage.name for stage in (*stages.DATA_STAGES, *stages.EXPERIMENT_STAGES)]


def test_each_change_makes_stale_only_what_lies_below_it(town):
    assert town.stale("tiny") == ALL
    town.build("tiny", "popular")
    town.file.touch()
    town.configure(experiments=["popular"], split={"method": "per-user", "ratios": [8.0, 1, 1]})
    assert town.stale("tiny") == []
    town.configure(top_k=3)
    assert town.stale() == ["recommendations"]
    (town.workspace.root / "experiments/tiny.toml").write_text(TINY + "patience = 1")
    assert town.stale("tiny") == ALL[-3:]
    town.configure(split={"method": "leave-one-out"})
    assert town.stale() == ALL[2:]
    town.append(GOOD_ROW)
    assert town.stale() == ALL


def test_equal_recipes_share_a_result_and_equal_warm_ups_an_encoder(town):
    trained = []
    options = {"on_epoch": lambda key, recipe, epoch: trained.append((key.asset, key.experiment))}
    first, second = "tiny@warmup_epochs=1@epochs=1", "tiny@warmup_epochs=1@epochs=1@choose=far"
    town.build(first, first + "@negatives=10", second, **options)
    assert trained == [
        ("target_encoder", first),
        ("trained_model", first),
        ("trained_model", second),
    ]
    assert "none" in stages.SOURCE_ENCODER.fresh(town.task(first)).facts["encoders"]


def test_an_interrupted_training_goes_on_where_it_stopped(town):
    def stop(key, recipe, epoch):
        if epoch.epoch == 2:
            raise StopError

    with pytest.raises(StopError):
        town.build("tiny", on_epoch=stop)
    resumed = []
    town.build("tiny", on_epoch=lambda key, recipe, epoch: resumed.append(epoch.epoch))
    assert resumed == [3]
    assert town.query("SELECT epoch FROM epochs")["epoch"].to_list() == [1, 2, 3]
    assert not list(town.workspace.root.rglob("*checkpoint*"))


def test_neither_the_name_nor_the_order_of_users_changes_a_result(town, tmp_path):
    twin = Town(town.workspace, tmp_path, "twin")
    twin.events.sort("user_id", descending=True, maintain_order=True).write_csv(twin.file)
    for each in (town, twin):
        each.build("tiny")
    lists = town.query("FROM recommendations").partition_by("dataset", include_key=False)
    assert len(lists[0]) == 120 and lists[0].equals(lists[1])


def test_a_failed_check_stops_all_below_on_every_try_and_loses_nothing(town):
    town.build("popular")
    before = town.query("FROM metrics")
    town.append(BAD_ROW)
    for _ in range(2):
        with pytest.raises(CheckError, match="'200'"):
            town.build("popular")
        for stage in (stages.SPLITS, stages.EVALUATION):
            with pytest.raises(
                NextstopError, match="Materialize raw_events of town first: it failed"
            ):
                stage.materialize(town.task("popular"))
    assert town.query("FROM metrics").equals(before)
    assert "stale" in Database(town.workspace).warnings[0]
    town.events.write_csv(town.file)
    assert town.stale() == []


def test_stale_results_are_named_and_never_mixed_in(town):
    town.build("popular", "tiny")
    town.build("tiny", seed=1)
    assert town.query("SELECT DISTINCT experiment, seed FROM metrics").height == 3
    served = recommend(town.workspace, town.name, "tiny")
    town.configure(split={"method": "leave-one-out"})
    town.build("popular")
    assert town.query("SELECT DISTINCT experiment FROM metrics").rows() == [("popular",)]
    assert town.query("SELECT experiment, seed FROM stale").rows() == [("tiny", 0), ("tiny", 1)]
    report, page = town.report()
    assert report.table("leaderboard")["experiment"].to_list() == ["popular"]
    assert "tiny, seed 1, is left out as stale" in page
    again = recommend(town.workspace, town.name, "tiny")
    assert again.lists.equals(served.lists) and "last good model" in again.warnings[0]


def test_a_damaged_result_is_found_and_rebuilt(town):
    town.build()
    stages.SPLITS.fresh(town.task()).path("items").write_bytes(b"")
    with pytest.raises(NextstopError, match=r"items\.parquet is missing or damaged"):
        stages.SOURCE_ENCODER.materialize(town.task("popular"))
    town.build("popular")
    assert town.stale() == []


def flipped(column):
    return pl.col(column).reverse()


# A fault for every check of every stage.
FAULTS = {
    "events": pl.lit(200.0).alias("latitude"),
    "rejects": pl.col("line") * 0,
    "sequences": flipped("timestamp"),
    "funnel": pl.int_range(pl.len()).alias("events") + 1,
    "splits": pl.lit("holdout").alias("part"),
    "no_leakage": flipped("part"),
    "no_future_source": ~pl.col("is_target"),
    "scored_targets": pl.lit("history").alias("part"),
    "items": pl.lit("same").alias("item_id"),
    "users": pl.lit("same").alias("user_id"),
    "places": pl.col("events") * 0,
    "distances": pl.col("share") / 2,
    "tensors": ~pl.col("finite"),
    "epochs": pl.col("loss") * float("nan"),
    "diagnostics": pl.col("share") + 1,
    "ranks": pl.col("unseen_rank") + 1,
    "metrics": 1 - pl.col("value"),
    "rank_buckets": pl.col("fifth") + 1,
    "dealt_apart": pl.lit("item").alias("cold"),
    "columns": pl.lit("poem").alias("kind"),
    "terms": pl.col("vector") / 0,
    "features": pl.col("id").first(),
    "gains": pl.col("gain") + pl.col("terms") + 1,
    "recommendations": -pl.col("score"),
}


def test_every_check_can_fail(town):
    name = "tiny@warmup_epochs=1"
    town.append(BAD_ROW)
    town.configure(bad_rows="reject")
    town.build(name)
    for stage in {*stages.DATA_STAGES, *stages.EXPERIMENT_STAGES} - {stages.SOURCE_ENCODER}:
        result = stage.fresh(town.task(name))
        for check in stage.checks:
            table = result.table(check.table)
            assert check.fault(result) is None
            spoilt = {check.table: table.with_columns(FAULTS[check.name])}
            assert "fails" in check.fault(result, spoilt.get), (stage.name, check.name)


def test_a_global_split_that_overlaps_in_time_fails_its_check(town):
    town.build()
    result, check = stages.SPLITS.fresh(town.task()), stages.SPLITS.checks[1]
    spoilt = {"splits": result.table("splits").with_columns(global_time=True)}
    assert "each part ends before the next begins" in check.fault(result, spoilt.get)
    town.configure(split={"method": "global-time"})
    town.build()
    assert check.fault(stages.SPLITS.fresh(town.task())) is None
