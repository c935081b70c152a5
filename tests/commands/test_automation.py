"""The definitions, the sensor, the schedule and the reports' server."""

from http.client import HTTPConnection
from threading import Thread

import dagster as dg
import pytest
from town import BAD_ROW, GOOD_ROW, Town

from nextstop.pipelines._dagster import automation
from nextstop.pipelines._dagster.executing import execute
from nextstop.pipelines._dagster.instance import open_instance
from nextstop.pipelines._plan import data_work
from nextstop.pipelines._ui import report_server
from nextstop.pipelines.definitions import defs


@pytest.fixture
def instance(workspace, monkeypatch):
    monkeypatch.setattr(automation, "SETTLE_SECONDS", 0)
    return open_instance(workspace)


def tick(instance):
    """What the sensor asks for, as (job, partition), or else why it skips."""
    context = dg.build_sensor_context(instance_ref=instance.get_ref(), definitions=defs)
    result = automation.on_change.evaluate_tick(context)
    return [(r.job_name, r.partition_key) for r in result.run_requests] or result.skip_message


def test_every_asset_is_partitioned_and_has_blocking_checks(instance):
    dg.Definitions.validate_loadable(defs)
    assert len(defs.assets) == 11
    for asset in defs.assets:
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


def test_a_broken_settings_file_stops_no_other_dataset(town, instance):
    (town.workspace.root / "datasets/broken.toml").write_text("files = [")
    assert tick(instance) == [("prepare_data", "town")]


def test_the_nightly_job_brings_everything_up_to_date(town, instance):
    town.configure(experiments=["popular"])
    assert defs.resolve_job_def("refresh").execute_in_process(instance=instance).success
    assert town.stale() == [] and town.workspace.report_path("town").exists()
    assert isinstance(automation.nightly(), dg.SkipReason)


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
