import multiprocessing
from pathlib import Path

import exosift
import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import QTable
from exosift import InputError, irac
from exosift._core import irac as kernels
from exosift.irac import Flag
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.ndimage import median_filter

from tests.reference import photometry as reference

FIXTURE = Path(__file__).parents[1] / "fixtures" / "photometry_v1.fits"


@pytest.fixture(scope="module")
def frames():
    """Non-square, with no flagged frame."""
    return irac.simulate(duration=0.002, seed=3).frames()[1:41, :29].copy()


def assert_same(table, other):
    assert table.colnames == other.colnames
    for name in table.colnames:
        np.testing.assert_array_equal(table[name], other[name], err_msg=name)


def assert_like_the_reference(table, frames, start, **options):
    for row, frame in zip(table, frames, strict=True):
        for name, value in reference.measure(frame, start, **options).items():
            assert row[name] == pytest.approx(value, rel=1e-5), name


@pytest.mark.parametrize(
    ("position", "radius", "annulus"),
    [((15.1, 15.1), 2.25, (3, 7)), ((14.5, 14.5), 3.3, (5, 11.5)), ((4.2, 27.4), 1.5, (3, 7))],
)
def test_every_feature_equals_the_reference(position, radius, annulus):
    visit = irac.simulate(duration=0.001, position=position, seed=1)
    table = irac.photometry(visit, radius, annulus)
    options = {"radius": radius, "annulus": annulus, "read_noise": visit.read_noise}
    assert_like_the_reference(table, visit.frames(), visit.positions[0], **options)


def test_quantised_frames_with_holes_and_rays_equal_the_reference(frames):
    random = np.random.default_rng(0)
    rough = np.round(frames / 25) * 25
    rough[random.random(rough.shape) < 0.02] += 900
    rough[random.random(rough.shape) < 0.1] = np.nan
    rough[:, 12:19, 12:19] = frames[:, 12:19, 12:19]
    assert_like_the_reference(irac.photometry(rough, position=(13, 16)), rough, (13, 16))


def test_stamps_and_other_radii(frames):
    table = irac.photometry(frames, 2.1, radii=[1, 6.5])
    assert table.meta["radii"] == [1, 2.1, 6.5]
    sky = np.asarray(table["sky"])
    np.testing.assert_allclose(
        table["pixels"], frames[:, 13:18, 13:18] - sky[:, None, None], 1e-6, 1e-4
    )
    for radius, fluxes in zip(table.meta["radii"], table["flux_by_radius"].T, strict=True):
        total = reference.aperture_sum(frames[0], (table["x"][0], table["y"][0]), radius)
        assert fluxes[0] == pytest.approx(total - np.pi * radius**2 * sky[0], rel=1e-12)


def test_a_nan_just_outside_the_aperture_is_not_touched():
    image = np.ones((11, 11))
    image[3, 3] = np.nan
    row = irac.photometry(image, 2, None, radii=[3], position=(5, 5), recenter=False)[0]
    assert row["flux"] == pytest.approx(4 * np.pi, rel=1e-14)
    assert row["flags"] == 0
    assert np.isnan(row["flux_by_radius"][1])


@pytest.mark.parametrize(
    ("where", "value", "flag"),
    [
        (np.s_[:], np.nan, Flag.NO_STAR),
        (np.s_[:], 0, Flag.NO_STAR),
        (np.s_[:], np.random.default_rng(0).normal(size=(29, 32)), Flag.NO_STAR),
        (np.s_[14, 16], np.inf, Flag.MISSING_PIXEL),
        (np.s_[16, 14], 9000, Flag.OUTLIER),
        (np.s_[15, 20], np.nan, 0),
    ],
)
def test_a_damaged_frame_alone_is_flagged(frames, where, value, flag):
    damaged = frames.copy()
    damaged[20][where] = value
    table = irac.photometry(damaged)
    assert table["flags"].tolist() == [0] * 20 + [flag] + [0] * 19
    assert_same(table[:20], irac.photometry(frames)[:20])


def test_an_aperture_over_the_edge_is_flagged(frames):
    near_edge = frames[:, :, 12:].copy()
    near_edge[7] = frames[7, :, 14:].take(range(20), axis=1, mode="clip")
    table = irac.photometry(near_edge)
    assert np.flatnonzero(table["flags"]).tolist() == [7]
    assert table["flags"][7] == Flag.MISSING_PIXEL


def test_an_annulus_off_the_frame_is_flagged(frames, caplog):
    assert set(irac.photometry(frames, annulus=(40, 50))["flags"]) == {Flag.NO_SKY}
    assert "No frame is usable (NO_SKY)" in caplog.text


