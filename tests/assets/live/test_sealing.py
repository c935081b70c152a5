"""Live events as a source of `raw_events`, while more keep arriving."""

import dagster as dg
import polars as pl
import pytest
from town import GOOD_ROW

from nextstop.assets import Database, recommend
from nextstop.assets.adding.demo.datasets import add_demo
from nextstop.assets.live import LogError, Seal, seal
from nextstop.assets.stages import DATA_STAGES, RAW_EVENTS, SPLITS
from nextstop.assets.store import Task, digest
from nextstop.models import NextstopError
from nextstop.pipelines import Observer, Request, run
from nextstop.pipelines.definitions import defs
from nextstop.pipelines.orchestration import automation

JUNE = 1_717_200_000


def visits(user="新人", items=("kiosk",), count=12, start=JUNE, **fields):
    return [
        {"user_id": user, "item_id": items[n % len(items)], "timestamp": start + 3600 * n, **fields}
        for n in range(count)
    ]


def test_only_sealed_events_reach_the_fingerprint(town, opened):
    of_the_files = digest(["raw_events", 1, RAW_EVENTS.inputs(town.task()), []])
    assert set(RAW_EVENTS.inputs(town.task())[1]) == {"columns"}
    log = opened("town")
    assert seal(town.dataset) == [] and not Seal.of(town.dataset).is_behind()
    log.append(visits())
    assert RAW_EVENTS.fingerprint(town.task()) == of_the_files and Seal.of(town.dataset).is_behind()
    seal(town.dataset)
    sealed = RAW_EVENTS.fingerprint(town.task())
    log.append(visits())
    seal(town.dataset)
    assert RAW_EVENTS.fingerprint(town.task()) == sealed != of_the_files


def test_the_next_training_has_the_new_user_and_item_and_counts_each_event_once(
    backend, town, opened
):
    log, place = opened("town"), {"latitude": 0.02, "longitude": -30.01, "category": "Kiosk"}
    user, item, *_, time = GOOD_ROW.split(",")
    log.append([*visits(**place), {"user_id": user, "item_id": item, "timestamp": time}])
    seal(town.dataset)
    log.append(visits("late", count=1))
    town.append(GOOD_ROW)
    town.build("most-visited")
    raw = RAW_EVENTS.require(town.task())
    assert (raw.facts["events"], raw.facts["live_events"]) == (len(town.events) + 13, 12)
    assert [e.user_id for e in log.since(log.cursor_of(raw.facts)).events] == ["late"]
    best = recommend(town.workspace, "town", "most-visited", users="新人", k=1)
    assert best.lists.select("item_id", "category", "fallback").row(0) == ("kiosk", "Kiosk", False)
    assert best.warnings == []


def test_a_run_keeps_its_events_and_its_results_stay_fresh_while_more_arrive(
    town, opened, instance, history_in_memory, monkeypatch
):
    monkeypatch.setattr(automation, "SETTLE_SECONDS", 0)
    monkeypatch.setattr("nextstop.assets.report.page.render", lambda *_: "")
    town.configure(experiments=["popular"])
    log, refusals = opened("town"), []
    log.append(visits())

    class Arriving(Observer):
        def started(self, work):
            log.append(visits(work.job))
            refusals.extend(seal(town.dataset))  # as another run would

    summary = run(town.workspace, request=Request(), observer=Arriving())
    assert summary.failures == [] and len(summary.done) == len(refusals) == 3
    assert "Another run of town is in flight" in refusals[0]
    views = Database(town.workspace)
    live = views.query("SELECT DISTINCT user_id FROM events WHERE user_id NOT LIKE 'sim%'")
    assert live.to_series().to_list() == ["新人"] and len(views.query("FROM metrics"))
    assert views.warnings == recommend(town.workspace, "town", "popular").warnings == []
    context = dg.build_sensor_context(instance_ref=instance.get_ref(), definitions=defs)
    assert automation.on_change.evaluate_tick(context).skip_message == "Nothing is stale."
    assert isinstance(automation.nightly(), dg.RunRequest)


@pytest.mark.slow
def test_the_nightly_job_seals_and_holds_the_seal(town, opened, without_charts, monkeypatch):
    town.configure(experiments=[])
    log, refusals, materialize = opened("town"), [], type(SPLITS).materialize
    log.append(visits())

    def disturbed(stage, task):
        if stage is SPLITS:
            log.append(visits("late"))
            refusals.extend(seal(town.dataset))
        return materialize(stage, task)

    monkeypatch.setattr(type(SPLITS), "materialize", disturbed)
    assert defs.resolve_job_def("refresh").execute_in_process().success
    assert RAW_EVENTS.require(town.task()).facts["live_events"] == 12 and len(refusals) == 1


