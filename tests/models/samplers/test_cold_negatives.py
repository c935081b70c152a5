"""Items that are held out as cold take no part in training, not even as negatives."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from support import random_log, small

from nextstop.models import SAMPLERS, DrawConfig, Negatives, Part, Recipe, Sampler, Training, train
from nextstop.models.data.noise import with_false_pairs

COLD = np.arange(40) % 4 == 1
ITEM_TABLES = ("sequence.items.weight", "items.weight", "places.weight", "output.weight", "nodes")
ONE_DOMAIN = [name for name, config in SAMPLERS.items() if "two domains" not in config().needs()]


def cold_log():
    log = random_log()
    item_part = np.where(COLD, np.where(np.arange(40) < 20, Part.VALID, Part.TEST), Part.TRAIN)
    part = np.where(COLD[log.item], item_part[log.item], log.part)
    return replace(log, part=part, held_out="cold-items", item_part=item_part)


@dataclass(frozen=True, kw_only=True)
class AnyItemConfig(DrawConfig):
    name = "my-any-item"

    def build(self, train):
        return AnyItem(self, train)


class AnyItem(Sampler):
    def draw(self, scorer, targets):
        items = torch.randint(40, (*targets.item.shape, 5))
        return Negatives(items, torch.ones_like(items).float())


CASES = [("sasrec", SAMPLERS[name]()) for name in ONE_DOMAIN]
CASES += [
    ("sasrec", SAMPLERS["exhans"](source=False)),
    ("sasrec", SAMPLERS["popularity"](power=0)),
    ("sasrec", AnyItemConfig()),
    ("habit-now-transformer", SAMPLERS["familiar"]()),
    ("habit-now-transformer", SAMPLERS["full"]()),
    ("stkgrec", SAMPLERS["uniform"]()),
    ("bpr-mf", SAMPLERS["uniform"]()),
    ("lightgcn", SAMPLERS["dns"]()),
    ("lightgcn", SAMPLERS["full"]()),
]


@pytest.mark.parametrize(("model", "sampler"), CASES, ids=lambda each: getattr(each, "name", each))
def test_no_cold_items_vector_moves(model, sampler):
    def vectors(learning_rate):
        settings = {"epochs": 1, "min_steps": 4, "weight_decay": 0, "learning_rate": learning_rate}
        training = Training(**settings, warmup_epochs=int(sampler.guided))
        recipe = Recipe(small(model), sampler, sampler.default_loss or "bce", training)
        weights = train(recipe, cold_log(), device="cpu").model.state_dict()
        tables = [weights[name] for name in ITEM_TABLES if name in weights]
        return torch.cat([table[-40:] for table in tables], 1)

    moved = (vectors(0.1) != vectors(0)).any(1).numpy()
    assert not moved[COLD].any() and moved[~COLD].mean() > 0.8


@pytest.mark.parametrize("name", [name for name in ONE_DOMAIN if name != "full"])
def test_no_draw_is_wasted_on_a_cold_item(name, monkeypatch):
    def is_warm(timeline, items):
        drawn.append(items.flatten())
        return torch.ones_like(items, dtype=torch.bool)

    drawn, sampler = [], SAMPLERS[name]()
    monkeypatch.setattr("nextstop.models.Timeline.is_warm", is_warm)
    training = Training(epochs=1, min_steps=2, warmup_epochs=int(sampler.guided))
    train(Recipe(small("sasrec"), sampler, training=training), cold_log(), device="cpu")
    assert not COLD[torch.cat(drawn)].any()


def test_false_pairs_are_at_warm_items():
    rows = cold_log().training()
    noisy = with_false_pairs(rows, 0.3, seed=0)
    assert len(noisy.item) > len(rows.item) and not COLD[noisy.item].any()
