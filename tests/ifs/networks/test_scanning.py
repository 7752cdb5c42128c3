import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from tests.reference.networks import map_by_patches, random_network


def noise(network, shape, seed=0):
    bins, _, _, velocities = network.layout.shape
    return np.random.default_rng(seed).standard_normal((bins, *shape, velocities), np.float32)


def test_c3po_has_the_papers_layers():
    model = random_network("c3po", velocities=20).model()
    assert model.input_shape == (None, 1, 11, 11, 20)
    assert [w.shape for w in model.get_weights()[::2]] == [
        (3, 3, 20, 50),
        (2, 2, 50, 25),
        (1, 1, 25, 25),
        (3 * 3 * 25, 128),
        (128, 1),
    ]
    activations = [layer.get_config().get("activation") for layer in model.layers]
    assert list(filter(None, activations)) == ["tanh", "tanh", "tanh", "relu", "linear", "sigmoid"]


def test_clando_has_the_papers_layers():
    model = random_network("clando", bins=83, velocities=20).model()
    assert [tuple(layer.output.shape[1:]) for layer in model.layers] == [
        (83, 11, 11, 40),
        (41, 5, 5, 40),
        (41, 5, 5, 80),
        (20, 2, 2, 80),
        (6400,),
        (128,),
        (128,),
        (1,),
        (1,),
    ]
    assert [model.layers[index].kernel_size for index in (0, 2)] == [(3, 3), (2, 2)]
    assert model.layers[6].rate == 0.25


@settings(max_examples=8)
@given(
    fwhm=st.floats(1, 9),
    velocities=st.integers(1, 6),
    shape=st.tuples(st.integers(1, 15), st.integers(1, 15)),
)
def test_c3po_scan_equals_keras_on_patches(fwhm, velocities, shape):
    network = random_network("c3po", 1, velocities, fwhm)
    tensor = noise(network, shape)
    scanned = expit(network.log_odds(tensor, np.ones(shape, bool)))
    np.testing.assert_allclose(scanned, map_by_patches(network.model(), tensor), rtol=0, atol=1e-5)


@pytest.mark.parametrize(("bins", "velocities", "fwhm"), [(4, 3, 4.8), (7, 1, 2.0), (9, 2, 4.0)])
def test_clando_scan_equals_keras_on_patches(bins, velocities, fwhm):
    network = random_network("clando", bins, velocities, fwhm)
    tensor = noise(network, (9, 12))
    expected = map_by_patches(network.model(), tensor)
    assert np.ptp(expected) > 0.005
    scanned = expit(network.log_odds(tensor, np.ones((9, 12), bool)))
    np.testing.assert_allclose(scanned, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("architecture", "bins"), [("c3po", 1), ("clando", 4)])
@pytest.mark.parametrize("share", [0, 0.3])
def test_only_wanted_pixels_are_mapped(architecture, bins, share):
    network = random_network(architecture, bins, 2, 3.0)
    tensor, wanted = noise(network, (13, 18)), np.random.default_rng(0).random((13, 18)) < share
    whole = network.log_odds(tensor, np.ones_like(wanted))
    np.testing.assert_allclose(
        network.log_odds(tensor, wanted), np.where(wanted, whole, np.nan), atol=1e-5
    )
