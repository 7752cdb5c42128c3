import resource
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS
from exosift import InputError, irac
from exosift.irac.bcd_files import find_bcds
from exosift.irac.locate import sky_to_pixels
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.reference import photometry as reference


@pytest.fixture(scope="module")
def visit():
    return irac.simulate(duration=0.0045, seed=5)


@pytest.fixture
def files(visit, tmp_path):
    visit.write(tmp_path / "bcd")
    return sorted((tmp_path / "bcd").iterdir())


def beside(path, kind):
    return path.with_name(path.name.replace("_bcd", f"_{kind}"))


def assert_is(found, visit):
    np.testing.assert_allclose(found.time, visit.time, rtol=0, atol=1e-8)
    np.testing.assert_allclose(found.frames(), visit.frames(), rtol=1e-6)


def full_array(folder, header, number, star, *, channel=2, target=None):
    """Writes an image with a star at a whole pixel, a brighter one elsewhere, and a WCS."""
    cutout = irac.simulate(duration=0.001, systematics=False).frames(number, number + 1)[0]
    image = np.random.default_rng(number).normal(12, 10, (256, 256)).astype(np.float32)
    for (x, y), brightness in ((star, 1), ((200, 200), 3)):
        image[y - 15 : y + 17, x - 15 : x + 17] = brightness * cutout
    header = header.copy()
    x, y = target or star
    header.update(CRVAL1=30, CRVAL2=40, RA_REF=30, DEC_REF=40, CRPIX1=x + 1.8, CRPIX2=y + 0.3)
    header.update(CD1_1=-3.4e-4, CD1_2=0, CD2_1=0, CD2_2=3.4e-4, CHNLNUM=channel)
    header["BMJD_OBS"] += number * 1e-4
    folder.mkdir(exist_ok=True)
    fits.writeto(folder / f"SPITZER_I{channel}_1_{number:04d}_0000_1_bcd.fits", image, header)


def test_written_files_read_back(visit, files):
    with fits.open(files[0]) as hdus:
        hdus.verify("exception")
    found = irac.read(files[::-1])
    assert_is(found, visit)
    np.testing.assert_array_equal(found.frames(60, 131), found.frames()[60:131])
    assert (found.target, found.channel, found.frame_time) == ("XO-3b", 2, 2.0)
    assert found.positions[0].tolist() == [15, 15]


def test_an_archive_folder_gives_each_frame_once(visit, files, tmp_path):
    nested = tmp_path / "r1" / "ch2" / "bcd"
    shutil.copytree(files[0].parent, nested)
    for path in files:
        pixels, header = fits.getdata(path, header=True)
        for kind in ("cbcd", "bunc", "cbunc", "sub2d", "dce", "unheardof"):
            fits.writeto(beside(path, kind), 2 * pixels, header)
        fits.writeto(nested / beside(path, "bimsk").name, np.zeros(pixels.shape, np.int16))
        fits.writeto(path.with_name(path.name.replace("_1_bcd", "_0_bcd")), 3 * pixels, header)
    shutil.copy(files[1], tmp_path / "a copy.fits")
    irac.write_table(irac.photometry(visit), tmp_path / "photometry.fits")
    (nested / f"._{files[0].name}").write_bytes(b"left by macOS")
    assert_is(irac.read([tmp_path, files[0]]), visit)


def test_corrected_files_alone_are_read(visit, files):
    assert_is(irac.read([path.rename(beside(path, "cbcd")) for path in files]), visit)


def test_a_channel_is_asked_for_only_if_it_is_ambiguous(visit, files, tmp_path):
    header = fits.getheader(files[0])
    full_array(tmp_path / "full", header, 0, (60, 70), channel=1, target=(60, 400))
    full_array(tmp_path / "full", header, 0, (60, 70), channel=2)
    assert irac.read(tmp_path / "full").channel == 2

    irac.simulate(duration=0.001, channel=1).write(files[0].parent)
    with pytest.raises(InputError, match=r"channel \(1 and 2\)"):
        irac.read(files[0].parent)
    assert_is(irac.read(files[0].parent, channel=2), visit)
    with pytest.raises(InputError, match="no file has a channel of 3"):
        irac.read(files[0].parent, channel=3)


