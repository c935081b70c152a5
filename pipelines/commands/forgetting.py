"""`forget`: erasing a person from a dataset, as far as nextstop can reach."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ...assets import Workspace
from ...assets.forgetting import erase_stored
from ...assets.live import POSTGRES_VARIABLE, Seal, erase_events, has_log
from ...models import NextstopError, SettingError
from ...models.core import unknown


@dataclass(frozen=True)
class Erased:
    """The result of `forget`. Each count is 0 if the user was unknown or already forgotten.

    Attributes:
        live_events: How many of the user's live events were deleted.
        files: How many stored files were rewritten or deleted.
        records: How many records of Dagster's run history were rewritten or deleted.
        out_of_reach: Where the user may still be found, and what to do about each place.
    """

    live_events: int
    files: int
    records: int
    out_of_reach: list[str]


def forget(
    workspace: Workspace,
    dataset: str,
    user: str | int,
    *,
    on_wait: Callable[[], None] = lambda: None,
) -> Erased:
    """Erase a user from a dataset's live events and stored results, and keep them out for good.

    Running servers drop the user at once, and go on serving the others. If this is interrupted,
    call it again. It does not change your source files, exports or trained weights.

    Args:
        dataset: The dataset's name.
        user: The user's id, as in the dataset's files.
        on_wait: Called if a run is in flight, which must end before its results can be erased.

    Returns:
        What was erased, and where the user may still be found.

    Raises:
        SettingError: If the dataset is unknown, or the id is empty or not valid UTF-8.
    """
    from ..history import erase_history  # Dagster is slow to load

    root, user_id = workspace.root, str(user).strip()
    seal, datasets = Seal(root, dataset), workspace.names("datasets")
    # Events and results outlive a dataset's file, and the server of an export never had one.
    if not (
        dataset in datasets or has_log(root, dataset) or (workspace.store.root / dataset).exists()
    ):
        raise unknown("dataset", dataset, datasets)
    if not user_id or user_id.encode(errors="replace").decode() != user_id:
        raise SettingError("The user's id should be text in UTF-8, and not empty.")
    live_events = erase_events(root, dataset, user_id)
    with seal.without_runs(on_wait):
        seal.write()
        files, records = (
            erase_stored(workspace, dataset, user_id),
            erase_history(workspace, user_id),
        )
    return Erased(live_events, files, records, _out_of_reach(workspace, dataset))


def _source_files(workspace: Workspace, name: str) -> str:
    """Their paths as the end of a sentence, if the dataset's settings can tell them."""
    with suppress(NextstopError):
        dataset = workspace.dataset(name)
        local = [path for path in dataset.files if not path.is_relative_to(dataset.copy.folder)]
        files = [
            f"{each} (the next run renews its copy here)" for each in dataset.settings.addresses
        ]
        files += [str(path) for path in (*local, dataset.content_files.get("user")) if path]
        return f": {', '.join(files[:5])}" + f" and {len(files) - 5:,} more" * (len(files) > 5)
    return ""


def _out_of_reach(workspace: Workspace, dataset: str) -> list[str]:
    places = [
        f"The source files{_source_files(workspace, dataset)}. Remove the user's rows yourself.",
        "Exports, packs, saved query results and backups. Delete them, or make them again.",
        f"Trained weights, until `nextstop run {dataset}` trains them again. Earlier ones "
        "stay in the store until `nextstop clean`, and as kept champions until newer ones come.",
    ]
    if os.environ.get(POSTGRES_VARIABLE):
        places.append(
            "Postgres's write-ahead log and free space, until it reuses them, and other workspaces "
            "that share the database. Run this in each."
        )
    return places
