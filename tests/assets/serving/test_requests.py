"""What a request can say: its time, its place, its filters and its history."""

import subprocess
import sys
from datetime import timedelta
from math import asin, cos, radians, sin, sqrt

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from served import NOW, ODD_ITEM, TINY, USER, copy_of_town, event

from nextstop.assets import Recommender, export, load_recommender, recommend
from nextstop.assets.live import open_log
from nextstop.assets.serving import items, supplied
from nextstop.models import NextstopError, SettingError

HERE = 0.01, -30.01


@pytest.fixture
def town(tmp_path):
    return copy_of_town(tmp_path)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return copy_of_town(tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="module", params=[NOW, TINY])
def model(shared, request):
    return load_recommender(shared.workspace, "town", request.param)


def km(a, b):
    (north, east), (other_north, other_east) = map(radians, a), map(radians, b)
    across = cos(north) * cos(other_north) * sin((east - other_east) / 2) ** 2
    return 2 * 6371 * asin(sqrt(sin((north - other_north) / 2) ** 2 + across))


def mid_rank(rows, item):
    scores = {row["item_id"]: float(row["score"]) for row in rows}
    own = scores.pop(item)
    return 1 + sum((score > own) + (score == own) / 2 for score in scores.values())


@pytest.mark.parametrize("experiment", [NOW, "habit-now@epochs=1@min_steps=2", TINY])
def test_at_a_held_out_events_time_the_list_ranks_it_as_the_evaluator_did(
    town, nextstop, experiment
):
    town.build(experiment)
    held_out = town.query(
        "SELECT user_id, item_id, timestamp, rank FROM ranks JOIN splits "
        f"USING (user_id, position, item_id) WHERE experiment = '{experiment}'"
    ).rows()
    model = load_recommender(town.workspace, "town", experiment)
    assert len(held_out) > 40 and len({rank for *_, rank in held_out}) > 5
    for user, item, time, rank in held_out:
        assert mid_rank(model.recommend(user, at=time, k=99).lists.to_dicts(), item) == rank
    typed = f"{time:%d %B %Y %I:%M:%S %p}"
    ran = nextstop(
        "recommend", "town", experiment, "--user", user, "--at", typed, "-k", 99, "--csv"
    )
    assert mid_rank(ran.rows, item) == rank
    assert ("not told the time" in ran.err) == (experiment == TINY)


def test_nothing_later_than_the_request_is_read(shared, model):
    theirs = shared.events.filter(user_id=USER)
    at = theirs["utc_time"][20]
    expected = model.recommend(USER, at=at, history=theirs[:20], explain=True).lists
    assert_frame_equal(model.recommend(USER, at=at, explain=True).lists, expected)
    assert not model.recommend(USER, at=at, history=theirs[:21], explain=True).lists.equals(
        expected
    )
    assert model.recommend(USER, at="2001-01-01").lists["fallback"].all()
    assert not model.recommend(USER, at="now").lists["fallback"].any()


@pytest.mark.parametrize("many_matches", [2, 1000])
def test_filters_apply_before_the_top_k(model, monkeypatch, many_matches):
    monkeypatch.setattr(items, "_MANY_MATCHES", many_matches)
    whole = model.recommend(USER, near=HERE, k=99).lists.to_dicts()
    assert [row["distance_km"] for row in whole] == pytest.approx(
        [km(HERE, (row["latitude"], row["longitude"])) for row in whole]
    )
    first, odd = whole[0]["item_id"], [row["item_id"] for row in whole[1::2]]
    filters = {
        "within_km": (5, lambda row: row["distance_km"] <= 5),
        "category": (
            ["CAFE\u0301", "rest*"],
            lambda row: row["category"] in ("Café", "Restaurant"),
        ),
        "candidates": (odd, lambda row: row["item_id"] in odd),
        "exclude": (first, lambda row: row["item_id"] != first),
    }
    for names in [*([name] for name in filters), list(filters)]:
        kept = [row["item_id"] for row in whole if all(filters[name][1](row) for name in names)]
        found = model.recommend(USER, near=HERE, k=5, **{name: filters[name][0] for name in names})
        assert found.lists["item_id"].to_list() == kept[:5] != [row["item_id"] for row in whole[:5]]
        assert kept


def test_a_radius_without_a_position_lies_around_each_users_last_place(shared, model):
    served = model.recommend([USER, "sim-user-004", "stranger"], within_km=3, k=99)
    everything = model.recommend(USER, k=99).lists.select("item_id", "latitude", "longitude").rows()
    for user in (USER, "sim-user-004"):
        last = shared.events.filter(user_id=user).select("latitude", "longitude").row(-1)
        close = {item for item, *place in everything if km(last, place) <= 3}
        assert set(served.lists.filter(user_id=user)["item_id"]) == close
    assert "stranger" not in served.lists["user_id"] and "Give near" in served.warnings[0]


