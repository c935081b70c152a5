"""Metrics among 100 sampled negatives."""

import numpy as np
import pytest
from support import FixedScores, make_log

from nextstop.assets.stages import EVALUATION, SAMPLED_NEGATIVES, TRAINED_MODEL
from nextstop.models import SettingError
from nextstop.models.evaluation import draw_negatives, held_out_ranks, sampled_metrics
from nextstop.pipelines import run


def test_a_sampled_rank_by_hand():
    log = make_log([[0, 1, 2], [0, 1, 5], [3, 1, 3]], 6, held_out=(0, 1), repeats=False)
    model = FixedScores(log, [9, 9, 5, 5, 7, 1])
    negatives = np.array([[3, 4, 5], [4, -1, -1], [0, 2, 4]])
    found = sampled_metrics(model, log, held_out_ranks(model, log)["test"], negatives)
    by_name = {each[:3]: each[3:] for each in found}
    # The ranks are 2.5 and 2. The third event is a repeat, which the headline slice leaves out.
    assert by_name["sampled", "mrr", 5] == (pytest.approx((1 / 2.5 + 1 / 2) / 2), 2)
    assert by_name["sampled", "hr", 1] == (0, 2)


@pytest.mark.parametrize("items", [60, 150, 1000])
@pytest.mark.parametrize("by_popularity", [False, True])
def test_negatives_are_distinct_and_never_the_users_own(items, by_popularity):
    random = np.random.default_rng(0)
    histories = (random.random((200, 12)) ** 3 * items).astype(int)
    log = make_log(histories, items, held_out=(1, 1))
    negatives = draw_negatives(log, by_popularity=by_popularity)
    drawable = set(log.training().item) if by_popularity else set(range(items))
    for own, drawn in zip(histories, negatives, strict=True):
        free, real = drawable - set(own), drawn[drawn >= 0]
        assert len(set(real)) == len(real) == min(100, len(free)) and set(real) <= free
    if items == 1000:  # the first tenth of the items has nearly half of the events
        assert ((negatives < 100).mean() > 0.25) == by_popularity


def test_they_are_off_until_asked_for_and_then_retrain_nothing(
    town, without_dagster, without_charts
):
    first = run(town.workspace).reports["town"]
    assert "Sampled" not in first.path.read_text() and not SAMPLED_NEGATIVES.fresh(town.task())
    trained = TRAINED_MODEL.require(town.task("tiny"))
    town.configure(sampled_metrics="uniform")
    second = run(town.workspace).reports["town"]
    assert TRAINED_MODEL.require(town.task("tiny")) == trained
    assert (
        second.leaderboard.equals(first.leaderboard) and "Sampled HR@10" in second.path.read_text()
    )
    ranks = town.query(
        """WITH counts AS (
            SELECT item_id, count(*) FILTER (part = 'train') AS n FROM splits GROUP BY ALL
        )
        SELECT 1 + sum((sign(theirs.n - own.n) + 1) / 2) AS rank
        FROM splits JOIN counts own USING (item_id) JOIN sampled_negatives drawn USING (user_id)
        JOIN counts theirs ON theirs.item_id = drawn.item_id
        WHERE part = 'test' GROUP BY user_id, position"""
    )["rank"]
    metrics = EVALUATION.require(town.task("popular")).table("metrics")
    assert metrics.filter(slice="sampled", metric="hr", k=5)["value"].item() == (ranks <= 5).mean()


def test_sets_of_targets_have_none(town):
    town.configure(sampled_metrics="uniform", split={"method": "random"})
    with pytest.raises(SettingError, match="sampled_metrics needs an order"):
        town.task()
