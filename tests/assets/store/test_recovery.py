"""Damaged, superseded and retrained results: what is served meanwhile, and what a run redoes."""

import os
import shutil
import stat

import pytest
import torch
from support import StopError
from town import GOOD_ROW

from nextstop.assets import Database, clean, export, recommend, stages
from nextstop.assets.stages import cleaning as _cleaning
from nextstop.models import NextstopError, train
from nextstop.pipelines import Request, pack, run

pytestmark = pytest.mark.usefixtures("without_dagster", "without_charts")

METRICS = "FROM metrics ORDER BY ALL"


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


HARMS = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "changed": flip_a_byte,
}


def trainings(town, *experiments):
    """The assets in which epochs are trained while `experiments` are brought up to date."""
    heard = []
    town.build(*experiments, on_epoch=lambda key, recipe, epoch: heard.append(key.asset))
    return list(dict.fromkeys(heard))


@pytest.fixture
def other_weights(monkeypatch):
    """From its call on, the same recipe trains to other weights, as it does on a GPU."""

    def shifted(*arguments, seed, **options):
        return train(*arguments, seed=seed + 1, **options)

    return lambda: monkeypatch.setattr("nextstop.assets.stages.fitting.train", shifted)


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_table_is_named_spares_the_rest_and_is_rebuilt(town, harm):
    town.build("popular", "most-visited")  # the second is none of the dataset's own
    before, database = town.query(METRICS), Database(town.workspace)
    HARMS[harm](path := stages.EVALUATION.fresh(town.task("most-visited")).path("metrics"))
    with pytest.raises(NextstopError, match="`nextstop run` rebuilds it") as error:
        database.query("SELECT count(*) FROM metrics")
    assert str(path) in str(error.value) and str(path) in database.warnings[0]
    assert len(database.query("FROM ranks")) and len(database.query("FROM events"))
    popular = database.query("FROM metrics WHERE experiment = 'popular' ORDER BY ALL")
    assert popular.equals(before.filter(experiment="popular"))
    town.configure(experiments=["popular"])
    assert run(town.workspace).failures == []
    assert database.query(METRICS).equals(before) and database.warnings == []


@pytest.mark.slow
def test_whichever_file_of_the_store_is_damaged_no_other_figure_is_served(town):
    town.configure(experiments=["popular"])
    town.build("popular")
    town.report()
    root, before = town.workspace.store.root, town.query(METRICS)
    kinds = ("current/*.json", "*/manifest.json")
    files = [path for kind in kinds for path in sorted(root.glob(f"town/*/{kind}"))]
    files += [*root.glob("town/splits/*/users.parquet"), *root.rglob("weights.safetensors")]
    assert len(files) == 26
    for number, path in enumerate(files):
        list(HARMS.values())[number % len(HARMS)](path)
        try:
            assert town.query(METRICS).equals(before), path
        except NextstopError as error:
            assert str(path) in str(error)
        summary = run(town.workspace)
        assert summary.failures == [] and summary.done and town.stale() == [], path
    assert town.query(METRICS).equals(before)


def test_a_changed_figure_in_a_manifest_is_damage(town):
    town.build("popular")
    path = stages.TRAINED_MODEL.fresh(town.task("popular")).folder / "manifest.json"
    path.write_text(path.read_text().replace('"repeats": true', '"repeats": false'))
    with pytest.raises(NextstopError, match=r"manifest\.json is missing or damaged"):
        recommend(town.workspace, "town", "popular")


@pytest.mark.parametrize("harm", ["truncated", "changed"])
def test_a_damaged_checkpoint_is_dropped_and_the_weights_are_those_of_an_unbroken_run(town, harm):
    def stop(key, recipe, epoch):
        raise StopError

    town.build("tiny")
    unbroken = (result := stages.TRAINED_MODEL.fresh(town.task("tiny"))).weights
    result.redo()
    with pytest.raises(StopError):
        town.build("tiny", on_epoch=stop)
    HARMS[harm](next(town.workspace.root.rglob("*checkpoint*")))
    with pytest.warns(UserWarning, match="starts afresh"):
        town.build("tiny")
    assert stages.TRAINED_MODEL.fresh(town.task("tiny")).weights == unbroken


def test_weights_that_are_rebuilt_get_their_own_metrics_lists_and_report(town, other_weights):
    run(town.workspace)
    before = [town.query(f"FROM {view} ORDER BY ALL") for view in ("metrics", "recommendations")]
    next(stages.TRAINED_MODEL.fresh(town.task("tiny")).folder.rglob("weights.*")).unlink()
    other_weights()
    stages.TRAINED_MODEL.materialize(town.task("tiny"))
    assert town.stale("tiny") == ["evaluation", "recommendations"]
    assert town.query("SELECT experiment, state FROM stale").rows() == [("tiny", "stale")]
    report = run(town.workspace).reports["town"]
    after = [town.query(f"FROM {view} ORDER BY ALL") for view in ("metrics", "recommendations")]
    assert not any(new.equals(old) for new, old in zip(after, before, strict=True))
    served = recommend(town.workspace, "town", "tiny").lists
    assert served["item_id"].equals(after[1].filter(experiment="tiny")["item_id"])
    figure = after[0].filter(experiment="tiny", part="test", slice="all", metric="ndcg", k=10)
    assert report.leaderboard.filter(experiment="tiny")["value"].item() == figure["value"].item()


