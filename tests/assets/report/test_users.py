"""What the report shows of users: examples, accuracy in groups, and nothing if it is private."""

import html
import re
from math import log2

import polars as pl
import pytest

from nextstop.assets import add_dataset, promote
from nextstop.assets.forgetting import erase_stored
from nextstop.assets.report import REPORT, set_private
from nextstop.assets.report.breakdowns import breakdowns
from nextstop.assets.report.entries import entries
from nextstop.assets.report.user_map import user_map
from nextstop.assets.settings import read_toml
from nextstop.assets.stages import SPLITS, standings
from nextstop.models.evaluation import criterion
from nextstop.pipelines import run

pytestmark = pytest.mark.usefixtures("without_charts")

ODD = "<i>'zq' $1\nשלום" + "x" * 200
# A hundredth of a degree on the equator is 1.11 km.
EAST = {"home": 0.0, "cafe": 0.01, "port": 0.1}
HISTORIES = {
    "ann": ["home"] * 6 + ["cafe"] * 2 + ["home", "home"],
    ODD: ["home"] * 6 + ["port"] + ["home"] * 4 + ["cafe"],
    "cyd": ["cafe"] * 5 + ["home"] * 8 + ["port"],
}


@pytest.fixture
def three(town):
    """Each user's last event is tested. By popularity, home comes first and the port last."""
    rows = [
        (user, place, 0.0, EAST[place], "Bar" * (place != "port"), f"2024-03-01T{hour:02}:00:00Z")
        for user, places in HISTORIES.items()
        for hour, place in enumerate(places)
    ]
    columns = ["user_id", "place_id", "latitude", "longitude", "category", "utc_time"]
    pl.DataFrame(rows, columns, orient="row").write_csv(town.file)
    town.configure(
        filter={"core": 0, "min_length": 0},
        split={"method": "leave-one-out"},
        time={"zone": "Asia/Tokyo"},
        experiments=["popular"],
    )
    return town


def found_in(town):
    settings = town.dataset.settings
    measure = criterion(settings.allows_repeats, settings.held_out)
    (entry,) = entries(standings(town.dataset), measure)
    return entry, breakdowns(SPLITS.require(town.task()), [entry], measure)


