"""An item whose position is unknown."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import VARIANTS, log_for, small, trains

from nextstop.models import SAMPLERS, Catalogue, Recipe, Timeline, Training, top_k, train
from nextstop.models.data.geo import pairwise_km

KM = 180 / np.pi / 6371  # in degrees of the equator
CASES = [(name, "uniform") for name in VARIANTS if small(name).uses_positions(set())]
CASES += [("sasrec", name) for name, each in SAMPLERS.items() if each().uses_positions(set())]


def test_it_is_a_typical_distance_from_every_place_and_from_other_unknown_ones():
    known = [[0, -4 * KM], [0, 0], [0, 4 * KM]]
    catalogue = Catalogue(5, 1, np.array([*known, [np.nan] * 2, [np.nan] * 2]))
    km = pairwise_km(catalogue.facets.places.vectors(as_origins=True), catalogue.points())
    far = 32**0.5
    expected = [[0, 4, 8, far, far], [4, 0, 4, 4, 4], [far, 4, far, 8, 8]]
    torch.testing.assert_close(km[[0, 1, 3]], torch.tensor(expected), atol=0.01, rtol=0)


@pytest.mark.parametrize(("model", "sampler"), CASES)
def test_all_that_reads_positions_trains_and_ranks_with_some_unknown(model, sampler):
    log, config = log_for(model), small(model)
    coordinates = np.where(np.arange(40)[:, None] % 5 == 0, np.nan, log.catalogue.coordinates)
    log = replace(log, catalogue=replace(log.catalogue, coordinates=coordinates, category=None))
    recipe = Recipe(config) if not trains(config) else None
    if recipe is None:
        training = Training(epochs=1, min_steps=2, warmup_epochs=int(SAMPLERS[sampler].guided))
        recipe = Recipe(config, SAMPLERS[sampler](), training=training)
    lists = top_k(train(recipe, log, device="cpu").model, Timeline(log), 40)
    assert len(lists.score) == 7 * 40 and np.isfinite(lists.score).all()
