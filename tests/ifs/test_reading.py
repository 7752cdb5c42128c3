import gzip
import os
import subprocess
import sys

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord, get_body_barycentric_posvel
from astropy.io import fits
from astropy.time import Time
from exosift import InputError, ifs
from exosift.ifs.side_files import read_angles

CUBE = np.random.default_rng(0).integers(0, 900, (40, 6, 7)).astype(np.float32)
WAVELENGTH = 2 + 1e-3 * np.arange(40)
AXIS = {"CTYPE3": "WAVE", "CUNIT3": "um", "CRPIX3": 1, "CRVAL3": 2.0, "CDELT3": 1e-3}
PARANG = "HIERARCH ESO TEL PARANG "


def write(path, data=CUBE, cards=AXIS, extensions=()):
    primary = fits.PrimaryHDU(data)
    primary.header.update({key: value for key, value in cards.items() if value is not None})
    fits.HDUList([primary, *extensions]).writeto(path)
    return path


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"CDELT3": None, "CD3_3": 1e-3},
        {"CDELT3": 1.0, "PC3_3": 1e-3},
        {"CRPIX3": 21, "CRVAL3": 2.02, "CUNIT3": "Microns"},
        {"CUNIT3": "nm", "CRVAL3": 2000.0, "CDELT3": 1.0},
        {"CUNIT3": None, "CTYPE3": None, "CRVAL3": 20_000.0, "CDELT3": 10.0},
        {"CUNIT3": "m", "CRVAL3": 2e-6, "CDELT3": 1e-9},
        {"CRVAL3": 2.039, "CDELT3": -1e-3},
        {"CTYPE3": "AWAV", "CRVAL3": 2 / 1.000273, "CDELT3": 1e-3 / 1.000273},
    ],
    ids=str,
)
def test_one_spectral_axis_however_it_is_written(tmp_path, changes):
    falling = (changes.get("CDELT3") or 0) < 0
    obs = ifs.read(write(tmp_path / "a.fits", CUBE[::-1] if falling else CUBE, AXIS | changes))
    np.testing.assert_allclose(obs.wavelength, WAVELENGTH, rtol=1e-7)
    np.testing.assert_array_equal(obs.cube, CUBE[None])


@pytest.mark.parametrize(
    "changes",
    [
        {"CTYPE3": "WAVE-LOG", "CDELT3": 2e-3},
        {"CTYPE3": None, "DC-FLAG": 1, "CRVAL3": np.log10(2), "CDELT3": 1e-3 / np.log(10)},
    ],
)
def test_a_logarithmic_axis(tmp_path, changes):
    obs = ifs.read(write(tmp_path / "a.fits", cards=AXIS | changes))
    np.testing.assert_allclose(obs.wavelength, 2 * np.exp(1e-3 * np.arange(40)))


def test_every_encoding_gives_the_same_samples(tmp_path):
    scaled = fits.PrimaryHDU(CUBE.copy(), fits.Header(AXIS))
    scaled.scale("int16", bscale=0.25, bzero=100)
    scaled.writeto(tmp_path / "scaled.fits")
    write(tmp_path / "double.fits", CUBE.astype(float))
    write(tmp_path / "unsigned.fits", CUBE.astype(np.uint16))
    tiles = fits.CompImageHDU(CUBE.astype(np.int32), fits.Header(AXIS))
    write(tmp_path / "tiles.fits.fz", None, {}, [tiles])
    plain = write(tmp_path / "plain.fits").read_bytes()
    (tmp_path / "zipped.fits.gz").write_bytes(gzip.compress(plain))
    np.testing.assert_array_equal(ifs.read(tmp_path).cube, [CUBE] * 6)


def test_a_blank_integer_is_missing(tmp_path):
    obs = ifs.read(write(tmp_path / "a.fits", CUBE.astype(np.int16), AXIS | {"BLANK": 17}))
    np.testing.assert_array_equal(obs.cube[0], np.where(CUBE == 17, np.nan, CUBE))


def test_sinfoni_exposures_are_in_time_order_with_mean_angles(tmp_path):
    for name, date, start, end in (("b", 1, 170, 172), ("c", 2, 179, -179), ("a", 3, -172, -170)):
        cards = {"MJD-OBS": 57_000 + date, PARANG + "START": start, PARANG + "END": end}
        write(tmp_path / f"{name}.fits", CUBE + date, AXIS | cards)
    write(tmp_path / "preview.fits", CUBE[0], {})
    obs = ifs.read(tmp_path)
    np.testing.assert_allclose(obs.angles, [171, 180, -171])
    assert (obs.cube - CUBE).mean(axis=(1, 2, 3)).tolist() == [1, 2, 3]
    assert obs.rotation == pytest.approx(18)


def test_undated_files_are_in_the_order_of_their_numbers(tmp_path):
    for number in (10, 9, 100):
        write(tmp_path / f"cube{number}.fits", CUBE * 0 + number)
    assert ifs.read(tmp_path).cube[:, 0, 0, 0].tolist() == [9, 10, 100]


def test_jwst_errors_and_quality(tmp_path):
    flags = np.where(CUBE > 890, 513, 4).astype(np.uint32)
    extensions = [
        fits.ImageHDU(CUBE, fits.Header(AXIS), name="SCI"),
        fits.ImageHDU(np.sqrt(CUBE + 1), name="ERR"),
        fits.ImageHDU(flags, name="DQ"),
    ]
    obs = ifs.read(write(tmp_path / "s3d.fits", None, {"TELESCOP": "JWST"}, extensions))
    np.testing.assert_array_equal(obs.cube[0], np.where(CUBE > 890, np.nan, CUBE))
    assert np.ptp(np.log(obs.variance[0] / (CUBE + 1))) < 1e-5
    assert not obs.tellurics


