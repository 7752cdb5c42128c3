import tracemalloc

import numpy as np
import pytest
from exosift import InputError, ifs
from exosift.ifs.detector import make_detector
from exosift.ifs.injection import Injector

from tests.reference import ifs as reference


@pytest.fixture(scope="module")
def empty(small):
    return small(seed=5, exposures=12, systematics=0)


def test_an_injected_planet_has_its_contrast_and_the_simulators_image(empty):
    obs, planet = empty.observation, ifs.Companion(10, 130, 1e-2, 40)
    added = (ifs.inject(obs, empty.planet, planet).cube - obs.cube)[3]
    rendered = empty.light(3, planet)
    assert np.corrcoef(added.ravel(), rendered.ravel())[0, 1] > 0.99
    y, x = np.unravel_index(rendered.sum(axis=0).argmax(), added.shape[1:])
    around = reference.star_aperture(obs.replace(center=(x, y)))
    contrast = np.sum(added * around) / np.sum(obs.cube[3] * reference.star_aperture(obs))
    assert contrast == pytest.approx(1e-2, rel=0.03)


@pytest.mark.parametrize("method", ["matched", "stcm", "snr"])
def test_the_linear_short_cut_agrees_with_injection_into_the_cube(empty, method):
    obs, planet = empty.observation, ifs.Companion(9, 300, 3e-4 if method == "matched" else 7e-4)
    detector, (x, y) = make_detector(obs, empty.template, method, None), planet.position(obs)
    quick = detector.with_planet(Injector(obs, empty.planet), x, y)(planet.contrast)
    slow = detector.on(ifs.inject(obs, empty.planet, planet)).map
    near = slice(round(y) - 1, round(y) + 2), slice(round(x) - 1, round(x) + 2)
    gains = [np.mean((each - detector.map)[near]) for each in (quick, slow)]
    assert gains[0] > np.nanstd(detector.map)
    assert gains[0] == pytest.approx(gains[1], rel=0.3 if method == "snr" else 0.1)


def test_mroc_ranks_detectors_and_contrasts(empty, tmp_path):
    result = ifs.mroc(empty.observation, empty.template, contrasts=[3e-3, 2e-4], annuli=[(2, 3)])
    table = result.table
    assert 0 <= table["true_positive_rate"].min() < table["true_positive_rate"].max() <= 1

    def found(method, contrast):
        rows = table[(table["method"] == method) & (table["contrast"] == contrast)]
        return np.max(rows["true_positive_rate"][rows["mean_false_positives"] <= 1], initial=0)

    assert found("matched", 2e-4) > found("stcm", 2e-4) + 0.2
    assert found("stcm", 3e-3) > 0.8
    result.save(tmp_path)
    assert (tmp_path / "report.html").read_text().count("<img") == 2


def test_a_contrast_curve_agrees_with_the_searchs_own_limit(empty):
    obs, separations = empty.observation, [6, 12]
    own = ifs.detect(obs, empty.template).contrast_limit
    usual, complete = (
        ifs.contrast_curve(
            obs, empty.template, separations=separations, false_alarms=0.01, completeness=share
        )
        for share in (0.5, 0.95)
    )
    expected = np.interp(separations, own["separation"], own["contrast"])
    np.testing.assert_allclose(usual.table["contrast"], expected, rtol=0.25)
    assert np.all(complete.table["contrast"] > usual.table["contrast"])


def test_a_real_companion_does_not_count_in_a_contrast_curve(small, empty):
    scenes = empty, small([ifs.Companion(12, 0, 1e-3)], seed=5, exposures=12, systematics=0)
    without, beside = (
        ifs.contrast_curve(scene.observation, scene.template, separations=[12]).table["contrast"][0]
        for scene in scenes
    )
    assert beside == pytest.approx(without, rel=0.2)


def test_a_broadband_sequence_has_a_contrast_curve():
    psf = reference.gaussian_spots((15, 15), [(7, 7, 1000)], 4)
    cube = np.random.default_rng(0).standard_normal((12, 41, 41))
    obs = ifs.Observation(cube, angles=np.linspace(0, 90, 12), psf=psf)
    curve = ifs.contrast_curve(obs, None, "adi", separations=[12], threshold=5, position_angles=4)
    assert 2e-4 < curve.table["contrast"][0] < 2e-3


def test_memory_stays_flat_over_200_injections(small):
    scene = small(exposures=1, channels=100, size=21)
    obs, used = scene.observation, []
    tracemalloc.start()
    for index in range(200):
        ifs.inject(obs, ifs.Template.line(2.2), ifs.Companion(6, index, 1e-3)).exposures[0]
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(used[100:]) - max(used[:10]) < 3 * obs.cube.nbytes


def test_refusals(empty):
    with pytest.raises(InputError, match="outside the field"):
        ifs.mroc(empty.observation, empty.template, "matched", annuli=[(20, 30)])
    with pytest.raises(InputError, match="completeness must lie"):
        ifs.contrast_curve(empty.observation, empty.template, completeness=50)
