"""Progress, on standard error."""

from time import monotonic
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.text import Text

from ...models import EpochLog, Recipe
from ..commands import Observer
from ..console import say
from ..plan import Work


class ProgressBars(Observer):
    """A bar for each run in hand, and a line for each that has ended."""

    def __init__(self) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TimeElapsedColumn(),
        )
        console = Console(stderr=True)
        self.bars = Progress(
            *columns,
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self.running: dict[Work, tuple[TaskID, float]] = {}

    def __enter__(self) -> Self:
        self.bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.bars.stop()

    def started(self, work: Work) -> None:
        self.running[work] = self.bars.add_task(str(work), total=None), monotonic()

    def epoch(self, work: Work, seed: int, recipe: Recipe, epoch: EpochLog) -> None:
        name, most = f"{work.dataset}: {work.experiment}", recipe.training.epochs
        text = f"{name}, {'trial' if work.is_search else 'seed'} {seed}, {epoch}"
        self.bars.update(self.running[work][0], description=text, completed=epoch.epoch, total=most)
        if self.bars.disable and epoch.epoch % 10 == 0:
            say(text)

    def finished(self, work: Work, failure: str | None) -> None:
        bar, began = self.running.pop(work)
        self.bars.remove_task(bar)
        line = f"{work} {'failed' if failure else 'done'} in {monotonic() - began:.0f} s"
        self.bars.console.print(Text(line, "red" if failure else "green"), soft_wrap=True)
