"""Clicks, likes and shares in a simulated video feed. No real person or video is in it."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

_START = datetime(2024, 1, 1, tzinfo=UTC)
_TOPICS = 12
# Why a video is watched → how often, and the chances of a like and of a share.
_MOTIVES = {
    "idle": (0.5, 0.02, 0.0),
    "loved": (0.35, 0.9, 0.05),
    "for friends": (0.15, 0.2, 0.9),
}


def simulate_feed(seed: int = 0, users: int = 300, videos: int = 480) -> pl.DataFrame:
    """One row for each action, in time order.

    Each user clicks idly through one topic, loves a second and shares a third. The videos that
    draw idle clicks are not those that are loved or shared, and clicks do not tell them apart.
    """
    random = np.random.default_rng(seed)
    topic, appeal = np.arange(videos) % _TOPICS, random.lognormal(0, 1.3, (len(_MOTIVES), videos))
    often, liked, shared = np.array(list(_MOTIVES.values())).T
    rows = []
    for user in range(users):
        topics, unseen = random.choice(_TOPICS, len(_MOTIVES), replace=False), np.ones(videos)
        motives = random.choice(len(_MOTIVES), random.integers(20, 40), p=often)
        clock = random.integers(3600, 86_400, len(motives)).cumsum()
        for motive, seconds in zip(motives, clock, strict=True):
            weights = appeal[motive] * unseen * np.where(topic == topics[motive], 1, 0.005)
            video = random.choice(videos, p=weights / weights.sum())
            unseen[video] = 0
            chances = {"click": 1, "like": liked[motive], "share": shared[motive]}
            rows += [
                (f"sim-user-{user:03}", f"sim-video-{video:03}", action, int(seconds) + 40 * step)
                for step, action in enumerate(chances)
                if random.random() < chances[action]
            ]
    table = pl.DataFrame(rows, ["user_id", "video_id", "action", "utc_time"], orient="row")
    times = pl.lit(_START) + pl.duration(seconds="utc_time")
    return table.with_columns(utc_time=times).sort("utc_time", "user_id")
