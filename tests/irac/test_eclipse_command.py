import json
from pathlib import Path

import numpy as np
import pytest
from astropy.table import QTable
from exosift import InputError, irac

from benches.eclipse_accuracy import injected_errors, rms, unpack_hd209458

PLANET = irac.Planet(period=1.2, t0=2_457_000.0, rp=0.12, a=5.0, inc=87.0)
TOML = 'name = "<script>=1+1"\nperiod = 1.2\nt0 = 2457000\nrp = 0.12\na = 5\ninc = 87\n'
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("visit")
    visit = irac.simulate(PLANET, eclipse_depth=2e-3, duration=0.2, frame_time=12, electrons=3e5)
    visit.write(folder / "bcd")
    table = irac.photometry(irac.read(folder / "bcd"))
    irac.write_table(table, folder / "table.fits")
    table[table["flags"] == 0]["time", "flux", "x", "y"].write(folder / "curve.csv")
    (folder / "b.toml").write_text(TOML)
    return folder


@pytest.fixture
def eclipse(cli, files, tmp_path):
    def run(*arguments):
        status, printed = cli(
            "eclipse", *arguments, "--planet", files / "b.toml", "--out", tmp_path
        )
        assert status == 0, printed
        return json.loads((tmp_path / "fit.json").read_text())

    return run


def test_frames_and_their_table_give_the_same_results(eclipse, files, tmp_path):
    from_table = eclipse(files / "table.fits")
    found = eclipse(files / "bcd", "--samples", 50)
    assert found["depth_ppm"] == pytest.approx(from_table["depth_ppm"], abs=0.01)
    assert abs(found["depth_ppm"] - 2000) < 3 * found["depth_error_ppm"] < 900
    assert found["method"] == "auto"
    assert str(files / "b.toml") in found["inputs"]
    assert len(QTable.read(tmp_path / "samples.ecsv")) == 50
    curve = QTable.read(tmp_path / "lightcurve.ecsv")
    assert curve.colnames[:3] == ["time", "flux", "flux_err"]
    np.testing.assert_allclose(curve["flux"] * curve["systematics"], curve["raw_flux"], rtol=1e-8)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;=1+1" in page
    assert "<script" not in page
    with pytest.raises(InputError, match="already corrected"):
        irac.read_light_curve(tmp_path / "lightcurve.ecsv")


def test_a_spreadsheets_file_gives_the_clean_result(eclipse, files, tmp_path):
    lines = (files / "curve.csv").read_text().replace(",", ";").replace(".", ",").splitlines()
    saved = ["\ufeffMy star;;;", ";;;", "Time;FLUX;X;Y", *lines[1:9], "", *lines[9:]]
    (tmp_path / "saved.CSV").write_text("\r\n".join(saved), newline="")
    assert eclipse(tmp_path / "saved.CSV")["depth_ppm"] == eclipse(files / "curve.csv")["depth_ppm"]


def test_options_reach_the_fit(eclipse, files):
    options = "--method bliss --baseline linear --no-fit-time --mask 2457000.51 2457000.52 --trim 5"
    found = eclipse(files / "curve.csv", *options.split())
    assert (found["correction"], found["baseline"]) == ("BLISS", "linear")
    assert found["eclipse_time_error_days"] is None
    assert found["frames"] < 0.95 * len(irac.read_light_curve(files / "curve.csv"))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "time,flux,x\n1,2,3\n", "a.csv has no column named y"),
        ("a.csv", "1,2,3,4\n", "no headings"),
        ("a.ecsv", "time flux\n", "a.ecsv cannot be read"),
        ("a.fits", "SIMPLE", "a.fits"),
    ],
)
def test_a_bad_table_is_refused_and_nothing_is_written(cli, files, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    status, printed = cli(
        "eclipse", tmp_path / name, "--planet", files / "b.toml", "--out", tmp_path / "o"
    )
    assert status == 1
    assert cause in printed
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize(("keyword", "honest"), [(b"NAXIS2", 30), (b"TFIELDS", 4), (b"NAXIS", 0)])
def test_a_table_that_claims_an_absurd_size_is_refused(cli, files, tmp_path, keyword, honest):
    path, card = tmp_path / "a.fits", keyword.ljust(8) + b"= %20d"
    QTable({name: np.ones(30) for name in ("time", "flux", "x", "y")}).write(path)
    path.write_bytes(path.read_bytes().replace(card % honest, card % 10**13))
    status, printed = cli("eclipse", path, "--planet", files / "b.toml", "--out", tmp_path)
    assert status == 1
    assert "a.fits" in printed


def test_a_folder_of_tables_is_one_light_curve_but_cannot_join_frames(eclipse, files, tmp_path):
    table = irac.read_photometry(files / "table.fits")
    for name, part in {"late": table[700:], "early": table[:700]}.items():
        irac.write_table(part, tmp_path / "parts" / f"{name}.fits")
    assert eclipse(tmp_path / "parts")["depth_ppm"] == eclipse(files / "table.fits")["depth_ppm"]
    with pytest.raises(AssertionError, match="mix frames with the table"):
        eclipse(files / "bcd", files / "curve.csv")


def test_version_1_results_keep_their_names(eclipse, files, tmp_path):
    stored, found = (
        json.loads((FIXTURES / "fit-v1" / "fit.json").read_text()),
        eclipse(files / "curve.csv"),
    )
    assert found["format_version"] == stored["format_version"]
    assert stored.keys() <= found.keys()
    for name in "lightcurve.ecsv", "alternatives.ecsv":
        assert (
            QTable.read(FIXTURES / "fit-v1" / name).colnames
            == QTable.read(tmp_path / name).colnames
        )


@pytest.mark.realdata
class TestRealData:
    @staticmethod
    def fit(data, star, *method):
        folder = data / "irac" / "lightcurves"
        return irac.fit(
            next(folder.glob(f"{star}_*.csv")), irac.Planet.read(folder / f"{star}b.toml"), *method
        )

    def test_wasp_43(self, data):
        found = self.fit(data, "WASP-43")
        assert found.depth_error < 200e-6
        assert 3660e-6 - 2 * found.depth_error < found.depth < 3870e-6 + 2 * found.depth_error
        assert 5 < found.phase_offset < 30

    def test_wasp_77a(self, data):
        found = self.fit(data, "WASP-77A")
        assert 2150e-6 < found.depth < 2500e-6
        assert -7 < 1440 * found.eclipse_delay < -3

    def test_the_spitzer_gain_map(self, data):
        gain_map = irac.GainMap.read(data / "irac" / "pmap")
        found = self.fit(data, "WASP-43", gain_map)
        flat = irac.GainMap(gain_map.x, gain_map.y, np.ones_like(gain_map.gain))
        assert gain_map.channel == 2
        assert found.depth_error < 0.7 * self.fit(data, "WASP-43", flat).depth_error
        assert abs(found.depth - 3770e-6) < 3 * found.depth_error

    def test_eclipses_injected_into_hd_209458(self, data, tmp_path):
        errors, _ = injected_errors(irac.read(unpack_hd209458(data, tmp_path)))
        assert rms(errors) <= 70

    def test_the_published_repeatability(self, data):
        table = QTable.read(data / "irac" / "ingalls2016_xo3b_depths_ppm.csv")[:10]
        methods = [irac.compare(table[name]).repeatability for name in table.colnames[1:8]]
        assert round(np.mean(methods)) == 155
