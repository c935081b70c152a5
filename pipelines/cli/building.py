"""The commands that add datasets, and that build, check and clean what is stored."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import (
    Context,
    Datasets,
    Device,
    Experiments,
    Home,
    Models,
    Overrides,
    Retrain,
    Seeds,
    Study,
    Trials,
    fail_on,
    workspace_of,
)


def add(
    context: Context,
    name: str,
    files: Annotated[
        list[str] | None,
        Argument(metavar="[FILE]...", help="Files, folders, globs, or postgresql:// or s3://."),
    ] = None,
    preset: Annotated[
        str | None, Option(help="A known dataset's settings. Without files, it is fetched.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as filter.core=0.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Overwrite a dataset of this name.")] = False,
    home: Home = None,
) -> None:
    """Guess the files' columns, say what was found, and write the dataset's file."""
    from ...assets import add_dataset
    from ...assets.adding import preset_named
    from ...assets.settings import parse_assignments
    from ..console import say
    from .printouts import print_added

    settings = parse_assignments(assignments or [])
    workspace = workspace_of(context, home)
    if preset:
        say(preset_named(preset).notice())
    added = add_dataset(
        workspace, name, files or (), preset=preset, settings=settings, replace=replace
    )
    print_added(name, added)


def run(
    context: Context,
    datasets: Datasets = None,
    experiments: Experiments = None,
    study: Study = None,
    models: Models = None,
    overrides: Overrides = None,
    seeds: Seeds = None,
    trials: Trials = None,
    retrain: Retrain = False,
    device: Device = "auto",
    jobs: Annotated[
        int | None, Option(metavar="N", help="Experiments at once. Default: up to 4 on a CPU.")
    ] = None,
    private: Annotated[
        bool | None,
        Option(
            "--private/--no-private",
            help="Leave users' ids and rows out of the report. The dataset's file remembers it.",
        ),
    ] = None,
    home: Home = None,
) -> None:
    """Materialize what is stale, and print the leaderboard. An empty workspace gets the demo."""
    from .. import commands
    from ..request import Request
    from .printouts import print_summary
    from .progress import ProgressBars

    workspace = workspace_of(context, home)
    request = Request(
        experiments or (), study, models or (), overrides or (), seeds, retrain, trials
    )
    with ProgressBars() as bars:
        summary = commands.run(
            workspace,
            datasets or (),
            request,
            device=device,
            observer=bars,
            jobs=jobs,
            private=private,
        )
    print_summary(summary)
    fail_on(summary.failures)


def check(context: Context, datasets: Datasets = None, home: Home = None) -> None:
    """Build the data if it is stale, and check all that is stored. Trains nothing."""
    from .. import commands
    from .printouts import print_checks
    from .progress import ProgressBars

    with ProgressBars() as bars:
        checked = commands.check(workspace_of(context, home), datasets or (), observer=bars)
    print_checks(checked.outcomes)
    fail_on(checked.failures)


def clean(context: Context, datasets: Datasets = None, home: Home = None) -> None:
    """Delete superseded results and abandoned checkpoints. Nothing that is in use is touched."""
    from ... import assets
    from ..console import warn

    cleaned = assets.clean(workspace_of(context, home), datasets or ())
    warn(cleaned.warnings)
    print(f"Deleted {cleaned.folders:,} folder(s), which freed {cleaned.bytes / 1e6:,.1f} MB.")


def pack(
    context: Context,
    folder: Path,
    datasets: Datasets = None,
    experiments: Experiments = None,
    study: Study = None,
    models: Models = None,
    overrides: Overrides = None,
    seeds: Seeds = None,
    trials: Trials = None,
    retrain: Retrain = False,
    home: Home = None,
) -> None:
    """Write stale training into FOLDER, to run on a host that has only torch."""
    from .. import commands
    from ..request import Request
    from .progress import ProgressBars

    request = Request(
        experiments or (), study, models or (), overrides or (), seeds, retrain, trials
    )
    with ProgressBars() as bars:
        jobs = commands.pack(
            workspace_of(context, home), folder, datasets or (), request, observer=bars
        )
    if jobs:
        print(f"Packed {jobs} job(s) into {folder}.")
        print("In that folder, on any host: python -m nextstop.models .")
    else:
        print("No training is stale, so nothing was packed.")


def unpack(context: Context, folder: Path, home: Home = None) -> None:
    """Check a pack's results against the workspace, and record them."""
    from .. import commands
    from .printouts import print_summary
    from .progress import ProgressBars

    workspace = workspace_of(context, home)
    with ProgressBars() as bars:
        summary = commands.unpack(workspace, folder, observer=bars)
    print_summary(summary)
    fail_on(summary.failures)
