"""Who saved which article in a simulated library, without times. No real person is in it."""

import numpy as np
import polars as pl

_FIELDS = ("ecology", "optics", "logic", "geology", "syntax", "genetics", "finance", "robotics")
_SUBJECTS, _WORDS = 6, 12  # in each field, and of each subject


def simulate_library(
    seed: int = 0, readers: int = 500, articles: int = 2500
) -> dict[str, pl.DataFrame]:
    """The tables `events`, `items` and `users`.

    A reader follows three subjects, mostly of one field. An article's abstract hints at its
    subject, and nothing in its content tells its appeal.
    """
    random, subjects = np.random.default_rng(seed), len(_FIELDS) * _SUBJECTS
    subject, appeal = random.integers(subjects, size=articles), random.lognormal(0, 1, articles)
    about = np.where(random.random((articles, 20)) < 0.25, subject[:, None], -1)
    about = np.where(about < 0, random.integers(subjects, size=about.shape), about)
    words = about * _WORDS + random.integers(_WORDS, size=about.shape)
    ids = [f"sim-article-{number:04}" for number in range(articles)]
    items = {
        "article_id": ids,
        "abstract": [" ".join(f"word{word}" for word in abstract) for abstract in words],
        "keywords": [
            f"{_FIELDS[a // _SUBJECTS]}|{_FIELDS[b // _SUBJECTS]}" for a, b in about[:, :2]
        ],
        "year": random.integers(1995, 2025, articles),
    }
    field = random.integers(len(_FIELDS), size=readers)
    users = {
        "user_id": [f"sim-reader-{number:03}" for number in range(readers)],
        "department": [_FIELDS[each] for each in field],
    }
    rows = []
    for name, department in zip(users["user_id"], field, strict=True):
        follows = [
            *(department * _SUBJECTS + random.choice(_SUBJECTS, 2)),
            random.integers(subjects),
        ]
        weights = appeal * np.where(np.isin(subject, follows), 1, 0.01)
        saved = random.choice(articles, random.integers(15, 50), False, weights / weights.sum())
        rows += [(name, ids[article]) for article in sorted(saved)]
    events = pl.DataFrame(rows, ["user_id", "article_id"], orient="row")
    return {"events": events, "items": pl.DataFrame(items), "users": pl.DataFrame(users)}
