"""Reading, measuring and simulating IRAC frames, each beside its fastest peer."""

import shutil
from functools import cache
from itertools import count as numbers

import numpy as np
import pytest
import sep
from astropy.io import fits
from astropy.stats import SigmaClip
from astropy.table import QTable
from exosift import irac, set_threads, threads
from exosift.irac.measurement import RADII
from matplotlib.figure import Figure
from photutils.aperture import ApertureStats, CircularAnnulus, CircularAperture, aperture_photometry
from photutils.centroids import centroid_com
from scipy.special import erf

from benches.processes import exosift, python

BOX = np.indices((7, 7)).reshape(2, -1)
PIPELINE = """
import pathlib, sys
import numpy as np, sep
from astropy.io import fits
from astropy.table import Table
files = sorted(pathlib.Path(sys.argv[1]).iterdir())
frames = np.concatenate([fits.getdata(file).astype(np.float32) for file in files])
stack, x, y = frames.reshape(-1, 32), np.full(len(frames), 15.0), 15.0 + 32 * np.arange(len(frames))
x, y, _ = sep.winpos(stack, x, y, 0.85)
flux, error, _ = sep.sum_circle(stack, x, y, 2.25, bkgann=(3, 7), subpix=0, gain=1)
Table({"x": x, "y": y, "flux": flux, "error": error}).write(sys.argv[2], overwrite=True)
"""


@cache
def subarrays():
    return irac.simulate().frames(0, 15_000)


def frames_of(count, side):
    margin = (side - 32) // 2
    return np.pad(subarrays()[:count], ((0, 0), (margin, margin), (margin, margin)), mode="edge")


def with_sep(frames, center):
    """One call on the stacked frames. It gives sums only, at positions that are known."""
    count, side = frames.shape[:2]
    x, y = np.full(count, center), center + side * np.arange(count)
    return sep.sum_circle(frames.reshape(-1, side), x, y, 2.25, bkgann=(3, 7), subpix=0, gain=1)


def with_photutils(frames, center, every_feature):
    """A centroid, a sky and one sum, and on request the rest of what exosift measures."""
    corner = round(center) - 3
    for frame in frames:
        box = frame[corner : corner + 7, corner : corner + 7] - np.median(frame)
        position = centroid_com(box) + corner
        sky = ApertureStats(frame, CircularAnnulus(position, 3, 7), sigma_clip=SigmaClip())
        apertures = [CircularAperture(position, r) for r in (RADII if every_feature else [2.25])]
        aperture_photometry(frame - sky.mean, apertures)
        if every_feature:
            _ = sky.std, np.cov(BOX, aweights=abs(box).ravel()), box.sum() ** 2 / np.sum(box**2)


def with_astropy(folder):
    frames = []
    for path in sorted(folder.glob("*_bcd.fits")):
        pixels, header = fits.getdata(path, header=True)
        frames.append(pixels * np.float32(header["GAIN"] * header["EXPTIME"] / header["FLUXCONV"]))
    return np.stack(frames)


def bytes_only(folder):
    for path in folder.iterdir():
        path.read_bytes()


def archive(folder, count, side):
    """BCD files whose headers are as long as real ones."""
    irac.simulate(duration=0.001).write(folder)
    (model,) = folder.iterdir()
    pixels, header = fits.getdata(model, header=True)
    model.unlink()
    header.extend(
        (f"KEY{number}", number / 7, "a card that is not needed") for number in range(265)
    )
    for number in range(count):
        header["BMJD_OBS"] += 0.0015
        image = pixels if side == 32 else frames_of(1, side)[0]
        fits.writeto(folder / f"SPITZER_I2_1_{number:04d}_0000_1_bcd.fits", image, header)
    return folder


@pytest.mark.parametrize("name", ["measure", "photometry"])
@pytest.mark.parametrize(("count", "side"), [(15_000, 32), (64, 32), (1, 32), (2000, 256)])
def test_photometry_beside_sep(race, count, side, name):
    frames, center, ours = frames_of(count, side), side / 2 - 0.9, getattr(irac, name)
    race(
        f"`irac.{name}`, {count:,} × {side} × {side}",
        lambda: ours(frames, position=(center, center)),
        {"sep, sums only": lambda: with_sep(frames, center)},
    )


@pytest.fixture
def one_thread():
    usual = threads()
    set_threads(1)
    yield
    set_threads(usual)


@pytest.mark.parametrize(("name", "options"), [("7 apertures", {}), ("1 aperture", {"radii": []})])
def test_photometry_on_one_thread(race, one_thread, name, options):
    frames = subarrays()
    race(
        f"`irac.photometry`, 15,000 × 32 × 32, one thread, {name}",
        lambda: irac.photometry(frames, position=(15.1, 15.1), **options),
        {"sep, sums only": lambda: with_sep(frames, 15.1)},
    )


def test_photometry_of_full_array_files(race, tmp_path):
    folder = archive(tmp_path, 200, 256)
    race(
        "`irac.read` and `irac.photometry`, 200 files of 256 × 256",
        lambda: irac.photometry(irac.read(folder, position=(127, 127))),
        {"astropy and sep": lambda: with_sep(with_astropy(folder), 127.1)},
    )


@pytest.mark.parametrize(("count", "every_feature"), [(15_000, True), (15_000, False), (1, True)])
def test_photometry_beside_photutils(race, count, every_feature):
    frames, part = frames_of(count, 32), min(count, 1500)
    peer = "photutils, " + ("every feature" if every_feature else "one aperture")
    race(
        f"`irac.photometry`, {count:,} × 32 × 32",
        lambda: irac.photometry(frames, position=(15.1, 15.1)),
        {peer: lambda: with_photutils(frames[:part], 15.1, every_feature)},
        repeats=count / part,
    )


