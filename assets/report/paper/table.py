"""A leaderboard or a study as a table of means, spreads and significance marks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

import polars as pl

from ....models import NextstopError, SettingError
from ....models.core import unknown
from ....models.evaluation import NEGATIVES, SAMPLED, Measure, criterion, headline
from ...store import Dataset, Facts, StudyRun, Workspace
from ..comparison import Comparison, Difference, Pair
from ..entries import Entry, entries
from ..stage import verified_standings
from .typesetting import as_latex, as_markdown

_MEASURE = re.compile(r"([a-z]+)@(\d{1,4})(?::(.+))?", re.IGNORECASE)
_COLUMNS = {
    **dict.fromkeys(("group", "label", "experiment", "metric", "slice", "heading"), pl.String),
    "seeds": pl.Int64,
    "mean": pl.Float64,
    "std": pl.Float64,
    "against": pl.String,
    **dict.fromkeys(("difference", "difference_low", "difference_high"), pl.Float64),
    "verdict": pl.String,
}


@dataclass(frozen=True)
class PaperTable:
    """Test metrics, ready for a paper.

    Attributes:
        cells: A row for each experiment and metric. `std` is over the seeds. `verdict` is `better`
            or `worse` where the difference from `against` is significant, and `undecided` where it
            is not. It is null where nothing was tested.
        caption: What the numbers and the marks mean.
        warnings: What was left out.
    """

    cells: pl.DataFrame
    caption: str
    warnings: list[str]

    def latex(self) -> str:
        """A `table` environment, which needs the package booktabs."""
        return as_latex(self.cells, self.caption)

    def markdown(self) -> str:
        """The table in Markdown, followed by its caption."""
        return as_markdown(self.cells, self.caption)


class _Row(NamedTuple):
    group: str
    label: str
    experiment: str
    against: str | None


def paper_table(
    workspace: Workspace, dataset: str, *, study: str | None = None, metrics: Sequence[str] = ()
) -> PaperTable:
    """The fresh results of a dataset, or of a study that has been run on it.

    Args:
        metrics: Its columns, such as `ndcg@10`, or with a slice `hr@10:sampled`. By default those
            that are usual for the dataset's split.
    """
    standings = verified_standings(loaded := workspace.dataset(dataset))
    main = criterion(loaded.settings.allows_repeats, loaded.settings.held_out)
    if not (fresh := entries(standings, main)):
        raise NextstopError(f"{dataset} has no fresh results. `nextstop run {dataset}` makes them.")
    by_name, run = {each.name: each for each in fresh}, _study(loaded, study) if study else None
    rows = list(_arms(run) if run else _leaderboard(Comparison(fresh, main)))
    warnings = [
        f"{each.experiment}, seed {each.seed}, is left out as {each.state}."
        for each in standings
        if each.state != "fresh" and (not run or each.experiment in {r.experiment for r in rows})
    ]
    warnings += [f"{r.experiment} has not been run." for r in rows if r.experiment not in by_name]
    shown = [by_name[name] for name in dict.fromkeys(r.experiment for r in rows) if name in by_name]
    if not shown:
        raise NextstopError(f"No arm of {study} has fresh results on {dataset}. Run it again.")
    asked = [metrics] if isinstance(metrics, str) else metrics or _usual(loaded)
    measures = dict.fromkeys(_measure(text, shown) for text in asked)
    cells = [c for each in measures for c in _column(each, rows, shown, across_groups=bool(run))]
    table = pl.DataFrame(cells, schema=_COLUMNS)
    return PaperTable(table, _caption(loaded, run, rows, table), warnings)


def _study(dataset: Dataset, name: str) -> StudyRun:
    """A run with `--model`, `--set` or `--trials` has a longer title, which its name begins."""
    runs = {run.name: run for run in StudyRun.remembered(dataset)}
    titles = [name] if name in runs else [each for each in runs if each.startswith(f"{name} ")]
    if not titles:
        raise SettingError(f"{unknown('study', name, runs)} It must have run on {dataset.name}.")
    if len(titles) > 1:
        choices = ", ".join(map(repr, titles))
        raise SettingError(f"{name} has been run in several ways. Name one of them: {choices}.")
    return runs[titles[0]]


def _arms(run: StudyRun) -> Iterator[_Row]:
    return (_Row(arm.model, arm.label, arm.experiment, arm.against) for arm in run.arms)


def _leaderboard(comparison: Comparison) -> Iterator[_Row]:
    for track, board in comparison.boards.items():
        group = f"Track {track}" if len(comparison.boards) > 1 or track.name != "history" else ""
        for name in board.names:
            against = None if name == board.reference else board.reference
            yield _Row(group, name, name, against)


def _usual(dataset: Dataset) -> list[str]:
    if (held_out := dataset.settings.held_out) == "events":
        return ["hr@10", "ndcg@10", "mrr@10"]
    if held_out == "sets":
        return ["recall@20", "ndcg@10", "ndcg@20"]
    return ["recall@100:warm", "recall@100:cold"]


def _measure(text: str, shown: list[Entry]) -> Measure:
    if not (match := _MEASURE.fullmatch(text.strip())):
        raise SettingError(f"{text!r} should have the form ndcg@10, or with a slice hr@5:unseen.")
    metric, k, name = match[1].lower(), int(match[2]), match[3] or shown[0].headline
    stored = pl.concat(each.stacked("metrics") for each in shown).filter(part="test")
    wanted = {"slice": name, "metric": "hr" if metric == "acc" else metric, "k": k}
    for column, value in wanted.items():
        if value not in (known := stored[column].unique().sort().to_list()):
            advice = ' Set sampled_metrics = "uniform" for the dataset.' * (value == SAMPLED)
            raise SettingError(f"{unknown(column, str(value), map(str, known))}{advice}")
        stored = stored.filter(pl.col(column) == value)
    return Measure(str(wanted["metric"]), k, (name,))


def _column(
    measure: Measure, rows: list[_Row], shown: list[Entry], *, across_groups: bool
) -> Iterator[Facts]:
    """One metric's cells. Holm's correction covers a whole study, or one track's leaderboard."""
    by_name, (name,) = {each.name: each for each in shown}, measure.slices
    differences: dict[Pair, Difference] = {}
    if measure.metric not in ("iou", "coverage") and all(e.knows_users(measure) for e in shown):
        comparison = Comparison(shown, measure)
        for group in {None} if across_groups else {row.group for row in rows}:
            family = (row for row in rows if group in (None, row.group))
            differences |= comparison.corrected(
                (r.experiment, r.against) for r in family if r.against
            )
    heading = str(measure) if name == shown[0].headline else f"{measure} ({name})"
    for row in rows:
        entry = by_name.get(row.experiment)
        values = entry.measured(measure) if entry else []
        cell: Facts = row._asdict() | {"metric": str(measure), "slice": name, "heading": heading}
        cell |= {"seeds": len(values), "mean": fmean(values) if values else None}
        cell |= {"std": stdev(values) if len(values) > 1 else None}
        if entry and (
            marks := entry.title.removeprefix(entry.name) + " [oracle]" * entry.recipe.model.oracle
        ):
            cell["label"] += marks
        if difference := differences.get((row.experiment, row.against or "")):
            step, _, low, high = difference
            cell |= {"difference": step, "difference_low": low, "difference_high": high}
            if low is not None and high is not None:
                cell["verdict"] = "better" if low > 0 else "worse" if high < 0 else "undecided"
        yield cell


