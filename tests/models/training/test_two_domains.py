"""Pretraining, and what a second domain may and may not change."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import FixedScores, StopError, make_log, random_log, same_weights, small, stop_at

from nextstop.models import SAMPLERS, Part, Recipe, SettingError, Timeline, Training, top_k, train
from nextstop.models.evaluation.events import rank_events
from nextstop.models.evaluation.metrics import list_metrics
from nextstop.models.training.guidance import Guidance
from nextstop.models.training.step import Step

LOG = random_log(sources=15, held_out=(4, 3))


def recipe(sampler="exhans", model="sasrec", drawing=(), **training):
    usual = {"epochs": 3, "pretrain_epochs": 1, "warmup_epochs": 1, "min_steps": 2, "keep": "last"}
    drawn = SAMPLERS[sampler](negatives=1, **dict(drawing))
    return Recipe(small(model), drawn, "bpr", Training(**usual | training))


def fit(recipe, log=LOG, **options):
    return train(recipe, log, device="cpu", **options)


def test_every_sampler_and_backbone_option_shares_the_encoders():
    shared = recipe().encoders()
    assert list(shared) == ["merged", "warmup"]
    assert recipe("srns", epochs=50).encoders() == shared
    assert replace(recipe(), sampler=SAMPLERS["full"](), loss="softmax").encoders() == shared
    three = recipe(model="tricdr", source_epochs=2).encoders()
    assert list(three) == ["merged", "source", "target", "warmup"]
    assert (three["merged"], three["target"]) == (shared["merged"], shared["warmup"])


def test_each_stage_learns_its_own_domains_events():
    # Items 0 to 2 are the target's, and 3 to 5 the source's.
    log = make_log([[0, 3, 4, 1, 5, 3, 2, 0]], sources=3, held_out=(1, 0))
    plan = recipe(source_epochs=1)
    targets = {name: fit(r, log).epochs[0].targets for name, r in plan.encoders().items()}
    assert targets == {"merged": 6, "source": 3, "warmup": 2}


def test_the_source_query_of_a_row_has_read_the_earlier_source_events_only():
    log = make_log([[0, 3, 4, 1, 5, 2, 3, 0]], sources=3, held_out=(2, 0))
    plan = recipe()
    encoder = fit(plan.encoders()["merged"], log).model
    step = Step(plan, plan.build(log.catalogue), Timeline(log.training().only("target")))
    queries = Guidance(step, log, {"merged": encoder}).epoch([]).source_vectors().queries
    states = encoder.states(torch.tensor([[3, 4, 5]]))[0]
    torch.testing.assert_close(queries, torch.stack([0 * states[0], *states[[1, 2, 2]]]))


@pytest.mark.parametrize(
    "plan",
    [recipe(), recipe(model="tricdr"), recipe("realhns", drawing={"start": 0}), recipe("gnno")],
    ids=["exhans", "tricdr", "realhns", "gnno"],
)
def test_later_source_events_and_held_out_rows_change_no_weight(plan):
    item = np.select([LOG.part == Part.HISTORY, LOG.part != Part.TRAIN], [39, 0], LOG.item)
    assert same_weights(fit(plan), fit(plan, replace(LOG, item=item)))


def test_earlier_source_events_do():
    source = (LOG.part == Part.TRAIN) & LOG.within("source")
    other = replace(LOG, item=np.where(source, 39, LOG.item))
    assert not torch.equal(*(fit(recipe(), log).model.items.weight for log in (LOG, other)))


@pytest.mark.parametrize(("model", "heeds"), [("sasrec", False), ("tricdr", True)])
def test_a_query_reads_no_later_source_event(model, heeds):
    def scores(history):
        log = make_log([history], 40, sources=15)
        return top_k(fitted, Timeline(log), 25).score.tolist()

    def ranks(history):
        return rank_events(
            fitted, Timeline(make_log([history], 40, sources=15)), np.array([2])
        ).rank

    fitted = fit(recipe(model=model)).model
    assert ranks([1, 30, 2, 31, 32]) == ranks([1, 30, 2, 39]) == ranks([1, 30, 2])
    assert (scores([1, 30, 2]) != scores([1, 35, 2])) == heeds


@pytest.mark.parametrize("sampler", ["exhans", "srns", "realhns"])
def test_a_resumed_run_equals_an_unbroken_one(sampler, tmp_path):
    plan = recipe(sampler, epochs=8)
    encoders = {name: fit(first) for name, first in plan.encoders().items()}
    options = {"pretrained": encoders, "checkpoint": tmp_path / "checkpoint"}
    with pytest.raises(StopError):
        fit(plan, on_epoch=stop_at(6), **options)
    assert same_weights(fit(plan, **options), fit(plan))


def test_epsilon_is_logged():
    epsilons = [epoch.diagnostics["epsilon"] for epoch in fit(recipe()).epochs]
    assert epsilons == pytest.approx([1, 1, 0.9], abs=1e-3)


def test_a_batch_in_pieces_has_the_padded_batchs_loss():
    log = random_log(lengths=(40, 3, 4, 5, 12, 3), held_out=(0, 0))
    plan = Recipe(small("sasrec", window=40), SAMPLERS["full"](), "softmax")
    step = Step(plan, plan.build(log.catalogue).eval(), Timeline(log))
    numbers = torch.arange(len(step.windows))
    losses = [step.total_loss(piece) for piece in step.pieces(numbers)]
    assert len(losses) == 3
    torch.testing.assert_close(sum(losses), step.total_loss(step.targets(numbers)))


def test_one_domain_or_no_pretraining_is_refused():
    with pytest.raises(SettingError, match="exhans needs two domains"):
        fit(recipe(), random_log())
    with pytest.raises(SettingError, match=r"needs training\.pretrain_epochs"):
        fit(recipe(pretrain_epochs=0))


def test_only_target_items_are_ranked_and_listed():
    log = make_log([[0, 4, 1, 2]], 6, held_out=(0, 1), sources=2)
    model = FixedScores(log, [4, 3, 2, 1, 9, 9])
    assert rank_events(model, Timeline(log), log.rows(Part.TEST)).rank.tolist() == [3]
    assert top_k(model, Timeline(log), 6).item.tolist() == [0, 1, 2, 3]


def test_overlap_with_popular_items_and_coverage():
    # The five most popular are 0 to 4. Unvisited and best are 9, 8, 7, 6, 4 and 9, 8, 5, 4, 3.
    histories = [[0, 1, 2, 3, 5], [0, 1, 2, 6, 7], [0, 1, 2, 3, 4, 4, 9]]
    log = make_log(histories, 12, held_out=(0, 1), sources=2, repeats=False)
    log = replace(log, part=np.where(log.sequence == 2, Part.TRAIN, log.part))
    lists = top_k(FixedScores(log, np.arange(12)), Timeline(log), 5, new_only=True)
    found = {f.metric: (f.value, f.n) for f in list_metrics(lists, log) if f.k == 5}
    assert found == {"iou": (pytest.approx((1 / 9 + 2 / 8) / 2), 2), "coverage": (0.7, 2)}
