"""Which model serves, what keeps a worse one out, and the commands that overrule the choice."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import dagster as dg
import polars as pl
import pytest
from town import GOOD_ROW, Town

from nextstop.assets import (
    Recommender,
    Workspace,
    champion,
    clean,
    promote,
    recommend,
    rollback,
    unpin,
)
from nextstop.assets.serving import CHAMPION
from nextstop.assets.serving.champions import guards
from nextstop.assets.serving.champions.candidates import candidates
from nextstop.assets.stages import RECOMMENDATIONS, SPLITS, TRAINED_MODEL
from nextstop.assets.stages.learnt import event_keys
from nextstop.models import MODELS, NextstopError
from nextstop.pipelines import run
from nextstop.pipelines.commands.checking import _damaged_champions

BEST, WORSE = "most-visited", "popular"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    (town := Town(Workspace.open(folder / "home"), folder)).build(BEST, WORSE)
    return town


@pytest.fixture
def town(town, built):
    """The usual town, with two experiments in its store and no champion yet."""
    shutil.copytree(built.workspace.store.root, town.workspace.store.root)
    return town


def choose(town):
    """Materialize the asset, which must then be fresh, and return what it recorded."""
    facts = CHAMPION.materialize(town.task()).result.facts
    assert CHAMPION.fresh(town.task())
    return facts


def serving(town):
    return champion(town.workspace, town.name)


def actions(town):
    return town.query("SELECT action FROM champions ORDER BY number")["action"].to_list()


def grow(town, day, *experiments):
    town.append(GOOD_ROW.replace("03-01", f"03-{day:02}"))
    town.build(*experiments)


def test_the_best_on_validation_serves_from_a_copy_and_the_report_names_it(town, without_charts):
    assert serving(town) is None
    page, chosen = town.report()[1], serving(town)
    sql = (
        "SELECT max(value) FROM metrics WHERE (part, slice, metric, k) = ('valid','all','ndcg',10)"
    )
    assert (chosen.experiment, chosen.valid) == (BEST, town.query(sql).item())
    assert f"<b>{chosen.name}</b>" in page
    expected = recommend(town.workspace, "town", BEST).lists
    shutil.rmtree(town.workspace.store.root)
    assert Recommender.load(chosen.folder).recommend(history=town.file).lists.equals(expected)
    assert not list(chosen.folder.parent.rglob("events*"))


def test_the_tracks_compete_but_only_at_the_lead_that_is_set(town):
    now, ahead = "most-visited-now", "most-visited-now@lead_minutes=5"
    town.build(ahead)
    assert choose(town)["champion"].startswith(f"{BEST}-") and serving(town).track == "history"
    town.configure(champion={"lead_minutes": 5})
    town.build(now)
    choose(town)
    assert (serving(town).experiment, serving(town).track) == (ahead, "time")
    town.configure(champion={"among": "most-visted"})
    assert "not in champion.among" in choose(town)["notice"] and serving(town).experiment == ahead


def test_an_oracle_or_a_model_without_weights_never_serves(town, monkeypatch):
    best = next(each for each in candidates(town.dataset) if each.experiment == BEST)
    packed = replace(best.trained, facts=best.trained.facts | {"has_weights": False})
    assert "without its weights" in replace(best, trained=packed).exclusion
    monkeypatch.setattr(MODELS[BEST], "oracle", True)
    choose(town)
    assert serving(town).experiment == WORSE
    with pytest.raises(NextstopError, match="it is an oracle"):
        promote(town.workspace, "town", BEST)


@pytest.mark.slow
def test_seeds_count_by_their_mean_and_the_lowest_serves(town):
    town.configure(champion={"among": "tiny@epochs=1"})
    for seed in (2, 1):
        town.build("tiny@epochs=1", seed=seed)
    choose(town)
    values = town.query("SELECT valid_ndcg FROM epochs")["valid_ndcg"]
    assert values.n_unique() == 2
    assert (serving(town).seed, serving(town).valid) == (1, pytest.approx(values.mean()))


def test_a_clearly_worse_challenger_is_refused_and_dagster_shows_it(town, instance, monkeypatch):
    monkeypatch.setattr("nextstop.assets.report.page.render", lambda *_: "")
    first = choose(town)["champion"]
    town.configure(experiments=[WORSE])
    grow(town, 1, WORSE)
    summary = run(town.workspace)
    (warning,) = (each for each in summary.reports["town"].warnings if "stays the champion" in each)
    assert summary.failures == [] and summary.reports["town"].champion == first
    assert "clearly worse" in warning and f"nextstop promote town {WORSE} --no-pin" in warning
    sql = "SELECT value, n FROM metrics WHERE (part, slice, metric, k) = ('valid','all','ndcg',10)"
    value, events = town.query(sql).row(0)
    assert f"the {events} newest" in warning and f"NDCG@10 {value:.4f} against" in warning
    logged = instance.all_logs(
        instance.get_runs()[0].run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION
    )
    checks = [entry.dagster_event.event_specific_data for entry in logged]
    assert [each.check_name for each in checks if not each.passed] == ["safe_to_promote"]
    assert run(town.workspace).done == [] and actions(town) == ["promoted", "refused"]

    town.configure(champion={"events": 5})  # too few to be sure by
    assert choose(town)["champion"].startswith(WORSE)


def test_the_check_ranks_only_the_newest_events_that_neither_has_trained_on(town):
    choose(town)
    before = SPLITS.require(town.task()).table("splits").filter(part="train")
    town.configure(split={"ratios": [7, 2, 1]})
    town.build()
    splits, key = SPLITS.require(town.task()), ["user_id", "timestamp", "item_id"]
    valid = splits.table("splits").filter(part="valid")
    unseen = valid.join(before, key, "anti")
    assert 20 < len(unseen) < len(valid)
    for most in (20, len(valid)):
        chosen = guards._newest_unlearnt(splits, [serving(town).files()], most).filter(part="valid")
        assert sorted(chosen["timestamp"]) == sorted(unseen["timestamp"])[-most:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tables", "experiment"),
    [
        ({"repeats": False}, "item-knn"),
        ({"split": {"method": "random"}}, "item-knn"),
        ({"split": {"method": "cold-items"}}, "content-knn"),
        ({"domains": {"by": "category", "target": ["Café", "Restaurant", "Bar"]}}, BEST),
    ],
)
def test_the_check_scores_a_champion_on_every_kind_of_data_with_new_items(town, tables, experiment):
    town.configure(**tables)
    town.build(experiment)
    choose(town)
    present, new = serving(town), town.events.gather_every(15).with_columns(place_id=pl.lit("a"))
    pl.concat([town.events, new]).write_csv(town.file)
    town.build(experiment)
    task = town.task(experiment)
    events = guards._newest_unlearnt(SPLITS.require(task), [present.files()], 1000)
    theirs, ours = (
        guards._gains(each, events, task)
        for each in (present.validated(), TRAINED_MODEL.require(task))
    )
    assert 0 < theirs["targets"].sum() <= ours["targets"].sum() and theirs["gain"].sum() > 0
    assert "could not be compared" not in str(choose(town)["notice"])


def test_under_refit_the_refitted_model_serves_and_the_validated_one_is_judged(town):
    town.configure(refit=True)
    assert "not been refitted" in choose(town)["notice"] and serving(town) is None
    town.build(BEST)
    choose(town)
    task, weights = town.task(BEST), "model/weights.safetensors"
    refitted, trained = (stage.require(task).folder for stage in (RECOMMENDATIONS, TRAINED_MODEL))
    served, judged = serving(town).folder, serving(town).validated().folder
    assert (served / weights).read_bytes() == (refitted / weights).read_bytes()
    assert (judged / weights).read_bytes() == (trained / weights).read_bytes()
    assert (served / weights).read_bytes() != (judged / weights).read_bytes()


def renamed(column):
    return lambda events: events.with_columns(pl.col(column) + "x")


@pytest.mark.parametrize(
    ("change", "words", "limit"),
    [
        (lambda events: events.gather_every(2), "has shrunk", "max_shrink"),
        pytest.param(
            renamed("user_id"), "100% of the champion's", "max_shift", marks=pytest.mark.slow
        ),
        (renamed("place_id"), "100% of the events", "max_shift"),
    ],
)
def test_data_that_has_shrunk_or_shifted_keeps_the_champion(town, change, words, limit):
    first = choose(town)["champion"]
    change(town.events).write_csv(town.file)
    town.build(BEST)
    facts = choose(town)
    assert facts["champion"] == first and words in facts["safe_to_promote"]
    assert f"champion.{limit}" in facts["notice"]
    town.configure(champion={limit: 1})
    assert choose(town)["champion"] != first


def test_the_share_that_has_moved_by_hand():
    def table(**events):
        return pl.DataFrame({"item_id": list(events), "events": events.values()}).with_columns(
            domain=pl.lit(None, pl.String)
        )

    assert guards.moved_share(table(a=2, b=1, c=1), table(a=20, b=10, c=10)) == 0
    assert guards.moved_share(table(a=2, b=1, c=1), table(a=1, b=1, d=2)) == 0.5


def test_the_keys_of_events_never_change():
    """Champions keep them on disk."""
    events = pl.DataFrame(
        {"user_id": ["a", "a", "b"], "domain": None, "item_id": ["b", "b", "a"], "timestamp": 5},
        schema_overrides={"domain": pl.String},
    ).cast({"timestamp": pl.Datetime("us", "UTC")})
    assert event_keys(events).to_list() == [
        7786832442323568474,
        14832861699398959182,
        14037277964578629012,
    ]


def test_three_are_kept_and_a_rollback_lasts_until_unpin(town, nextstop):
    names = [promote(town.workspace, "town", WORSE, pin=False).name, choose(town)["champion"]]
    grow(town, 1, BEST, WORSE)
    names += [promote(town.workspace, "town", WORSE, pin=False).name, choose(town)["champion"]]
    clean(town.workspace)
    kept = town.query("SELECT name FROM champions WHERE kept ORDER BY number")["name"].to_list()
    assert len(set(names)) == 4 and kept == names[1:]
    assert len(list((town.workspace.root / "champions/town").glob("*/export"))) == 3

    assert nextstop("rollback", "town").out.startswith(f"{names[2]} is the champion")
    facts = choose(town)
    assert facts["champion"] == names[2] and "nextstop unpin town" in facts["notice"]
    assert rollback(town.workspace, "town").name == names[1]
    assert len(recommend(town.workspace, "town", k=1).lists) == 12
    assert "No undamaged champion" in nextstop("rollback", "town").err
    assert promote(town.workspace, "town", names[2]).name == names[2]
    assert nextstop("unpin", "town").code == 0 and choose(town)["champion"] == names[3]
    assert actions(town)[4:] == ["rolled back", "rolled back", "pinned", "unpinned", "promoted"]
    assert town.query("SELECT number, name FROM champions WHERE serving").rows() == [(9, names[3])]


def test_promote_pins_unless_told_not_to_and_names_what_it_cannot_take(town, nextstop):
    for command in ("rollback", "unpin"):
        assert "has no champion yet" in nextstop(command, "town").err
        assert "town" in nextstop(command, "twon").err
    assert nextstop("promote", "town", WORSE).code == 0
    assert choose(town)["pinned"] and serving(town).experiment == WORSE
    assert nextstop("promote", "town", WORSE, "--no-pin").code == 0
    assert not choose(town)["pinned"] and serving(town).experiment == BEST
    assert WORSE in nextstop("promote", "town", "populr").err
    next(TRAINED_MODEL.require(town.task(WORSE)).folder.rglob("weights.*")).write_bytes(b"")
    assert "stale, damaged or unfinished" in nextstop("promote", "town", WORSE).err
    assert serving(town).experiment == BEST


def test_a_damaged_champion_is_copied_again_or_gives_way(town):
    def damage():
        (serving(town).folder / "model/weights.safetensors").write_bytes(b"")
        assert not CHAMPION.fresh(town.task())

    first = choose(town)["champion"]
    damage()
    assert f"The champion {first} is damaged" in _damaged_champions(town.dataset)[0]
    assert choose(town)["champion"] == first and serving(town).is_whole()
    promote(town.workspace, "town", WORSE)
    grow(town, 1)
    damage()
    assert choose(town)["champion"] == first
    assert actions(town) == ["promoted", "pinned", "dropped", "rolled back"]

    folder = town.workspace.root / "champions/town"
    (folder / "history.json").write_text("{")
    assert serving(town).name == first
    (folder / "history-copy.json").write_text("")
    with pytest.raises(NextstopError, match=r"history\.json is missing or damaged"):
        serving(town)
    assert choose(town)["champion"] is serving(town) is None


def test_a_crash_at_any_rename_leaves_a_whole_champion(town, monkeypatch):
    class CrashError(BaseException):
        pass

    def crashing(path, target):
        if not (renames.pop() if renames else False):
            raise CrashError
        return rename(path, target)

    first, rename = choose(town)["champion"], type(town.file).replace
    seen = []
    for allowed in range(20):
        renames = [True] * allowed
        with monkeypatch.context() as patch:
            patch.setattr(type(town.file), "replace", crashing)
            patch.setattr(
                shutil, "rmtree", lambda *_, **__: None
            )  # a killed process tidies nothing
            try:
                promote(town.workspace, "town", WORSE)
                break
            except CrashError:
                pass
        assert serving(town).is_whole()
        seen.append(serving(town).name)
    assert seen[0] == first and serving(town).experiment == WORSE and len(seen) >= 4
    unpin(town.workspace, "town")
    assert len(list((town.workspace.root / "champions/town").glob("*/"))) == 2


def test_promotions_at_the_same_time_take_turns(town):
    def promote_in_turn(number):
        return promote(town.workspace, "town", (BEST, WORSE)[number % 2], pin=number < 2)

    with ThreadPoolExecutor(4) as pool:
        assert all(each.is_whole() for each in pool.map(promote_in_turn, range(4)))
    assert sorted(actions(town)) == ["pinned", "pinned", "promoted", "promoted"]


FLIP = f"""
import sys
from nextstop.assets import Workspace, promote
from nextstop.pipelines.cli import app
for words in (["promote", "town", "{BEST}"], ["promote", "town", "{WORSE}"], ["unpin", "town"]):
    app(words, standalone_mode=False)
print("heavy:", *{{"dagster", "matplotlib"}} & set(sys.modules), flush=True)
while True:
    for name in ("{BEST}", "{WORSE}"):
        promote(Workspace.open(), "town", name)
"""


@pytest.mark.slow
def test_two_processes_that_are_killed_while_they_promote_leave_a_whole_champion(town):
    command = [sys.executable, "-P", "-c", FLIP]
    for _ in range(3):
        flips = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
        try:
            for flip in flips:
                assert next(line for line in flip.stdout if "heavy" in line) == "heavy:\n"
            seen = set()
            for _ in range(3000):
                present = serving(town)
                assert present.is_whole()
                seen.add(present.experiment)
            assert seen == {BEST, WORSE} and [flip.poll() for flip in flips] == [None, None]
        finally:
            for flip in flips:
                flip.kill()
                flip.communicate()
        numbers = town.query("SELECT number FROM champions ORDER BY 1")["number"]
        assert serving(town).is_whole() and (numbers.diff().drop_nulls() == 1).all()
