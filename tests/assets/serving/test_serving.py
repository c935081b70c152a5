"""`query` and `recommend`."""

import polars as pl
import pytest

VIEWS = {
    "events": "user_id item_id timestamp latitude longitude category order domain behaviours "
    "rating",
    "splits": "user_id item_id timestamp position part domain behaviours",
    "epochs": "experiment seed epoch loss valid_ndcg seconds targets oracle valid_recall track",
    "ranks": "experiment seed user_id position item_id rank is_repeat unseen_rank domain oracle "
    "track",
    "metrics": "experiment seed part slice metric k value n oracle track",
    "recommendations": "experiment user_id rank item_id score domain track",
}


def test_views_have_their_columns_before_and_after_a_run(town, nextstop):
    for built in (False, True):
        for view, columns in VIEWS.items():
            lines = nextstop("query", f"FROM {view}", "--csv").out.splitlines()
            assert lines[0].split(",") == ["dataset", *columns.split()]
            assert (len(lines) > 1) == built
        town.build("tiny")


@pytest.mark.parametrize(
    ("sql", "out"),
    [
        ("SELECT sum(x) AS n FROM range(4) t(x)", "n\n6\n"),
        ("SELECT '=1+1' AS a, '-5' AS b, -5 AS c", "a,b,c\n'=1+1,-5,-5\n"),
        ("SELECT [1, 2] AS a, INTERVAL 1 DAY AS b", 'a,b\n"[1, 2]",1 day\n'),
    ],
)
def test_query_prints_csv(nextstop, sql, out):
    ran = nextstop("query", sql, "--csv")
    assert (ran.code, ran.out) == (0, out)


def test_bad_sql_names_the_views(nextstop):
    ran = nextstop("query", "FROM metricz")
    assert (ran.code, ran.out) == (1, "") and "The views are events" in ran.err


def test_ids_stay_text_in_a_terminal_and_a_workspace_may_have_any_path(town, nextstop, tmp_path):
    town.events.with_columns(pl.col("user_id") + "[red]\x1b[2J").write_csv(town.file)
    town.build("popular")
    home = town.workspace.root.rename(tmp_path / "o'brien [1] a=b")
    ran = nextstop("query", "SELECT min(user_id) FROM recommendations", "--home", home)
    assert "sim-user-000[red]\\x1b[2J" in ran.out


def test_recommend_gives_the_stored_lists_with_the_items_own_columns(town, nextstop):
    town.configure(filter={"core": 0, "min_length": 0})
    town.build("tiny")
    rows = nextstop("recommend", "town", "tiny", "--csv").rows
    assert list(rows[0]) == [
        "user_id",
        "rank",
        "item_id",
        "score",
        "fallback",
        "latitude",
        "longitude",
        "category",
    ]
    stored = town.query("SELECT user_id, rank::TEXT, item_id FROM recommendations").rows()
    assert [(row["user_id"], row["rank"], row["item_id"]) for row in rows] == stored


def test_new_only_lists_are_short_when_candidates_run_out(town, nextstop):
    town.build("most-visited")
    user = "sim-user-003"
    ran = nextstop(
        "recommend", "town", "most-visited", "--user", user, "-k", 999, "--new-only", "--csv"
    )
    unvisited = town.query(
        f"FROM items ANTI JOIN (FROM events WHERE user_id = '{user}') USING (item_id)"
    )
    assert sorted(row["item_id"] for row in ran.rows) == sorted(unvisited["item_id"])


def test_a_history_file_and_a_stranger(town, nextstop, tmp_path):
    town.build("most-visited", "popular")
    rare = town.query("SELECT item_id FROM splits GROUP BY ALL ORDER BY count(*), item_id").item(
        0, 0
    )
    history = tmp_path / "history.csv"
    history.write_text(
        f"user_id,place_id,utc_time\nnew,{rare},2024-05-01\nlost,nowhere,2024-05-01\n"
    )
    ran = nextstop("recommend", "town", "most-visited", "--history", history, "-k", 1, "--csv")
    popular = town.query("SELECT item_id FROM recommendations WHERE experiment = 'popular'").item(
        0, 0
    )
    assert [(row["user_id"], row["item_id"], row["fallback"]) for row in ran.rows] == [
        ("lost", popular, "true"),
        ("new", rare, "false"),
    ]
    assert "'nowhere'" in ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["twon", "popular"], "Did you mean 'town'"),
        (["town", "tiny"], "nextstop run town -e tiny"),
        (["town", "popular", "-k", 0], "at least 1"),
        (["town", "popular", "--history", "missing.csv"], "No file matches"),
    ],
)
def test_mistakes_get_a_remedy_and_no_traceback(town, nextstop, arguments, message):
    town.build("popular")
    ran = nextstop("recommend", *arguments)
    assert (ran.code, ran.out) == (1, "")
    assert message in ran.err and "Traceback" not in ran.err


def test_verbatim_csv_leaves_ids_as_they_are(nextstop):
    assert nextstop("query", "SELECT '-abc' AS id", "--csv").rows == [{"id": "'-abc"}]
    assert nextstop("query", "SELECT '-abc' AS id", "--verbatim").rows == [{"id": "-abc"}]
