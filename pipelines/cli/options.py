"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from ...assets import Workspace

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
Trials = Annotated[
    int | None, Option(metavar="N", help="Tune each experiment on validation, with N trials.")
]
Retrain = Annotated[bool, Option("--retrain", help="Train them again, even if they are fresh.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV.")]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Print CSV for a program: formulas get no apostrophe.")
]
Context = typer.Context


def workspace_of(context: Context, home: Path | None) -> "Workspace":
    """`--home` may stand before the command or after it."""
    from ...assets import Workspace

    return Workspace.open(home or context.obj)


def fail_on(failures: list[str]) -> None:
    from ...models import NextstopError

    if failures:
        raise NextstopError("\n".join(failures))
