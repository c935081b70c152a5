"""The check that keeps the present champion: against a worse challenger, or against bad data."""

from dataclasses import replace

import polars as pl

from ....models import Fitted, Part
from ....models.evaluation import (
    LEAST_USERS,
    Evaluator,
    criterion,
    gains,
    headline,
    interval,
    resampled_means,
)
from ....models.training import MODEL
from ...sources import ITEM, in_batches, in_batches_of_users, row_counts, summed_up
from ...stages import LEARNT, SPLITS, Content, is_learnt, item_events, split_keys
from ...store import Champion, IdMap, Result, Task
from .candidates import ITEM_EVENTS, Candidate


def data_fault(present: Champion, task: Task) -> str | None:
    """Say how the data has shrunk or shifted too far since `present` was trained, if it has."""
    limits, splits = task.dataset.settings.champion, SPLITS.require(task)
    then, now = present.files().table(ITEM_EVENTS), item_events(splits)
    before, after = int(then["events"].sum()), int(now["events"].sum())
    if after < (1 - limits.max_shrink) * before:
        return (
            f"the data has shrunk from {before:,} to {after:,} events, by more than "
            f"champion.max_shrink, {limits.max_shrink:g}"
        )
    users = present.validated().table("users")
    with splits.reading("splits") as events:
        today = row_counts(in_batches(events.select("user_id")))
    gone, moved = len(users.join(today, "user_id", "anti")) / len(users), moved_share(then, now)
    shifts = {
        f"{gone:.0%} of the champion's users are gone": gone,
        f"{moved:.0%} of the events have moved to other items": moved,
    }
    for what, share in shifts.items():
        if share > limits.max_shift:
            limit = f"champion.max_shift, {limits.max_shift:g}"
            return f"the data has shifted: {what}, more than {limit}"
    return None


def moved_share(then: pl.DataFrame, now: pl.DataFrame) -> float:
    """The total variation distance between two tables of `events` by item, from 0 to 1."""
    both = then.join(now, ITEM, "full", nulls_equal=True).fill_null(0)
    before, after = (pl.col(name) / pl.sum(name) for name in ("events", "events_right"))
    return float(both.select(((before - after).abs().sum() / 2).clip(0, 1)).item())


def model_fault(present: Champion, challenger: Candidate) -> str | None:
    """Say by how much `challenger` is clearly worse than `present`, if it is.

    Both rank the newest validation events that neither has trained on. Under `refit`, the models
    that serve have trained on everything, so those that they were refitted from are compared.
    """
    task, splits = challenger.task, SPLITS.require(challenger.task)
    limits, facts = task.dataset.settings.champion, splits.facts
    events = _newest_unlearnt(splits, [present.files(), challenger.trained], limits.events)
    theirs = _gains(present.validated(), events, task)
    ours = _gains(challenger.trained, events, task)
    if theirs is None or ours is None or len(ours) == 0:
        return None
    # An event at an item that the champion does not know is a miss for it, as it is in serving.
    users = ours.join(theirs.drop("targets"), "user_id", "left").fill_null(0).sort("user_id")
    sums, targets = users.select("gain", "gain_right").to_numpy(), users["targets"].to_numpy()
    new, old = sums.sum(0) / targets.sum()
    if new >= old or len(users) < LEAST_USERS:
        return None
    means = resampled_means(sums, targets)
    if (bounds := interval(means[:, 0] - means[:, 1])).sign >= 0:
        return None
    return (
        f"it is clearly worse on the {targets.sum():,} newest validation events that neither has "
        f"trained on: {criterion(facts['repeats'], facts['held_out'])} {new:.4f} against {old:.4f} "
        f"(95% interval of the difference {bounds.low:+.4f} to {bounds.high:+.4f})"
    )


def _newest_unlearnt(splits: Result, models: list[Result], most: int) -> pl.DataFrame:
    """The `most` validation events that decide between `models`, and their users' other events."""
    keys = split_keys(splits)
    learnt = keys["part"] == "train"
    for model in models:
        if model.has(LEARNT):
            learnt |= is_learnt(keys, model.table(LEARNT))
    with splits.reading("splits") as stored:
        events = stored.with_row_index("row")
        newest = _newest(events, (keys["part"] == "valid") & ~learnt, most)
        theirs = events.filter(pl.col("user_id").is_in(newest["user_id"].implode())).collect()
    parts = pl.when(learnt[theirs["row"]]).then(pl.lit("train"))
    decides = parts.when(pl.col("row").is_in(newest["row"].implode())).then("part")
    return theirs.with_columns(part=decides.otherwise(pl.lit("history"))).drop("row")


def _newest(events: pl.LazyFrame, among: pl.Series, most: int) -> pl.DataFrame:
    """The `row` and the `user_id` of the newest `events` of those that are true in `among`."""
    from_the_end = pl.col("position") - pl.len().over("user_id").cast(pl.Int64)
    recency = pl.coalesce(pl.col("timestamp").dt.epoch("us"), from_the_end)
    batches = in_batches_of_users(events.select("row", "user_id", "position", "timestamp"))
    return summed_up(
        (
            each.select("row", "user_id", recency=recency).filter(among[each["row"]])
            for each in batches
        ),
        lambda rows: rows.sort("recency", "row", descending=[True, False]).head(most),
    )


def _gains(trained: Result, events: pl.DataFrame, task: Task) -> pl.DataFrame | None:
    """Each user's number of validation `targets`, and their summed `gain`.

    None if the model cannot rank any of them, as when it needs a column that the data has lost.
    """
    facts = SPLITS.require(task).facts
    log, user_ids = IdMap.read(trained).log(events, repeats=facts["repeats"])
    log = replace(log, held_out="events" if facts["held_out"] == "events" else "sets")
    if trained.has("content_features"):
        log = Content.read(trained).added_to(log, user_ids)
    rows = log.rows(Part.VALID)
    rows = rows[log.item[rows] < log.catalogue.target_items]
    with trained.verified():
        fitted = Fitted.load(trained.folder / MODEL)
    if fitted.recipe.model.needs() - log.offers() or not len(rows):
        return None
    model, measure = fitted.model, criterion(facts["repeats"], facts["held_out"])
    if model.lead_minutes is not None:
        model.lead_minutes = task.dataset.settings.champion.lead_minutes
    ranks = Evaluator(log, model.popularity.device).rank(model, rows, brief=True)
    row, _, rank = ranks.of(headline(log.repeats, log.held_out))
    gain = gains(rank, measure.metric, measure.k)
    table = pl.DataFrame({"user_id": user_ids.gather(log.sequence_at(row)), "gain": gain})
    return table.group_by("user_id").agg(pl.sum("gain"), targets=pl.len().cast(pl.Int64))
