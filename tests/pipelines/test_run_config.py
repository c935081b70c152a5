"""The launchpad refuses what a run would ignore."""

import dagster as dg
import pytest

from nextstop.models import SettingError
from nextstop.pipelines.definitions import defs
from nextstop.pipelines.orchestration.resources import Options

JOBS = {job.name: job for job in defs.resolve_all_job_defs() if job.name != "train"}


def accepts(job, config):
    try:
        dg.validate_run_config(JOBS[job], config)
    except dg.DagsterInvalidConfigError:
        return False
    return True


def options(**config):
    return {"resources": {"options": {"config": config}}}


def test_no_op_and_no_other_resource_takes_config():
    assert {"prepare_data", "run_experiment", "write_report", "refresh"} < set(JOBS)
    unread = {"config": {"epochs": 2}}
    for name, job in JOBS.items():
        assert accepts(name, {})
        assert not [op for op in job.graph.node_dict if accepts(name, {"ops": {op: unread}})]
        assert not accepts(name, {"resources": {"io_manager": unread}})
        assert not accepts(name, {"execution": unread})


def test_a_job_takes_only_the_options_that_it_reads():
    def takers(**config):
        return {job for job in JOBS if not job.startswith("_") and accepts(job, options(**config))}

    assert takers(seeds=[1]) == takers(inbox="pack") == {"run_experiment"}
    assert takers(device="cuda") == {"run_experiment", "refresh"}
    # The runs that 0.1.0 recorded have these, and can be executed again.
    assert len(takers(home="data", device="cpu", seeds=[], inbox=None)) == 4


def test_a_run_from_the_asset_graph_refuses_them_too(town, tmp_path):
    with pytest.raises(SettingError, match="Only experiments take seeds"):
        Options(seeds=[1]).tasks("town", None)
    with pytest.raises(SettingError, match="not a pack"):
        Options(inbox=str(tmp_path / "nowhere")).tasks("town|tiny", None)
