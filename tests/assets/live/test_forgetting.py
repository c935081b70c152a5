"""`forget`: no file of the workspace holds the person afterwards, and the others are served."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from threading import Event

import dagster as dg
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import StopError

from nextstop.assets import Database, Recommender, champion, recommend
from nextstop.assets.forgetting import Mentions
from nextstop.assets.live import LogError, Seal, seal
from nextstop.assets.report import REPORT
from nextstop.assets.serving import CHAMPION
from nextstop.assets.stages import DATA_STAGES, EXPERIMENT_STAGES, RAW_EVENTS
from nextstop.assets.store import Key, passed, run_checks
from nextstop.pipelines import forget, run
from nextstop.pipelines.history import erase_history

# It sorts first, so previews show it. The mark survives any quoting or escaping of the id.
MARK = "qx7zk"
USER = f"Ann O'Neil/数据 {MARK}"
OTHER = "sim-user-001"


def holders(root, mark=MARK):
    """The files under `root` in which `mark` can be read, with Parquet decoded."""
    found = []
    for path in sorted(path for path in root.rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content += str(pl.read_parquet(content).rows()).encode()
        if mark.encode() in content:
            found.append(path.relative_to(root).as_posix())
    return found


def visit(user=USER, hour=0):
    return {"user_id": user, "item_id": "sim-place-001", "timestamp": 1_717_200_000 + 3600 * hour}


@pytest.fixture
def known(town, opened, tmp_path):
    """The town, where the user has rows, a bad line, content and live events."""
    events = town.events.with_columns(pl.col("user_id").replace("sim-user-000", USER))
    events.sort("user_id", maintain_order=True).write_csv(town.file)
    town.append(f"{USER},a,line,with,far,too,many,cells")
    ids = events["user_id"].unique().sort()
    people = pl.DataFrame({"user_id": ids, "age": range(20, 32), "login": ids})
    people.write_csv(tmp_path / "people.csv")
    content = {"users": str(tmp_path / "people.csv")}
    town.configure(bad_rows="reject", content=content, experiments=["most-visited"])
    town.log = opened("town")
    town.log.append([visit(user, hour) for hour in range(40) for user in (USER, OTHER)])
    return town


def choose(town):
    for stage in (CHAMPION, REPORT):
        stage.materialize(town.task())


def lists(town, user=OTHER):
    return recommend(town.workspace, "town", "most-visited", users=user).lists


@pytest.mark.parametrize("in_dagster", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_no_file_holds_the_user_afterwards_or_after_later_runs(
    known, without_charts, nextstop, request, in_dagster
):
    workspace, root = known.workspace, known.workspace.root
    known.build("most-visited")
    choose(known)
    if in_dagster:  # the live events supersede the first results and champion
        instance = request.getfixturevalue("instance")
        assert run(workspace).failures == []
    draft = workspace.store.work(Key("town", "raw_events"), "0" * 20) / "draft"
    shutil.copytree(RAW_EVENTS.require(known.task()).folder, draft)
    known.log.append([visit(hour=50)])
    places = {name.split("/")[0] for name in holders(root)}
    assert places == {"champions", "live", "reports", "store", *["dagster"] * in_dagster}
    assert {Path(name).stem for name in holders(root)} >= {
        *("events", "rejects", "users", "ranks", "recommendations", "content_features", "manifest")
    }
    before, loaded = lists(known), Recommender.load(champion(workspace, "town").folder)
    views, cursor = Database(workspace), known.log.since(0).cursor

    ran = nextstop("forget", "town", f" {USER}")
    assert ran.code == 0 and "Deleted 41 live event(s)" in ran.out
    assert all(word in ran.out for word in (str(known.file), "Exports, packs", "weights"))
    assert holders(root) == [] and USER in known.log.since(cursor).forgotten

    # Readers that were open before go on, and nothing counts as damaged.
    assert_frame_equal(lists(known), before)
    assert lists(known, USER)["fallback"].all()
    assert len(loaded.recommend(history=known.events.filter(user_id=OTHER)).lists) == 10
    assert views.query("SELECT count(DISTINCT user_id) FROM recommendations").item() == 11
    assert all(each.is_whole() for each in known.dataset.champions.history().kept)
    for stage in (*DATA_STAGES, *EXPERIMENT_STAGES):
        for result in workspace.store.results("town", stage.name):
            assert passed(run_checks(stage.checks, result))
    if in_dagster:
        last = instance.get_latest_materialization_event(dg.AssetKey("raw_events"))
        assert last.asset_materialization.metadata["events (first rows)"].records == []

    assert known.log.append([visit(hour=60), visit(OTHER, 60)]) == 1
    seal(known.dataset)
    known.build("most-visited")
    CHAMPION.materialize(known.task())
    assert holders(root) == [] and RAW_EVENTS.require(known.task()).facts["live_events"] == 41
    assert known.query("SELECT line, value FROM rejects").rows() == [(len(known.events) + 2, None)]
    assert "Nothing was stored" in nextstop("forget", "town", USER).out


def test_what_a_champion_has_learnt_loses_their_events_alone(known):
    known.build("most-visited")
    CHAMPION.materialize(known.task())
    training = known.query("SELECT user_id FROM splits WHERE part = 'train'")["user_id"]
    forget(known.workspace, "town", USER)
    learnt = champion(known.workspace, "town").files().table("learnt")
    assert len(learnt) == (training != USER).sum() < len(training)


@pytest.mark.parametrize("step", [11, pytest.param(1, marks=pytest.mark.slow)])
def test_after_a_crash_at_any_step_the_others_are_served_and_a_second_try_finishes(
    known, monkeypatch, step
):
    known.build("most-visited")
    CHAMPION.materialize(known.task())
    before, replace, root = lists(known), Path.replace, known.workspace.root
    for name in ("store", "champions"):
        shutil.copytree(root / name, root.parent / name)
    for last in count(1, step):
        for name in ("store", "champions"):
            shutil.rmtree(root / name)
            shutil.copytree(root.parent / name, root / name)

        def crashing(source, target, left=iter(range(last)), replace=replace):  # noqa: B008
            if next(left, None) is None:
                shutil.copyfile(source, source.with_name(".killed.tmp"))  # a kill cleans nothing up
                raise StopError
            return replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", crashing)
            try:
                forget(known.workspace, "town", USER)
                break
            except StopError:
                pass
        assert_frame_equal(lists(known), before)
        assert champion(known.workspace, "town").is_whole()
        forget(known.workspace, "town", USER)
        assert holders(root) == []
    assert last > 20


def test_servers_drop_the_user_at_once_but_the_store_waits_for_a_run(backend, known):
    waiting, root = Event(), known.workspace.root
    with ThreadPoolExecutor(1) as pool, Seal(root, "town").held():
        erased = pool.submit(forget, known.workspace, "town", USER, on_wait=waiting.set)
        assert waiting.wait(60)
        events, forgotten, _ = known.log.since(0)
        assert USER in forgotten and {each.user_id for each in events} == {OTHER}
        RAW_EVENTS.materialize(known.task())  # the run, which knows nothing of it
        assert holders(root) and not erased.done()
    assert erased.result().live_events == 40 and holders(root) == []


def test_a_new_log_keeps_them_out_and_both_logs_lose_their_events(
    known, opened, monkeypatch, new_database
):
    monkeypatch.setenv("NEXTSTOP_POSTGRES", new_database)
    assert "Postgres" in forget(known.workspace, "town", USER).out_of_reach[-1]
    assert holders(known.workspace.root) == []
    monkeypatch.delenv("NEXTSTOP_POSTGRES")
    with pytest.raises(LogError, match="are in Postgres"):
        forget(known.workspace, "town", OTHER)
    known.log.close()
    (known.workspace.root / "live/town/events.db").unlink()
    assert opened("town").append([visit(), visit(OTHER)]) == 1


def test_damage_is_not_passed_off_as_an_amendment(known):
    raw = RAW_EVENTS.materialize(known.task()).result
    raw.table("events").head(500).write_parquet(raw.path("events"))
    raw.path("rejects").write_bytes(raw.path("rejects").read_bytes()[:-9])
    forget(known.workspace, "town", USER)
    assert len(raw.damaged_files()) == 2 and holders(known.workspace.root) == []


def test_dagsters_history_in_postgres_and_in_damaged_files(
    workspace, monkeypatch, new_database, instance
):
    storage = pytest.importorskip("dagster_postgres", reason="needs the extra `cluster`")
    events = storage.PostgresEventLogStorage(new_database)
    rows = [dg.TableRecord({"user_id": user}) for user in (USER, OTHER)]
    made = dg.AssetMaterialization("raw_events", metadata={"rows": dg.MetadataValue.table(rows)})
    instance.report_runless_asset_event(made)
    events.store_event(instance.get_latest_materialization_event(made.asset_key))
    (aside := workspace.root / "dagster/damaged/then/runs.db").parent.mkdir(parents=True)
    aside.write_text(json.dumps(USER))
    monkeypatch.setenv("NEXTSTOP_POSTGRES", new_database)
    erase_history(workspace, USER)
    (last,) = events.get_latest_materialization_events([made.asset_key]).values()
    (logged,) = events.get_logs_for_run("")
    assert last.asset_materialization.metadata["rows"].records == rows[1:]
    assert logged.asset_materialization.metadata["rows"].records == rows[1:]
    assert holders(workspace.root) == []


def test_pages_that_sqlite_has_freed_are_cleared(known):
    path = known.workspace.root / "live/town/events.db"
    with closing(sqlite3.connect(path)) as other, other:
        other.execute("PRAGMA secure_delete = OFF")
        other.execute("DELETE FROM nextstop_live_entries")
    assert holders(path.parent)
    forget(known.workspace, "town", USER)
    assert holders(path.parent) == []


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("42 of 420 users have no content.", "42 of 420 users have no content."),
        ("2 users, such as '42', have none.", "2 users, such as [forgotten], have none."),
        ("line 42: 'x\\t42\\t40.7' is short", "line 42: [forgotten] is short"),
        ("such as '420' or 'a42'", "such as '420' or 'a42'"),
        ("fails unique 42 time(s): 42 in row 3", "fails unique 42 time(s): [forgotten] in row 3"),
    ],
)
def test_a_message_loses_a_quoted_id_but_keeps_its_numbers(text, left):
    assert Mentions("42").redacted({"warnings": [text], "n": 42}) == {"warnings": [left], "n": 42}


def test_bad_arguments_are_refused_before_anything_is_marked(town, nextstop):
    assert "Unknown dataset 'twon'" in nextstop("forget", "twon", "x").err
    assert "not empty" in nextstop("forget", "town", " ").err
    assert not (town.workspace.root / "live").exists()


def test_it_needs_no_settings_as_for_an_export_or_a_dataset_that_was_removed(known):
    known.build()
    known.dataset.path.unlink()
    erased = forget(known.workspace, "town", USER)
    assert erased.live_events == 40 and erased.files and holders(known.workspace.root) == []
