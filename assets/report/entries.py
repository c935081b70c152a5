"""What the report reads of each experiment, over its fresh seeds."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import fmean

import numpy as np
import polars as pl

from ...models import NextstopError, Recipe
from ...models.data import Floats
from ...models.evaluation import Measure, Ranked, criterion, terms
from ..stages import (
    EVALUATION,
    RECOMMENDATIONS,
    SOURCE_ENCODER,
    TARGET_ENCODER,
    TRAINED_MODEL,
    TUNED_SETTINGS,
    Standing,
    measured,
    recipe_of,
)
from ..store import Result, Stage
from .tracks import Track


@dataclass(frozen=True)
class Entry:
    """One experiment's results. Each list has one element for each seed, the lowest first.

    Attributes:
        recipe: If it is tuned, with the best settings of its `search`.
        lists: The stored recommendations. A seed that was stopped before it made them has None.
    """

    name: str
    recipe: Recipe
    seeds: list[int]
    source_encoders: list[Result]
    target_encoders: list[Result]
    trained: list[Result]
    evaluations: list[Result]
    lists: list[Result | None]
    search: Result | None = None

    @property
    def title(self) -> str:
        """The experiment's name, with the variant of its method where the name could mislead."""
        variant = self.recipe.model.variant
        return f"{self.name} [{variant}]" if variant else self.name

    @property
    def track(self) -> Track:
        return Track.of(self.recipe.model)

    @property
    def headline(self) -> str:
        return str(self.evaluations[0].facts["slice"])

    @property
    def of_events(self) -> bool:
        """Whether its metrics are means over events, and not over users' sets of targets."""
        return bool(self.evaluations[0].facts["held_out"] == "events")

    @property
    def ran_eagerly(self) -> bool:
        return any(result.facts.get("ran_eagerly") for result in self.trained)

    def trained_with(self, fact: str) -> str:
        """The `device` or the `precision` of its seeds. 0.1.0 did not record the precision."""
        values = (result.facts.get(fact) or "not recorded" for result in self.trained)
        return ", ".join(dict.fromkeys(values))

    @cached_property
    def _metrics(self) -> pl.DataFrame:
        return self.stacked("metrics")

    def stacked(self, table: str) -> pl.DataFrame:
        """A table of the evaluation, with the rows of all seeds."""
        return pl.concat(result.table(table) for result in self.evaluations)

    def values(self, metric: str = "ndcg", k: int = 10, **where: str) -> list[float]:
        """Each seed's metric, on `test` in the headline slice unless `part` or `slice` is given."""
        where = {"part": "test", "slice": self.headline} | where
        return self._metrics.filter(metric=metric, k=k, **where)["value"].to_list()

    def mean(self, metric: str = "ndcg", k: int = 10, **where: str) -> float | None:
        """The mean of `values`, or None where the slice has no events."""
        values = self.values(metric, k, **where)
        return fmean(values) if values else None

    def events(self, slice: str) -> int:
        return sum(self._metrics.filter(part="test", slice=slice)["n"].head(1))

    def measured(self, measure: Measure, part: str = "test") -> list[float]:
        """Each seed's mean over those of the measure's slices that have targets."""
        return measured(self._metrics, measure, part)

    def knows_users(self, measure: Measure) -> bool:
        """Whether it has stored enough for `user_gains`."""
        return self._is_main(measure) or measure.slices == (self.headline,)

    def user_gains(self, measure: Measure) -> pl.DataFrame:
        """For each `slice` and `user_id`, their test `terms` and those terms' summed `gain`."""
        if self._is_main(measure):
            table = self.stacked("gains").filter(pl.col("slice").is_in(measure.slices))
        else:
            table = pl.concat(self._gains_of_ranks(each, measure) for each in self.evaluations)
        users = table.group_by("slice", "user_id")
        return users.agg(pl.mean("gain"), pl.first("terms")).sort("slice", "user_id")

    def _is_main(self, measure: Measure) -> bool:
        """Whether the evaluation has stored each user's gains in it."""
        main = criterion(self.headline == "all", self.evaluations[0].facts["held_out"])
        return measure[:2] == main[:2] and {*measure.slices} <= {*main.slices, self.headline}

    def _gains_of_ranks(self, evaluation: Result, measure: Measure) -> pl.DataFrame:
        ranks, unseen = evaluation.table("ranks"), self.headline != "all"
        ranks = ranks.filter(~pl.col("is_repeat")) if unseen else ranks
        rows = np.arange(len(ranks))
        query = rows if self.of_events else ranks["user_id"].rle_id().to_numpy().astype(np.int64)
        rank = ranks["unseen_rank" if unseen else "rank"].to_numpy()
        row, value = terms(Ranked(rows, query, rank), measure.metric, measure.k)
        table = pl.DataFrame({"user_id": ranks["user_id"].gather(row), "gain": value})
        sums = table.group_by("user_id").agg(pl.sum("gain"), terms=pl.len().cast(pl.Int64))
        return sums.with_columns(slice=pl.lit(self.headline))

    def cost(self) -> dict[str, float]:
        """Means over the seeds. The time to the best epoch includes that of any encoders."""
        facts = pl.DataFrame([result.facts for result in self.trained])
        encoders = self.source_encoders + self.target_encoders
        warmup = sum(sum(each.table("epochs")["seconds"]) for each in encoders) / len(self.seeds)
        return facts.select(
            pl.mean("epochs", "best_epoch"),
            per_epoch=pl.sum("seconds") / pl.sum("epochs"),
            to_best=pl.mean("seconds_to_best") + warmup,
        ).row(0, named=True)

    def visited_later(self) -> float | None:
        """The share of drawn negatives that the user visits later, over all epochs and seeds."""
        shares = pl.concat(result.table("diagnostics") for result in self.trained)
        later = shares.filter(name="visited_later")["share"].to_numpy()
        return float(later.mean()) if len(later) else None

    def epsilon(self) -> Floats:
        """[epochs] the lowest seed's chance to explore, if its sampler has one."""
        shares = self.trained[0].table("diagnostics").filter(name="epsilon")
        return shares.sort("epoch")["share"].to_numpy()

    def gates(self) -> dict[str, float]:
        """The lowest seed's mean chances to keep an edge or a node, at its best epoch."""
        trained = self.trained[0]
        shares = trained.table("diagnostics").filter(epoch=trained.facts["best_epoch"])
        kept = shares.filter(pl.col("name").str.starts_with("keep_"))
        return dict(kept.select(pl.col("name").str.strip_prefix("keep_"), "share").rows())

    def rank_fifths(self) -> list[float]:
        fifths = self.stacked("rank_buckets").group_by("fifth").agg(pl.mean("share"))
        return fifths.sort("fifth")["share"].to_list()

    def score_buckets(self, kind: str) -> Floats:
        """[epochs, 5] the lowest seed's shares of `drawn` or `nearby` items, from easy to hard."""
        shares = self.trained[0].table("diagnostics").filter(pl.col("name").str.starts_with(kind))
        return shares.sort("epoch", "name")["share"].to_numpy().reshape(-1, 5)


