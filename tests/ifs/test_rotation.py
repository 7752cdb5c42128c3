import astropy.units as u
import numpy as np
import pytest
from exosift import InputError, ifs
from hypothesis import given
from hypothesis import strategies as st

from tests.reference import ifs as reference
from tests.reference import vip

METHODS = ["fft", "lanczos4", "bicubic", "bilinear"]
SPOTS = [(40.3, 22.1, 1.0), (21.0, 35.7, 0.6), (33.5, 31.2, -0.4)]
ANGLES = [0, 7.3, -31, 45, 90, 133.7, 180, 225, 359.9, -720.4]


def errors(derotate, shape):
    center = (shape[1] // 2, shape[0] // 2)
    frames = np.repeat(reference.gaussian_spots(shape, SPOTS, 4.8)[None], len(ANGLES), axis=0)
    truth = [
        reference.gaussian_spots(shape, reference.turned(SPOTS, angle, center), 4.8)
        for angle in ANGLES
    ]
    return np.nanmax(abs(derotate(frames, np.array(ANGLES)) - truth), axis=(1, 2))


@pytest.mark.parametrize("shape", [(61, 61), (64, 64), (58, 71)])
def test_fourier_rotation_gives_the_analytic_image(shape):
    assert errors(ifs.derotate, shape).max() < 1e-5


@pytest.mark.parametrize("method", METHODS[1:])
def test_interpolation_is_no_worse_than_opencv(method):
    ours = errors(lambda *given: ifs.derotate(*given, method), (61, 61))
    theirs = errors(
        lambda *given: vip.cube_derotate(*given, imlib="opencv", interpolation=method), (61, 61)
    )
    assert ours.max() <= theirs.max() * 1.001
    assert ours.mean() <= theirs.mean() * 1.01


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("center", "expected"), [(None, [32, 22]), ((31.5, 31.5), [31, 21])])
def test_half_a_turn_of_an_even_frame(method, center, expected):
    frame = np.zeros((1, 64, 64))
    frame[0, 32, 42] = 1
    turned = ifs.derotate(frame, [180], method, center=center)[0]
    assert np.argwhere(turned > 0.01).tolist() == [expected]


def test_each_plane_of_an_exposure_turns_as_a_frame_does():
    cube = np.random.default_rng(0).standard_normal((3, 15, 20, 23))
    for method in METHODS:
        whole = ifs.derotate(cube, [10, 50, -100] * u.deg, method)
        for plane in range(15):
            one = ifs.derotate(cube[:, plane], np.radians([10, 50, -100]) * u.rad, method)
            np.testing.assert_allclose(whole[:, plane], one, atol=2e-5)


@pytest.mark.parametrize("method", METHODS)
def test_nan_turns_with_the_image_and_does_not_spread(method):
    frame = np.ones((1, 41, 41))
    frame[0, 20, 30] = np.nan
    turned = ifs.derotate(frame, [30], method)[0, 8:33, 8:33]
    rows, columns = np.nonzero(np.isnan(turned))
    assert 1 <= len(rows) <= 2
    assert np.hypot(columns - 12 - 8.66, rows - 12 - 5).max() < 0.8
    np.testing.assert_allclose(turned[np.isfinite(turned)], 1, atol=5e-3)


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 40)),
    angle=st.floats(-1000, 1000),
    method=st.sampled_from(METHODS),
    holes=st.sampled_from([0, 0.05, 0.7, 1]),
    hole=st.sampled_from([np.nan, np.inf, -np.inf]),
)
def test_any_shape_gives_bounded_values_or_nan(shape, angle, method, holes, hole):
    random = np.random.default_rng(shape)
    frames = np.where(random.random(shape) < holes, hole, random.uniform(-1, 1, shape))
    turned = ifs.derotate(frames, np.full(len(frames), angle), method)
    assert turned.shape == shape
    assert not np.any(abs(turned) > 5)
    middle = (slice(None), shape[1] // 2, shape[2] // 2)
    np.testing.assert_array_equal(np.isnan(turned[middle]), ~np.isfinite(frames[middle]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.ones((5, 5)), [0]), "shape"),
        ((np.ones((2, 5, 5)), [0]), "1 angles for 2 frames"),
        ((np.ones((1, 5, 5)), [np.nan]), "angles must be finite"),
        ((np.ones((1, 5, 5)), [0], "nearest"), "method must be"),
        ((np.ones((1, 5, 5), complex), [0]), "real numbers"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(InputError, match=cause):
        ifs.derotate(*arguments)