def test_runs_share_the_seal_and_need_no_word_if_nothing_has_arrived(town, opened):
    opened("town").append(visits())
    seal(town.dataset)
    with Seal(town.workspace.root, "town").held(), Seal(town.workspace.root, "town").held():
        assert seal(town.dataset) == []


def test_a_run_that_was_killed_holds_nothing(town, opened):
    opened("town").append(visits())
    (left := town.workspace.root / "live/town/runs/killed.lock").parent.mkdir()
    left.touch()
    assert seal(town.dataset) == [] and not Seal.of(town.dataset).is_behind() and not left.exists()


def test_a_process_without_postgres_does_not_drop_the_events_there(
    town, opened, monkeypatch, new_database
):
    (local := opened("town")).append(visits())
    seal(town.dataset)
    monkeypatch.setenv("NEXTSTOP_POSTGRES", new_database)
    assert seal(town.dataset) == []
    raw = RAW_EVENTS.materialize(town.task()).result
    assert opened("town").cursor_of(raw.facts) == 12 and local.cursor_of(raw.facts) == 0
    monkeypatch.delenv("NEXTSTOP_POSTGRES")
    with pytest.raises(LogError, match=r"are in Postgres\. Set NEXTSTOP_POSTGRES"):
        seal(town.dataset)
    assert RAW_EVENTS.fresh(town.task())


def test_a_lost_log_is_told_and_a_damaged_seal_is_written_again(town, opened):
    (log := opened("town")).append(visits())
    seal(town.dataset)
    folder, sealed = town.workspace.root / "live/town", RAW_EVENTS.fingerprint(town.task())
    (folder / "sealed.json").write_text("{")
    assert seal(town.dataset) == [] and RAW_EVENTS.fingerprint(town.task()) == sealed
    log.close()
    (folder / "events.db").unlink()
    with pytest.raises(NextstopError, match="no longer those that were sealed"):
        RAW_EVENTS.materialize(town.task())
    assert "are gone from its log" in seal(town.dataset)[0]
    assert "live_events" not in RAW_EVENTS.materialize(town.task()).result.facts


def test_events_that_new_settings_cannot_use_are_counted_in_a_warning(shop, opened, workspace):
    text = "user_id,item_id,timestamp,rating\nann,tea,2024-01-01T10:00:00Z,4\n"
    shop(text)
    opened().append(visits(count=2))
    seal(workspace.dataset("shop"))
    facts = shop(text, filter__min_rating=3).facts
    assert facts["live_events"] == 0
    assert facts["warnings"] == [
        "2 live event(s) are left out, each because its rating is missing, and every event of this "
        "dataset has one."
    ]


def test_a_new_item_takes_its_position_from_the_table_of_places(shop, opened, workspace, tmp_path):
    (places := tmp_path / "places.csv").write_text("item_id,lat,lon\ntea,1,2\nkiosk,3,4\n")
    shop(places=str(places))
    opened().append(visits(items=("kiosk", "van"), count=2, latitude=5, longitude=6))
    seal(workspace.dataset("shop"))
    assert shop(places=str(places)).table("events")["latitude"].to_list() == [1, 3, 5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("demo", "fields"),
    [
        ("demo-food", {"category": "Café"}),
        ("demo-feed", {"behaviour": ["like"]}),
        ("demo-library", {}),
        ("demo-graph", {}),
    ],
)
def test_every_kind_of_dataset_passes_its_checks_with_live_events(workspace, opened, demo, fields):
    add_demo(workspace, demo)
    task = Task(workspace.dataset(demo))
    stored = RAW_EVENTS.materialize(task).result.table("events")
    items = ["kiosk", *stored["item_id"].mode().sort()[:1], *stored["item_id"][:5]]
    for user in ("新人", *stored["user_id"].unique().sort()[:5]):
        for start in (JUNE, JUNE - 10**8):  # after all of the files' events, and before them
            opened(demo).append(visits(user, items, 70, start, **fields))
    seal(task.dataset)
    for stage in DATA_STAGES:
        stage.materialize(task)
    assert len(SPLITS.require(task).table("splits").filter(pl.col("user_id") == "新人"))
