"""Retraining from the champion's weights: when it happens, and what is then left unscored."""

import polars as pl
import pytest
from support import StopError
from town import GOOD_ROW

from nextstop.assets import champion, export, promote
from nextstop.assets.serving import CHAMPION
from nextstop.assets.stages import EVALUATION, RECOMMENDATIONS, SPLITS, TRAINED_MODEL
from nextstop.assets.stages.warm_starts import inheritance
from nextstop.models import Fitted
from nextstop.pipelines import forget

# It learns nothing, so its weights stay those that it began from.
STILL = "tiny@epochs=1@learning_rate=0"
EVENT = ["user_id", "item_id", "timestamp"]


@pytest.fixture
def town(town):
    """Its champion lacks the first user, and the last user's first events, which arrive late."""
    user, turn = pl.col("user_id"), pl.col("utc_time").rank("ordinal").over("user_id")
    is_late = (user == user.min()) | ((user == user.max()) & (turn <= 8))
    town.events.filter(~is_late).write_csv(town.file)
    town.configure(warm_start=True, champion={"among": STILL})
    town.build(STILL)
    CHAMPION.materialize(town.task())
    return town


def grow(town, *experiments):
    """Add the missing events, and a place whose id comes before all the others."""
    new = town.events.filter(user_id=pl.min("user_id")).head(2).with_columns(place_id=pl.lit("a"))
    pl.concat([town.events, new]).write_csv(town.file)
    town.build(*experiments)


def vectors(result):
    table = Fitted.load(result.folder / "model").model.items.weight
    return dict(zip(result.table("items")["item_id"], table.tolist(), strict=True))


def trained(town, name=STILL):
    return TRAINED_MODEL.require(town.task(name))


def test_it_begins_from_the_champion_and_is_not_scored_on_what_that_learnt(town, tmp_path):
    first, before = champion(town.workspace, "town"), vectors(trained(town))
    learnt = SPLITS.require(town.task()).table("splits").filter(part="train")
    town.configure(refit=True)
    grow(town, STILL)
    after, facts = vectors(trained(town)), trained(town).facts
    assert facts["warm_start"] == first.name and "a" in after.keys() - before.keys()
    assert {item: after[item] for item in before} == before
    assert vectors(RECOMMENDATIONS.require(town.task(STILL))) == after  # the refit goes on from it

    valid = SPLITS.require(town.task()).table("splits").filter(part="valid")
    assert len(seen := valid.join(learnt, EVENT, "semi")) > 0
    metrics = EVALUATION.require(town.task(STILL)).table("metrics")
    assert metrics.filter(part="valid", slice="all")["n"][0] == len(valid) - len(seen)
    ndcg = metrics.filter(part="valid", slice="all", metric="ndcg", k=10)["value"].item()
    assert facts["valid_ndcg"] == pytest.approx(ndcg)  # the epoch was picked on the same events
    assert f"{len(seen)} of the validation events" in facts["notes"][0]

    promote(town.workspace, "town", STILL, pin=False)
    assert town.stale(STILL) == []  # a new champion retrains nothing
    second = champion(town.workspace, "town")
    town.configure(refit=False)
    town.append(GOOD_ROW)
    town.build()
    inherited = inheritance(town.task(STILL))
    assert (inherited.champion, inherited.seen) == (second.name, len(seen))  # from its ancestor

    export(town.workspace, "town", STILL, tmp_path / "out", events=False)
    assert not list(tmp_path.glob("out/learnt*"))


@pytest.mark.slow
def test_turning_it_off_retrains_only_what_had_a_warm_start(town):
    town.configure(warm_start=False)
    assert town.stale(STILL) == []
    town.configure(warm_start=True)
    grow(town, STILL)
    warm = vectors(trained(town))
    town.configure(warm_start=False)
    assert town.stale(STILL) == ["trained_model"]
    town.build(STILL)
    assert trained(town).facts["warm_start"] is None and vectors(trained(town)) != warm


def test_it_starts_cold_where_held_out_events_could_have_been_learnt(town):
    assert inheritance(town.task(STILL)) is None  # the data is the champion's own
    town.configure(split={"ratios": [7, 2, 1]})
    town.build(STILL)
    assert trained(town).facts["warm_start"] is None
    assert "of today's validation events and 0 test events" in trained(town).facts["notes"][0]
    assert inheritance(town.task(STILL, seed=1)) is inheritance(town.task("tiny")) is None

    town.configure(split={})
    town.events.with_columns(pl.col("utc_time").dt.offset_by("1s")).write_csv(town.file)
    town.build()
    assert "are not in today's data" in inheritance(town.task(STILL))


@pytest.mark.slow
def test_a_checkpoint_from_other_weights_is_not_resumed(town):
    def stop(*_):
        raise StopError

    grow(town)
    with pytest.raises(StopError):
        town.build(STILL, on_epoch=stop)
    town.configure(warm_start=False)
    town.build(STILL)
    before, after = vectors(champion(town.workspace, "town").validated()), vectors(trained(town))
    assert not any(before[item] == after[item] for item in before)


def test_weights_that_have_seen_a_forgotten_user_are_not_carried_on(town):
    forget(town.workspace, "town", "sim-user-003")
    town.build()
    assert "a user who has been forgotten" in inheritance(town.task(STILL))
