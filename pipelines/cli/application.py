"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import atexit
import gc
import sys
import warnings
from importlib import metadata
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from ...assets import Workspace

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Home = Annotated[Path | None, Option(help="The workspace. Default: $NEXTSTOP_HOME, else ./data.")]
Datasets = Annotated[list[str] | None, Argument(metavar="[DATASET]...", help="Default: all.")]
Experiments = Annotated[
    list[str] | None, Option("--experiment", "-e", help="Just this one, such as sasrec+dop.")
]
Study = Annotated[str | None, Option(help="A study's experiments, such as dop-main.")]
Models = Annotated[list[str] | None, Option("--model", help="Run the study on this model.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="For all that train, such as epochs=40."),
]
Seeds = Annotated[int | None, Option(metavar="N", help="Seeds 0 to N-1.")]
Retrain = Annotated[bool, Option("--retrain", help="Train them again, even if they are fresh.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV.")]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Print CSV for a program: formulas get no apostrophe.")
]
Context = typer.Context


def _version(asked: bool) -> None:
    if asked:
        print(f"nextstop {metadata.version('nextstop')}")
        raise typer.Exit


@app.callback()
def _options(
    context: Context,
    home: Home = None,
    version: Annotated[bool, Option("--version", callback=_version, help="Print it.")] = False,
) -> None:
    """Trained recommenders, a fair comparison and top-k lists from a log of check-ins."""
    context.obj = home


def _workspace(context: Context, home: Path | None) -> "Workspace":
    """`--home` may stand before the command or after it."""
    from ...assets import Workspace

    return Workspace.open(home or context.obj)


def _fail_on(failures: list[str]) -> None:
    from ...models import NextstopError

    if failures:
        raise NextstopError("\n".join(failures))


