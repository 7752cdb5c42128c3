import numpy as np
import pytest
from exosift import InputError, ifs
from exosift.ifs import synthetic
from exosift.ifs.correlation import HighPass
from hypothesis import given
from hypothesis import strategies as st

from tests.reference import ifs as reference

VELOCITIES = np.linspace(-100, 100, 21)


def noisy(shape, seed=0):
    cube = np.random.default_rng(seed).normal(100, 5, shape)
    return cube, {"fwhm": 2, "center": (shape[3] // 2, shape[2] // 2), "resolving_power": 2000}


def assert_literal(obs, template, velocities=VELOCITIES):
    theirs = reference.correlate(obs, template, velocities)
    ours = ifs.cross_correlate(obs, template, velocities)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * np.nanstd(theirs))


def test_the_reference_scene_agrees_with_the_literal_recipe():
    scene = ifs.simulate(exposures=1, size=31, systematics=0)
    assert_literal(scene.observation, scene.template)


@given(
    st.tuples(st.integers(1, 3), st.integers(210, 330), st.integers(5, 9), st.integers(5, 19)),
    st.integers(1, 30),
    st.sampled_from([0, 0.01, 0.4]),
    st.sampled_from([np.nan, np.inf]),
)
def test_any_shape_with_any_gaps_agrees_with_the_literal_recipe(shape, count, share, hole):
    cube, options = noisy(shape)
    wavelength = 2 + 5e-4 * np.arange(shape[1])
    options["mask"] = [wavelength[[103, 106]]]
    star = reference.star_aperture(ifs.Observation(cube, wavelength, **options)) > 0
    gaps = (np.random.default_rng(count).random(shape) < share) & ~star
    gaps[0, :, 0, 0] = not star[0, 0]
    velocities, template = np.linspace(-300, 200, count), synthetic.template()
    theirs = reference.correlate(
        ifs.Observation(np.where(gaps, np.nan, cube), wavelength, **options), template, velocities
    )
    ours = ifs.cross_correlate(
        ifs.Observation(np.where(gaps, hole, cube), wavelength, **options), template, velocities
    )
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-3 * np.nanstd(theirs))


def test_the_filter_does_not_ring_at_a_mask():
    channels = np.r_[0:300, 420:700].astype(np.uintp)
    ramps = np.where(channels < 300, 1 + 0.01 * channels, 9 - 0.002 * channels)
    assert abs(HighPass(channels).of_spectra(ramps[None])).max() < 1e-5


def misaligned(cube):
    buffer = np.empty(cube.nbytes + 1, np.uint8)[1:].view(cube.dtype).reshape(cube.shape)
    buffer[:] = cube
    return buffer


def read_only(cube):
    copy = cube.copy()
    copy.flags.writeable = False
    return copy


LAYOUTS = {
    "big-endian": lambda cube: cube.astype(">f4"),
    "big-endian double": lambda cube: cube.astype(">f8"),
    "integers": lambda cube: cube.astype(">i2"),
    "half": lambda cube: cube.astype("f2"),
    "masked": lambda cube: np.ma.array(cube, mask=False),
    "Fortran": np.asfortranarray,
    "every other": lambda cube: np.repeat(np.repeat(cube, 2, 1), 2, 3)[:, ::2, :, ::2],
    "backwards": lambda cube: cube[::-1, ::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1, ::-1],
    "misaligned": misaligned,
    "read-only": read_only,
    "nested lists": lambda cube: cube.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_bits_and_is_left_alone(layout):
    cube, options = noisy((3, 130, 13, 18))
    cube, wavelength = cube.round().astype(np.float32), np.linspace(2.2, 2.3, 130)

    def results(cube):
        obs = ifs.Observation(cube, wavelength, [0, 9, 30], **options)
        first = np.asanyarray(cube)[0]
        return [
            ifs.cross_correlate(obs, synthetic.template()),
            ifs.detect(obs, synthetic.template()).map,
            ifs.derotate(cube, [0, 9, 30]),
            ifs.snr_map(first[0], 2),
            np.round(ifs.stim_map(first), 2),
        ]

    other = LAYOUTS[layout](cube)
    for ours, expected in zip(results(other), results(cube), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=0.011 * (ours.ndim == 2))
    np.testing.assert_array_equal(other, cube)


def test_a_masked_sample_is_missing():
    cube, options = noisy((1, 130, 9, 9))
    mask, wavelength = cube > 112, np.linspace(2.2, 2.3, 130)
    masked, blank = (
        ifs.cross_correlate(ifs.Observation(given, wavelength, **options), synthetic.template())
        for given in (np.ma.array(cube, mask=mask), np.where(mask, np.nan, cube))
    )
    np.testing.assert_array_equal(masked, blank)


def test_vips_order_and_falling_wavelengths_give_the_same():
    cube, options = noisy((3, 130, 9, 9))
    wavelength, angles, template = np.linspace(2.2, 2.3, 130), [0, 1, 2], synthetic.template()
    expected = ifs.cross_correlate(ifs.Observation(cube, wavelength, angles, **options), template)
    swapped = ifs.Observation(cube.swapaxes(0, 1), wavelength, angles, **options)
    assert np.shares_memory(swapped.cube, cube)
    for obs in (swapped, ifs.Observation(cube[:, ::-1], wavelength[::-1], angles, **options)):
        np.testing.assert_array_equal(ifs.cross_correlate(obs, template), expected)


@pytest.mark.parametrize("medium", ["air", "vacuum"])
def test_a_shifted_line_peaks_at_its_velocity(medium):
    wavelength = np.linspace(2.14, 2.19, 400)
    rest = {"vacuum": 2.166120, "air": 2.165529}  # Brackett γ.
    cube = np.full((1, 400, 9, 9), 100.0)
    offsets = (wavelength / rest["vacuum"] - 1) * 299_792.458 - 30
    cube[0, :, 0, 0] += np.exp(-0.5 * (offsets / 50) ** 2)
    obs = ifs.Observation(cube, wavelength, fwhm=2, center=(4, 4))
    grid = np.arange(-100, 101)
    curve = ifs.cross_correlate(obs, ifs.Template.line(rest[medium], medium=medium), grid)
    assert grid[curve[0, :, 0, 0].argmax()] == 30


@pytest.mark.parametrize(
    ("shape", "keywords", "cause"),
    [
        ((50, 50, 5, 5), {}, "which is which"),
        ((3, 49, 5, 5), {}, "50 wavelengths"),
        ((3, 50, 5, 5), {"angles": [1, 2]}, "angles has 2 values"),
        ((3, 50, 0, 5), {}, "0 rows"),
        ((5, 5), {}, "3 or 4 axes"),
        ((3, 50, 5, 5), {"variance": np.ones((3, 50, 5, 4))}, "variance has the shape"),
        ((3, 50, 5, 5), {"fwhm": 1e3}, "fwhm must lie"),
        ((3, 50, 5, 5), {"mask": [2.0, 2.1, 2.2]}, "pairs"),
    ],
)
def test_observations_that_are_refused(shape, keywords, cause):
    with pytest.raises(InputError, match=cause):
        ifs.Observation(np.ones(shape), np.linspace(2, 2.1, 50), **keywords)