def test_a_dithered_target_is_followed_through_the_headers(files, tmp_path):
    stars = [(60, 70), (60, 70), (60, 70), (100, 30), (23, 231)]
    for number, star in enumerate(stars):
        full_array(tmp_path / "full", fits.getheader(files[0]), number, star)
    for target in ({}, {"ra": 2 * units.hourangle, "dec": 40}):
        table = irac.photometry(irac.read(tmp_path / "full", **target))
        np.testing.assert_allclose(np.column_stack([table["x"], table["y"]]), stars, atol=0.25)
        assert not table["flags"].any()
    other = irac.photometry(irac.read(tmp_path / "full", position=(201, 199)))
    np.testing.assert_allclose(other["flux"] / table["flux"], 3, rtol=1e-3)
    with pytest.raises(InputError, match="on none of the frames"):
        irac.read(tmp_path / "full", ra=210, dec=-40)


def test_a_subarray_header_that_misses_the_star_is_overruled(files, caplog):
    for path in files:
        with fits.open(path, "update") as (hdu,):
            hdu.header.update(CRVAL1=3, CRVAL2=4, RA_REF=3, DEC_REF=4, CRPIX1=22, CRPIX2=9)
            hdu.header.update(CD1_1=-3.4e-4, CD1_2=0, CD2_1=0, CD2_2=3.4e-4)
    assert irac.read(files).positions[0].tolist() == [15, 15]
    assert "No star is where the header puts the target" in caplog.text


def test_only_the_bad_bits_of_a_mask_count(files):
    mask = np.zeros((64, 32, 32), np.int16)
    mask[5, 3, :16] = (1 << np.arange(16)).astype(np.int16)
    fits.writeto(beside(files[1], "bimsk"), mask)
    missing = np.argwhere(np.isnan(irac.read(files).frames()))
    assert missing.tolist() == [[69, 3, bit] for bit in (3, 8, 9, 10, 11, 12, 13, 14)]
    fits.writeto(beside(files[1], "bimsk"), mask[:63], overwrite=True)
    with pytest.raises(InputError, match="another shape"):
        irac.read(files)


@pytest.mark.parametrize("kind", ["float64", "uint8", "int16", "int32", "int64"])
def test_every_pixel_type_reads_as_in_astropy(files, kind):
    hdu = fits.PrimaryHDU(*fits.getdata(files[0], header=True))
    hdu.scale(kind, **({} if kind == "float64" else {"bscale": 4.0, "bzero": -100.0}))
    if kind != "float64":
        hdu.header["BLANK"] = int(hdu.data[0, 15, 15])
    hdu.writeto(files[0], overwrite=True)
    expected = fits.getdata(files[0]) * 3.71 * 1.92 / 0.1447
    np.testing.assert_allclose(irac.read(files[0]).frames(), expected, rtol=1e-6)


def with_card(content, keyword, value):
    place = content.index(f"{keyword:8}=".encode())
    card = " " * 80 if value is None else f"{keyword:8}= {value:>20}".ljust(80)
    return content[:place] + card.encode() + content[place + 80 :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:100_000], "truncated"),
        (lambda content: content[:1000], "truncated"),
        (lambda content: b"", "truncated"),
        (lambda content: b"\x1f\x8b" + content, "compressed"),
        (lambda content: content[:80] + b" " * 3_000_000, "does not end"),
        (lambda content: with_card(content, "NAXIS3", 10**15), "claims 4.096e18 bytes"),
        (lambda content: with_card(content, "NAXIS1", -32), "NAXISn"),
        (lambda content: with_card(content, "NAXIS1", 16), "unlike"),
        (lambda content: with_card(content, "NAXIS", 0), "image"),
        (lambda content: with_card(content, "BMJD_OBS", None), "no BMJD_OBS"),
        (lambda content: with_card(content, "FLUXCONV", 0), "FLUXCONV is not positive"),
        (lambda content: with_card(content, "GAIN", "1E308"), "a number beyond"),
        (lambda content: with_card(content, "BUNIT", "'DN'"), "BUNIT"),
    ],
)
def test_an_unsound_file_among_good_ones_is_named(files, damage, cause):
    files[1].write_bytes(damage(files[1].read_bytes()))
    with pytest.raises(InputError, match=f"{files[1].name}: .*{cause}"):
        irac.read(files[0].parent)


def test_files_of_two_targets_or_frame_times_are_not_mixed(files):
    fits.setval(files[0], "FRAMTIME", value=0.4)
    with pytest.raises(InputError, match="frame_time"):
        irac.read(files)
    assert len(irac.read(files, frame_time=2)) == 128
    for path, declination in zip(files[1:], (10, 11), strict=True):
        fits.setval(path, "RA_REF", value=10)
        fits.setval(path, "DEC_REF", value=declination)
    with pytest.raises(InputError, match="its target is not that of"):
        irac.read(files[1:])