def test_a_slew_at_the_start_is_flagged():
    frames = irac.simulate(duration=0.01, systematics=False).frames()
    frames[:20] = np.roll(frames[:20], 2, axis=2)
    flags = irac.photometry(frames)["flags"]
    assert flags.tolist() == [Flag.OFF_POINTING] * 20 + [0] * (len(frames) - 20)


def test_a_deep_sharp_transit_is_not_taken_for_outliers():
    visit = irac.simulate(duration=0.02, systematics=False)
    dimmed = visit.inject(np.where(abs(np.arange(len(visit)) - 400) < 100, 0.5, 1))
    assert np.sum(irac.photometry(dimmed)["flags"] == Flag.OUTLIER) <= 1


def misaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


@pytest.mark.parametrize(
    "layout",
    [
        lambda a: a.astype(">f4"),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(">i4"),
        np.asfortranarray,
        misaligned,
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.repeat(a, 2, axis=2)[:, :, ::2],
        lambda a: np.ma.array(a, mask=False),
        lambda a: a * units.electron,
    ],
)
def test_any_layout_gives_the_native_result(frames, layout):
    whole = np.round(frames)
    unusual = layout(whole)
    before = unusual.copy()
    assert_same(irac.photometry(unusual), irac.photometry(whole))
    np.testing.assert_array_equal(unusual, before)


def test_a_scaled_file_and_a_read_only_map_give_the_native_result(frames, tmp_path):
    whole, hdu = np.round(frames / 2) * 2, fits.PrimaryHDU(np.round(frames / 2) * 2)
    hdu.scale("int16", bscale=2, bzero=100)
    hdu.writeto(tmp_path / "scaled.fits")
    np.save(tmp_path / "plain.npy", whole)
    for stored in (fits.getdata(tmp_path / "scaled.fits"), np.load(tmp_path / "plain.npy", "r")):
        assert_same(irac.photometry(stored), irac.photometry(whole))


def test_a_nan_in_the_annulus_leaves_the_sky_of_the_valid_pixels(frames):
    holed = frames[:3].copy()
    holed[:, 15, 19:22] = np.nan
    table = irac.photometry(holed)
    assert_like_the_reference(table, holed, (15, 15))
    assert np.all(table["sky"] != irac.photometry(frames[:3])["sky"])


def test_masked_pixels_are_missing(frames):
    masked = np.ma.masked_equal(frames, frames[3, 15, 14])
    assert irac.photometry(masked)["flags"][3] == Flag.MISSING_PIXEL


def test_a_large_image_gives_the_result_of_its_cutout(frames):
    large = np.full((len(frames), 256, 200), np.nan, np.float32)
    large[:, 216:245, 8:40] = frames
    large[:, 100, 100] = 1e7
    table, small = irac.photometry(large), irac.photometry(frames)
    np.testing.assert_allclose(table["y"], small["y"] + 216, rtol=1e-14)
    np.testing.assert_allclose(table["flux"], small["flux"], rtol=1e-12)


ANY_FRAMES = arrays.arrays(
    np.float32,
    arrays.array_shapes(min_dims=3, max_dims=3, max_side=19),
    elements=st.floats(width=32) | st.floats(-10, 1000, width=32),
)


def holed_frame(seed, shape):
    """A star on a sky, anywhere on the frame, with a few pixels that are NaN or infinite."""
    random = np.random.default_rng(seed)
    center = random.uniform(0, np.subtract(shape[::-1], 1))
    y, x = np.indices(shape)
    frame = random.normal(50, 5, shape) + 1e4 / (1 + np.hypot(x - center[0], y - center[1]) ** 5)
    odd = random.random(shape) < 0.02
    frame[odd] = random.choice([np.nan, np.inf, -np.inf], odd.sum())
    return frame.astype(np.float32), center


SHAPES = st.tuples(st.integers(14, 45), st.integers(14, 45))


@given(st.integers(0, 2**32), SHAPES, st.floats(0.3, 6))
def test_a_star_anywhere_on_any_frame_equals_the_reference(seed, shape, radius):
    frame, center = holed_frame(seed, shape)
    row = irac.photometry(frame, radius, position=center, recenter=False)[0]
    # The reference would clip an aperture at the edge, where a pixel is missing.
    padded = np.pad(np.where(np.isfinite(frame), frame, np.nan), 8, constant_values=np.nan)
    sky = reference.sky_pixels(frame.astype(float), center, (3, 7)).mean()
    flux = reference.aperture_sum(padded, center + 8, radius) - np.pi * radius**2 * sky
    assert (row["sky"], row["flux"]) == pytest.approx((sky, flux), rel=1e-5, nan_ok=True)


