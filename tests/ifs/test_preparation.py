import numpy as np
import pytest
from astropy.table import QTable
from exosift import ifs

from tests.reference import ifs as reference


def test_repair_removes_hot_pixels_and_keeps_lines_and_gaps(small):
    scene = small(systematics=0, exposures=1)
    obs = ifs.inject(scene.observation, ifs.Template.line(2.2), ifs.Companion(11, 0, 1e-3))
    clean = obs.cube
    clean[0, 300, 3, 3] = np.nan
    hot = np.zeros(clean.shape, bool)
    hot.ravel()[np.random.default_rng(0).integers(hot.size, size=200)] = True
    hot[0, 50, 18, 18], hot[0, 295:305] = True, False
    given = ifs.Observation(clean + 3e4 * hot, obs.wavelength, fwhm=3.6)
    repaired = ifs.repair(given).cube
    assert np.all(abs(repaired - clean)[hot] < 6 * np.sqrt(abs(clean[hot]) + 25))
    assert np.isnan(repaired).sum() == 1
    assert np.sum(abs(repaired - clean)[~hot] > 0) < 20
    theirs = reference.repaired(given, 0, spans=5)
    assert np.all(abs(repaired[0] - theirs)[hot[0]] < 3 * np.sqrt(abs(clean[hot]) + 25))


def test_the_star_is_measured_in_each_channel():
    share = np.linspace(0, 1, 60)
    x, y, fwhm = 14.2 + share, 11.7 - share**2, 3 + share
    cube = [
        reference.gaussian_spots((25, 31), [(*at, 900)], w) + 7
        for *at, w in zip(x, y, fwhm, strict=True)
    ]
    obs = ifs.Observation(cube, 2 + 0.1 * share)
    for smooth, tolerance in ((False, 1e-3), (True, 0.03)):
        track = ifs.measure_star(obs, smooth=smooth)
        np.testing.assert_allclose(
            [track.x[0], track.y[0], track.fwhm[0]], [x, y, fwhm], atol=tolerance
        )
    assert obs.fwhm == pytest.approx(3.5, abs=0.1)
    assert obs.center == pytest.approx((14.7, 11.45), abs=0.1)


@pytest.fixture(scope="module")
def raw(small, planet):
    return small(
        [planet], pipeline=True, size=42, fwhm=4.4, channels=900, wavelength_range=(1.98, 2.4)
    )


@pytest.mark.parametrize("with_telluric", [False, True])
def test_prepare_centres_the_star_and_corrects_the_wavelengths(raw, with_telluric):
    obs = ifs.prepare(raw.observation, size=31, telluric=raw.telluric if with_telluric else None)
    assert obs.shape == (6, 900, 31, 31)
    track = ifs.measure_star(obs)
    np.testing.assert_allclose([track.x, track.y], 15, atol=0.1)
    true = np.linspace(1.98, 2.4, 900)
    assert abs(raw.lazy.wavelength - true).min() > np.diff(true)[0]
    np.testing.assert_allclose(obs.wavelength, true, atol=0.15 * np.diff(true)[0])
    rows = obs.exposures[0][400, 10:20, 15]
    assert np.all(np.diff(rows) != 0)


def test_hot_pixels_at_the_edge_of_a_mask_do_not_pass_for_a_line(raw):
    cube, wavelength = raw.observation.cube.copy(), raw.lazy.wavelength
    cube[:, 500:521, 10:12, 30] += 1e5
    obs = ifs.Observation(cube, wavelength, raw.lazy.angles * 0, mask=[wavelength[[500, 520]]])
    found = ifs.detect(obs, ifs.Template.line(wavelength[522]))
    assert found.candidates["false_alarm_probability"][0] > 1e-3


def test_a_folder_from_the_pipeline_goes_through_one_command(raw, planet, cli, tmp_path):
    raw.write(tmp_path / "cubes")
    template = raw.planet
    np.savetxt(
        tmp_path / "model.txt",
        np.c_[template.wavelength, template.flux],
        header="wavelength_um flux",
    )
    status, printed = cli(
        "detect", tmp_path / "cubes", "--template", tmp_path / "model.txt", "--out", tmp_path
    )
    assert status == 0
    assert "1 candidate has" in printed
    best = QTable.read(tmp_path / "candidates.ecsv")[0]
    assert best["separation"] == pytest.approx(planet.separation, abs=0.2)
    assert best["position_angle"].value == pytest.approx(planet.position_angle, abs=1)
    assert best["velocity"].value == pytest.approx(planet.velocity, abs=10)
    assert best["contrast"] == pytest.approx(planet.contrast, rel=0.12)
