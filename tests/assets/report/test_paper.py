"""`table` and `charts`."""

import re
from statistics import fmean, stdev

import polars as pl
import pytest
from town import Town

from nextstop.assets import PaperTable, Workspace, paper_table
from nextstop.assets.report.entries import entries
from nextstop.assets.stages import standings
from nextstop.assets.store import StudyRun
from nextstop.models.evaluation import Measure

LABEL = r"[50%] a_b & \input{c} | <i>$x$"
STUDY = f"""
reference = "Counts"
overrides = ["epochs=1"]
[arms]
Counts = "popular"
'{LABEL}' = "tiny"
"=Own" = "most-visited"
Absent = "item-knn"
"""


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studied")
    town = Town(Workspace.open(folder / "home"), folder)
    (town.workspace.root / "studies/mine.toml").write_text(STUDY)
    StudyRun.of(town.dataset, "mine").remember(town.dataset)
    for seed in range(3):
        town.build("popular", "most-visited", "tiny@epochs=1", seed=seed)
    return town


@pytest.fixture
def command(studied, nextstop):
    return lambda *words: nextstop(*words, "--home", studied.workspace.root)


def test_its_cells_are_the_seeds_metrics_and_the_reports_intervals(studied, without_charts):
    cells = paper_table(studied.workspace, "town", study="mine").cells
    seeds = studied.query(
        "SELECT value FROM metrics WHERE experiment = 'tiny@epochs=1' AND part = 'test' "
        "AND slice = 'all' AND metric = 'hr' AND k = 10"
    )["value"]
    cell = cells.filter(experiment="tiny@epochs=1", metric="HR@10").row(0, named=True)
    assert (cell["seeds"], cell["mean"], cell["std"]) == pytest.approx(
        (3, fmean(seeds), stdev(seeds))
    )
    same = ["experiment", "difference", "difference_low", "difference_high"]
    assert cells.filter(metric="NDCG@10")[same].equals(studied.report()[0].table("studies")[same])
    assert cells.filter(metric="NDCG@10")["verdict"].to_list()[::2] == [None, "better"]


@pytest.mark.parametrize("split", ["per-user", "random"])
@pytest.mark.parametrize("repeats", [True, False])
def test_each_users_gains_in_any_metric_add_up_to_it(town, split, repeats):
    town.configure(split={"method": split}, repeats=repeats)
    town.build("popular")
    (entry,) = entries(standings(town.dataset), Measure("ndcg", 10, ("all",)))
    for measure in (Measure(name, 20, (entry.headline,)) for name in ("recall", "ndcg", "mrr")):
        users = entry.user_gains(measure)
        assert [users["gain"].sum() / users["terms"].sum()] == pytest.approx(
            entry.measured(measure)
        )


def test_both_layouts_by_hand():
    rows = [
        ("g", "A", 0.25, 0.01, None),
        ("g", "B", 0.5, None, "better"),
        ("g", "C", 0.125, 0.0, "worse"),
    ]
    cells = pl.DataFrame(
        [*rows, ("g", "D", None, None, None)],
        ["group", "label", "mean", "std", "verdict"],
        orient="row",
    )
    table = PaperTable(
        cells.with_columns(metric=pl.lit("HR@1"), heading=pl.lit("HR@1")), "At 5%.", []
    )
    assert table.markdown().splitlines() == [
        "|  | HR@1 |",
        "| --- | --- |",
        "| *g* |  |",
        "| A | 0.2500 ± 0.0100 |",
        r"| B | **0.5000** \* |",
        "| C | 0.1250 ± 0.0000 † |",
        "| D | – |",
        "",
        "At 5%.",
    ]
    assert table.latex().splitlines()[2:-3] == [
        r"\caption{At 5\%.}",
        r"\begin{tabular}{lc}",
        r"\toprule",
        r" & HR@1 \\",
        r"\midrule",
        r"\multicolumn{2}{l}{\emph{g}} \\",
        r"A & $0.2500 \pm 0.0100$ \\",
        r"B & $\mathbf{0.5000}^{*}$ \\",
        r"C & $0.1250^{\dagger} \pm 0.0000$ \\",
        r"D & -- \\",
    ]


def test_labels_stay_text_in_every_format(command):
    latex, markdown, csv = (
        command("table", "town", "--study", "mine", "--format", name)
        for name in ("LaTeX", "markdown", "csv")
    )
    escaped = r"{[}50\%{]} a\_b \& \textbackslash{}input\{c\} \textbar{} "
    escaped += r"\textless{}i\textgreater{}\$x\$ & $"
    assert escaped in latex.out
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.out.splitlines()[:-2]} == {5}
    assert [row["label"] for row in csv.rows[:3]] == ["Counts", LABEL, "'=Own"]
    assert "item-knn has not been run" in csv.err and "of 3 seeds" in markdown.out


def test_a_column_that_was_not_tested_says_so(command):
    ran = command("table", "town", "--metric", "Acc@1", "--metric", "ndcg@5:unseen")
    assert ran.out.startswith("|  | HR@1 | NDCG@5 (unseen) |")
    assert "No difference was tested in NDCG@5 (unseen)." in ran.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--format", "word"], "latex"),
        (["--study", "dop-main"], "It must have run on town"),
        (["--metric", "ndcg"], "should have the form ndcg@10"),
        (["--metric", "ndcg@7"], "'7'"),
        (["--metric", "hr@10:sampled"], "Set sampled_metrics"),
    ],
)
def test_what_cannot_be_shown_is_refused(command, words, message):
    ran = command("table", "town", *words)
    assert ran.code == 1 and message in ran.err


def test_the_charts_are_saved_as_pdf(command, tmp_path):
    assert command("charts", "town", tmp_path / "figures").code == 0
    files = {path.name: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    assert {"town-learning-curves.pdf", "town-map.pdf"} <= files.keys()
    assert all(data.startswith(b"%PDF") and b"/Type3" not in data for data in files.values())
