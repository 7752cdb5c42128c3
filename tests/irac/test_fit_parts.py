"""Each step of the fit against its plain version."""

import numpy as np
import pytest
from exosift import InputError, irac
from exosift._core.corrections import whiten
from exosift.irac.fitting import smoothers
from exosift.irac.fitting.bins import Bins
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from tests.reference import eclipse_fit as reference

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 40), st.integers(1, 9))
def test_whitening_is_the_inverse_cholesky_factor(seed, rows, width):
    random = np.random.default_rng(seed)
    time, white = np.sort(random.uniform(0, 5, rows).round(1)), random.uniform(0.1, 2, rows)
    columns, models = random.normal(size=(rows, width)), np.array([[0, 1], [3, 0.01], [0.5, 40]])
    whitened, determinants = whiten(time, white, models, columns)
    for model, found, determinant in zip(models, whitened, determinants, strict=True):
        factor = np.linalg.cholesky(reference.covariance(time, white, *model))
        np.testing.assert_allclose(found, np.linalg.solve(factor, columns), atol=1e-10)
        assert determinant == pytest.approx(2 * np.log(factor.diagonal()).sum())


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_stays_in_its_column(bad):
    columns = np.ones((5, 2))
    columns[2, 0] = bad
    whitened = whiten(np.arange(5.0), np.ones(5), np.ones((1, 2)), columns)[0][0]
    assert np.isfinite(whitened[:, 1]).all()
    assert not np.isfinite(whitened[2, 0])


@pytest.mark.parametrize(
    ("time", "white", "model"),
    [
        ([], [], [1, 1]),
        ([1, 0], [1, 1], [1, 1]),
        ([0, np.nan], [1, 1], [1, 1]),
        ([0, 1], [1, 0], [1, 1]),
        ([0, 1], [1], [1, 1]),
        ([0, 1], [1, 1], [np.nan, 1]),
        ([0, 1, 2], [1, 1, 1], [1, 1]),
    ],
)
def test_whitening_refuses_what_it_cannot_use(time, white, model):
    with pytest.raises(InputError):
        whiten(
            np.array(time, float), np.array(white, float), np.array([model], float), np.ones((2, 1))
        )


@given(seeds, st.floats(1, 50))
def test_small_bins_tile_the_large_ones(seed, size):
    random = np.random.default_rng(seed)
    time, values = np.sort(random.uniform(size=300)), random.normal(size=300)
    bins = Bins.in_time(time, np.array([0, 77]), 0.07)
    small, parents = bins.split(size)
    assert 77 in bins.starts
    assert small.counts.min() >= 1
    regrouped = parents.weighted(small.counts.astype(float)) @ small.mean(values)
    np.testing.assert_allclose(
        regrouped, [part.mean() for part in np.split(values, bins.starts[1:])]
    )


@given(seeds, st.sampled_from([2, 3]))
def test_kernel_weights_are_the_plain_ones(seed, axes):
    random = np.random.default_rng(seed)
    position, values = random.normal(size=(300, axes)), random.normal(size=300)
    found = smoothers.kernel_matrix(position, np.ones(300)) @ values
    np.testing.assert_allclose(found, reference.kernel_smoother(position, 50)(values), atol=1e-12)


@given(seeds)
def test_bliss_weights_are_the_plain_ones(seed):
    random = np.random.default_rng(seed)
    # So dense that the finest grid has enough points at each knot.
    position, values = random.normal(15, 0.002, (1500, 2)), random.normal(size=1500)
    found = smoothers.bliss_matrix(position, np.ones(1500)) @ values
    np.testing.assert_allclose(found, reference.bliss_smoother(position, 0.004)(values), atol=1e-12)


@given(seeds, st.integers(2, 9), st.integers(2, 9))
def test_a_gain_map_is_scipys_interpolation(seed, width, height):
    random = np.random.default_rng(seed)
    x, y = np.linspace(14, 16, width), np.linspace(15, 15.5, height)
    gain = np.where(random.random((height, width)) < 0.1, np.nan, random.random((height, width)))
    table = dict(zip(["time", "flux", "x", "y"], random.uniform(13.9, 16.1, (4, 99)), strict=True))
    table["x"][:4], table["y"][4:6] = [np.nan, np.inf, -np.inf, 1e300], [np.nan, np.inf]
    plain = RegularGridInterpolator((y, x), gain, bounds_error=False)
    with np.errstate(all="ignore"):
        expected = plain((table["y"], table["x"]))
    np.testing.assert_allclose(irac.GainMap(x, y, gain).calibrate(table), expected)


def test_the_mixture_is_the_dense_gaussian_algebra():
    table = irac.photometry(irac.simulate(duration=0.25, frame_time=12, red_noise=3e-4))
    solution = irac.fit(table, irac.XO_3B, "pld")._solution
    mixture, problem = solution.mixture, solution.mixture.problem
    offset, signal = problem.linearised(solution.values)
    noise, reduction, logs = problem.noise, mixture.reductions[1], []
    choices = [(0, 0), (1, 5), (3, 12), (2, 20)]
    for baseline, model in choices:
        chosen = problem.baselines[baseline]
        columns = np.column_stack([signal, reduction.modes, problem.trends[:, chosen.places]])
        dense = reference.covariance(noise.time, noise.white, *noise.models[model])
        flux = (reduction.flux[:, 0] - offset) / noise.sigma
        volume, squares, mean, spread = reference.gaussian_fit(flux, columns / noise.sigma, dense)
        assert mixture.means[1, baseline, model, 0, 0] == pytest.approx(mean[0], abs=1e-7)
        assert mixture.unscaled[1, baseline, model, 0, 0] == pytest.approx(spread[0, 0], rel=0.02)
        prior = np.log(chosen.probability) + noise.log_prior[model]
        logs.append(prior - volume / 2 - problem.freedom / 2 * np.log(squares))
    ours = [mixture.log_weight[1, baseline, model, 0] for baseline, model in choices]
    np.testing.assert_allclose(np.diff(ours), np.diff(logs), atol=1e-4)