@given(st.integers(0, 2**32), SHAPES, st.floats(0, 2))
def test_light_is_scaled_about_the_references_background(seed, shape, factor):
    frame, center = holed_frame(seed, shape)
    scaled = irac.Visit.from_array(frame, position=center).inject([factor]).frames()[0]
    background = reference.ring_background(frame.astype(float), *np.floor(center + 0.5))
    known = np.isfinite(frame)
    expected = background + factor * (frame[known] - background)
    np.testing.assert_allclose(scaled[known], expected, rtol=1e-6, atol=1e-4)
    assert not np.isfinite(scaled[~known]).any()


@given(ANY_FRAMES, st.integers(1, 19))
def test_any_frames_are_summed_as_in_numpy(frames, count):
    count = min(count, len(frames))
    groups = frames[: len(frames) // count * count].reshape(-1, count, *frames.shape[1:])
    with np.errstate(all="ignore"):
        expected = np.add.accumulate(groups, axis=1)[:, -1]
    np.testing.assert_array_equal(irac.Visit.from_array(frames).coadd(count).frames(), expected)


@given(ANY_FRAMES, st.floats(1e-3, 12), st.booleans())
def test_any_pixels_give_a_table_whose_usable_rows_are_finite(frames, radius, recenter):
    table = irac.photometry(frames, radius, recenter=recenter)
    usable = table[table["flags"] == 0]
    assert len(table) == len(frames)
    assert all(np.isfinite(usable[name]).all() for name in ("flux", "flux_error", "x", "y", "sky"))
    assert irac.Visit.from_array(frames).inject(np.ones(len(frames))).frames().shape == frames.shape


@given(st.integers(8, 9000), st.integers(1, 1000))
def test_running_median_equals_scipys(count, levels):
    values = np.random.default_rng(count).integers(levels, size=count).astype(float)
    expected = median_filter(values, 15, mode="mirror")
    np.testing.assert_array_equal(kernels.running_median(values), expected)


def simulated_flux():
    return np.asarray(irac.photometry(irac.simulate(duration=0.03))["flux"])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_the_same_bits_on_any_thread_count_and_after_a_fork():
    usual, expected = exosift.threads(), simulated_flux()
    try:
        for count in (1, 3):
            exosift.set_threads(count)
            np.testing.assert_array_equal(simulated_flux(), expected)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            np.testing.assert_array_equal(pool.apply_async(simulated_flux).get(30), expected)
    finally:
        exosift.set_threads(usual)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"radius": 0}, "radius must be positive"),
        ({"radius": 1e9}, "at most 100"),
        ({"radii": [-1]}, "above 0"),
        ({"annulus": (7, 3)}, "annulus"),
        ({"position": (40, 3)}, "off the 32 × 29 frames"),
        ({"outlier_sigmas": np.nan}, "outlier_sigmas"),
    ],
)
def test_bad_settings_are_named(frames, options, cause):
    with pytest.raises(InputError, match=cause):
        irac.photometry(frames, **options)


@pytest.mark.parametrize(
    "frames", [np.ones(9), np.ones((0, 32, 32)), "a.fits", np.ones((4, 4), complex)]
)
def test_what_is_not_frames_is_refused(frames):
    with pytest.raises(InputError, match="frames"):
        irac.photometry(frames)


def test_bins_hold_usable_frames_of_one_observation():
    table = irac.photometry(irac.simulate(duration=0.003))
    table["aor"][70:] += 1
    usable, binned = table[table["flags"] == 0], table.binned(50)
    first = np.sum(usable["aor"] == usable["aor"][0])
    assert binned["frames"].tolist() == [50, first - 50, 50, len(usable) - first - 50]
    rows = usable[50:first]
    assert binned["time"][1] == pytest.approx(np.mean(rows["time"]), abs=1e-9)
    np.testing.assert_allclose(binned["pixels"][1], np.mean(rows["pixels"], axis=0), 1e-5)
    assert binned["flux_error"][1] == pytest.approx(np.linalg.norm(rows["flux_error"]) / len(rows))


@pytest.mark.parametrize("suffix", [".fits", ".ecsv"])
def test_a_table_survives_its_file(frames, tmp_path, suffix):
    table, path = irac.photometry(frames), tmp_path / f"table{suffix}"
    table.meta["target"] = "=1+1 <script> β 'Pic'"
    irac.write_table(table, path)
    for read in (irac.read_photometry, QTable.read):
        assert len(read(path)) == len(table)
    assert_same(irac.read_photometry(path), table)
    assert irac.read_photometry(path).meta == table.meta


