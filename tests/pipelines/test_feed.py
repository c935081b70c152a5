"""A log of behaviours, from its file to the report and to lists."""

import pytest

from nextstop.assets.adding.demo.feed import simulate_feed

SMALL = "@width=8@window=12@epochs=2@min_steps=2"
EIDP, ORACLE = f"eidp{SMALL}", "mine"


@pytest.fixture
def feed(without_dagster, nextstop, workspace, tmp_path):
    (events := simulate_feed(users=12, videos=72)).write_csv(file := tmp_path / "feed.csv")
    settings = ["columns.item=video_id", 'behaviours.target=["like", "share"]', "filter.core=0"]
    settings.append("behaviours.merge_minutes=10")
    added = nextstop("add", "feed", file, *(f"--set={each}" for each in settings))
    assert "auxiliary" in added.out
    (workspace.root / "experiments/mine.toml").write_text(
        '[model]\nname = "eidp-oracle"\nwidth = 8\n[training]\nepochs = 2\nmin_steps = 2'
    )
    ran = nextstop("run", "feed", "-e", "popular", "-e", EIDP, "-e", ORACLE)
    assert ran.code == 0, ran.err
    return events, ran


def test_an_oracle_is_marked_everywhere_and_the_report_shows_behaviours(feed, nextstop, workspace):
    _, ran = feed
    assert "mine [oracle]" in ran.out
    assert "mine does best" not in ran.out
    page = workspace.report_path("feed").read_text(encoding="utf-8")
    rows = [line for line in page.splitlines() if "<td>mine" in line]
    assert len(rows) >= 5
    assert all("tag oracle" in row for row in rows)
    assert "two attention maps" in page
    assert "<th>share (" in page
    sql = "SELECT DISTINCT experiment, slice FROM metrics WHERE oracle AND slice LIKE 'b%'"
    assert nextstop("query", f"{sql} ORDER BY 2", "--csv").rows == [
        {"experiment": "mine", "slice": f"behaviour:{name}"} for name in ("like", "share")
    ]
    assert nextstop("run", "feed", "-e", "popular", "--private").code == 0
    page = workspace.report_path("feed").read_text(encoding="utf-8")
    assert "sim-user" not in page and "attention maps" not in page and "<th>share (" in page


def test_lists_for_the_behaviours_wanted(feed, nextstop, tmp_path):
    def lists(*options, experiment=EIDP):
        return nextstop("recommend", "feed", experiment, "--user=sim-user-003", "--csv", *options)

    sql = f"FROM recommendations WHERE experiment = '{EIDP}' AND user_id = 'sim-user-003'"
    stored = nextstop("query", sql, "--csv").rows
    assert [row["item_id"] for row in lists().rows] == [row["item_id"] for row in stored]
    assert lists("--behaviour=Share").rows == lists("--behaviour=share").rows != lists().rows
    assert "share" in lists("--behaviour=shar").err
    assert "whatever the behaviour" in lists("--behaviour=like", experiment="popular").err

    history, own = tmp_path / "history.csv", feed[0].filter(user_id="sim-user-003")
    own.write_csv(history)
    assert lists("--history", history, "--behaviour=like").rows == lists("--behaviour=like").rows
    history.write_text(history.read_text().replace("click", "clik", 1))
    assert "'clik' should be one of click, like, share" in lists("--history", history).err
