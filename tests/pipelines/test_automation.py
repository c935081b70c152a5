"""The definitions, the sensor, the schedule and the reports' server."""

import os
import signal
from http.client import HTTPConnection
from threading import Thread

import dagster as dg
import pytest
from town import BAD_ROW, GOOD_ROW, Town

from nextstop.assets.stages.splits import SPLITS
from nextstop.pipelines import definitions
from nextstop.pipelines.definitions import defs
from nextstop.pipelines.history import liveness
from nextstop.pipelines.orchestration import automation, resources
from nextstop.pipelines.orchestration.executing import execute
from nextstop.pipelines.orchestration.jobs import run_tags
from nextstop.pipelines.orchestration.links import move_links
from nextstop.pipelines.orchestration.retrying import CRASHES
from nextstop.pipelines.plan import data_work, experiment_work, report_work
from nextstop.pipelines.ui.launching import report_server


@pytest.fixture(autouse=True)
def _files_settle_at_once(monkeypatch):
    monkeypatch.setattr(automation, "SETTLE_SECONDS", 0)


def tick(instance):
    """What the sensor asks for, as (job, partition), or else why it skips."""
    context = dg.build_sensor_context(instance_ref=instance.get_ref(), definitions=defs)
    result = automation.on_change.evaluate_tick(context)
    return [(r.job_name, r.partition_key) for r in result.run_requests] or result.skip_message


def add_run(instance, work, status, *, assets=None, reason=None):
    """A run of `work`, as the sensor would have asked for it, that has come as far as `status`."""
    partition = "|".join(filter(None, [work.dataset, work.experiment]))
    tags = run_tags(work) | {"dagster/partition": partition}
    tags |= {"dagster/failure_reason": reason} if reason else {}
    selection = frozenset(map(dg.AssetKey, assets or work.assets))
    status = dg.DagsterRunStatus(status)
    return instance.add_run(
        dg.DagsterRun(work.job, tags=tags, status=status, asset_selection=selection)
    )


def test_every_asset_is_partitioned_and_has_blocking_checks(instance):
    dg.Definitions.validate_loadable(defs)
    # Dagster refuses a module with two.
    assert [v for v in vars(definitions).values() if isinstance(v, dg.Definitions)] == [defs]
    stages = [asset for asset in defs.assets if isinstance(asset, dg.AssetsDefinition)]
    assert len(stages) == 14
    for asset in stages:
        specs = list(asset.check_specs)
        assert len(specs) > 1 and all(spec.blocking for spec in specs) and asset.partitions_def
    assert automation.on_change.default_status == dg.DefaultSensorStatus.RUNNING
    assert automation.nightly.default_status == dg.DefaultScheduleStatus.RUNNING
    assert not instance.telemetry_enabled


def test_the_sensor_goes_step_by_step_and_redoes_only_what_changed(town, instance, tmp_path):
    assert tick(instance) == [("prepare_data", "town")]
    town.build()
    assert tick(instance) == [("run_experiment", "town|popular"), ("run_experiment", "town|tiny")]
    town.build("popular", "tiny")
    assert tick(instance) == [("write_report", "town")]
    town.report()
    assert tick(instance) == "Nothing is stale."

    village = Town(town.workspace, tmp_path, "village")
    assert tick(instance) == [("prepare_data", "village")]
    village.configure(experiments=[])
    village.build()
    village.report()
    town.append(GOOD_ROW)
    assert tick(instance) == [("prepare_data", "town")]
    town.build()
    town.events.write_csv(town.file)  # changed back
    assert tick(instance) == [("prepare_data", "town")]


def test_the_sensor_waits_on_a_known_failure_and_the_schedule_tries_again(town, instance):
    town.append(BAD_ROW)
    assert "'200'" in execute(data_work(town.dataset), instance, None)
    assert tick(instance) == "town: data failed, and waits for a change."
    assert isinstance(automation.nightly(), dg.RunRequest)
    town.events.write_csv(town.file)
    assert tick(instance) == [("prepare_data", "town")]


def test_the_sensor_leaves_alone_a_run_in_flight_and_a_file_being_written(
    town, instance, monkeypatch
):
    run = instance.add_run(dg.DagsterRun("prepare_data", tags={"dagster/partition": "town"}))
    assert tick(instance) == "town: a run is in flight."
    instance.delete_run(run.run_id)
    monkeypatch.setattr(automation, "SETTLE_SECONDS", 3600)
    assert tick(instance) == "town: a file is still being written."


def test_a_run_killed_in_any_status_is_taken_up_again(town, instance, monkeypatch):
    for status in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING"):
        run = add_run(instance, data_work(town.dataset), status)
        assert tick(instance) == "town: a run is in flight."  # its process may be starting
        with monkeypatch.context() as later:
            later.setattr(liveness, "time", lambda: 1e10)
            with liveness.run_lock(town.workspace, run.run_id):
                assert tick(instance) == "town: a run is in flight."
            assert tick(instance) == [("prepare_data", "town")]
        assert instance.get_run_by_id(run.run_id).is_finished  # so the queue goes on
        instance.delete_run(run.run_id)