@pytest.mark.parametrize(("count", "side"), [(501, 32), (1, 32), (200, 256)])
def test_read(race, tmp_path, count, side):
    folder, position = archive(tmp_path, count, side), None if side == 32 else (127, 127)
    race(
        f"`irac.read`, every pixel, {count} {'files' if count > 1 else 'file'} of {side} × {side}",
        lambda: irac.read(folder, position=position).frames(),
        {"astropy": lambda: with_astropy(folder)},
        limit=lambda: bytes_only(folder),
    )


@pytest.mark.parametrize("count", [501, 1])
def test_photometry_command(race, tmp_path, count):
    folder, out = archive(tmp_path / "bcd", count, 32), tmp_path / "table.fits"
    race(
        f"`exosift photometry`, {count} {'files' if count > 1 else 'file'}",
        exosift("photometry", folder, "--out", out),
        {"A script in astropy and sep": python("-c", PIPELINE, folder, out)},
    )


@pytest.mark.parametrize("make", [irac.simulate, lambda: irac.simulate_calibration(15_000)])
def test_simulate(race, make):
    visit = make()

    def with_numpy():
        edges, frames = np.arange(33) - 0.5, np.float32(12)
        for share, sigma in ((0.36, 0.29), (0.51, 0.83), (0.13, 2.8)):
            along, across = (
                np.diff(erf((edges - visit.truth[axis][:, None]) / (sigma * 2**0.5))) / 2
                for axis in "yx"
            )
            frames = (
                frames + np.float32(8e4 * share * along)[:, :, None] * np.float32(across)[:, None]
            )
        noise = np.random.default_rng(0).standard_normal(frames.shape, np.float32)
        return frames + np.sqrt(frames + 88) * noise

    name = "simulate" if make is irac.simulate else "simulate_calibration"
    race(f"`irac.{name}`, {len(visit):,} frames", lambda: make().frames(), {"NumPy": with_numpy})


def test_inject(race):
    frames, signal = subarrays(), np.linspace(0.99, 1, 15_000)
    visit = irac.Visit.from_array(frames)

    def with_numpy():
        sky = np.median(frames[:, 3:28, 3:28], axis=(1, 2), keepdims=True)
        return sky + (frames - sky) * np.float32(signal)[:, None, None]

    race(
        "`Visit.inject`, 15,000 frames",
        lambda: visit.inject(signal).frames(),
        {"NumPy": with_numpy},
    )


def test_coadd(race):
    frames = subarrays()
    visit = irac.Visit.from_array(frames)
    race(
        "`Visit.coadd`, 15,000 frames in fours",
        lambda: visit.coadd(4).frames(),
        {"NumPy": lambda: frames.reshape(-1, 4, 32, 32).sum(axis=1)},
        limit=frames.max,
    )


@pytest.fixture
def fresh(tmp_path):
    """Gives new names. Replacing a file atomically would time the disk, which flushes it."""
    yield (tmp_path / f"{number}.fits" for number in numbers())
    shutil.rmtree(tmp_path)


def test_write(race, tmp_path, fresh):
    visit = irac.read(archive(tmp_path / "bcd", 20, 32))
    header = fits.getheader(visit.inputs[0])[:25]

    def with_astropy():
        for cube in visit.frames().reshape(-1, 64, 32, 32):
            header["BMJD_OBS"] += 0.0015
            fits.writeto(next(fresh), cube * 0.02, header)

    race("`Visit.write`, 20 files", lambda: visit.write(next(fresh)), {"astropy": with_astropy})


def test_report(race, fresh):
    table = irac.photometry(subarrays())

    def with_matplotlib():
        figure, names = Figure((10.5, 7)), ("flux", "x", "y", "noise_pixels", "sky")
        *series, positions, star = figure.subplots(7)
        for axes, name in zip(series, names, strict=True):
            axes.plot(table["time"], table[name], ".")
        figure.colorbar(positions.scatter(table["x"], table["y"], c=table["flux"]))
        star.imshow(np.median(table["pixels"], axis=0))
        figure.savefig(next(fresh), format="png")

    race(
        "`Photometry.report`, 15,000 rows",
        lambda: table.report(next(fresh)),
        {"matplotlib, the same panels": with_matplotlib},
    )


def test_binned(race):
    table = irac.photometry(subarrays())

    def with_astropy():
        usable = table[table["flags"] == 0]
        return usable.group_by(np.arange(len(usable)) // 64).groups.aggregate(np.add)

    race("`Photometry.binned`, 15,000 rows", lambda: table.binned(64), {"astropy": with_astropy})


@pytest.fixture
def tables(tmp_path):
    """A table and its file, and the same for a plain astropy table."""
    table, ours, theirs = irac.photometry(subarrays()), tmp_path / "a.fits", tmp_path / "b.fits"
    plain = QTable(table, meta={"radius": 2.25})
    irac.write_table(table, ours)
    plain.write(theirs)
    return table, ours, plain, theirs


def test_write_table(race, tables, fresh):
    table, _, plain, _ = tables
    race(
        "`irac.write_table`, 15,000 rows",
        lambda: irac.write_table(table, next(fresh)),
        {"astropy": lambda: plain.write(next(fresh))},
    )


def test_read_photometry(race, tables):
    race(
        "`irac.read_photometry`, 15,000 rows",
        lambda: irac.read_photometry(tables[1]),
        {"astropy": lambda: QTable.read(tables[3])},
    )
