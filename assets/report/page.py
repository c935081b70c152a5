"""The report's page, filled in from a template."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import jinja2
import polars as pl
import tomli_w

from ...models.evaluation import EVENT_SLICES, NEGATIVES, POPULARITY_SLICES, SAMPLED, headline
from ..stages import CONTENT_FEATURES, DATASET_PROFILE, FILTERED_SEQUENCES, SPLITS, Standing
from ..store import ChampionHistory, Facts, StudyRun, Task
from . import charts
from .accuracy import accuracy_section
from .behaviours import behaviour_section
from .choice import Choice
from .cold import cold_section
from .comparison import Comparison
from .entries import Entry
from .examples import example_section
from .privacy import without_error, without_ids, without_quotations
from .searches import search_section

_MISSING = "–"
_CHANGES = 20  # how many of the champion's latest changes are shown


def render(
    task: Task,
    comparison: Comparison,
    by_slice: dict[str, Comparison],
    standings: list[Standing],
    studies: list[StudyRun],
    tables: dict[str, pl.DataFrame],
    facts: Facts,
    choice: Choice,
    history: ChampionHistory,
) -> str:
    entries = list(comparison.entries.values())
    trained = [entry for entry in entries if entry.recipe.trains]
    in_studies = {arm.experiment for study in studies for arm in study.arms}
    in_studies -= set(task.dataset.settings.experiment_names())
    apart = ((e.recipe.model.name, e.name, e) for e in trained if e.name not in in_studies)
    notes = {(e.recipe.model.name, note) for e in entries for note in e.trained[0].facts["notes"]}
    return _template().render(
        **facts | _messages(task, facts["warnings"], standings, history),
        **_data(task),
        name=task.dataset.name,
        version=version("nextstop"),
        comparison=comparison,
        leaderboard={row["experiment"]: row for row in tables["leaderboard"].to_dicts()},
        entries=entries,
        trained=trained,
        choice=choice,
        examples=example_section(task, entries, choice),
        accuracy=accuracy_section(task, comparison, choice),
        notes=sorted(notes),
        slices=EVENT_SLICES,
        tops={s: max((e.mean(slice=s) or 0 for e in entries), default=0) for s in EVENT_SLICES},
        top_recall=max((entry.mean("recall", 20) or 0 for entry in entries), default=0),
        groups={entry.name: _recall_by_popularity(entry) for entry in entries},
        gates={entry.name: shares for entry in trained if (shares := entry.gates())},
        costs={entry.name: entry.cost() for entry in trained},
        curves=_curves(comparison, apart),
        studies=[_study(study, comparison, tables["studies"]) for study in studies],
        buckets={kind: _buckets(trained, kind) for kind in ("drawn", "nearby")},
        curricula=_curricula(trained),
        behaviours=behaviour_section(task, entries),
        searches=search_section(entries, str(comparison.measure)),
        sampled=[entry for entry in entries if entry.events(SAMPLED)],
        negatives=NEGATIVES,
        cold=cold_section(task, by_slice),
        colours=charts.BUCKETS,
    )


def _messages(
    task: Task, warnings: list[str], standings: list[Standing], history: ChampionHistory
) -> Facts:
    """The text that other stages have written, which a private page must not quote users from."""
    left_out = [standing for standing in standings if standing.state != "fresh"]
    changes = history.rows()[::-1][:_CHANGES]
    if task.dataset.settings.private:
        warnings = [without_quotations(each) for each in warnings]
        left_out = [without_error(each) for each in left_out]
        changes = [row | {"reason": without_quotations(row["reason"])} for row in changes]
    return {"warnings": warnings, "left_out": left_out, "changes": changes}


def _data(task: Task) -> Facts:
    profile, settings = DATASET_PROFILE.require(task), task.dataset.settings
    places, distances = profile.table("places").drop_nulls("latitude"), profile.table("distances")
    shown = settings.without_folders()
    return {
        "private": settings.private,
        "simulated": settings.simulated,
        "domains": settings.domains,
        "headline": headline(settings.allows_repeats, settings.held_out),
        "of_sets": settings.held_out != "events",
        "ordered": settings.is_ordered,
        "content": CONTENT_FEATURES.require(task).table("content_columns").to_dicts(),
        "settings": without_ids(shown) if settings.private else shown,
        "profile": profile.facts,
        "split": SPLITS.require(task).facts,
        "funnel": FILTERED_SEQUENCES.require(task).table("funnel").to_dicts(),
        "map": charts.map_of(places) if len(places) else None,
        "distances": charts.distances(distances) if len(distances) else None,
    }


def _recall_by_popularity(entry: Entry) -> list[float]:
    """What each popularity group adds to an experiment's Recall@20."""
    return [entry.mean("recall", 20, slice=group) or 0 for group in POPULARITY_SLICES]


def _study(study: StudyRun, comparison: Comparison, table: pl.DataFrame) -> Facts:
    ran = ((arm, comparison.entries.get(arm.experiment)) for arm in study.arms)
    lines = ((arm.model, arm.label, entry) for arm, entry in ran if entry and entry.recipe.trains)
    return {
        "name": study.name,
        "question": study.question,
        "labels": {arm.experiment: arm.label for arm in study.arms},
        "tables": [t.to_dicts() for t in table.filter(study=study.name).partition_by("slice")],
        "curves": _curves(comparison, lines),
    }


def _curves(comparison: Comparison, lines: Iterable[tuple[str, str, Entry]]) -> str | None:
    """Draw learning curves. Each of `lines` is a panel's title, a label and an experiment."""
    groups: dict[str, dict[str, Entry]] = {}
    for title, label, entry in lines:
        if entry.name in comparison.valid:
            marks = entry.title.removeprefix(entry.name) + " [oracle]" * entry.recipe.model.oracle
            groups.setdefault(title, {})[label + marks] = entry
    levels = {title: _baselines(comparison, panel.values()) for title, panel in groups.items()}
    return charts.learning_curves(groups, levels, str(comparison.measure)) if groups else None


def _baselines(comparison: Comparison, entries: Iterable[Entry]) -> dict[str, float]:
    """The validation metric of the best baseline on each of these experiments' tracks."""
    names = (comparison.boards[entry.track].reference or "" for entry in entries)
    known = (name for name in names if name in comparison.valid)
    return {n: comparison.valid[n] for n in known if comparison.entries[n].recipe.model.baseline}


def _buckets(trained: list[Entry], kind: str) -> str | None:
    """Chart the scores of negatives. Only under BCE are they probabilities, so only it is shown."""
    by_name = sorted((e for e in trained if e.recipe.loss == "bce"), key=lambda e: e.name)
    shares = {e.name: table for e in by_name if len(table := e.score_buckets(kind))}
    return charts.score_buckets(shares) if shares else None


def _curricula(trained: list[Entry]) -> str | None:
    epsilons = {e.name: values for e in trained if len(values := e.epsilon())}
    return charts.curricula(dict(sorted(epsilons.items()))) if epsilons else None


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": _shown, "toml": tomli_w.dumps}
    return environment.get_template("page.html")


def _shown(number: float | None, spec: str = ".4f") -> str:
    return _MISSING if number is None else format(number, spec).replace("-", "−")
