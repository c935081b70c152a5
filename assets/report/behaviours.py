"""The report's section on behaviours: metrics for each target, and one user's attention."""

import polars as pl
import torch

from ...models import Fitted, Timeline
from ...models.evaluation import BY_BEHAVIOUR
from ...models.training import MODEL
from ..sources import in_batches_of_users
from ..stages import SPLITS
from ..store import Facts, IdMap, Result, Task
from . import charts
from .entries import Entry

_EVENTS = 20


def behaviour_section(task: Task, entries: list[Entry]) -> Facts | None:
    splits = SPLITS.require(task)
    id_map = IdMap.read(splits)
    if id_map.behaviours is None or not entries:
        return None
    slices = {name: BY_BEHAVIOUR + name for name in id_map.behaviour_names(target=True)}
    drawn = (e for e in entries if e.recipe.model.draws_maps and e.trained[0].facts["has_weights"])
    shown = min(drawn, key=lambda entry: entry.recipe.model.oracle, default=None)
    if task.dataset.settings.private:  # the maps are of one user's events
        shown = None
    return {
        "auxiliary": id_map.behaviour_names(target=False),
        "slices": slices,
        "top": max(entry.mean(slice=s) or 0 for entry in entries for s in slices.values()),
        "maps": shown and _maps(shown, id_map, splits),
    }


def _maps(entry: Entry, id_map: IdMap, splits: Result) -> Facts:
    """Draw the attention maps of the user whose last training events vary most in behaviour."""
    with entry.trained[0].verified():
        model = Fitted.load(entry.trained[0].folder / MODEL).model
    with splits.reading("splits") as stored:  # one batch has users enough to choose from
        events = next(in_batches_of_users(stored.filter("is_target", part="train")))
    last = events.group_by("user_id")
    recent = last.tail(min(_EVENTS, model.window))
    variety = recent.group_by("user_id").agg(sets=pl.n_unique("behaviours"), events=pl.len())
    user = variety.sort("sets", "events", "user_id", descending=[True, True, False])["user_id"][0]
    history = recent.filter(user_id=user).sort("position")
    timeline = Timeline(id_map.log(history, repeats=True)[0])
    with torch.no_grad():
        maps = model.attention_maps(
            timeline.batch(torch.tensor([[0, 0, len(history)]]), len(history))
        )
    weights = {kind: tensor[0].double().numpy() for kind, tensor in maps.items()}
    sets = [" + ".join(name[:16] for name in names[:4]) for names in history["behaviours"]]
    chart = charts.attention(weights, sets, [name[:16] for name in id_map.behaviour_names()])
    return {"experiment": entry.name, "user": user, "events": len(history), "chart": chart}
