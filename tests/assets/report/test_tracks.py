"""Experiments are ranked and tested only against those that were told the same."""

import re

import polars as pl
import pytest

from nextstop.assets import add_dataset
from nextstop.assets.report import REPORT, read_report
from nextstop.assets.store import StudyRun
from nextstop.pipelines import Summary
from nextstop.pipelines.cli.printouts import print_summary

NOW, WIDE = "most-visited-now", "most-visited-now@day_hours=12"
AHEAD = f"{NOW}@lead_minutes=240"
STUDY = f'reference = "now"\n[arms]\nnow = "{NOW}"\nahead = "{AHEAD}"\nnever = "most-visited"'


def test_each_track_has_its_own_leaderboard_baseline_and_verdict(town, without_charts, capsys):
    (town.workspace.root / "studies/lead.toml").write_text(STUDY)
    StudyRun.of(town.dataset, "lead").remember(town.dataset)
    town.build(AHEAD, WIDE, NOW, "most-visited", "popular")
    result, page = town.report()
    report = read_report(town.task(), result)
    assert report.leaderboard.select("experiment", "track", "lead_minutes", "against").rows() == [
        ("popular", "history", None, "most-visited"),
        ("most-visited", "history", None, None),
        (WIDE, "time", 0, NOW),
        (NOW, "time", 0, None),
        (AHEAD, "time", 240, None),
    ]
    history, time, ahead, _ = report.verdict.splitlines()
    assert (
        history.startswith("Track history: The baseline most-visited does") and NOW not in history
    )
    assert time.startswith(f"Track time: The baseline {NOW} does") and "popular" not in time
    assert ahead.startswith(f"Track time, 240 minutes ahead: {AHEAD} has")
    assert re.findall(r"Difference from<br>(.*)</th>", page) == ["most-visited", NOW, AHEAD]

    value = dict(report.leaderboard.select("experiment", "value").rows())
    _, early, never = report.studies.to_dicts()
    assert early["difference"] == pytest.approx(value[AHEAD] - value[NOW]) != 0
    assert (early["lead_minutes"], never["track"]) == (240, "history")

    print_summary(Summary(reports={"town": report}, study="lead"))
    titles = re.findall(r"slice all, track (.*?) *$", capsys.readouterr().out, re.M)
    assert titles == ["history", "time", "time, 240 minutes ahead"]

    for view in ("metrics", "ranks", "rank_buckets", "recommendations"):
        tracks = town.query(f"SELECT DISTINCT experiment, track FROM {view}").rows()
        assert sorted(tracks) == sorted(report.leaderboard.select("experiment", "track").rows())

    across = report.leaderboard.with_columns(against=pl.lit("most-visited"))
    assert "another track" in REPORT.checks[0].fault(result, lambda _: across)


@pytest.mark.parametrize(
    ("tables", "timed"),
    [
        ({}, [NOW, "habit-now"]),
        ({"repeats": False}, ["habit-now"]),
        ({"split": {"method": "random"}}, []),
        ({"columns": {"user": "user_id", "item": "place_id"}, "row_order": True}, []),
    ],
)
def test_the_defaults_have_the_track_time_where_it_can_be_scored(town, tables, timed):
    add_dataset(town.workspace, "town", town.file, replace=True)
    path = town.workspace.dataset_path("town")
    path.write_text(re.sub(r"experiments = \[.*?\]", "", path.read_text(), flags=re.S))
    town.configure(**tables)
    names = town.dataset.settings.experiment_names()
    assert [n for n in names if town.dataset.experiment(n).recipe.model.track == "time"] == timed


def test_an_add_that_listed_no_such_experiments_can_be_repeated(town):
    path = add_dataset(town.workspace, "old", town.file).path
    path.write_text(before := re.sub(r'    "[\w-]+-now",\n', "", path.read_text()))
    assert add_dataset(town.workspace, "old", town.file).path.read_text() == before
    assert "-now" not in before
