"""What the UI shows and offers: sources, the job `train`, metadata and the runs' origin."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import pytest
from pages import ROOT
from town import GOOD_ROW, TINY

from nextstop.models import MODELS, Recipe, SettingError, bounded
from nextstop.pipelines import Request, definitions, run
from nextstop.pipelines.definitions import defs
from nextstop.pipelines.orchestration import automation
from nextstop.pipelines.orchestration.overrides import override_fields, overrides_of
from nextstop.pipelines.orchestration.updating import updating_jobs

SETTINGS = {"model": {"sasrec": {"width": 12}}, "training": {"epochs": 2}}


@pytest.fixture(autouse=True)
def _files_settle_at_once(monkeypatch):
    monkeypatch.setattr(automation, "SETTLE_SECONDS", 0)


def chosen(**config):
    return {"ops": {"choose_experiment": {"config": {"dataset": "town", **config}}}}


def train(instance, **config):
    job = defs.resolve_job_def("train")
    return job.execute_in_process(chosen(**config), instance, raise_on_error=False)


def metadata(instance, asset):
    return instance.get_latest_materialization_event(
        dg.AssetKey(asset)
    ).asset_materialization.metadata


def test_train_stores_its_result_under_its_overrides_and_shows_it(town, instance, without_charts):
    town.build()
    ran, name = train(instance, experiment="tiny", **SETTINGS), "tiny@width=12@epochs=2"
    assert ran.success and town.stale(name) == [] and "trained_model" in town.stale("tiny")
    logged = [entry.user_message for entry in instance.all_logs(ran.run_id)]
    assert any(line.startswith(f"{name}, seed 0: epoch 2") for line in logged)
    model, report = metadata(instance, "trained_model"), metadata(instance, "report")
    assert model["dagster/row_count"].value == 2
    assert "loss" in [column.name for column in model["dagster/column_schema"].schema.columns]
    assert model["learning curve"].value.startswith("![](data:image/png")
    assert [row.data["experiment"] for row in report["leaderboard"].records] == [name]
    assert isinstance(report["verdict"], dg.TextMetadataValue)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"experiment": "gru4rec", **SETTINGS}, "model is gru4rec, not sasrec"),
        ({"experiment": "tiny", "sampler": {"dns": {}}}, "sampler is dop, not dns"),
        ({"experiment": "popular", "training": {"epochs": 100}}, "epochs"),
        ({"experiment": "tiny", "training": {"epochs": 0}}, "epochs must be at least 1"),
        ({"experiment": "tiny", "teacher": "wmf"}, "takes no teacher"),
    ],
)
def test_train_refuses_before_any_work_what_it_would_ignore(town, config, words):
    (failure,) = train(None, **config).get_step_failure_events()
    assert words in failure.step_failure_data.user_failure_data.description
    assert town.stale()[0] == "raw_events"


def test_settings_are_typed_and_described_for_a_plug_in_too(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Mine(MODELS["gru4rec"]):
        """My model.

        Attributes:
            fading: How fast it forgets.
        """

        name = "mine"
        fading: float = bounded(0.5, 0)

    monkeypatch.setitem(MODELS._registered, "mine", Mine)
    fading = override_fields()["model"].config_type.fields["mine"].config_type.fields["fading"]
    assert fading.description == "How fast it forgets. Usually 0.5."
    (job,) = (job for job in updating_jobs() if job.name == "train")
    dg.validate_run_config(job, chosen(experiment="mine", model={"mine": {"fading": 0.1}}))
    for wrong in ({"fading": "fast"}, {"fadeing": 0.1}):
        with pytest.raises(dg.DagsterInvalidConfigError):
            dg.validate_run_config(job, chosen(experiment="mine", model={"mine": wrong}))


def test_every_kind_of_value_survives_the_experiments_name(workspace):
    training = {"keep": "last", "warm_start": False, "learning_rate": 1e-7, "weight_decay": 1e30}
    config = {"training": training, "loss": "bpr", "sampler": {"dns": {"negatives": 3}}}
    overrides = overrides_of(config, workspace.experiment("sasrec+dns").recipe)
    recipe = workspace.experiment("@".join(["sasrec+dns", *overrides])).recipe
    assert training.items() <= recipe.training.table().items()
    assert (recipe.loss, recipe.sampler.negatives) == ("bpr", 3)


def test_a_source_gets_a_new_version_only_when_it_changes(town, instance):
    def versions():
        automation.observe_sources(dg.build_sensor_context(instance=instance))
        sources = ("event_files", "filter_settings", "split_settings", "experiment_settings")
        return [len(instance.fetch_observations(dg.AssetKey(s), 9).records) for s in sources]

    town.configure(experiments=["tiny"])
    assert versions() == versions() == [1, 1, 1, 1]
    town.append(GOOD_ROW)
    town.configure(split={"ratios": [6, 2, 2]})
    assert versions() == [2, 1, 2, 1]
    (town.workspace.root / "experiments/tiny.toml").write_text(TINY + "patience = 1")
    assert versions() == [2, 1, 2, 2]


def test_a_run_of_the_command_line_names_the_code_location(town, instance, without_charts):
    town.build("popular")
    run(town.workspace, request=Request(["popular"]))
    (origin,) = (each.remote_job_origin for each in instance.get_runs())
    assert (origin.location_name, origin.job_name) == (definitions.__name__, "write_report")


@pytest.mark.slow
def test_the_ui_shows_what_is_stale_after_either_kind_of_run(town, instance, monkeypatch, tmp_path):
    def stale():
        automation.observe_sources(dg.build_sensor_context(instance=instance))
        query = '{assetNodes {assetKey {path} staleStatus(partition: "town")}}'
        keys = ", ".join(f'{{path: ["{a}"]}}' for a in ("raw_events", "splits", "report"))
        query = query.replace("assetNodes", f"assetNodes(assetKeys: [{keys}])")
        command = [Path(sys.executable).with_name("dagster-graphql"), "-t", query]
        subprocess.run([*command, "--output", answer := tmp_path / "answer"], cwd=ROOT, check=True)
        nodes = json.loads(answer.read_text())["data"]["assetNodes"]
        return [node["assetKey"]["path"][0] for node in nodes if node["staleStatus"] != "FRESH"]

    monkeypatch.setenv("DAGSTER_HOME", instance.root_directory)
    monkeypatch.setenv("HOME", str(tmp_path))
    town.configure(experiments=["popular"])
    assert run(town.workspace).failures == []
    town.append(GOOD_ROW)
    assert stale() == ["raw_events"]
    assert defs.resolve_job_def("refresh").execute_in_process(instance=instance).success
    town.configure(split={"ratios": [6, 2, 2]})
    assert stale() == ["splits"]


def test_a_list_from_the_launchpad_becomes_part_of_the_name(workspace):
    band = override_fields()["sampler"].config_type.fields["realhns"].config_type.fields["band"]
    assert band.config_type.inner_type.given_name == "Float"
    config = {"sampler": {"realhns": {"band": [0.05, 0.3]}}}
    (override,) = overrides_of(config, workspace.experiment("sasrec+realhns").recipe)
    assert override == "band=0.05_0.3"
    recipe = workspace.experiment(name := f"sasrec+realhns@{override}").recipe
    assert recipe.sampler.band == (0.05, 0.3)
    assert recipe == Recipe.resolve(name)
    for resolve in (workspace.experiment, Recipe.resolve):
        with pytest.raises(SettingError, match="band"):
            resolve("sasrec+realhns@band=0.1")
