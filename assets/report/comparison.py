"""The leaderboard and the studies' tables: test metrics, and intervals of their differences."""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandera.polars as pa
import polars as pl

from ...models.data import Floats
from ...models.evaluation import (
    COLD_SLICES,
    LEAST_USERS,
    Measure,
    holm_intervals,
    interval,
    resampled_means,
)
from ..store import Facts, Schema, StudyRun
from .entries import Entry
from .tracks import Track

Pair = tuple[str, str]


class Compared(Schema):
    experiment: str
    oracle: bool
    # A report from 0.1.0 lacks these three columns. The last is null except on the track `time`.
    variant: str | None = pa.Field(nullable=True)
    track: str | None = pa.Field(nullable=True)
    lead_minutes: int | None = pa.Field(ge=0, nullable=True)
    of_events: bool
    seeds: int = pa.Field(ge=0)
    value: float = pa.Field(ge=0, le=1, nullable=True)
    low: float = pa.Field(ge=0, le=1, nullable=True)
    high: float = pa.Field(ge=0, le=1, nullable=True)
    spread: float = pa.Field(ge=0, le=1, nullable=True)
    hr: float = pa.Field(ge=0, le=1, nullable=True)
    mrr: float = pa.Field(ge=0, le=1, nullable=True)
    warm: float = pa.Field(ge=0, le=1, nullable=True)
    cold: float = pa.Field(ge=0, le=1, nullable=True)
    mixed: float = pa.Field(ge=0, le=1, nullable=True)
    valid: float = pa.Field(ge=0, le=1, nullable=True)
    against: str = pa.Field(nullable=True)
    difference: float = pa.Field(ge=-1, le=1, nullable=True)
    gain: float = pa.Field(ge=-1, nullable=True)
    difference_low: float = pa.Field(ge=-1, le=1, nullable=True)
    difference_high: float = pa.Field(ge=-1, le=1, nullable=True)

    @pa.dataframe_check(error="intervals that run upwards, NDCG ≤ HR, and of events MRR ≤ NDCG")
    def consistent(cls, data: pa.PolarsData) -> pl.LazyFrame:
        pairs = {"low": "high", "difference_low": "difference_high", "mrr": "hr", "value": "hr"}
        ordered = ((pl.col(a) <= pl.col(b) + 1e-12).fill_null(True) for a, b in pairs.items())
        lesser = (pl.col("mrr") <= pl.col("value") + 1e-12).fill_null(True) | ~pl.col("of_events")
        return data.lazyframe.select(pl.all_horizontal(*ordered, lesser))


class Leaderboard(Compared):
    """Each experiment stands once, with metrics in [0, 1] and intervals that run upwards."""

    experiment: str = pa.Field(unique=True)
    baseline: bool

    @pa.dataframe_check(error="no experiment held against one of another track")
    def within_tracks(cls, data: pa.PolarsData) -> pl.LazyFrame:
        if "track" not in data.lazyframe.collect_schema():
            return pl.LazyFrame({"sound": [True]})
        among_its_own = pl.col("against").is_in(pl.col("experiment").implode())
        return data.lazyframe.select(among_its_own.over("track", "lead_minutes").fill_null(True))


class Studies(Compared):
    """Each arm of each study has metrics in [0, 1], or none if it has not run."""

    study: str
    slice: str
    model: str
    arm: str


class Difference(NamedTuple):
    """The difference in the test metric between two experiments. `gain` is the relative one."""

    difference: float
    gain: float | None
    difference_low: float | None
    difference_high: float | None


class Board(NamedTuple):
    """The leaderboard of one track. Nothing in it is held against another track.

    Attributes:
        names: Its experiments, the baselines first.
        leader: The best of them on validation. None if there is no validation.
        rival: The runner-up on validation.
        reference: What its differences are against: its best baseline on validation, or its leader.
        differences: Those of its rows, and the leader's over its rival, corrected together.
    """

    track: Track
    names: list[str]
    leader: str | None
    rival: str | None
    reference: str | None
    differences: dict[Pair, Difference]


