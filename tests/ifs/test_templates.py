import gzip

import astropy.units as u
import numpy as np
import pytest
from astropy.io import votable
from astropy.table import QTable, Table
from exosift import InputError, ifs
from exosift.ifs.wavelengths import resample, to_vacuum
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import lagrange, make_interp_spline
from scipy.ndimage import gaussian_filter1d

WAVELENGTH = np.linspace(1.9, 2.5, 3000)
FLUX = 2 + np.sin(WAVELENGTH * 900)
DATA = np.linspace(2.0, 2.4, 300)
EXPECTED = ifs.Template(WAVELENGTH, FLUX).sample(DATA, 1000)


def rows(scale=1.0, between=" ", end="\n"):
    return "".join(
        f"{w * scale:.9f}{between}{f:.9f}{end}" for w, f in zip(WAVELENGTH, FLUX, strict=True)
    )


def test_broadening_equals_a_gaussian_filter_in_log_wavelength():
    logarithm = np.arange(np.log(1.9), np.log(2.5), 2e-6)
    flux = gaussian_filter1d(np.random.default_rng(0).random(len(logarithm)), 10)
    smooth = gaussian_filter1d(flux, 1 / 1000 / 2.3548 / 2e-6)
    expected = np.interp(np.log(DATA / (1 + 55 / 299_792.458)), logarithm, smooth)
    ours = ifs.Template(np.exp(logarithm), flux).sample(DATA, 1000, [55])[0]
    np.testing.assert_allclose(ours, expected, atol=0.06 * expected.std())


def test_the_resolving_power_may_vary():
    data = np.linspace(2.0, 2.4, 8000)
    power = np.interp(data, [2.1, 2.3], [1000, 3000])
    for center, expected in ((2.05, 1000), (2.35, 3000)):
        profile = ifs.Template.line(center, width=1).sample(data, power)[0]
        width = profile.sum() / profile.max() * np.diff(data)[0] / 1.0645
        assert center / width == pytest.approx(expected, rel=0.01)


def test_air_to_vacuum_gives_the_known_hydrogen_line():
    assert to_vacuum(np.array(0.6562801), "air") == pytest.approx(0.6564614, abs=2e-7)


def test_quantities_order_repeats_and_gaps_do_not_matter():
    order = np.random.default_rng(0).permutation(np.r_[0:3000, 0:50])
    per_frequency = (FLUX * WAVELENGTH**2)[order] * u.Jy
    template = ifs.Template(
        np.append(WAVELENGTH[order] * 1e4, 2.2e4) * u.AA, np.append(per_frequency, np.nan * u.Jy)
    )
    np.testing.assert_allclose(template.sample(DATA, 1000), EXPECTED)


