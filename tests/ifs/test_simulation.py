import numpy as np
import pytest
from exosift import InputError, ifs

from tests.reference import ifs as reference


def test_a_seed_fixes_the_scene(small):
    first, again, other = (small(seed=seed, exposures=1).lazy.cube for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert np.mean(first == other) < 0.01


def test_the_noise_is_photon_and_read_noise(small):
    scene = small(exposures=1, systematics=0)
    light = scene.light(0)
    pulls = (scene.lazy.cube[0] - light) / np.sqrt(light + scene.read_noise**2)
    assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=0.005)
    assert np.mean(abs(pulls) > 3) == pytest.approx(0.0027, rel=0.1)


def test_a_companion_has_its_contrast_in_equal_apertures(small):
    scene, planet = small(exposures=1), ifs.Companion(9, 90, 1e-3)
    star, there = (reference.star_aperture(scene.lazy.replace(center=(x, 18))) for x in (18, 9))
    contrast = np.sum(scene.light(0, planet) * there) / np.sum(scene.light(0) * star)
    assert contrast == pytest.approx(1e-3, rel=0.02)


def test_a_written_sequence_reads_back(small, tmp_path):
    scene = small(exposures=2, channels=50)
    for path in (tmp_path / "one.fits", tmp_path / "folder"):
        scene.write(path)
        obs = ifs.read(path)
        np.testing.assert_array_equal(obs.cube, scene.observation.cube)
        np.testing.assert_allclose(obs.wavelength, scene.lazy.wavelength)
        np.testing.assert_allclose(obs.angles, scene.lazy.angles)
        assert (obs.fwhm, obs.center, obs.resolving_power[0]) == (3.6, (18, 18), 2000)


@pytest.mark.parametrize("keywords", [{"exposures": 0}, {"size": 10**6}, {"photons": -1}])
def test_refusals(keywords):
    with pytest.raises(InputError):
        ifs.simulate(**keywords)
