"""`champion`: the best model on validation serves, unless a check keeps the present one."""

from pathlib import Path

import pandera.polars as pa
import polars as pl

from ....models import NextstopError
from ...stages import SPLITS
from ...store import Champion, ChampionHistory, Check, Facts, Result, Schema, Stage, Task, digest
from .candidates import Candidate, candidates
from .guards import data_fault, model_fault

SAFE = "safe_to_promote"


class Candidates(Schema):
    """Each fresh experiment stands once, with a validation metric in [0, 1] if it has one."""

    experiment: str = pa.Field(unique=True)
    track: str
    valid: float = pa.Field(ge=0, le=1, nullable=True)
    left_out: str = pa.Field(nullable=True)


def _inputs(task: Task) -> object:
    """The champion itself is not among them, or each promotion would make the choice stale."""
    found = [
        [each.name, each.exclusion, [result.digests for result in each.evaluations]]
        for each in candidates(task.dataset)
    ]
    return [found, task.dataset.settings.champion.changes()]


def _revision(history: ChampionHistory) -> str:
    return digest([[each.name for each in history.kept], history.pinned, history.entries[-1:]])


def _still_holds(task: Task, result: Result) -> bool:
    """A choice holds until a command changes the champion, or a champion is damaged."""
    history = task.dataset.champions.readable_history()
    return result.facts["revision"] == _revision(history) and all(
        each.is_whole() for each in history.kept
    )


def _build(task: Task, folder: Path) -> Facts:
    with task.dataset.champions.changing() as history:
        found = {each.as_champion(): each for each in candidates(task.dataset)}
        _mend(history, list(found.values()))
        refusal = _choose(history, found)
    rows = [(each.experiment, each.track, each.valid, found[each].exclusion) for each in found]
    table = pl.DataFrame(rows, schema=Candidates.dtypes(), orient="row")
    table.sort("valid", descending=True, nulls_last=True).write_parquet(
        folder / "candidates.parquet"
    )
    return {
        "champion": history.present and history.present.name,
        "pinned": history.pinned,
        "notice": history.notice,
        SAFE: refusal,
        "revision": _revision(history),
    }


def _mend(history: ChampionHistory, found: list[Candidate]) -> None:
    """Copy each damaged champion from the store again, or drop it if the store no longer has it."""
    stored, present = {each.name: each for each in found}, history.present
    for champion in [each for each in history.kept if not each.is_whole()]:
        if champion.name in stored:
            stored[champion.name].keep()
        else:
            history.kept.remove(champion)
            history.record(champion, "dropped", "Its files were damaged.")
    if present and present not in history.kept:
        history.pinned = False
        if usable := [each for each in history.kept if each.name not in history.withdrawn]:
            history.install(usable[-1], "rolled back", f"{present.name} was damaged.")


def _choose(history: ChampionHistory, found: dict[Champion, Candidate]) -> str | None:
    """Promote the best candidate, or note why not. Returns the check's fault, if it has one."""
    present, history.notice = history.present, None
    eligible = [c for c, each in found.items() if c.valid is not None and not each.exclusion]
    if not eligible:
        history.notice = _none_eligible(found) if found and not history.pinned else None
        return None
    serving = present.name if present else None
    best = max(eligible, key=lambda each: (each.valid, each.name == serving))
    dataset = found[best].task.dataset.name
    if best.name == serving:
        return None
    if present and history.pinned:
        history.notice = (
            f"{present.name} is pinned, so {best.experiment}, the best on validation, was not "
            f"promoted. `nextstop unpin {dataset}` lets runs choose again."
        )
        return None
    # A champion that is itself among the candidates has just lost on the same data.
    has_lost = any(each.name == serving for each in eligible)
    if present and not has_lost and (fault := _fault(present, found[best])):
        history.record(best, "refused", f"{fault[0].upper()}{fault[1:]}.")
        history.notice = (
            f"{present.name} stays the champion of {dataset}. {best.experiment} was not promoted, "
            f"because {fault}. To accept it all the same: "
            f"`nextstop promote {dataset} {best.experiment} --no-pin`."
        )
        return history.notice
    history.install(found[best].keep(), "promoted", "It is the best on validation.")
    return None


def _fault(present: Champion, challenger: Candidate) -> str | None:
    try:
        return data_fault(present, challenger.task) or model_fault(present, challenger)
    except NextstopError as error:  # such as a plug-in that this process lacks
        return f"the two could not be compared ({error})"


def _none_eligible(found: dict[Champion, Candidate]) -> str:
    first = next(iter(found.values()))
    why = first.exclusion or "there are no validation events to choose by"
    return f"No experiment could be made the champion. For {first.experiment}, {why}."


CHAMPION = Stage(
    name="champion",
    description="The model that serves: the best on validation, on the tracks history and time.",
    version=1,
    upstream=(SPLITS,),
    inputs=_inputs,
    build=_build,
    checks=(Check("candidates", "candidates", Candidates),),
    previews=("candidates",),
    guards={SAFE: "The challenger is not clearly worse, and the data has not shrunk or shifted."},
    still_holds=_still_holds,
)
