"""The report as a stage: what makes it stale, what it stores, and where it is published."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ...models.core import replacing, sha256
from ...models.evaluation import COLD_SLICES, criterion
from ...models.training import EAGER
from ..sources import file_digest
from ..stages import (
    CONTENT_FEATURES,
    DATASET_PROFILE,
    EVALUATION,
    RECOMMENDATIONS,
    TRAINED_MODEL,
    TUNED_SETTINGS,
    Standing,
    clean_after_grace,
    standings,
)
from ..store import (
    ChampionHistory,
    Check,
    Dataset,
    Facts,
    Result,
    Stage,
    StudyRun,
    Task,
    item_files,
)
from .choice import Choice
from .comparison import Comparison, Leaderboard, Studies
from .entries import entries
from .opening import opening
from .verdict import verdict

_PAGE = "index.html"


@dataclass(frozen=True)
class Report:
    """A dataset's report.

    Attributes:
        path: The report's HTML page.
        measure: The metric that the two tables call `value`, such as NDCG@10.
        leaderboard: A row for each fresh experiment, by `track`, with its baselines first.
        studies: A row for each arm of each study that has been run.
        champion: The name of the model that serves, if there is one.
        opening: The page's first three sentences: what to use, how much better it is than a simple
            baseline, and how sure that is.
    """

    path: Path
    title: str
    measure: str
    verdict: str
    warnings: list[str]
    leaderboard: pl.DataFrame
    studies: pl.DataFrame
    champion: str | None = None
    opening: str = ""


def read_report(task: Task, result: Result) -> Report:
    name, facts = task.dataset.name, result.facts
    stale = f"Left out of the report on {name} as stale: {'; '.join(facts['stale'])}."
    return Report(
        task.dataset.workspace.report_path(name),
        facts["title"],
        facts["measure"],
        facts["verdict"],
        facts["warnings"] + [stale] * bool(facts["stale"]),
        _later_columns_last(result.table("leaderboard")),
        _later_columns_last(result.table("studies")),
        facts["champion"],
        " ".join(facts["opening"]),
    )


def _later_columns_last(table: pl.DataFrame) -> pl.DataFrame:
    """The columns of 0.1.0 keep their places, for programs that read a row by position."""
    later = "variant", "track", "lead_minutes"
    return table.select(sorted(table.columns, key=lambda name: name in later))


def verified_standings(dataset: Dataset) -> list[Standing]:
    return [standing.verified() for standing in standings(dataset)]


def _files_of(standing: Standing) -> list[object]:
    """The digests of a seed's files, since weights that are retrained keep their fingerprint."""
    stages = filter(
        standing.needs,
        (TUNED_SETTINGS, TRAINED_MODEL, EVALUATION, RECOMMENDATIONS)
        if standing.state == "fresh"
        else (),
    )
    return [[r.fingerprint, r.digests] for stage in stages if (r := standing.result(stage))]


def _inputs(task: Task) -> object:
    dataset = task.dataset
    results = [
        [each.experiment, each.seed, each.state, each.reason, _files_of(each)]
        for each in verified_standings(dataset)
    ]
    studies = [[study.name, study.question, study.arms] for study in StudyRun.remembered(dataset)]
    settings = dataset.settings.without_folders() | {"files": [p.name for p in dataset.files]}
    history = dataset.champions.readable_history()
    champion = [_champion(history), [each.name for each in history.kept], history.entries[-1:]]
    return [dataset.name, settings, results, studies, champion, _item_digests(dataset)]


def _item_digests(dataset: Dataset) -> list[str]:
    """The examples take their names from the tables of items, so a corrected name shows."""
    digests = []
    for path in item_files(dataset):
        with suppress(OSError):
            digests.append(file_digest(path))
    return digests


def _champion(history: ChampionHistory) -> Facts:
    name = history.present and history.present.name
    return {"champion": name, "pinned": history.pinned, "notice": history.notice}


def _build(task: Task, folder: Path) -> Facts:
    facts, tables, page = compose(task)
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet")
    (folder / _PAGE).write_bytes(page.encode())
    return facts


def compose(task: Task) -> tuple[Facts, dict[str, pl.DataFrame], str]:
    """The report's facts, its tables and its page."""
    from .page import render

    dataset, settings = task.dataset, task.dataset.settings
    known, studies = verified_standings(dataset), StudyRun.remembered(dataset)
    measure = criterion(settings.allows_repeats, settings.held_out)
    found = entries(known, measure)
    comparison, slices = Comparison(found, measure), COLD_SLICES * (len(measure.slices) > 1)
    by_slice = {name: Comparison(found, measure._replace(slices=(name,))) for name in slices}
    studied = [by_slice[name] for name in measure.slices] if by_slice else [comparison]
    tables = {
        "leaderboard": comparison.leaderboard(),
        "studies": pl.concat(each.study_tables(studies) for each in studied),
    }
    label = " (simulated data)" if settings.simulated else ""
    history = dataset.champions.readable_history()
    champion, choice = _champion(history), Choice.of(dataset, comparison, history)
    facts = {
        **champion,
        "title": f"{dataset.name}{label}: test events, slice {' and '.join(measure.slices)}",
        "measure": str(measure),
        "opening": list(opening(comparison, choice)),
        "verdict": verdict(comparison),
        "warnings": [w for stage in REPORT.upstream for w in stage.require(task).facts["warnings"]]
        + [each.reason for each in known if each.state == "damaged"]
        + [f"{entry.name}: {EAGER}" for entry in found if entry.ran_eagerly]
        + [champion["notice"]] * bool(champion["notice"]),
        "stale": [f"{s.experiment}, seed {s.seed}" for s in known if s.state == "stale"],
    }
    page = render(task, comparison, by_slice, known, studies, tables, facts, choice, history)
    return facts, tables, page


def _publish(task: Task, result: Result) -> None:
    with replacing(task.dataset.workspace.report_path(task.dataset.name)) as draft:
        shutil.copyfile(result.folder / _PAGE, draft)
        result.verify(result.folder / _PAGE)
    clean_after_grace(task.dataset)  # the report is the last step of whatever supersedes a result


def is_published(task: Task, result: Result) -> bool:
    """Whether `reports/NAME/index.html` is this result's page."""
    path = task.dataset.workspace.report_path(task.dataset.name)
    return path.is_file() and sha256(path) == result.digests[_PAGE]


REPORT = Stage(
    name="report",
    description="One page that compares the dataset's fresh experiments, and names the others.",
    version=4,
    upstream=(DATASET_PROFILE, CONTENT_FEATURES),
    inputs=_inputs,
    build=_build,
    checks=(Check("leaderboard", "leaderboard", Leaderboard), Check("studies", "studies", Studies)),
    previews=("leaderboard",),
    publish=_publish,
)
