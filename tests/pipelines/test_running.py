"""`add`, `run`, `check` and `list`, through Dagster."""

import subprocess
import sys

import dagster as dg
import pytest
from town import BAD_ROW, Town

from nextstop.assets.stages.evaluation import EVALUATION
from nextstop.pipelines import Observer, Request, run
from nextstop.pipelines.history.instance import open_instance


def check_states(workspace, asset, check):
    key = dg.AssetCheckKey(dg.AssetKey(asset), check)
    history = open_instance(workspace).event_log_storage.get_asset_check_execution_history(key, 9)
    return [(record.partition, record.status.value) for record in history]


def test_a_run_and_then_a_second_that_does_nothing(town, nextstop):
    first = nextstop("run")
    assert first.code == 0, first.err
    assert "popular" in first.out and "NDCG@10" in first.out and "tiny done" in first.err
    assert str(town.workspace.report_path("town")) in first.out
    instance = open_instance(town.workspace)
    assert instance.get_runs_count() == 4
    assert instance.get_materialized_partitions(dg.AssetKey("trained_model")) == {
        "town|popular",
        "town|tiny",
    }
    assert check_states(town.workspace, "splits", "no_leakage") == [("town", "SUCCEEDED")]

    second = nextstop("run")
    assert (second.out, second.err) == (first.out, "Nothing was stale.\n")
    assert instance.get_runs_count() == 4

    town.workspace.report_path("town").unlink()
    more = run(town.workspace, request=Request(["tiny"], seeds=2))
    assert [(work.job, work.seeds) for work in more.done] == [
        ("run_experiment", (1,)),
        ("write_report", ()),
    ]
    assert town.workspace.report_path("town").exists()
    assert " 0, 1 " in nextstop("list").out


def test_a_bad_file_fails_its_check_on_every_try_and_other_datasets_go_on(
    town, nextstop, tmp_path, without_charts
):
    Town(town.workspace, tmp_path, "village")
    town.append(BAD_ROW)
    for _ in range(2):
        ran = nextstop("run", "-e", "popular")
        assert ran.code == 1 and "Traceback" not in ran.err
        assert f"line {len(town.events) + 2}, column 'latitude': '200'" in ran.err
        assert "village: test events" in ran.out
    assert town.query("SELECT DISTINCT dataset FROM splits").rows() == [("village",)]
    assert check_states(town.workspace, "raw_events", "events").count(("town", "FAILED")) == 2


def test_one_failed_experiment_stops_no_other(town, nextstop, without_charts):
    town.build()
    ran = nextstop("run", "-e", "tiny@learning_rate=1e30", "-e", "popular")
    assert ran.code == 1 and "loss is not finite" in ran.err and "popular" in ran.out
    assert "is left out as failed" in town.workspace.report_path("town").read_text()


def test_a_mistake_is_told_before_any_work(town, nextstop):
    ran = nextstop("run", "-e", "popular", "-e", "sasrec+dpo")
    assert ran.code == 1 and "Did you mean 'dop'" in ran.err
    assert town.stale()[0] == "raw_events"


def test_an_interrupted_study_goes_on_where_it_stopped(town, nextstop, without_charts):
    class Interrupter(Observer):
        def epoch(self, work, seed, recipe, epoch):
            if (work.experiment, epoch.epoch) == ("tiny@choose=far", 2):
                raise KeyboardInterrupt

    study = 'reference = "near"\n[arms]\nnear = "tiny"\nfar = "tiny@choose=far"\n'
    (town.workspace.root / "studies/mine.toml").write_text(study)
    town.build()
    with pytest.raises(KeyboardInterrupt):
        run(town.workspace, request=Request(study="mine"), observer=Interrupter())
    ran = nextstop("run", "--study", "mine")
    assert ran.code == 0 and "tiny done" not in ran.err and "far done" in ran.err
    heading, _, _, far = ran.out[ran.out.index("model ") :].splitlines()[:4]
    assert "difference, 95% (Holm)" in heading
    assert far[heading.index("against") :].split()[0] == "near"  # the label, and not the experiment


def test_check_builds_the_data_trains_nothing_and_finds_damage(town, nextstop):
    ran = nextstop("check")
    assert ran.code == 0 and "ok      splits of town" in ran.out
    assert town.stale()[0] == "source_encoder"
    town.build("popular")
    EVALUATION.fresh(town.task("popular")).path("metrics").write_bytes(b"damaged")
    for _ in range(2):
        ran = nextstop("check")
        assert ran.code == 1 and "FAILED  evaluation of town, popular" in ran.out
    assert check_states(town.workspace, "evaluation", "intact")[0] == ("town|popular", "FAILED")
    assert town.query("FROM metrics").is_empty()
    town.build("popular")
    assert nextstop("check").code == 0


def test_an_empty_workspace_gets_the_demo_labelled_as_simulated(workspace, nextstop):
    assert nextstop("check").code == 0
    listed = nextstop("list").out
    assert all(word in listed for word in ("demo", "simulated", "dop-main", "stkgrec", "gdns"))
    assert "stale (not run)" in listed


def test_add_says_what_it_found_and_records_absolute_paths(town, nextstop, monkeypatch):
    monkeypatch.chdir(town.file.parent)
    ran = nextstop(
        "add", "mine", "town.csv", "--set", "filter.core=0", "--set", "time.zone=Asia/Tokyo"
    )
    assert f"Found {len(town.events)} events of 12 users" in ran.out and "place_id" in ran.out
    settings = town.workspace.dataset("mine").settings
    assert (settings.files, settings.filter.core) == ([str(town.file)], 0)
    assert settings.time.zone == "Asia/Tokyo"


def test_add_says_what_the_filter_will_keep(nextstop, tmp_path):
    (file := tmp_path / "log.csv").write_text("user,item,time\nu,a,1\nu,a,2\nv,b,3\n")
    ran = nextstop("add", "few", file, "--set", "filter.core=2")
    assert "The filter keeps 2 events of 1 users at 1 items." in ran.out
    ran = nextstop("add", "none", file)
    assert ran.code == 0 and "`run` will stop. The filter leaves nothing" in ran.err


def test_dagster_is_not_imported_unless_something_is_stale(town, without_charts):
    town.configure(experiments=["popular"])
    town.build("popular")
    town.report()
    code = """
import sys
from nextstop.pipelines.cli import app
for words in (["run"], ["query", "FROM metrics"], ["recommend", "town", "popular"]):
    app(words, standalone_mode=False)
sys.exit("dagster" in sys.modules)
"""
    ran = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "Nothing was stale.\n")