def test_osiris_has_wavelength_on_its_first_axis(tmp_path):
    stored = np.moveaxis(CUBE, 0, -1).copy()
    cards = {"CTYPE1": "WAVE", "CUNIT1": "nm", "CRPIX1": 1, "CRVAL1": 2000.0, "CDELT1": 1.0}
    quality = np.where(stored > 890, 0, 9).astype(np.uint8)
    extensions = [fits.ImageHDU(stored * 0 + 1), fits.ImageHDU(quality)]
    obs = ifs.read(write(tmp_path / "a.fits", stored, cards, extensions))
    np.testing.assert_allclose(obs.wavelength, WAVELENGTH)
    np.testing.assert_array_equal(obs.cube[0], np.where(CUBE > 890, np.nan, CUBE))


@pytest.mark.parametrize("swapped", [False, True])
def test_a_bare_sequence_with_side_files(tmp_path, swapped):
    sequence = np.array([CUBE, CUBE + 1, CUBE + 2])
    path = write(tmp_path / "a.fits", sequence.swapaxes(0, 1) if swapped else sequence, {})
    np.savetxt(tmp_path / "wavelength.txt", WAVELENGTH * 1e3)
    angles = write(tmp_path / "angles.fits", np.array([1.0, 2, 4]), {})
    obs = ifs.read(path, wavelength=tmp_path / "wavelength.txt", angles=angles)
    np.testing.assert_array_equal(obs.cube, sequence)
    np.testing.assert_allclose(obs.wavelength, WAVELENGTH)
    assert obs.angles.tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    "text",
    [
        "-1.5\n2.25\n30\n",
        "-1.5, 2.25, 30",
        "\ufeffAngle\r\n-1,5\r\n2,25\r\n\r\n30\r\n",
        "Angle (deg)\n-1,5\n2,25\n30,0\n",
        "Parallactic angle\n-1,5\n2,25\n30\n",
        "file;PARANG\na.fits;-1,5\nb.fits;2,25\nc.fits;30\n",
        "angle [rad]\n" + "\n".join(map(str, np.radians([-1.5, 2.25, 30]))),
    ],
)
def test_angle_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "angles.csv").write_bytes(text.encode())
    np.testing.assert_allclose(read_angles(tmp_path / "angles.csv"), [-1.5, 2.25, 30])


def test_the_barycentric_velocity_is_the_earths_towards_the_star(tmp_path):
    cards = {"RA": 86.82, "DEC": -51.07, "MJD-OBS": 56_910.3}
    _, earth = get_body_barycentric_posvel("earth", Time(56_910.3, format="mjd", scale="tdb"))
    expected = earth.dot(SkyCoord(86.82 * u.deg, -51.07 * u.deg).cartesian)
    obs = ifs.read(write(tmp_path / "a.fits", cards=AXIS | cards))
    assert obs.barycentric_velocity[0] == pytest.approx(expected.to_value("km/s"), abs=0.02)
    done = ifs.read(write(tmp_path / "b.fits", cards=AXIS | cards | {"SPECSYS": "BARYCENT"}))
    assert done.barycentric_velocity[0] == 0


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_more_files_than_descriptors(tmp_path):
    content = write(tmp_path / "0.fits").read_bytes()
    for index in range(1, 300):
        (tmp_path / f"{index}.fits").write_bytes(content)
    script = (
        "import resource, sys; from exosift import ifs;"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128));"
        "print(ifs.read(sys.argv[1]).cube.sum(dtype=float))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path])
    assert float(printed) == 300 * CUBE.sum(dtype=float)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda good: good[:5000], "truncated"),
        (lambda good: good[:1000], "not a readable"),
        (lambda good: b"", "not a readable"),
        (lambda good: good.replace(b"           40", b"9" * 10 + b"   ", 1), "truncated"),
        (lambda good: good.replace(b"   40", b"   39", 1), "shape"),
        (lambda good: good.replace(b" 2.0 ", b" 2.1 ", 1), "other wavelengths"),
        (lambda good: good.replace(b"'um  ", b"'kg  ", 1), "not a unit"),
    ],
)
def test_a_bad_file_among_good_ones_is_named(tmp_path, damage, cause):
    (tmp_path / "b.fits").write_bytes(damage(write(tmp_path / "a.fits").read_bytes()))
    with pytest.raises(InputError, match=rf"b\.fits.*{cause}"):
        ifs.read(tmp_path)


def test_a_zipped_file_that_claims_gigabytes_or_is_damaged_is_refused(tmp_path):
    good, path = write(tmp_path / "a.fits").read_bytes(), tmp_path / "b.fits.gz"
    zipped = gzip.compress(good)
    for content in (
        gzip.compress(good.replace(b"       40 ", b" 90000000 ")),
        zipped[:-300],
        zipped[:400] + zipped[500:],
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"b\.fits\.gz"):
            ifs.read(path).exposures[0]


def test_any_damaged_header_is_read_or_refused(tmp_path):
    good, random = write(tmp_path / "a.fits").read_bytes(), np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        damaged = bytearray(good)
        for card in random.integers(0, 12, 2):
            damaged[80 * card + random.choice([0, 8, 11, 27, 28, 29])] = random.choice(
                list(b"-09.E' T")
            )
        (tmp_path / "a.fits").write_bytes(damaged)
        try:
            assert ifs.read(tmp_path / "a.fits").cube.ndim == 4
        except InputError:
            refused += 1
    assert 50 < refused < 290
