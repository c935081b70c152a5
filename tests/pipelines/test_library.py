"""A log without times, with content, from its files to the report and to lists for arrivals."""

import polars as pl
import pytest

from nextstop.assets.adding.demo.library import simulate_library
from nextstop.models.training.pack import run_pack

pytestmark = pytest.mark.usefixtures("without_dagster")

LIBRARY = simulate_library(readers=30, articles=80)
NET = "dropoutnet@width=8@hidden=8@epochs=2@min_steps=2@teacher=narrow"
READER = "--user=sim-reader-003"


@pytest.fixture
def library(nextstop, workspace, tmp_path):
    def add(method, *experiments):
        for name, table in LIBRARY.items():
            table.write_csv(tmp_path / f"{name}.csv")
        (workspace.root / "experiments/narrow.toml").write_text('[model]\nname = "wmf"\nwidth = 8')
        settings = [f"content.{side}={tmp_path / side}.csv" for side in ("items", "users")]
        settings += ["filter.core=0", f"split.method={method}", "content.width=16"]
        added = nextstop("add", "lib", tmp_path / "events.csv", *(f"--set={s}" for s in settings))
        assert "content.items describes 80" in added.out
        ran = nextstop("run", "lib", *(f"-e{name}" for name in ("popular", *experiments)))
        assert ran.code == 0, ran.err
        return ran

    return add


def test_a_cold_study_is_reported_by_slice(library, nextstop, workspace, tmp_path):
    library("cold-users")
    arms = f'reference = "a"\n[arms]\na = "popular"\nb = "{NET}"'
    (workspace.root / "studies/mine.toml").write_text(arms)
    ran = nextstop("run", "lib", "--study=mine")
    assert "mine, slice cold" in ran.out and "as the mean of warm and cold" in ran.out
    sql = f"SELECT DISTINCT slice FROM metrics WHERE k = 50 AND experiment = '{NET}' ORDER BY 1"
    slices = [row["slice"] for row in nextstop("query", sql, "--csv").rows]
    assert slices == ["cold", *(f"first:{n}" for n in range(6)), "mixed", "warm"]
    page = workspace.report_path("lib").read_text(encoding="utf-8")
    sql = "FROM metrics WHERE (part, slice, metric, k) = ('test', 'cold', 'ndcg', 50)"
    assert all(f"{float(r['value']):.4f}" in page for r in nextstop("query", sql, "--csv").rows)
    assert "first events arrive" in page and str(tmp_path) not in page


def test_recall_in_the_views_is_a_mean_over_users(library, nextstop):
    library("random")
    users = "SELECT avg((rank <= 20)::INT) AS recall FROM ranks GROUP BY user_id"
    sql = (
        f"SELECT value, (SELECT avg(recall) FROM ({users})) AS plain FROM metrics "
        "WHERE (part, slice, metric, k) = ('test', 'unseen', 'recall', 20)"
    )
    (row,) = nextstop("query", sql, "--csv").rows
    assert 0 < float(row["value"]) == pytest.approx(float(row["plain"]))


def test_arrivals_are_ranked_without_retraining(library, nextstop, tmp_path):
    assert "only 8 cold items" in library("cold-items", NET).err

    def lists(*options, experiment=NET):
        return nextstop("recommend", "lib", experiment, "--csv", "-k200", *options)

    def scores(*options):
        return {row["item_id"]: float(row["score"]) for row in lists(*options).rows}

    sql = f"FROM recommendations WHERE experiment = '{NET}' AND user_id = 'sim-reader-003'"
    stored = [row["item_id"] for row in nextstop("query", sql, "--csv").rows]
    before = scores(READER)
    assert list(before)[:10] == stored

    cold = "SELECT item_id FROM splits GROUP BY 1 HAVING bool_and(part != 'train') ORDER BY 1"
    twin = next(
        r["item_id"] for r in nextstop("query", cold, "--csv").rows if r["item_id"] in before
    )
    new = LIBRARY["items"].filter(article_id=twin).with_columns(article_id=pl.lit("<new>"))
    new.write_csv(items := tmp_path / "new.csv")
    after = scores(READER, "--new-items", items)
    assert after == pytest.approx(before | {"<new>": before[twin]}, rel=1e-3, abs=1e-8)
    assert list(scores(READER, "--new-items", items, "--among-new")) == ["<new>"]

    (users := tmp_path / "people.csv").write_text("User ID;Department\nann;optics\nbob;\n")
    fallbacks = {row["user_id"]: row["fallback"] for row in lists("--new-users", users).rows}
    assert fallbacks == {"ann": "false", "bob": "true"}
    events = f"user_id,article_id\nann,{stored[0]}\nsim-reader-001,<new>\n"
    (history := tmp_path / "first.csv").write_text(events)
    ann = ["--user=ann", "--new-users", users, "--new-items", items]
    blank, started = scores(*ann), scores(*ann, "--history", history)
    assert stored[0] not in started and started[twin] != blank[twin]
    assert started["<new>"] != pytest.approx(started[twin], rel=1e-2)

    assert "reads no content" in lists("--new-items", items, experiment="popular").err
    assert "no new items" in lists("--among-new").err
    new.drop("year").write_csv(items)
    assert "has no column 'year'" in lists("--new-items", items).err


def test_a_student_and_its_teacher_travel_in_a_pack(library, nextstop, tmp_path):
    library("cold-items")
    assert "2 job(s)" in nextstop("pack", tmp_path / "pack", "lib", "-e", NET).out
    assert run_pack(tmp_path / "pack", device="cpu", weights=False) == (0, 0)
    unpacked = nextstop("unpack", tmp_path / "pack")
    assert unpacked.code == 0 and NET in unpacked.out, unpacked.err


def test_a_graph_study_shows_its_gates_and_the_popularity_groups(library, nextstop, workspace):
    small = "cgi@width=8@epochs=2@false_pairs=0.1"
    library("random", small, "lightgcn+dns@width=8@epochs=1")
    page = workspace.report_path("lib").read_text(encoding="utf-8")
    groups = f"FROM metrics WHERE (experiment, part, metric, k) = ('{small}', 'test', 'recall', 20)"
    rows = nextstop("query", f"{groups} ORDER BY slice", "--csv").rows
    *parts, whole = values = [float(row["value"]) for row in rows]
    assert len(parts) == 5 and sum(parts) == pytest.approx(whole)
    assert all(f"{value:.4f}" in page for value in values) and "What the gates keep" in page
    lists = nextstop("recommend", "lib", small, READER, "--user=nobody", "-k1", "--csv").rows
    assert [row["fallback"] for row in lists] == ["true", "false"]
