"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import sys
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from ..assets.workspace import Workspace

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
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV.")]
Context = typer.Context


@app.callback()
def _options(context: Context, home: Home = None) -> None:
    """Trained recommenders, a fair comparison and top-k lists from a log of check-ins."""
    context.obj = home


def _workspace(context: Context, home: Path | None) -> "Workspace":
    """`--home` may stand before the command or after it."""
    from ..assets.workspace import Workspace

    return Workspace.open(home or context.obj)


def _fail_on(failures: list[str]) -> None:
    from ..models import NextstopError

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
    from ..assets.adding import add_dataset
    from ..assets.presets import preset_named
    from ..assets.settings.toml import parse_assignments
    from .console import print_added, say

    settings = parse_assignments(assignments or [])
    workspace = _workspace(context, home)
    if preset:
        say(preset_named(preset).notice())
    print_added(
        name,
        add_dataset(
            workspace, name, files or (), preset=preset, settings=settings, replace=replace
        ),
    )


@app.command()
def run(
    context: Context,
    datasets: Datasets = None,
    experiments: Experiments = None,
    study: Study = None,
    models: Models = None,
    overrides: Overrides = None,
    seeds: Seeds = None,
    device: Device = "auto",
    home: Home = None,
) -> None:
    """Materialize what is stale, and print the leaderboard. An empty workspace gets the demo."""
    from . import running
    from .console import ProgressBars, print_summary
    from .request import Request

    workspace = _workspace(context, home)
    request = Request(experiments or (), study, models or (), overrides or (), seeds)
    with ProgressBars() as bars:
        summary = running.run(workspace, datasets or (), request, device=device, observer=bars)
    print_summary(workspace, summary)
    _fail_on(summary.failures)


@app.command()
def check(context: Context, datasets: Datasets = None, home: Home = None) -> None:
    """Build the data if it is stale, and check all that is stored. Trains nothing."""
    from . import checking
    from .console import ProgressBars, print_checks

    with ProgressBars() as bars:
        checked = checking.check(_workspace(context, home), datasets or (), observer=bars)
    print_checks(checked.outcomes)
    _fail_on(checked.failures)


@app.command()
def ui(
    context: Context,
    port: Annotated[int, Option(min=1, max=65534, help="Reports are served on the next.")] = 3000,
    home: Home = None,
) -> None:
    """Dagster's UI and daemon on loopback, with the sensor and the nightly schedule on."""
    from .ui import serve

    raise typer.Exit(serve(_workspace(context, home), port))


@app.command()
def query(context: Context, sql: str, csv: Csv = False, home: Home = None) -> None:
    """SQL over the views events, splits, epochs, ranks, metrics, recommendations and more."""
    from ..assets.views import Database
    from .console import print_csv, print_table, warn

    database = Database(_workspace(context, home))
    warn(database.warnings)
    (print_csv if csv else print_table)(database.query(sql))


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
    device: Device = "auto",
    home: Home = None,
) -> None:
    """Top-k lists in your own ids."""
    from ..assets import serving
    from .console import print_csv, print_table, warn

    served = serving.recommend(
        _workspace(context, home).dataset(dataset),
        experiment,
        users=users or (),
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
    (print_csv if csv else print_table)(served.lists)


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
    from ..assets import serving
    from .console import warn

    warn(
        serving.export(
            _workspace(context, home).dataset(dataset), experiment, folder, events=events
        )
    )
    print(f"Wrote {folder}. In Python: nextstop.assets.recommender.Recommender.load(FOLDER)")


@app.command()
def worker(
    gpu: Annotated[bool, Option("--gpu", help="Also take the steps of runs on CUDA.")] = False,
) -> None:
    """Take steps from the cluster that $NEXTSTOP_REDIS and $NEXTSTOP_POSTGRES name."""
    from .cluster import Cluster

    Cluster.required().work(gpu=gpu)


@app.command("list")
def list_(context: Context, home: Home = None) -> None:
    """Datasets, experiments, studies, models and samplers, and what is stale."""
    from .console import print_table
    from .listing import inventory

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
    home: Home = None,
) -> None:
    """Write stale training into FOLDER, to run on a host that has only torch."""
    from . import running
    from .console import ProgressBars
    from .request import Request

    request = Request(experiments or (), study, models or (), overrides or (), seeds)
    with ProgressBars() as bars:
        jobs = running.pack(
            _workspace(context, home), folder, datasets or (), request, observer=bars
        )
    if jobs:
        print(f"Packed {len({job.id for job in jobs})} job(s) into {folder}.")
        print("In that folder, on any host: python -m nextstop.models .")
    else:
        print("No training is stale, so nothing was packed.")


@app.command()
def unpack(context: Context, folder: Path, home: Home = None) -> None:
    """Check a pack's results against the workspace, and record them."""
    from . import running
    from .console import ProgressBars, print_summary

    workspace = _workspace(context, home)
    with ProgressBars() as bars:
        summary = running.unpack(workspace, folder, observer=bars)
    print_summary(workspace, summary)
    _fail_on(summary.failures)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a user's letters
    try:
        app()
    except Exception as error:
        from ..models import NextstopError
        from .console import say

        if not isinstance(error, NextstopError | OSError):
            raise
        say(f"Error: {error}", "red")
        sys.exit(1)
