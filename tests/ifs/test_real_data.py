import numpy as np
import pytest
from astropy.io import fits
from astropy.table import QTable
from exosift import InputError, ifs
from exosift.ifs.correlation import HighPass

from tests.reference.spectra import real_spectra

pytestmark = pytest.mark.realdata
SVO = "ifs/templates/lte020-5.5-0.0.BT-Settl.7.dat.xml.gz"


@pytest.mark.parametrize("fwhm", [(), ("--fwhm", 4.8)])
def test_beta_pictoris_b_is_the_top_candidate(data, cli, tmp_path, fwhm):
    cube, angles = (
        data / "ifs" / "betapic" / f"naco_betapic_{name}.fits" for name in ("cube", "pa")
    )
    options = ("--method", "adi", "--components", 10, "--out", tmp_path, *fwhm)
    assert cli("detect", cube, "--angles", angles, *options)[0] == 0
    best = QTable.read(tmp_path / "candidates.ecsv")[0]
    assert np.hypot(best["x"] - 63, best["y"] - 64) < 3
    assert best["score"] > 8


def test_the_velocity_of_ab_pictoris_b(data):
    planet = ifs.Template.read(data / "ifs/companions/ABPicb_SINFONI_K.fits")
    model = ifs.Template.read(
        data / "ifs/templates/BT-Settl_1550K_logg5.0_Kband.fits", medium="air"
    )
    used = (planet.wavelength > 2.05) & (planet.wavelength < 2.4)
    cube = (planet.flux[used] / planet.flux.max())[:, None, None]
    obs = ifs.Observation(
        cube,
        planet.wavelength[used],
        fwhm=1,
        resolving_power=4000,
        star_spectrum=np.ones(used.sum()),
    )
    grid = np.arange(-300, 301, 2)
    assert grid[ifs.cross_correlate(obs, model, grid).argmax()] == pytest.approx(28, abs=15)


def test_both_cubes_have_their_wavelengths(data):
    galaxy = ifs.read(data / "ifs/cubes/ngc3081_cube.fits")
    np.testing.assert_allclose(galaxy.wavelength[[0, -1]], [0.562789, 0.684814], atol=1e-6)
    muse = ifs.read(data / "ifs/cubes/subcub_mosaic.fits")
    np.testing.assert_allclose(muse.wavelength[[0, -1]] / 1.000279, [0.4750, 0.5374], atol=1e-4)
    assert muse.variance is not None


def test_every_template_loads_and_the_coarse_one_is_refused(data):
    wavelength = np.linspace(2.1, 2.35, 1000)
    paths = [*(data / "ifs/templates").iterdir(), *(data / "ifs/molecules").iterdir()]
    assert len(paths) == 10
    for path in paths:
        template = ifs.Template.read(path)
        if path.name.startswith("spec_T1000"):
            with pytest.raises(InputError, match="too coarsely for R = 4000"):
                template.sample(wavelength, 4000)
        else:
            spectrum = template.sample(wavelength, 4000)
            assert 0.01 < spectrum.std() / spectrum.mean() < 10, path


def test_air_and_vacuum_models_agree_on_a_planets_velocity(data):
    wavelength, grid = np.linspace(2.05, 2.4, 1500), np.arange(-200, 201, 4)
    high_pass = HighPass(np.arange(1500, dtype=np.uintp)).of_spectra
    planet = high_pass(real_spectra()["planet"].sample(wavelength, 2000))[0]
    for path in (data / SVO, *(data / "ifs/molecules").glob("*16O*")):
        curve = high_pass(ifs.Template.read(path).sample(wavelength, 2000, grid)) @ planet
        assert abs(grid[curve.argmax()]) < 15, path


def test_the_built_in_carbon_dioxide_lines_match_real_tellurics():
    scene = ifs.simulate(exposures=2, size=25, pipeline=True, **real_spectra())
    np.testing.assert_allclose(
        ifs.prepare(scene.lazy).wavelength, np.linspace(1.45, 2.45, 2000), atol=1e-4
    )


def test_stcm_finds_vhs_1256_b_in_a_full_size_sequence(data, cli, tmp_path):
    planet = ifs.Companion(14, 60, 4e-3)
    scene = ifs.simulate([planet], exposures=83, **real_spectra())
    path = tmp_path / "sequence.fits"
    scene.write(path)
    status, _ = cli("detect", path, "--template", data / SVO, "--method", "stcm", "--out", tmp_path)
    path.unlink()
    best, (x, y) = QTable.read(tmp_path / "candidates.ecsv")[0], planet.position(scene.lazy)
    assert status == 0
    assert np.hypot(best["x"] - x, best["y"] - y) < 2


@pytest.mark.parametrize("contrast", [0, 1e-2])
def test_a_star_and_a_planet_added_to_the_muse_cube(data, tmp_path, contrast):
    path, template = data / "ifs/cubes/subcub_mosaic.fits", ifs.Template.read(data / SVO)
    wavelength, random = ifs.read(path).wavelength, np.random.default_rng(0)
    with fits.open(path) as hdus:
        cube, variance = hdus["DATA"].data, hdus["STAT"].data
        rows, columns = np.indices(cube.shape[1:])
        star = np.array(cube.shape[:0:-1]) / 2 + [-0.3, 0.2]
        planet = np.add(star, (6.2, -4.4))
        spectra = [np.ones(len(cube)), template.sample(wavelength, 2000, [35])[0]]
        noise = np.sqrt(np.nanmedian(variance))
        for (x, y), spectrum, flux in zip((star, planet), spectra, (1, contrast), strict=True):
            moffat = (1 + ((columns - x) ** 2 + (rows - y) ** 2) / 7) ** -2.5
            light = 300 * noise * flux * (spectrum / spectrum.mean())[:, None, None] * moffat
            photon_variance = light * noise / 20
            cube += light + np.sqrt(photon_variance) * random.standard_normal(cube.shape)
            variance += photon_variance
        hdus.writeto(tmp_path / "cube.fits", output_verify="ignore")
    table = ifs.detect(ifs.read(tmp_path / "cube.fits"), template).candidates
    found = table[table["false_alarm_probability"] < 0.01]
    assert len(found) == (contrast > 0)
    for row in found:
        assert np.hypot(row["x"] - planet[0], row["y"] - planet[1]) < 1
        assert abs(row["velocity"].value - 35) < 3 * row["velocity_error"].value
        assert abs(row["contrast"] - contrast) < 3 * row["contrast_error"]