def _caption(dataset: Dataset, run: StudyRun | None, rows: list[_Row], cells: pl.DataFrame) -> str:
    settings, seeds = dataset.settings, cells["seeds"].filter(cells["seeds"] > 0).unique().sort()
    where = dataset.name + " (simulated data)" * settings.simulated
    where += f", study {run.name}" if run else ""
    usual = headline(settings.allows_repeats, settings.held_out)
    count = str(seeds[0]) if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
    sentences = [
        f"Test metrics on {where}, in the slice {usual} unless another is named.",
        "Each is from one seed."
        if count == "1"
        else f"Each is the mean and the standard deviation of {count} seeds.",
        "The best of a group is in bold.",
    ]
    if len(tested := cells.drop_nulls("verdict")):
        labels = {row.experiment: row.label for row in rows}
        references = list(dict.fromkeys(labels[name] for name in tested["against"]))
        whose = (
            references[0] if len(references) == 1 else f"its reference ({'; '.join(references)})"
        )
        sentences.append(
            f"A star marks a result that is better than {whose}, and a dagger one that is worse, "
            "at 5% by a paired bootstrap over users with Holm's correction in each column."
        )
    if untested := [
        h for h in cells["heading"].unique(maintain_order=True) if h not in tested["heading"]
    ]:
        sentences.append(f"No difference was tested in {', '.join(untested)}.")
    if SAMPLED in cells["slice"]:
        how = "uniformly" if settings.sampled_metrics == "uniform" else "by popularity"
        sentences.append(f"Sampled metrics rank each event among {NEGATIVES} items drawn {how}.")
    return " ".join(sentences)
