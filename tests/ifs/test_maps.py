import numpy as np
import pytest
from exosift import InputError, ifs
from exosift._arrays import median_frame
from exosift._core import ifs as kernels
from hypothesis import given
from hypothesis import strategies as st
from photutils.aperture import CircularAperture
from scipy.ndimage import gaussian_filter

from tests.reference import ifs as reference
from tests.reference import vip

SHAPES = st.tuples(st.integers(1, 70), st.integers(1, 9), st.integers(1, 37))


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def with_holes(values, share):
    random = np.random.default_rng(values.shape)
    holes = random.choice([np.nan, np.inf, -np.inf], values.shape)
    return np.where(random.random(values.shape) < share, holes, values)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-10), ("f4", 1e-4)])
def test_stim_equals_vip(dtype, tolerance):
    cube = (noise(30, 31, 31) + 0.3).astype(dtype)
    theirs = vip.stim_map(cube)
    computed = theirs != 0
    assert computed.sum() > 600
    np.testing.assert_allclose(ifs.stim_map(cube)[computed], theirs[computed], atol=tolerance)


@pytest.mark.parametrize("name", ["inverse_stim_map", "normalized_stim_map"])
def test_other_stim_maps_equal_vip(name):
    envelope = reference.gaussian_spots((41, 41), [(20, 20, 1)], 13)
    cube, angles = gaussian_filter(noise(12, 41, 41), (0, 2, 2)) * envelope, np.linspace(3, 40, 12)
    inner = envelope > 0.2
    ours, theirs = getattr(ifs, name)(cube, angles), getattr(vip, name)(cube, angles)
    scale = np.median(ours[inner] / theirs[inner])
    np.testing.assert_allclose(ours[inner], theirs[inner] * scale, atol=2e-3)
    assert scale == pytest.approx(1, rel=1e-3 if name.startswith("inverse") else 0.05)


@given(SHAPES, st.sampled_from([0, 0.1, 0.9]))
def test_stim_and_medians_leave_out_what_is_missing(shape, share):
    cube = with_holes(noise(*shape) + 1000, share)
    masked = np.ma.masked_invalid(cube)
    expected = np.where(masked.count(axis=0) > 1, masked.mean(axis=0) / masked.std(axis=0), np.nan)
    np.testing.assert_allclose(ifs.stim_map(cube), expected, rtol=1e-7)
    median = np.ma.median(masked, axis=0).filled(np.nan)
    np.testing.assert_allclose(median_frame(cube), median, rtol=1e-6)


def test_stcm_is_stim_at_the_velocity_with_the_highest_mean():
    tensor = noise(9, 5, 8, 11)
    ratios = tensor.mean(axis=0) / tensor.std(axis=0)
    best = np.take_along_axis(ratios, tensor.mean(axis=0).argmax(axis=0)[None], 0)[0]
    np.testing.assert_allclose(ifs.stcm_map(tensor), best)
    np.testing.assert_allclose(ifs.stcm_map(tensor, index=2), ratios[2])


@pytest.mark.parametrize(("side", "fwhm"), [(27, 4.8), (24, 3.0)])
def test_snr_map_equals_vip(side, fwhm):
    frame = noise(side, side)
    theirs = vip.snrmap(frame, fwhm, verbose=False, nproc=1)
    computed = theirs != 0
    assert computed.sum() > 100
    np.testing.assert_allclose(ifs.snr_map(frame, fwhm)[computed], theirs[computed], atol=1e-9)


def test_snr_map_takes_a_whole_fwhm_and_is_nan_where_too_few_apertures_fit():
    frame = noise(31, 40)
    result = ifs.snr_map(frame, 4)
    np.testing.assert_array_equal(result, ifs.snr_map(frame, 4.0))
    assert np.isnan(result[14:17, 19:22]).all()
    assert np.isfinite(result[15, 26:35]).all()


def test_a_known_source_does_not_count_as_noise():
    frame = noise(51, 51) + reference.gaussian_spots((51, 51), [(13, 25, 3), (37, 25, 200)], 4)
    assert ifs.snr_map(frame, 4)[25, 13] < 1
    assert ifs.snr_map(frame, 4, known_sources=[(37, 25)])[25, 13] > 4


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0.5, 12), st.sampled_from([0, 0.02, 1]))
def test_snr_map_ignores_scale(height, width, fwhm, share):
    frame = with_holes(noise(height, width), share)
    result = ifs.snr_map(frame, fwhm)
    assert not np.isinf(result).any()
    np.testing.assert_allclose(ifs.snr_map(7 * frame, fwhm), result, rtol=1e-6, atol=1e-6)


@given(st.floats(-3, 25), st.floats(-3, 20), st.floats(0.3, 9))
def test_apertures_equal_photutils(x, y, radius):
    image = np.zeros((18, 23))
    for row, column, weight in kernels.aperture(x, y, radius, image.shape):
        image[row, column] = weight
    theirs = CircularAperture((x, y), radius).to_mask(method="exact").to_image(image.shape)
    np.testing.assert_allclose(image, 0 if theirs is None else theirs, atol=1e-6)


def test_blob_counts_equal_vip_on_thousands_of_maps():
    random, totals = np.random.default_rng(5), np.zeros(2)
    for _ in range(2000):
        side, fwhm = int(random.integers(20, 36)), float(random.choice([2, 3.3, 4, 4.8]))
        places = [tuple(random.uniform(5, side - 6, 2)) for _ in range(random.integers(1, 3))]
        image = gaussian_filter(random.standard_normal((side, side)), random.uniform(0.4, 2))
        spots = [(*place, random.uniform(0, 6)) for place in places]
        image = image / image.std() + reference.gaussian_spots(image.shape, spots, fwhm)
        rules = int(random.integers(1, 4)), random.choice([0.5, 0.7]), int(random.integers(1, 4))
        thresholds = [random.uniform(0.5, 3.5)]
        theirs = vip.compute_binary_map(image, thresholds, places, fwhm, *rules)[:2]
        ours = ifs.count_blobs(image, thresholds, places, fwhm, *rules)
        np.testing.assert_array_equal(ours, theirs)
        totals += np.ravel(ours)
    assert totals.min() > 1000


def test_maps_with_no_blob_or_no_injection():
    image = np.full((30, 30), np.nan)
    image[3, 3:5], image[20, 9:12], image[10, 10] = 5, np.inf, 9
    assert np.array(ifs.count_blobs(image, [1, 7], [], 4)).tolist() == [[0, 0], [2, 1]]
    assert np.array(ifs.count_blobs(np.zeros((9, 9)), [1], [(4, 4)], 2)).tolist() == [[0], [0]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ifs.stim_map(np.ones((4, 4))), "3 axes"),
        (lambda: ifs.stim_map(np.ones((0, 4, 4))), "empty"),
        (lambda: ifs.snr_map(np.ones((9, 9)), -1), "fwhm must be positive"),
        (lambda: ifs.count_blobs(np.ones((9, 9)), [np.nan], [], 3), "NaN"),
        (lambda: ifs.count_blobs(np.ones((9, 9)), [1], [1, 2, 3], 3), "pairs"),
        (lambda: ifs.stcm_map(np.ones((3, 2, 4, 4)), index=2), "no velocity 2"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
