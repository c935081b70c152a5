import re
from base64 import b64decode
from xml.etree import ElementTree

import polars as pl
import pytest

from nextstop.assets.report.stage import REPORT
from nextstop.assets.store.studies import StudyRun

STUDY = """
question = "Is <b>far</b> better?"
reference = "near"
[arms]
near = "tiny"
"$far^$ <script>" = "tiny@choose=far"
unrun = "tiny@choose=score"
"""


def test_the_leaderboard_agrees_with_sql_over_the_ranks(town):
    town.build("tiny", "most-visited", "popular")
    town.build("tiny", seed=1)
    report, page = town.report()
    board = {row["experiment"]: row for row in report.table("leaderboard").to_dicts()}
    assert list(board) == ["popular", "most-visited", "tiny"]
    plain = town.query(
        "SELECT experiment, avg(ndcg), max(ndcg) - min(ndcg) FROM (SELECT experiment, "
        "avg(if(rank <= 10, 1 / log2(rank + 1), 0)) AS ndcg FROM ranks GROUP BY experiment, seed)"
        "GROUP BY experiment"
    )
    for name, ndcg, spread in plain.rows():
        row = board[name]
        assert row["low"] < row["value"] == pytest.approx(ndcg) and ndcg < row["high"]
        assert (row["spread"] or 0) == pytest.approx(spread)
        assert f"{ndcg:.4f}" in page
    tiny = board["tiny"]
    assert (tiny["seeds"], tiny["against"]) == (2, "most-visited")
    assert tiny["gain"] == pytest.approx(tiny["value"] / board["most-visited"]["value"] - 1)
    assert tiny["difference_low"] < tiny["difference"] < tiny["difference_high"] < 0
    assert report.facts["verdict"].startswith("The baseline most-visited does best on validation")
    assert "a clear difference" in report.facts["verdict"]
    assert "only 12 user" in report.facts["verdict"]


def test_the_winner_is_picked_on_validation_even_if_it_loses_on_test(town):
    # Everyone validates on their own haunt, and is tested on a place that only others trained on.
    rows = [(u, f"own{u}") for u in range(40) for _ in range(9)] + [(u, "hub") for u in range(40)]
    rows += [("local", "hub")] * 50
    frame = pl.DataFrame(
        [(str(u), i, 10**9 + n) for n, (u, i) in enumerate(rows)], ["u", "i", "t"], orient="row"
    )
    frame.write_csv(town.file)
    town.configure(columns={"user": "u", "item": "i", "time": "t"})
    town.build("popular", "most-visited")
    verdict = town.report()[0].facts["verdict"]
    assert "most-visited does best on validation" in verdict
    assert re.search(r"popular, is 0\.\d+ \(.*\) ahead of it: a clear difference", verdict)


def test_a_study_has_its_table_and_the_page_needs_nothing_else(town):
    (town.workspace.root / "studies/mine.toml").write_text(STUDY)
    StudyRun.of(town.dataset, "mine").remember(town.dataset)
    town.configure(simulated=True)
    town.build("tiny", "tiny@choose=far")
    report, page = town.report()
    near, far, unrun = report.table("studies").to_dicts()
    assert (near["against"], far["against"], unrun["seeds"]) == (None, "tiny", 0)
    assert far["difference"] == pytest.approx(far["value"] - near["value"])
    assert "Simulated data" in page and "not run" in page and "other users' futures" in page
    assert "&lt;b&gt;far" in page and "<script" not in page
    assert str(town.file.parent) not in page
    assert all(
        link[0] == "#" or link.startswith("data:")
        for link in re.findall('(?:src|href)="([^"]*)"', page)
    )
    charts = [ElementTree.fromstring(b64decode(svg)) for svg in re.findall('base64,([^"]*)', page)]
    assert len(charts) == 6  # two of curves, two kinds of score bucket, the map and the distances
    assert "$far^$ <script>" in "".join(charts[1].itertext())


@pytest.mark.parametrize(
    ("tables", "experiments", "words"),
    [
        ({}, [], "No experiment has a fresh result"),
        ({}, ["popular"], "Run a second experiment"),
        ({"split": {"ratios": [8, 0, 2]}}, ["popular", "tiny@keep=last@patience=0"], "no winner"),
        ({"repeats": False}, ["popular", "item-knn"], "does best on validation"),
    ],
)
def test_reports_with_little_in_them(town, tables, experiments, words):
    town.configure(**tables)
    town.build(*experiments)
    assert words in town.report()[1]


def test_a_new_result_makes_the_report_stale_and_its_checks_can_fail(town):
    town.build("popular")
    report, _ = town.report()
    assert REPORT.fresh(town.task())
    town.build("most-visited")
    assert not REPORT.fresh(town.task())
    spoilt = report.table("leaderboard").with_columns(low=1.0)
    assert "intervals that run upwards" in REPORT.checks[0].fault(report, lambda _: spoilt)