TEXTS = {
    "bare.txt": rows(),
    "no unit, nm.txt": rows(1e3),
    "svo.txt": "# column 1: WAVELENGTH (ANGSTROM)\n# column 2: FLUX (ERG/CM2/S/A)\n" + rows(1e4),
    "excel.csv": "\ufeffMy model\r\n\r\nWavelength (nm);Flux\r\n"
    + rows(1e3, ";", "\r\n").replace(".", ","),
    "flux first.csv": "flux,wave_um\n"
    + "".join(f"{f},{w}\n" for w, f in zip(WAVELENGTH, FLUX, strict=True)),
    "lte020.7": "".join(
        f"{w * 1e4:.6f} {np.log10(f) + 8:.12E} 0.0D0\n".replace("E", "D")
        for w, f in zip(WAVELENGTH, FLUX, strict=True)
    ),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("zipped", [False, True])
def test_text_layouts(tmp_path, name, zipped):
    path, content = tmp_path / (name + ".gz" * zipped), TEXTS[name].encode()
    path.write_bytes(gzip.compress(content) if zipped else content)
    np.testing.assert_allclose(ifs.Template.read(path).sample(DATA, 1000), EXPECTED, rtol=1e-5)


@pytest.mark.parametrize("name", ["model.fits", "model.ecsv", "model.xml"])
def test_table_layouts(tmp_path, name):
    table = QTable({"Wavelength": WAVELENGTH * 1e3 * u.nm, "Flux": FLUX})
    table.write(tmp_path / name, format="votable" if name.endswith("xml") else None)
    template = ifs.Template.read(tmp_path / name)
    np.testing.assert_allclose(template.sample(DATA, 1000), EXPECTED, rtol=1e-9)


@pytest.fixture(scope="module")
def xml(tmp_path_factory):
    path = tmp_path_factory.mktemp("votable") / "model.xml"
    flux = np.ma.masked_greater(FLUX[::100], 2.9)
    votable.writeto(Table({"wave": WAVELENGTH[::100], "flux": flux}), str(path))
    return path


def test_a_votable_with_empty_cells_loses_only_those_rows(xml):
    assert ifs.Template.read(xml).flux.tolist() == [f for f in FLUX[::100] if f <= 2.9]


@given(st.integers(0, 3000), st.integers(0, 40), st.text("<>/TDR1.e é\n", max_size=6))
def test_a_damaged_votable_is_read_or_refused(xml, start, length, junk):
    text, path = xml.read_text(), xml.with_name("damaged.xml")
    path.write_text(text[:start] + junk + text[start + length :], encoding="utf-8")
    try:
        outcome = len(ifs.Template.read(path).flux) > 20
    except InputError as error:
        outcome = "damaged.xml" in str(error)
    assert outcome


def test_a_unit_that_was_guessed_is_stated_and_an_unclear_one_is_refused(tmp_path, caplog):
    path = tmp_path / "model.txt"
    path.write_text(rows(1e4))
    with caplog.at_level("INFO", "exosift"):
        ifs.Template.read(path).sample(DATA, 1000)
    assert "using Angstrom" in caplog.text
    np.savetxt(path, np.column_stack([np.geomspace(1000, 30_000, 9000), np.ones(9000)]))
    with pytest.raises(InputError, match="nm and Angstrom would all overlap"):
        ifs.Template.read(path).sample(DATA, 1000)
    assert ifs.Template.read(path, unit="nm").wavelength[0] == 1


def test_a_short_or_coarse_template_is_refused():
    with pytest.raises(InputError, match=r"does not cover 2\.30\d–2\.4 µm"):
        ifs.Template(WAVELENGTH[:2000], FLUX[:2000]).sample(DATA, 1000)
    with pytest.raises(InputError, match="too coarsely for R = 1000"):
        ifs.Template(WAVELENGTH[::20], FLUX[::20]).sample(DATA, 1000)


@pytest.mark.parametrize("name", ["a.txt", "a.fits", "a.xml", "a.nc", "a.ecsv", "a.txt.gz"])
@pytest.mark.parametrize("content", [b"", b"hello\n", b"\x80\x04\x95\x00\xff" * 700])
def test_what_is_no_spectrum_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        ifs.Template.read(tmp_path / name)


@given(st.integers(0, 2**32), st.sampled_from([(4,), (30,), (9, 2, 3)]), st.sampled_from("fd"))
def test_resampling_follows_the_cubic_through_four_samples(seed, shape, kind):
    random = np.random.default_rng(seed)
    values, places = random.random(shape).astype(f">{kind}"), random.uniform(-2, shape[0] + 1, 7)
    for place, found in zip(places.clip(0, shape[0] - 1), resample(values, places), strict=True):
        first = np.clip(int(place) - 1, 0, shape[0] - 4)
        weights = [lagrange(range(4), unit)(place - first) for unit in np.eye(4)]
        np.testing.assert_allclose(found, np.tensordot(weights, values[first:][:4], 1), atol=1e-6)


@given(st.integers(0, 2**32), st.integers(4, 200), st.integers(2, 200))
def test_the_mean_around_each_wavelength_is_the_integral_of_the_samples(seed, count, wanted):
    random = np.random.default_rng(seed)
    template = ifs.Template(random.uniform(1, 2, count), random.random(count))
    grid = np.linspace(0.9, 2.1, wanted)
    padded = np.r_[0, template.wavelength, 3], np.pad(template.flux, 1, mode="edge")
    edges = np.r_[grid[0], (grid[1:] + grid[:-1]) / 2, grid[-1]]
    areas = np.diff(make_interp_spline(*padded, k=1).antiderivative()(edges))
    np.testing.assert_allclose(template.on_grid(grid), areas / np.diff(edges), atol=1e-10)
