"""Small logs and files for the tests. All of them are made up."""

import os
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import torch

from nextstop.models import (
    MODELS,
    Catalogue,
    DotScorer,
    Epoch,
    Log,
    Model,
    Pairs,
    Part,
    Ranker,
    Targets,
    Timeline,
)
from nextstop.models.recommenders.base.ways import GradientDescent, Mixing
from nextstop.models.scoring.scorers import Vectors

REAL_DATA = Path(os.environ.get("NEXTSTOP_TEST_DATA", Path(__file__).parents[2] / "shared/data"))

_SMALL = {"window": 12, "hidden": 16, "feed_forward": 16, "width": 16}
_SMALL |= {"place_width": 16, "category_width": 8, "user_width": 8}

# Every registered model, and the options that change an architecture. A blend, which is nothing
# without its members, has tests of its own.
VARIANTS = {name: (name, {}) for name in MODELS if not isinstance(MODELS[name].way, Mixing)} | {
    "catdm-filter": ("catdm", {"filter": True, "radius_km": 50.0}),
    "habit-blend": ("habit", {"blend": 0.5, "memory": 7}),
    "habit-now-transformer": ("habit-now", {"transformer": True}),
    "geosan-decoder": ("geosan", {"decoder": True}),
    "eidp-probsparse": ("eidp", {"attention": "probsparse", "sparsity": 2}),
}
SAMPLED = [
    variant for variant, (name, _) in VARIANTS.items() if isinstance(MODELS[name].way, Pairs)
]
NETWORKS = [variant for variant in SAMPLED if MODELS[VARIANTS[variant][0]].way.needs_order]


def trains(config):
    """Whether a model, given by its settings or their class, is trained in epochs."""
    return isinstance(config.way, GradientDescent)


def real_file(name):
    if not (path := REAL_DATA / f"{name}.csv.gz").exists():
        pytest.skip(f"needs the real dataset {path.name}; set NEXTSTOP_TEST_DATA to its folder")
    return path


def small(variant, **settings):
    """A model's settings at a size that trains in a moment."""
    name, options = VARIANTS[variant]
    sizes = {f.name: _SMALL[f.name] for f in fields(MODELS[name]) if f.name in _SMALL}
    return MODELS[name](**sizes | options | settings)


def make_log(histories, items=None, held_out=(0, 0), repeats=True, coordinates=None, sources=0):
    """A log of item numbers. Each history ends in `held_out` validation and test events.

    The last `sources` items are a source domain's. Sets are of three behaviours, one auxiliary.
    """
    random = np.random.default_rng(0)
    item = np.array([each for history in histories for each in history], dtype=np.int64)
    items = items or int(item.max()) + 1
    if coordinates is None:
        coordinates = random.normal([40.7, -74.0], 0.03, (items, 2))
    ending = [Part.VALID] * held_out[0] + [Part.TEST] * held_out[1]
    parts = [part for h in histories for part in [Part.TRAIN] * (len(h) - len(ending)) + ending]
    parts = np.where((item >= items - sources) & (np.array(parts) > 0), Part.HISTORY, parts)
    time = 1_300_000_000 + np.cumsum(random.choice([600, 7200, 30_000, 100_000], len(item)))
    return Log(
        Catalogue(
            items, len(histories), np.array(coordinates, float), np.arange(items) % 4, sources, 3, 1
        ),
        offsets=np.cumsum([0, *map(len, histories)]),
        user=np.arange(len(histories)),
        item=item,
        part=np.array(parts, dtype=np.int64),
        time=time,
        hour=time // 3600 % 168,
        repeats=repeats,
        behaviour=random.integers(1, 8, len(item)),
    )


def random_log(seed=0, lengths=(30, 9, 17, 8, 41, 12, 25), items=40, **options):
    random = np.random.default_rng(seed)
    histories = [random.integers(items, size=length) for length in lengths]
    return make_log(histories, items, **{"held_out": (3, 3)} | options)


def sources_for(*configs):
    """How many source items a log must have to serve these settings."""
    return 10 * any("two domains" in config.needs() for config in configs)


def log_for(variant):
    log = random_log(sources=sources_for(small(variant)))
    content = np.random.default_rng(0).normal(size=(log.catalogue.items, 5)).astype(np.float32)
    return replace(log, catalogue=replace(log.catalogue, content=content))


def ready(config, targets, scorer, losses=(), source=None):
    """A sampler at the start of an epoch. `source` [V] are the source encoder's scores."""
    timeline, table = targets.batch.timeline, scorer.table
    sampler, users = config.build(timeline), len(timeline.user)
    sampler.allocate(table.shape[1])
    latest = Vectors(torch.ones(users, table.shape[1]), table)
    source = torch.zeros(len(table)) if source is None else torch.tensor(source)
    liked = Vectors(torch.ones(len(timeline.log.item) + users, 1), source[:, None])
    for ended in range(len(losses) + 1):
        told = Epoch(
            losses[:ended], lambda: iter(()), lambda _: scorer, lambda: latest, lambda: liked
        )
        sampler.start_epoch(told)
    return sampler


def fitted_at_random(variant, log, **settings):
    """An untrained model whose weights are all shaken, so that no branch is silent."""
    torch.manual_seed(0)
    model = small(variant, **settings).build(log.catalogue)
    model.reads = small(variant).reads
    model.fit(log.training())
    vectors = (torch.randn(rows, 6) for rows in (len(log.user), log.catalogue.items))
    model.learn_from(Vectors(*vectors), log.training())
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.1)
    return model.eval()


def whole_histories(log):
    """The targets of one window for each history."""
    lengths = np.diff(log.offsets) - 1
    windows = np.stack([np.arange(len(lengths)), log.offsets[:-1], lengths], 1)
    return Targets.after(Timeline(log).batch(torch.tensor(windows), int(lengths.max())))


def constant_scorer(targets, logits):
    """Gives every slot the same `logits` [V]."""
    return DotScorer(torch.ones(*targets.item.shape, 1), torch.as_tensor(logits).float()[:, None])


def same_weights(a, b):
    theirs = b.model.state_dict()
    return all(torch.equal(tensor, theirs[name]) for name, tensor in a.model.state_dict().items())


class StopError(Exception):
    pass


def stop_at(number):
    def on_epoch(epoch):
        if epoch.epoch == number:
            raise StopError

    return on_epoch


class FixedScores(Model):
    """A model that gives the same scores whatever it has seen."""

    def __init__(self, log, scores):
        super().__init__(log.catalogue)
        self.scores = torch.as_tensor(scores, dtype=torch.float64)

    def encode(self, batch):
        return _Fixed(self.scores)


class _Fixed(Ranker):
    def __init__(self, scores):
        self.scores = scores

    def catalogue(self, slots):
        return self.scores.repeat(len(slots), 1)