@app.command()
def add(
    context: Context,
    name: str,
    files: Annotated[
        list[str] | None,
        Argument(metavar="[FILE]...", help="CSV, Parquet, JSON Lines or xlsx; packed; globs."),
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
    workspace = _workspace(context, home)
    if preset:
        say(preset_named(preset).notice())
    added = add_dataset(
        workspace, name, files or (), preset=preset, settings=settings, replace=replace
    )
    print_added(name, added)


@app.command()
def run(
    context: Context,
    datasets: Datasets = None,
    experiments: Experiments = None,
    study: Study = None,
    models: Models = None,
    overrides: Overrides = None,
    seeds: Seeds = None,
    retrain: Retrain = False,
    device: Device = "auto",
    home: Home = None,
) -> None:
    """Materialize what is stale, and print the leaderboard. An empty workspace gets the demo."""
    from .. import commands
    from ..request import Request
    from .printouts import print_summary
    from .progress import ProgressBars

    workspace = _workspace(context, home)
    request = Request(experiments or (), study, models or (), overrides or (), seeds, retrain)
    with ProgressBars() as bars:
        summary = commands.run(workspace, datasets or (), request, device=device, observer=bars)
    print_summary(summary)
    _fail_on(summary.failures)


@app.command()
def check(context: Context, datasets: Datasets = None, home: Home = None) -> None:
    """Build the data if it is stale, and check all that is stored. Trains nothing."""
    from .. import commands
    from .printouts import print_checks
    from .progress import ProgressBars

    with ProgressBars() as bars:
        checked = commands.check(_workspace(context, home), datasets or (), observer=bars)
    print_checks(checked.outcomes)
    _fail_on(checked.failures)


@app.command()
def clean(context: Context, datasets: Datasets = None, home: Home = None) -> None:
    """Delete superseded results and abandoned checkpoints. Nothing that is in use is touched."""
    from ... import assets
    from ..console import warn

    cleaned = assets.clean(_workspace(context, home), datasets or ())
    warn(cleaned.warnings)
    print(f"Deleted {cleaned.folders:,} folder(s), which freed {cleaned.bytes / 1e6:,.1f} MB.")


@app.command()
def ui(
    context: Context,
    port: Annotated[int, Option(min=1, max=65534, help="Reports are served on the next.")] = 3000,
    home: Home = None,
) -> None:
    """Dagster's UI and daemon on loopback, with the sensor and the nightly schedule on."""
    from ..ui import serve

    raise typer.Exit(serve(_workspace(context, home), port))


@app.command()
def query(
    context: Context, sql: str, csv: Csv = False, verbatim: Verbatim = False, home: Home = None
) -> None:
    """SQL over the views events, splits, epochs, ranks, metrics, recommendations and more."""
    from ...assets import Database
    from ..console import print_rows, warn

    database = Database(_workspace(context, home))
    warn(database.warnings)
    print_rows(database.query(sql), csv=csv, verbatim=verbatim)


@app.command()
def recommend(
    context: Context,
    dataset: str,
    experiment: str,
    users: Annotated[list[str] | None, Option("--user", metavar="ID", help="Default: all.")] = None,
    history: Annotated[
        Path | None, Option(help="Events to use in place of the stored ones.")
    ] = None,
    k: Annotated[int, Option("-k", help="The length of each list.")] = 10,
    new_only: Annotated[bool, Option("--new-only", help="Leave out visited items.")] = False,
    behaviours: Annotated[
        list[str] | None,
        Option("--behaviour", metavar="NAME", help="What the user should do with the items."),
    ] = None,
    new_items: Annotated[
        Path | None, Option(help="The content of items that came after training.")
    ] = None,
    new_users: Annotated[Path | None, Option(help="Likewise of users.")] = None,
    among_new: Annotated[bool, Option("--among-new", help="Rank the new items alone.")] = False,
    csv: Csv = False,
    verbatim: Verbatim = False,
    device: Device = "auto",
    home: Home = None,
) -> None:
    """Top-k lists in your own ids."""
    from ... import assets
    from ..console import print_rows, warn

    served = assets.recommend(
        _workspace(context, home),
        dataset,
        experiment,
        users=users or None,
        history=history,
        k=k,
        new_only=new_only,
        behaviours=behaviours or (),
        new_items=new_items,
        new_users=new_users,
        among_new=among_new,
        device=device,
    )
    warn(served.warnings)
    print_rows(served.lists, csv=csv, verbatim=verbatim)


@app.command()
def export(
    context: Context,
    dataset: str,
    experiment: str,
    folder: Path,
    events: Annotated[bool, Option(help="Whether the users' own events go along.")] = True,
    home: Home = None,
) -> None:
    """Write a trained model as a folder, which Python can load anywhere."""
    from ... import assets
    from ..console import warn

    warn(assets.export(_workspace(context, home), dataset, experiment, folder, events=events))
    print(f"Wrote {folder}. In Python: nextstop.assets.Recommender.load(FOLDER)")


@app.command()
def worker(
    gpu: Annotated[bool, Option("--gpu", help="Also take the steps of runs on CUDA.")] = False,
) -> None:
    """Take steps from the cluster that $NEXTSTOP_REDIS and $NEXTSTOP_POSTGRES name."""
    from ..cluster import Cluster

    Cluster.required().work(gpu=gpu)


@app.command("list")
def list_(context: Context, home: Home = None) -> None:
    """Datasets, experiments, studies, models and samplers, and what is stale."""
    from ..commands import inventory
    from ..console import print_table

    for title, table in inventory(_workspace(context, home)).items():
        print_table(table, title)
        print()


@app.command()
def pack(
    context: Context,
    folder: Path,
    datasets: Datasets = None,
    experiments: Experiments = None,
    study: Study = None,
    models: Models = None,
    overrides: Overrides = None,
    seeds: Seeds = None,
    retrain: Retrain = False,
    home: Home = None,
) -> None:
    """Write stale training into FOLDER, to run on a host that has only torch."""
    from .. import commands
    from ..request import Request
    from .progress import ProgressBars

    request = Request(experiments or (), study, models or (), overrides or (), seeds, retrain)
    with ProgressBars() as bars:
        jobs = commands.pack(
            _workspace(context, home), folder, datasets or (), request, observer=bars
        )
    if jobs:
        print(f"Packed {jobs} job(s) into {folder}.")
        print("In that folder, on any host: python -m nextstop.models .")
    else:
        print("No training is stale, so nothing was packed.")


@app.command()
def unpack(context: Context, folder: Path, home: Home = None) -> None:
    """Check a pack's results against the workspace, and record them."""
    from .. import commands
    from .printouts import print_summary
    from .progress import ProgressBars

    workspace = _workspace(context, home)
    with ProgressBars() as bars:
        summary = commands.unpack(workspace, folder, observer=bars)
    print_summary(summary)
    _fail_on(summary.failures)


def main() -> None:
    # Imports make a million objects that live to the end. Collecting among them takes seconds.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a user's letters
    try:
        app()
    except Exception as error:
        from ...models import NextstopError
        from ..console import say

        if not isinstance(error, NextstopError | OSError):
            raise
        say(f"Error: {error}", "red")
        sys.exit(1)
