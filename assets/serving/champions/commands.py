"""Asking which model serves a dataset, and changing that by hand."""

from ....models import NextstopError
from ....models.core import unknown
from ...stages import attempted
from ...store import Champion, ChampionHistory, Dataset, Workspace
from .candidates import candidates


def champion(workspace: Workspace, dataset: str) -> Champion | None:
    """Get the dataset's champion, the model that serves it, or None if it has none yet.

    It reads only one small file, and does not load the model.
    """
    return workspace.champions(dataset).history().present


def promote(workspace: Workspace, dataset: str, experiment: str, *, pin: bool = True) -> Champion:
    """Make an experiment's current model the dataset's champion, whatever its metric.

    Args:
        experiment: An experiment with fresh results, or the `Champion.name` of an earlier champion
            that is still kept.
        pin: Whether it stays until `unpin`. If not, the next run may replace it as usual.

    Returns:
        The new champion.

    Raises:
        NextstopError: If the experiment is unknown, stale or damaged, or its model cannot serve.
    """
    loaded = workspace.dataset(dataset)
    with loaded.champions.changing() as history:
        chosen = _chosen(loaded, history, experiment)
        history.install(chosen, "pinned" if pin else "promoted", "It was chosen by hand.")
        history.pinned = pin
    return chosen


def rollback(workspace: Workspace, dataset: str) -> Champion:
    """Restore the previous champion, and pin it so that no run replaces it until `unpin`.

    Returns:
        The restored champion.

    Raises:
        NextstopError: If the dataset has no champion, or no undamaged earlier one is kept.
    """
    with workspace.champions(_known(workspace, dataset)).changing() as history:
        present = _present(history, dataset)
        if (earlier := next(filter(Champion.is_whole, history.earlier()), None)) is None:
            raise NextstopError(
                f"No undamaged champion of {dataset} is kept from before {present.name}, which "
                f"goes on serving. `nextstop promote {dataset} EXPERIMENT` chooses another."
            )
        history.withdrawn.append(present.name)
        history.install(earlier, "rolled back", f"It replaces {present.name}, by hand.")
        history.pinned = True
    return earlier


def unpin(workspace: Workspace, dataset: str) -> Champion:
    """Let runs choose the champion again. The present one serves until a run replaces it."""
    with workspace.champions(_known(workspace, dataset)).changing() as history:
        present = _present(history, dataset)
        if history.pinned:
            history.pinned, history.notice = False, None
            history.record(present, "unpinned", "Runs choose the champion again.")
    return present


def _known(workspace: Workspace, dataset: str) -> str:
    """Check the name alone, so that a mistake in the dataset's file cannot hold up a rollback."""
    if dataset not in (names := workspace.names("datasets")):
        raise unknown("dataset", dataset, names)
    return dataset


def _present(history: ChampionHistory, dataset: str) -> Champion:
    if history.present is None:
        raise NextstopError(f"{dataset} has no champion yet. `nextstop run {dataset}` chooses one.")
    return history.present


def _chosen(dataset: Dataset, history: ChampionHistory, name: str) -> Champion:
    """The kept champion or the experiment's model that `name` stands for, with its files whole."""
    if kept := next((each for each in history.kept if each.name == name), None):
        kept.files()
        return kept
    found = {each.experiment: each for each in candidates(dataset)}
    run_it = f"`nextstop run {dataset.name} -e {name}` trains it."
    if name in found:
        if obstacle := found[name].obstacle:
            raise NextstopError(f"{name} cannot be the champion, because {obstacle}.")
        return found[name].keep()
    if name in dict(attempted(dataset)):
        raise NextstopError(f"{name} on {dataset.name} is stale, damaged or unfinished. {run_it}")
    known = [*found, *(each.name for each in history.kept)]
    raise NextstopError(f"{unknown('trained experiment', name, known)} {run_it}")