def test_a_users_own_columns_survive_a_fits_file(frames, tmp_path):
    table, path = irac.photometry(frames), tmp_path / "table.fits"
    count = np.arange(len(table))
    added = {
        "keep": count % 3 == 0,
        "it's": np.where(count % 2, "odd", "even one"),
        "small": (count - 20).astype(np.int8),
        "unsigned": (count + 60_000).astype(np.uint16),
        "pair": np.c_[count, -count].astype(">f4"),
        "phase": count * units.deg,
    }
    table.update(added)
    table["gappy"] = np.ma.masked_equal(1.0 * count, 3)
    table.meta["target"] = "'" * 80
    irac.write_table(table, path)
    with fits.open(path) as hdus:
        hdus.verify("exception")
    for found in (irac.read_photometry(path), QTable.read(path, mask_invalid=False)):
        assert all(np.all(found[name] == values) for name, values in added.items())
        np.testing.assert_array_equal(found["pixels"], table["pixels"])
        np.testing.assert_array_equal(found["gappy"], np.where(count == 3, np.nan, count))


@pytest.mark.parametrize("values", ["β", None, np.ma.masked_all(40, int), np.uint64(2**63)])
def test_a_column_that_fits_cannot_hold_is_refused(frames, tmp_path, values):
    table = irac.photometry(frames)
    table["mine"] = values
    with pytest.raises(InputError, match=r"column 'mine'.*\.ecsv"):
        irac.write_table(table, tmp_path / "table.fits")
    assert not list(tmp_path.iterdir())


def test_measure_gives_the_columns_of_photometry(frames):
    table = irac.photometry(frames, 3.1, (4, 8), position=(15, 15))
    for given_frames, position in ((frames, (15, 15)), (frames.astype(">f8"), [[15, 15]] * 40)):
        found = irac.measure(given_frames, position, 3.1, (4, 8))
        assert len(found.dtype.names) == 13
        for name in found.dtype.names:
            np.testing.assert_array_equal(found[name], table[name])
    assert irac.measure(frames[7], (15, 15), 3.1, (4, 8))[0] == found[7]


def test_measure_follows_a_position_for_each_frame(frames):
    found = irac.measure([frames[0], np.roll(frames[0], 4, axis=1)], [(15, 15), (19, 15)])
    assert found["x"][1] - found["x"][0] == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([(15, 15)] * 3,), "one for each of 40"),
        (((np.nan, 15),), "not finite"),
        (((15, 15), -1), "above 0"),
        (((15, 15), 2, (7, 3)), "annulus"),
    ],
)
def test_measure_refuses_what_it_cannot_use(frames, arguments, cause):
    with pytest.raises(InputError, match=cause):
        irac.measure(frames, *arguments)


def test_unsound_tables_are_refused(frames, tmp_path):
    table, path = irac.photometry(frames), tmp_path / "table.fits"
    with pytest.raises(InputError, match=r"\.fits or \.ecsv"):
        irac.write_table(table, tmp_path / "table.csv")
    table.meta["format_version"] = 2
    irac.write_table(table, path)
    with pytest.raises(InputError, match="version 2"):
        irac.read_photometry(path)
    path.write_bytes(path.read_bytes()[:12_000])
    with pytest.raises(InputError, match=r"table\.fits cannot be read"):
        irac.read_photometry(path)


@pytest.mark.parametrize("keyword", [b"NAXIS   =", b"TFIELDS ="])
def test_a_table_with_absurd_counts_is_refused(tmp_path, keyword):
    before, _, after = FIXTURE.read_bytes().partition(keyword)
    (tmp_path / "table.fits").write_bytes(before + keyword + b"1000000".rjust(21) + after[21:])
    with pytest.raises(InputError, match="is 1000000, but FITS allows 999"):
        irac.read_photometry(tmp_path / "table.fits")


def test_the_first_format_still_opens():
    table = irac.read_photometry(FIXTURE)
    assert (table["pixels"].shape, table.meta["channel"]) == ((4, 5, 5), 2)
    assert table["flux"][1] == pytest.approx(69_000, rel=0.03)


@pytest.mark.parametrize("annulus", [(3, 7), (40, 50)])
def test_the_report_keeps_text_as_text(frames, tmp_path, annulus):
    table = irac.photometry(frames, annulus=annulus)
    table.meta["target"] = "<script>"
    table.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