def test_a_file_that_goes_after_reading_is_named(files):
    visit = irac.read(files)
    files[2].unlink()
    with pytest.raises(InputError, match=files[2].name):
        irac.photometry(visit)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.integers(0, 25), st.floats() | st.integers(-70, 70) | st.binary(max_size=20))
    )
)
def test_a_fuzzed_header_is_refused_or_measured(files, edits):
    content = bytearray(files[0].read_bytes())
    for card, value in edits:
        field = value if isinstance(value, bytes) else repr(value).encode()
        content[80 * card + 10 : 80 * card + 40] = field.rjust(30)
    fuzzed = files[0].with_name("fuzzed_bcd.fits")
    fuzzed.write_bytes(content)
    try:
        visit = irac.read(fuzzed)
    except InputError:
        return
    assert np.isfinite(irac.photometry(visit)["time"]).all()


def test_many_files_need_few_descriptors_and_little_memory(files):
    content = files[0].read_bytes()
    for number in range(300):
        path = files[0].with_name(f"more_{number}_bcd.fits")
        path.write_bytes(with_card(content, "BMJD_OBS", 57_000 + number / 500))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    irac.photometry(irac.read(files[0]))
    tracemalloc.start()
    try:
        table = irac.photometry(irac.read(files[0].parent))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(table) == 303 * 64
    assert peak < 0.4 * len(table) * 32 * 32 * 4


@pytest.mark.realdata
def test_xo3_gives_its_known_figures(data):
    visit = irac.read(data / "irac" / "xo3")
    table = irac.photometry(visit)
    usable = table[table["flags"] == 0]
    assert (np.median(usable["x"]), np.median(usable["y"])) == pytest.approx(
        (15.075, 15.171), abs=1e-3
    )
    assert np.median(usable["flux"]) == pytest.approx(69_000, rel=0.005)
    assert np.median([usable["x_fwhm"], usable["y_fwhm"]]) == pytest.approx(2.0, abs=0.03)
    assert 4.6 < np.median(usable["noise_pixels"]) < 4.8
    assert 4000e-6 < np.std(usable["flux"]) / np.mean(usable["flux"]) < 4600e-6
    assert table["flags"][5 * 64 + 55] != 0
    assert len(usable) >= 11 * 63 - 4
    # The second cube starts at BMJD 56248.1457061 in UTC, when TDB was 67.18 s ahead.
    assert (table["time"][64] - 2456248.6457061) * 86400 == pytest.approx(67.18 + 1, abs=0.03)
    for index in np.flatnonzero(table["flags"] == 0)[::40]:
        expected = reference.measure(visit.frames(index, index + 1)[0], (15, 15), read_noise=9.4)
        assert {name: table[name][index] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.realdata
@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
def test_sky_positions_on_a_real_full_array_agree_with_astropy(data):
    path = data / "irac" / "SPITZER_I1_70576896_0000_0000_1_bcd.fits"
    wcs = WCS(fits.getheader(path))
    for pixel in ((3, 250), (128, 128), (240, 20)):
        found = sky_to_pixels(find_bcds(path).columns, *wcs.pixel_to_world_values(*pixel))
        np.testing.assert_allclose(found[0], pixel, atol=0.02)
    inner = fits.getdata(path)[20:-20, 20:-20]
    y, x = np.add(np.unravel_index(np.argmax(inner), inner.shape), 20)
    ra, dec = wcs.pixel_to_world_values(x + 1, y - 1)
    row = irac.photometry(irac.read(path, ra=ra, dec=dec))[0]
    assert (row["x"], row["y"], row["flags"]) == pytest.approx((x, y, 0), abs=0.6)


INTERRUPT_THE_FIRST_KERNEL = """
import signal, sys
import numpy
from exosift._core import irac
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.002)
    while True:
        irac.read_headers(sys.argv[1:] * 3000, [], [])
except KeyboardInterrupt:
    print("stopped")
"""


def test_ctrl_c_in_the_first_kernel_of_a_process_is_no_panic(tmp_path):
    irac.simulate(duration=0.001).write(tmp_path)
    command = [sys.executable, "-c", INTERRUPT_THE_FIRST_KERNEL, *tmp_path.iterdir()]
    assert subprocess.check_output(command, text=True) == "stopped\n"