class Comparison:
    """Experiments that ranked the same test events, over one set of resampled users.

    Attributes:
        measure: The metric that is compared.
        users: How many users were tested. For a mean of slices, those of the smallest slice.
        boards: The leaderboard of each track that has an experiment.
    """

    def __init__(self, entries: list[Entry], measure: Measure) -> None:
        self.entries, self.measure = {entry.name: entry for entry in entries}, measure
        self.means = {e.name: fmean(seeds) for e in entries if (seeds := e.measured(measure))}
        tested = [self.entries[name] for name in self.means]
        self.users, self._samples = _resample(tested, measure)
        valid = {e.name: fmean(seeds) for e in tested if (seeds := e.measured(measure, "valid"))}
        self.valid = valid
        self.boards = {
            track: self._board(track) for track in dict.fromkeys(e.track for e in entries)
        }

    def _board(self, track: Track) -> Board:
        names = [name for name, entry in self.entries.items() if entry.track == track]
        tested = [name for name in names if name in self.means]
        ranked = sorted((n for n in tested if n in self.valid), key=lambda name: -self.valid[name])
        leader, rival = [*ranked, None, None][:2]
        baselines = (name for name in ranked or tested if self.entries[name].recipe.model.baseline)
        reference = next(baselines, leader)
        pairs = [(name, reference) for name in tested if reference]
        if leader and rival and leader != reference:
            pairs.append((leader, rival))
        return Board(track, names, leader, rival, reference, self.corrected(pairs))

    @property
    def has_intervals(self) -> bool:
        return self.users >= LEAST_USERS

    def corrected(self, pairs: Iterable[Pair]) -> dict[Pair, Difference]:
        """Compare the pairs of one table, with Holm's correction. Those not run are left out."""
        known = [(a, b) for a, b in dict.fromkeys(pairs) if a != b and {a, b} <= self.means.keys()]
        intervals = holm_intervals([self._samples[a] - self._samples[b] for a, b in known])
        differences = {}
        for (a, b), bounds in zip(known, intervals, strict=True):
            step = self.means[a] - self.means[b]
            gain = step / self.means[b] if self.means[b] else None
            low, high = bounds if self.has_intervals else (None, None)
            differences[a, b] = Difference(step, gain, low, high)
        return differences

    def leaderboard(self) -> pl.DataFrame:
        rows = [
            self._row(name, board.reference, board.differences)
            | {"baseline": self.entries[name].recipe.model.baseline}
            for board in self.boards.values()
            for name in board.names
        ]
        return pl.DataFrame(rows, schema=Leaderboard.dtypes())

    def study_tables(self, studies: list[StudyRun]) -> pl.DataFrame:
        rows = []
        for study in studies:
            differences = self.corrected((a.experiment, a.against) for a in study.arms if a.against)
            rows += [
                self._row(arm.experiment, arm.against, differences)
                | {"study": study.name, "model": arm.model, "arm": arm.label}
                | {"slice": " and ".join(self.measure.slices)}
                for arm in study.arms
            ]
        return pl.DataFrame(rows, schema=Studies.dtypes())

    def _row(self, name: str, against: str | None, differences: dict[Pair, Difference]) -> Facts:
        entry = self.entries.get(name)
        row: Facts = {"experiment": name, "seeds": len(entry.seeds) if entry else 0}
        row |= {"oracle": False, "of_events": False}
        if entry:
            model, (track, lead) = entry.recipe.model, entry.track
            row |= {"oracle": model.oracle, "of_events": entry.of_events, "variant": model.variant}
            row |= {"track": track, "lead_minutes": lead if track == "time" else None}
        if entry and name in self.means:
            values = entry.measured(self.measure)
            row |= interval(self._samples[name])._asdict() if self.has_intervals else {}
            row |= {
                "value": self.means[name],
                "spread": max(values) - min(values) if len(values) > 1 else None,
                "valid": self.valid.get(name),
            }
            if entry.headline in COLD_SLICES:
                row |= {each: entry.mean("recall", 100, slice=each) for each in COLD_SLICES}
            else:
                row |= {"hr": entry.mean("hr"), "mrr": entry.mean("mrr")}
        if difference := differences.get((name, against or "")):
            row |= {"against": against, **difference._asdict()}
        return row


def _resample(entries: list[Entry], measure: Measure) -> tuple[int, dict[str, Floats]]:
    """Return the number of users, and each experiment's metric in each resample of them."""
    if not entries:
        return 0, {}
    tables = [entry.user_gains(measure) for entry in entries]
    gains = np.column_stack([table["gain"].to_numpy() for table in tables])
    user, side = (tables[0][name].rank("dense").to_numpy() - 1 for name in ("user_id", "slice"))
    sums = np.zeros((side.max() + 1, user.max() + 1, len(entries)))
    counts = np.zeros(sums.shape[:2], np.int64)
    sums[side, user], counts[side, user] = gains, tables[0]["terms"].to_numpy()
    # Every slice gets the same resamples. One of them may hold none of a small slice's users.
    samples = np.mean([resampled_means(*each) for each in zip(sums, counts, strict=True)], 0)
    samples = samples[~np.isnan(samples[:, 0])]
    users = int((counts > 0).sum(1).min())
    return users, {entry.name: samples[:, n] for n, entry in enumerate(entries)}
