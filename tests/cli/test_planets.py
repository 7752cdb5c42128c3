import json
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import QTable
from exosift import ifs

FIXTURES = Path(__file__).parents[1] / "fixtures"
PLANET = ifs.Companion(8, 300, 4e-3, -20)
NAME = "<script>alert(1)</script> =1+1"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    scene = ifs.simulate(
        [PLANET],
        exposures=8,
        channels=400,
        size=31,
        fwhm=3,
        wavelength_range=(2.1, 2.4),
        photons=1e6,
    )
    scene.write(folder / "cube.fits")
    fits.setval(folder / "cube.fits", "OBJECT", value=NAME)
    wavelength = np.linspace(2.05, 2.45, 4000)
    np.savetxt(folder / "model.txt", np.c_[wavelength, scene.template.on_grid(wavelength)])
    return folder / "cube.fits", "--template", folder / "model.txt"


@pytest.mark.parametrize("method", ["matched", "stcm", "snr"])
def test_detect_writes_what_the_library_finds(inputs, cli, tmp_path, method):
    status, printed = cli("detect", *inputs, "--method", method, "--out", tmp_path)
    assert status == 0
    assert "report.html" in printed
    found = ifs.detect(ifs.read(inputs[0]), ifs.Template.read(inputs[2]), method)
    np.testing.assert_array_equal(fits.getdata(tmp_path / "map.fits"), found.map.astype("f4"))
    table = QTable.read(tmp_path / "candidates.ecsv")
    np.testing.assert_array_equal(table["score"], found.candidates["score"])
    assert table["separation"][0] == pytest.approx(PLANET.separation, abs=1.5)
    assert table.meta["inputs"] == [str(inputs[0]), str(inputs[2])]
    assert table.meta["settings"]["target"] == NAME
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert 'src="http' not in page


def test_options_reach_the_search_and_a_rerun_leaves_no_stale_table(inputs, cli, tmp_path):
    options = ("--velocities", -60, 60, 20, "--mask", 2.1, 2.12, "--line", 2.166, "--at", 5, 6)
    assert cli("detect", *inputs, *options, "--star-temperature", 9600, "--out", tmp_path)[0] == 0
    forced = QTable.read(tmp_path / "forced.ecsv")
    settings = forced.meta["settings"]
    assert (forced["x"][0], forced["y"][0]) == (5, 6)
    assert settings["velocities"] == list(range(-60, 61, 20))
    assert (len(settings["templates"]), settings["star_model"]) == (2, 9600)
    assert QTable.read(tmp_path / "spectra.ecsv")["wavelength"].value.min() > 2.12
    assert cli("detect", inputs[0], "--method", "adi", "--out", tmp_path)[0] == 0
    assert {path.name for path in tmp_path.iterdir()} == {
        "map.fits",
        "candidates.ecsv",
        "report.html",
    }


def test_mroc_and_contrast_curve(inputs, cli, tmp_path):
    assert cli("mroc", *inputs, "--method", "matched", "--out", tmp_path)[0] == 0
    curves = QTable.read(tmp_path / "mroc.ecsv")
    assert (len(set(curves["contrast"])), len(set(curves["inner"]))) == (3, 3)
    assert curves["true_positive_rate"].max() == 1
    assert cli("contrast-curve", *inputs, "--out", tmp_path)[0] == 0
    contrasts = QTable.read(tmp_path / "contrast_curve.ecsv")["contrast"]
    assert 1e-5 < contrasts[-1] < contrasts[0] < PLANET.contrast


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("absent.fits",), "absent.fits: no such file"),
        (("--template", __file__), "test_planets.py"),
        (("--fwhm", 0), "fwhm must be positive"),
        (("--velocities", 5, -5, 1), "velocities must be"),
        (("--resolving-power", 1e6, "--mask", 2.0, 2.39), "channels are unmasked"),
        (("--method", "magic"), "method must be one of"),
    ],
)
def test_a_refusal_is_one_line_and_overwrites_nothing(inputs, cli, tmp_path, options, cause):
    (tmp_path / "map.fits").write_text("earlier")
    status, printed = cli("detect", inputs[0], *options, *inputs[1:], "--out", tmp_path)
    assert status == 1
    assert cause in printed.splitlines()[-1]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_cube_of_format_1_opens():
    obs = ifs.read(FIXTURES / "cube-v1.fits")
    assert (obs.shape, obs.fwhm, obs.center) == ((3, 32, 7, 7), 1.5, (3, 3))
    assert obs.angles.tolist() == [-20, 0, 20]
    np.testing.assert_allclose(obs.wavelength, np.linspace(2.29, 2.31, 32))


def layout(path):
    """All that a user's program may rely on."""
    if path.suffix == ".fits":
        record = json.loads(fits.getdata(path, "PROVENANCE")["json"][0])
        return {*fits.getheader(path), *record, *record["settings"]}
    table = QTable.read(path)
    columns = {(name, table[name].unit) for name in table.colnames}
    return {*columns, *table.meta, *table.meta["settings"], table.meta["format_version"]}


def test_results_keep_everything_that_format_1_had(tmp_path):
    obs = ifs.read(FIXTURES / "cube-v1.fits", pixel_scale=10)
    line = ifs.Template.line(2.3)
    ifs.detect(obs, line, velocities=[-9, 0, 9], at=[(1, 1)]).save(tmp_path)
    ifs.mroc(obs, line, "matched", [0], contrasts=[0.1], annuli=[(1, 2)], thresholds=[3]).save(
        tmp_path
    )
    ifs.contrast_curve(obs, line, velocities=[0], separations=[2.5]).save(tmp_path)
    stored = list((FIXTURES / "detection-v1").iterdir())
    assert len(stored) == 8
    for path in stored:
        assert layout(path) <= layout(tmp_path / path.name), path.name
