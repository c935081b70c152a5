"""The three sentences that open the report, for results that are made up by hand."""

from types import SimpleNamespace

import polars as pl
import pytest

from nextstop.assets.report.choice import Choice
from nextstop.assets.report.comparison import Comparison
from nextstop.assets.report.opening import opening
from nextstop.assets.report.tracks import Track
from nextstop.models.evaluation import criterion

SURE = "That difference is unlikely to be chance: over 40 users, its 95% interval is"


def entry(name, valid, test, *, track="history", seeds=2, users=40, swing=0.0, weights=True):
    """Every user gains `test`, give or take `swing`. A name with `count` is a baseline's."""
    counts = name.startswith("count")
    gains = [test + swing * (-1) ** user for user in range(users)]
    table = pl.DataFrame({"user_id": range(users), "gain": gains, "terms": 1, "slice": "all"})
    return SimpleNamespace(
        name=name,
        title=name,
        track=Track(track),
        seeds=list(range(seeds)),
        recipe=SimpleNamespace(trains=not counts, model=SimpleNamespace(baseline=counts)),
        trained=[SimpleNamespace(facts={"has_weights": weights})],
        measured=lambda _, part="test": [test] if part == "test" else [valid] * (valid is not None),
        user_gains=lambda _: table,
    )


def sentences(chosen, *others, serves=True, champion="old-123", pinned=False):
    named = champion and SimpleNamespace(name=champion)
    entries = [each for each in (chosen, *others) if each]
    return opening(Comparison(entries, criterion(True)), Choice(chosen, 0, serves, named, pinned))


def test_a_model_is_held_against_the_best_baseline():
    others = entry("count-all", 0.1, 0.1), entry("count-own", 0.3, 0.4)
    assert sentences(entry("net", 0.6, 0.5, seeds=1), *others) == (
        "Use net, the champion, which did best on validation.",
        "It has a test NDCG@10 of 0.5000, 25.0% above the 0.4000 of count-own, the best simple "
        "baseline.",
        f"{SURE} +0.1000 to +0.1000; net was trained with one seed, and another may differ.",
    )


def test_a_baseline_that_wins_on_validation_may_lose_on_test():
    assert sentences(entry("count", 0.6, 0.3), entry("net", 0.5, 0.4))[1:] == (
        "It is itself a simple baseline, and has a test NDCG@10 of 0.3000, 25.0% below the 0.4000 "
        "of net, the runner-up.",
        f"{SURE} −0.1000 to −0.1000.",
    )


def test_a_pinned_champion_is_not_called_the_best():
    what, how_much, _ = sentences(entry("worse", 0.2, 0.2), entry("net", 0.5, 0.4), pinned=True)
    assert what == "Use worse, the champion, which is pinned although net did better on validation."
    assert how_much.endswith("0.4000 of net, the best on validation (no baseline has run).")


def test_no_figure_is_held_against_one_of_another_track():
    now, plain = entry("net-now", 0.9, 0.9, track="time"), entry("net", 0.5, 0.5)
    what, how_much, _ = sentences(now, plain, entry("count-now", 0.1, 0.6, track="time"))
    assert what.endswith("that are told the time of the request; without the time, use net.")
    assert "50.0% above the 0.6000 of count-now, the best simple baseline on its track" in how_much
    _, how_much, _ = sentences(now, plain, entry("count", 0.1, 0.4))
    assert how_much.startswith(
        "Nothing else has run on its track, but on the track history, net has a test NDCG@10 of "
        "0.5000, 25.0% above the 0.4000 of count"
    )
    assert "nothing else has run on its track, so no gain" in sentences(now, plain)[1]


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [
        ({"users": 9}, {"users": 9}, "Too few users were tested"),
        ({"users": 12}, {"users": 12}, "so few users make it look surer"),
        ({"test": 0.41, "swing": 0.4}, {}, "may be chance"),
        ({"valid": 0.3, "test": 0.4}, {}, "tied for first place on validation. It has a test"),
        ({"test": 0.4}, {}, "0.4000, the same as the 0.4000"),
        ({}, {"test": 0.0}, "0.5000 above the 0.0000"),
        ({"valid": None}, {"valid": None}, "no validation score to be judged by"),
    ],
)
def test_it_claims_no_more_than_the_results_show(ours, theirs, words):
    net = entry("net", **{"valid": 0.6, "test": 0.5} | ours)
    count = entry("count", **{"valid": 0.3, "test": 0.4} | theirs)
    assert words in " ".join(sentences(net, count))


def test_a_model_that_does_not_serve_is_not_called_the_champion():
    net, packed = entry("net", 0.6, 0.5), entry("net", 0.6, 0.5, weights=False)
    assert "still go to the pinned champion old-123" in sentences(net, serves=False, pinned=True)[0]
    assert "no model is the champion yet" in sentences(net, serves=False, champion=None)[0]
    assert "without its weights" in sentences(packed, serves=False, champion=None)[0]
    assert sentences(None, entry("net", 0.6, 0.5, track="oracle"), serves=False)[0] == (
        "Only oracles have run, and they cannot answer a real request, so this report recommends "
        "no model, and the champion old-123 goes on serving."
    )