def test_a_stranger_gets_what_is_popular_nearby(model):
    far = model.recommend("stranger", k=99).lists.row(9, named=True)
    served = model.recommend(
        "stranger", near=f"{far['latitude']}, {far['longitude']}", explain=True
    )
    assert served.lists["item_id"][0] == far["item_id"] and "away" in served.lists["reason"][1]


def test_a_history_is_the_same_as_a_file_a_frame_or_dicts_and_can_be_appended(
    shared, model, tmp_path
):
    theirs = shared.events.filter(user_id=USER)
    later = theirs[:7].with_columns(pl.col("utc_time") + timedelta(days=30, hours=3))
    later.write_csv(tmp_path / "later.csv")
    dicts = later.select(item_id="place_id", timestamp="utc_time").reverse().to_dicts()

    def lists(**options):
        return model.recommend(USER, at="2024-03-01 12:00", **options).lists

    alone, both = lists(history=later), lists(history=pl.concat([theirs, later]))
    assert not alone.equals(both) and not both.equals(lists())
    for history in (tmp_path / "later.csv", later, dicts):
        assert_frame_equal(lists(history=history), alone)
        assert_frame_equal(lists(history=history, append=True), both)
    assert_frame_equal(lists(history=theirs[-5:], append=True), lists())


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_a_small_frame_is_read_as_a_file_would_be(town, zone, monkeypatch):
    town.configure(time={"zone": zone})
    model, theirs = load_recommender(town.workspace, "town"), town.events[:60]
    there = pl.col("utc_time").dt.convert_time_zone("America/Lima")
    frames = [theirs.with_columns(t) for t in (there, there.dt.to_string("%FT%T%:z"))]
    frames.append(theirs.with_columns(pl.col("user_id").rank("dense")))
    with monkeypatch.context() as patch:
        patch.setattr(supplied, "read_history", None)
        quick = [model.recommend(history=frame, at="2024-02-01 09:00") for frame in frames]
    monkeypatch.setattr(supplied, "_FEW_ROWS", 0)
    for frame, served in zip(frames, quick, strict=True):
        assert_frame_equal(
            served.lists, model.recommend(history=frame, at="2024-02-01 09:00").lists
        )


def test_live_events_count_in_python_in_the_shell_and_in_an_export(town, nextstop, tmp_path):
    model = load_recommender(town.workspace, "town")
    assert model.recommend("new").lists["fallback"].all()
    assert not (town.workspace.root / "live").exists()
    for minute in (1, 2):
        open_log(town.workspace.root, "town").append([event("new", "sim-place-001", minute)])
        best = model.recommend("new", k=1).lists
        assert (best["item_id"].item(), int(best["score"].item())) == ("sim-place-001", minute)
    assert nextstop("recommend", "town", "--user", "new", "-k", 1, "--csv").out == best.write_csv()
    assert "new" in recommend(town.workspace, "town").lists["user_id"]
    export(town.workspace, "town", NOW, tmp_path / "out")
    assert Recommender.load(tmp_path / "out").recommend("new", k=1).lists.equals(best)


def test_every_column_of_the_places_comes_back_from_exports_too(town, tmp_path):
    (places := town.workspace.root / "places.csv").write_text(
        "Place_ID;latitude;longitude;Name;Price;Zip;Score;Seats;*\n"
        f"{ODD_ITEM};0;-30;=Joe's;2.5;01234;A;40;x\nsim-place-001;0;-30;7;3;10001;B;;y\n"
    )
    export(town.workspace, "town", NOW, tmp_path / "out", events=False)
    served = recommend(town.workspace, "town", users="new", k=2)
    own = {"name": "=Joe's", "price": 2.5, "zip": "01234", "item_score": "A", "seats": 40, "*": "x"}
    assert served.lists.columns[5:] == ["latitude", "longitude", "category", *own]
    assert served.lists.row(0, named=True).items() >= own.items()
    assert served.lists["name"][1] is None
    places.unlink()
    copied = Recommender.load(tmp_path / "out").recommend("new", history=[], k=2)
    assert_frame_equal(copied.lists, served.lists)
    kept = recommend(town.workspace, "town", users="new", k=1)
    assert kept.lists["name"].item() == f"The {ODD_ITEM}" and "places.csv" in kept.warnings[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.txt", f"{ODD_ITEM}\nsim-place-001\n".encode()),
        ("ids.csv", f'item_id\r\n"{ODD_ITEM}"\r\n\r\n sim-place-001'.encode("utf-8-sig")),
        ("ids.csv", f"name;Place_ID\na, b;{ODD_ITEM}\nc;sim-place-001".encode("utf-16")),
        ("ids.jsonl", f'{{"id": "{ODD_ITEM}"}}\n{{"id": "sim-place-001"}}'.encode()),
    ],
)
def test_candidates_come_in_a_file_as_people_save_it(shared, nextstop, tmp_path, name, content):
    (file := tmp_path / name).write_bytes(content)
    home = "--home", shared.workspace.root
    ran = nextstop("recommend", "town", "--user", USER, "--candidates", file, "--csv", *home)
    assert ({row["item_id"] for row in ran.rows}, ran.err) == ({ODD_ITEM, "sim-place-001"}, "")