def test_a_rebuilt_encoder_retrains_the_model_only_if_its_weights_differ(town, other_weights):
    name = "tiny@warmup_epochs=1@epochs=1"
    town.build(name)
    for retrained in (["target_encoder"], ["target_encoder", "trained_model"]):
        shutil.rmtree(stages.TARGET_ENCODER.fresh(town.task(name)).folder)
        assert trainings(town, name) == retrained
        other_weights()


def test_retrain_trains_a_fresh_model_again(town, other_weights, nextstop):
    run(town.workspace)
    before = town.query(METRICS)
    other_weights()
    assert nextstop("run", "-e", "tiny", "--retrain").code == 0
    assert town.stale("tiny") == [] and not town.query(METRICS).equals(before)
    assert run(town.workspace).done == []


def test_with_a_refit_another_length_of_list_trains_nothing(town):
    town.configure(refit=True)
    assert trainings(town, "tiny") == ["trained_model", "recommendations"]
    longer = town.query("FROM recommendations WHERE rank <= 3")
    town.configure(top_k=3)
    assert trainings(town, "tiny") == []
    assert town.query("FROM recommendations").equals(longer)


def test_readers_keep_a_superseded_result_until_it_is_cleaned(town, nextstop):
    town.configure(experiments=["popular"])
    run(town.workspace)
    database, count = Database(town.workspace), "SELECT count(*) FROM events"
    old, events = stages.RAW_EVENTS.fresh(town.task()).folder, database.query(count).item()
    town.append(GOOD_ROW)
    run(town.workspace)
    assert database.query(count).item() == events and old.exists()
    ran = nextstop("clean")
    assert ran.code == 0 and "Deleted 12 folder(s)" in ran.out and not old.exists()
    assert database.query(count).item() == events + 1
    assert town.stale() == [] and clean(town.workspace).bytes == 0


def test_a_query_whose_files_go_while_it_runs_is_answered_from_the_new_ones(town, monkeypatch):
    town.build()
    database, answer = Database(town.workspace), Database._answer
    town.append(GOOD_ROW)
    town.build()
    monkeypatch.setattr(
        Database, "_answer", lambda *given: clean(town.workspace) and answer(*given)
    )
    assert database.query("SELECT count(*) FROM events").item() == len(town.events) + 1


def test_a_later_run_deletes_what_was_superseded_long_ago(town, monkeypatch):
    town.configure(experiments=[])
    run(town.workspace)
    old = stages.RAW_EVENTS.fresh(town.task()).folder
    os.utime(old, (0, 0))  # it was made long ago, but is superseded only now
    town.append(GOOD_ROW)
    run(town.workspace)
    assert old.exists()
    monkeypatch.setattr(_cleaning, "GRACE_SECONDS", 0)
    town.configure(top_k=3)
    run(town.workspace)
    assert not old.exists()


def test_clean_keeps_the_last_good_model_and_only_checkpoints_that_can_be_resumed(town):
    def stop(key, recipe, epoch):
        raise StopError

    def checkpoints():
        clean(town.workspace, "town")
        return len(list(town.workspace.root.rglob("*checkpoint*")))

    town.build("popular")
    lists = recommend(town.workspace, "town", "popular").lists
    with pytest.raises(StopError):
        town.build("tiny", on_epoch=stop)
    assert checkpoints() == 1
    town.configure(split={"method": "leave-one-out"})
    town.build()
    assert checkpoints() == 0
    assert recommend(town.workspace, "town", "popular").lists.equals(lists)


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660)])
def test_the_umask_decides_who_may_read_what_is_written(town, tmp_path, umask, mode):
    usual = os.umask(umask)
    try:
        town.build("tiny@epochs=1")
        export(town.workspace, "town", "tiny@epochs=1", tmp_path / "out/export")
        pack(town.workspace, tmp_path / "out/pack", request=Request("tiny"))
    finally:
        os.umask(usual)
    files = [*tmp_path.glob("out/**/*.*"), *town.workspace.store.root.rglob("*.safetensors")]
    assert sum(path.suffix == ".safetensors" for path in files) == 5
    assert {stat.S_IMODE(path.stat().st_mode) for path in files if path.is_file()} == {mode}


def test_a_gpu_that_runs_out_of_memory_in_evaluation_gives_a_remedy(town, monkeypatch):
    def too_large(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr("nextstop.assets.stages.evaluation.held_out_ranks", too_large)
    with pytest.raises(NextstopError, match="use --device cpu"):
        town.build("popular")


@pytest.mark.parametrize(
    ("stage", "view"), [("trained_model", "epochs"), ("recommendations", "recommendations")]
)
def test_rows_of_a_lost_result_are_not_left_out_in_silence(town, stage, view):
    town.build("tiny")
    assert Database(town.workspace).warnings == []
    shutil.rmtree(town.workspace.store.root / "town" / stage)
    database = Database(town.workspace)
    assert database.query(f"FROM {view}").is_empty()
    assert any(stage in each and f"left out of {view}" in each for each in database.warnings)
