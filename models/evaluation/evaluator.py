"""What the trainer, the pipeline and a notebook all ask: how well does a model rank a part?"""

from functools import cached_property

import numpy as np
import torch

from ..core import SettingError
from ..data import Ints, Log, Part, Timeline
from ..recommenders import Model
from .events import rank_events
from .metrics import Metric, rank_metrics
from .ranks import Ranks
from .sets import rank_sets

HELD_OUT = {"valid": Part.VALID, "test": Part.TEST}


class Evaluator:
    """Ranks a log's held-out rows among all of the target's items."""

    def __init__(self, log: Log, device: torch.device) -> None:
        self.log, self.device = log, device

    def rank(self, model: Model, rows: Ints, *, brief: bool = False) -> Ranks:
        """Rank `rows`, all of one part. With `brief`, skip the slices that cannot pick an epoch."""
        if self.log.held_out == "events":
            return rank_events(model, self._timeline, rows)
        return rank_sets(model, self.log, rows, first_items=not brief)

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self.log, self.device)


def evaluate(model: Model, log: Log, part: Part = Part.TEST) -> list[Metric]:
    """Compute a model's ranking metrics on the log's test or validation events.

    Held-out items are ranked against the full catalogue of the target domain, without sampling.

    Args:
        model: A trained model, such as `Fitted.model`.
        log: The whole log, including the training events, which are the model's input.
        part: `Part.TEST` or `Part.VALID`.

    Returns:
        A `Metric` for each of HR, NDCG, MRR and recall, at each cutoff, in each slice that has
            events. The cutoffs are 1, 5, 10 and 20, and also 50 and 100 where `Log.held_out` is not
            `events`.

    Raises:
        SettingError: If `part` is any other.
    """
    if part not in HELD_OUT.values():
        raise SettingError("Only Part.VALID and Part.TEST are ranked.")
    return list(rank_metrics(Evaluator(log, model.popularity.device).rank(model, log.rows(part))))


def held_out_ranks(model: Model, log: Log) -> dict[str, Ranks]:
    """The ranks of the parts `valid` and `test`."""
    evaluator = Evaluator(log, model.popularity.device)
    return {name: evaluator.rank(model, log.rows(part)) for name, part in HELD_OUT.items()}


def validation_rows(log: Log, most: int) -> Ints:
    """At `most` validation rows, taken by whole histories so that their queries share windows."""
    rows = log.rows(Part.VALID)
    user_order = np.random.default_rng(0).permutation(len(log.user))[log.sequence_at(rows)]
    return np.sort(rows[np.argsort(user_order, kind="stable")[:most]])