def words(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", page)).split())


def test_accuracy_is_grouped_by_length_local_hour_and_distance(three, monkeypatch):
    three.build("popular")
    _, groups = found_in(three)
    monkeypatch.setattr("nextstop.assets.sources.batches.BATCH_ROWS", 10)
    assert found_in(three)[1] == groups
    assert {each.kind: each.labels for each in groups} == {
        "length": ["9", "11", "13"],
        "hour": ["18", "20", "22"],
        "distance": ["0", "0.5–2", "5–20"],
    }
    for each in groups:
        assert each.counts == [1, 1, 1]
        assert each.values["popular"] == pytest.approx([1, 1 / log2(3), 1 / 2])


@pytest.mark.parametrize(
    ("tables", "kinds"),
    [
        ({"repeats": False}, ["length", "hour", "distance"]),
        ({"columns": {"user": "user_id", "item": "place_id"}, "row_order": True}, ["length"]),
        ({"split": {"method": "cold-users"}}, ["length"]),
    ],
)
def test_the_groups_add_up_to_the_whole_on_other_kinds_of_data(town, tables, kinds):
    town.configure(**tables)
    town.build("popular")
    entry, groups = found_in(town)
    cold = entry.headline == "mixed"
    whole = entry.mean("recall", 100) if cold else entry.mean()
    assert [each.kind for each in groups] == kinds
    for each in groups:
        total = sum(n * value for n, value in zip(each.counts, each.values["popular"], strict=True))
        assert total == pytest.approx(whole * entry.events(entry.headline))
    page = town.report()[1]
    assert page.count("<article") == 3 and ('class="map"' in page) == ("columns" not in tables)


def test_examples_have_names_that_stay_text_and_forgetting_removes_them(three, tmp_path):
    (names := tmp_path / "names.csv").write_text("place_id,name\nhome,<b>Zuhause</b>\ncafe,\n")
    three.configure(content={"items": str(names)})
    three.build("popular")
    page = three.report()[1]
    ann = words(page.split("<article")[1])
    assert "User ann A short history: 10 events at 2 items. Their test NDCG@10 is 1.00" in ann
    assert "newest first <b>Zuhause</b> Bar Fri 1 Mar 2024, 18h" in ann
    assert (
        "Recommended 1 <b>Zuhause</b> Bar 8× before 0.0 km 2 Bar cafe 2× before 1.1 km "
        "3 port new 11.1 km"
    ) in ann
    assert "<b>Zuhause" not in page and "<i>'zq" not in page and "zq" in page
    erase_stored(three.workspace, "town", ODD)
    assert not list(three.workspace.root.rglob("*.html"))


def test_the_champions_history_is_shown_and_older_weights_get_no_figures(three):
    three.build("popular")
    three.report()
    pinned = promote(three.workspace, "town", "popular")
    assert not REPORT.fresh(three.task())
    result, page = three.report()
    assert result.facts["opening"][0].startswith("Use popular, the champion")
    assert re.search(rf"{pinned.name} serving pinned .* by hand\. .* promoted", words(page))
    three.append("ann,home,0.0,0.0,Bar,2024-03-02T00:00:00Z")
    three.build("popular")
    result, page = three.report()
    assert f"still go to the pinned champion {pinned.name}" in result.facts["opening"][0]
    assert "figures on this page are not its own" in page


def test_a_map_crosses_the_date_line_and_leaves_out_a_far_place():
    east = [179.99, -179.99, 179.995, -179.995, 180.0, 100.0, None]
    places = pl.DataFrame({"latitude": 0.0, "longitude": east, "events": 1, "visits": 1})
    drawn = user_map(places, places.head(1), places.with_row_index("rank", 1), places, ordered=True)
    assert [each["x"] for each in drawn["markers"]] == [26, 294, 93, 227, 160]
    assert drawn["missing"] == [6, 7] and drawn["last"] == [(26, 160)]
    assert drawn["scale"] == {"km": 0.5, "width": pytest.approx(268 * 0.5 / 2.224, abs=0.1)}


def test_a_private_report_names_nobody_and_stays_private(town, nextstop, without_dagster):
    town.append("sim-user-003,a,line,with,far,too,many,cells")
    rules = {"min_length": 10, "core": 2, "ignore_users": ["sim-user-001"]}
    town.configure(bad_rows="reject", filter=rules, experiments=["popular"])
    path, published = town.dataset.path, town.workspace.report_path("town")
    path.write_text(before := "# mine\n" + path.read_text())
    town.build("popular")
    page = town.report()[1]
    assert "<article" in page and "sim-user-001" in page and "sim-user-003,a" in page

    ran = nextstop("run", "town", "--private")
    assert ran.code == 0 and "private from now on" in ran.err and town.stale() == []
    assert path.read_text() == "private = true\n" + before
    page = published.read_text("utf-8")
    assert "sim-user" not in page and "1 bad row(s)" in page and "Where it does well" in page
    for private in (None, True):
        summary = run(town.workspace, private=private)
        assert summary.done == summary.warnings == [] and published.read_text("utf-8") == page

    set_private(town.dataset, False)
    assert path.read_text() == before and "<article" in town.report()[1]
    set_private(town.dataset, True)
    assert not published.exists()


def test_adding_a_dataset_again_keeps_it_private(town):
    add_dataset(town.workspace, "town", town.file, replace=True)
    set_private(town.dataset, True)
    for replace in (False, True):
        assert add_dataset(town.workspace, "town", town.file, replace=replace).settings.private
    town.dataset.path.write_text(town.dataset.path.read_text().replace("private", '"private"'))
    assert "private" not in read_toml(set_private(town.dataset, False).path)