def test_a_terminal_gets_the_reasons_below_the_list_and_whole_ids(shared, nextstop, monkeypatch):
    asked = "recommend", "town", "--user", USER, "--explain", "--home", shared.workspace.root
    assert {"item_id", "reason"} < set(nextstop(*asked).out.splitlines()[0].split())
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "140")
    items, reasons = nextstop(*asked).out.split("\n\n")
    first = nextstop(*asked, "--csv").rows[0]
    assert first["item_id"] in items and "reason" not in items and first["reason"] in reasons


def test_the_shell_takes_every_option_and_finds_similar_items(shared, nextstop):
    home = "--home", shared.workspace.root, "--csv"
    flags = "--near", "-0.01,-30", "--within-km", 9, "--category", "bar", "--category", "gym"
    ran = nextstop(
        "recommend", "town", "--user", USER, *flags, "--exclude", "?", "--explain", *home
    )
    options = {"near": (-0.01, -30), "within_km": 9, "category": ["Bar", "Gym"], "explain": True}
    assert (
        ran.out == recommend(shared.workspace, "town", NOW, users=USER, **options).lists.write_csv()
    )
    assert ran.rows[0]["reason"] and "does not know 1 item(s) to exclude" in ran.err
    rows = nextstop("similar", "town", ODD_ITEM, "-e", TINY, "-k", 3, *home).rows
    assert [row["rank"] for row in rows] == ["1", "2", "3"] and rows[0]["name"].startswith(
        "The sim"
    )
    assert "does not know the item 'nowhere'" in nextstop("similar", "town", "nowhere", *home).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"near": (-30, 200)}, "a latitude from -90 to 90, and then"),
        ({"within_km": -1}, "above 0"),
        ({"category": "Cafe"}, "Did you mean 'café'"),
        ({"at": "whenever"}, "such as|like 2012"),
        ({"append": True}, "give one"),
        ({"history": [{"item_id": ODD_ITEM, "timestamp": 0}]}, "user_id"),
        ({"history": [{"user_id": 1, "item_id": ODD_ITEM}]}, "timestamp is missing"),
    ],
)
def test_a_mistake_says_what_is_expected(model, options, message):
    with pytest.raises(SettingError, match=message):
        model.recommend(**options)


def test_what_a_dataset_lacks_cannot_be_asked_for(town):
    columns = {"user": "user_id", "item": "place_id"}
    path = town.workspace.dataset_path("town")
    path.write_text(path.read_text().replace('places = "places.csv"', ""))
    town.configure(columns=columns, row_order=True, repeats=True)
    town.build("most-visited")
    with pytest.raises(NextstopError, match="was trained with times"):
        recommend(town.workspace, "town", users=USER)
    model = load_recommender(town.workspace, "town", "most-visited")
    for name, value in {"at": "now", "near": HERE, "within_km": 1, "category": "Bar"}.items():
        with pytest.raises(SettingError, match="This dataset"):
            model.recommend(USER, **{name: value})
    first = town.events.filter(user_id=USER)[:1]
    for history in (first, [{"item_id": first["place_id"].item()}]):
        asked = {"users": USER, "candidates": first["place_id"]}
        more = model.recommend(**asked, history=history, append=True).lists["score"].item()
        assert more == pytest.approx(model.recommend(**asked).lists["score"].item() + 1)


def test_recommending_imports_neither_dagster_nor_matplotlib(shared):
    code = (
        "import atexit, sys; from nextstop.pipelines.cli import main\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    words = ["recommend", "town", "--user", USER, "--home", shared.workspace.root]
    ran = subprocess.run([sys.executable, "-P", "-c", code, *words], capture_output=True, text=True)
    assert ran.returncode == 0 and "The sim-place" in ran.stdout
    unwanted = {"dagster", "matplotlib", "fastapi", "sqlalchemy", "sklearn", "torch._dynamo"}
    assert "torch" in ran.stderr.split() and not unwanted & set(ran.stderr.split())
