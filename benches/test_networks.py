"""The networks' maps beside Keras on every overlapping patch, and with the same values."""

import numpy as np
import pytest
from scipy.special import expit

from tests.reference.networks import map_by_patches, random_network


@pytest.mark.parametrize(
    ("work", "architecture", "bins", "side", "batch", "tolerance"),
    [
        ("C3PO map, 61 × 61", "c3po", 1, 61, 1024, 1e-5),
        ("C-LANDO map, 61 × 61, 4 bins", "clando", 4, 61, 122, 1e-4),
        # A quarter of a map: both sides take a time in proportion to the pixels.
        ("C-LANDO map, 31 × 31, 83 exposures", "clando", 83, 31, 31, 1e-4),
    ],
    ids=["c3po", "clando", "unbinned"],
)
def test_map(race, work, architecture, bins, side, batch, tolerance):
    network = random_network(architecture, bins)
    tensor = np.random.default_rng(0).standard_normal((bins, side, side, 21), np.float32)
    model, everywhere, maps = network.model(), np.ones((side, side), bool), {}
    model.predict_on_batch(np.zeros((batch, *network.layout.shape), np.float32))  # Keras traces.
    race(
        work,
        lambda: maps.update(ours=expit(network.log_odds(tensor, everywhere))),
        {"Keras on patches": lambda: maps.update(keras=map_by_patches(model, tensor, batch))},
    )
    np.testing.assert_allclose(maps["ours"], maps["keras"], rtol=0, atol=tolerance)