def entries(standings: list[Standing], measure: Measure) -> list[Entry]:
    """The experiments with a fresh seed, by track: baselines first, then by validation."""
    found = []
    fresh = (standing for standing in standings if standing.state == "fresh")
    for name, group in groupby(fresh, key=lambda standing: standing.experiment):
        seeds = list(group)
        assert seeds[0].task is not None
        results = (
            [_stored(standing, stage) for standing in seeds]
            for stage in (SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL, EVALUATION)
        )
        search = _stored(seeds[0], TUNED_SETTINGS) if seeds[0].needs(TUNED_SETTINGS) else None
        source, target, trained, evaluations = results
        recipe, numbers = recipe_of(seeds[0].task), [each.seed for each in seeds]
        lists = [each.result(RECOMMENDATIONS) for each in seeds]
        found.append(
            Entry(name, recipe, numbers, source, target, trained, evaluations, lists, search)
        )
    return sorted(found, key=lambda entry: _sort_key(entry, measure))


def _sort_key(entry: Entry, measure: Measure) -> tuple[tuple[int, int], bool, float]:
    valid = fmean(entry.measured(measure, "valid") or [0])
    is_baseline = entry.recipe.model.baseline
    return entry.track.place, not is_baseline, valid if is_baseline else -valid


def _stored(standing: Standing, stage: Stage) -> Result:
    if (result := standing.result(stage)) is None:
        raise NextstopError(f"{standing.experiment} changed while the report was made. Run again.")
    return result