def test_crashes_are_retried_a_few_times_and_a_cancelled_run_never(town, instance):
    work = data_work(town.dataset)
    for reason in [None] * (CRASHES - 1):
        add_run(instance, work, "FAILURE", reason=reason)
    assert tick(instance) == [("prepare_data", "town")]
    add_run(instance, work, "FAILURE", reason="UNEXPECTED_TERMINATION")
    assert "lost its process 3 times" in tick(instance)
    town.append(GOOD_ROW)
    assert tick(instance) == [("prepare_data", "town")]
    add_run(instance, data_work(town.dataset), "CANCELED")
    assert tick(instance) == "town: data was cancelled, and waits for a change."


def test_ctrl_c_is_no_failure_of_the_work_but_cancelling_refresh_stops_it(
    town, instance, monkeypatch
):
    def interrupt(*_):
        for run in instance.get_runs(dg.RunsFilter(job_name="refresh")):
            instance.report_run_canceling(run)  # as the UI's button does
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(resources.Options, "tasks", interrupt)
    work = data_work(town.dataset)
    for _ in range(CRASHES - 1):
        add_run(instance, work, "FAILURE")
    with pytest.raises(KeyboardInterrupt):
        execute(work, instance, None)
    assert tick(instance) == [("prepare_data", "town")]
    defs.resolve_job_def("refresh").execute_in_process(instance=instance, raise_on_error=False)
    assert tick(instance) == "town: data was cancelled, and waits for a change."


def test_a_failure_is_past_once_the_work_or_its_data_has_been_built(town, instance):
    town.configure(experiments=["popular"])
    data = data_work(town.dataset)
    add_run(instance, data, "FAILURE", reason="STEP_FAILURE")
    town.build()
    by_hand = {"tags": {"dagster/partition": "town"}, "status": dg.DagsterRunStatus.SUCCESS}
    instance.add_run(dg.DagsterRun("prepare_data", **by_hand))
    work = experiment_work(town.dataset, town.dataset.experiment("popular"))
    asked = [("run_experiment", "town|popular")]

    add_run(instance, work, "FAILURE", assets=work.assets[-1:], reason="STEP_FAILURE")
    assert tick(instance) == asked  # that run found the model above it damaged
    add_run(instance, work, "FAILURE", reason="STEP_FAILURE")
    town.report()
    instance.add_run(dg.DagsterRun("write_report", **by_hand))
    assert tick(instance) == "town: popular failed, and waits for a change."

    splits = SPLITS.fresh(town.task())
    next(splits.folder.glob("*.parquet")).write_bytes(b"")
    assert not splits.is_reusable()
    assert tick(instance) == [("prepare_data", "town")]
    town.build()
    add_run(instance, data, "SUCCESS")
    assert tick(instance) == asked


def test_a_reports_link_follows_the_ui_to_its_port(town, instance):
    def link():
        (record,) = instance.fetch_materializations(dg.AssetKey("report"), limit=1).records
        return record.asset_materialization.metadata["report"].url, record.storage_id

    town.build()
    work = report_work(town.dataset)
    assert execute(work, instance, None) is None
    move_links(town.workspace, instance, 4001)
    assert (moved := link())[0] == "http://127.0.0.1:4001/town/"
    move_links(town.workspace, instance, 4001)
    assert link() == moved
    assert execute(work, instance, None) is None
    assert link()[0] == moved[0] and link() != moved


def test_a_broken_settings_file_stops_no_other_dataset(town, instance):
    (town.workspace.root / "datasets/broken.toml").write_text("files = [")
    assert tick(instance) == [("prepare_data", "town")]


def test_the_nightly_job_brings_everything_up_to_date(town, instance):
    town.configure(experiments=["popular"])
    assert defs.resolve_job_def("refresh").execute_in_process(instance=instance).success
    assert instance.get_runs_count() == 1  # it starts no other
    assert instance.get_materialized_partitions(dg.AssetKey("evaluation")) == {"town|popular"}
    assert town.stale() == [] and town.workspace.report_path("town").exists()
    assert isinstance(automation.nightly(), dg.SkipReason)


def test_a_failure_in_refresh_stops_only_its_own_work_and_the_sensor_waits(
    town, instance, without_charts
):
    town.configure(experiments=["tiny@learning_rate=1e30", "popular"])
    town.build()
    ran = defs.resolve_job_def("refresh").execute_in_process({}, instance, raise_on_error=False)
    (failure,) = ran.get_step_failure_events()
    assert "loss is not finite" in failure.step_failure_data.user_failure_data.description
    assert town.stale() == [] and town.workspace.report_path("town").exists()
    assert tick(instance) == "town: tiny@learning_rate=1e30 failed, and waits for a change."


def test_reports_are_served_on_loopback_only_under_their_own_name(town):
    town.build()
    town.report()
    with report_server(town.workspace, 0) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        assert server.server_address[0] == "127.0.0.1"
        for headers, status in (({}, 200), ({"Host": "elsewhere.test"}, 403)):
            connection = HTTPConnection(*server.server_address)
            connection.request("GET", "/town/", headers=headers)
            assert connection.getresponse().status == status
            connection.close()
        server.shutdown()


def test_the_sensor_repairs_an_experiment_that_is_none_of_the_datasets_own(town, instance):
    town.configure(experiments=[])
    town.build("popular")
    next(town.workspace.store.root.rglob("metrics.parquet")).unlink()
    assert tick(instance) == [("run_experiment", "town|popular")]
