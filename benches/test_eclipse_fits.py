"""Fits, light-curve files and the commands `eclipse` and `batch`, beside their plain versions."""

import itertools
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import emcee
import numpy as np
import pandas
import pytest
from astropy.io import fits
from exosift import irac, threads
from exosift.irac import XO_3B
from exosift.irac.fitting.noise import NoiseGrid
from scipy.interpolate import RegularGridInterpolator

from benches.batch_scale import write_manifest, write_planet
from benches.processes import exosift, python
from tests.reference import eclipse_fit as reference
from tests.reference.eclipse_recipe import draw

PLAIN = "NumPy, SciPy and batman"
METHODS = ["pld", "polynomial", "bliss", "kernel"]
DAYS = np.arange(0, XO_3B.period, 1 / 1440)
COLUMNS = ["time", "flux", "x", "y", "noise_pixels", "flags"]


@cache
def visit(frame_time):
    return irac.simulate(frame_time=frame_time)


@cache
def measured(frame_time):
    return irac.photometry(visit(frame_time))


@pytest.mark.parametrize(
    ("method", "frame_time"), [*itertools.product(METHODS, [12, 2]), ("pld", 0.4), ("kernel", 0.4)]
)
def test_one_correction(race, method, frame_time):
    table = measured(frame_time)
    race(
        f"`irac.fit`, {method}, {len(table):,} frames",
        lambda: irac.fit(table, XO_3B, method),
        {f"{PLAIN}: one fit, formal errors": lambda: reference.fit_depth(table, XO_3B, method)},
    )


@pytest.mark.parametrize("frame_time", [12, 2])
def test_auto(race, frame_time):
    table = measured(frame_time)

    def each_method():
        return [reference.fit_depth(table, XO_3B, method) for method in METHODS]

    race(
        f"`irac.fit`, auto, {len(table):,} frames",
        lambda: irac.fit(table, XO_3B),
        {f"{PLAIN}: 4 methods, times 7 apertures": each_method},
        repeats=len(table.meta["radii"]),
    )


@pytest.mark.parametrize("frame_time", [12, 2])
def test_sampling(race, frame_time):
    table = measured(frame_time)
    found, curve = irac.fit(table, XO_3B), table[table["flags"] == 0]
    time, flux = np.asarray(curve["time"]), np.asarray(curve["flux"] / np.median(curve["flux"]))
    x, y = np.asarray(curve["x"]) - 15, np.asarray(curve["y"]) - 15
    basis = np.linalg.qr(np.column_stack([x**0, x, y, x * x, x * y, y * y]))[0]

    def log_likelihood(values):
        ratio = flux / reference.eclipse_curve(XO_3B, time, *values)
        return -0.5 * np.sum((ratio - basis @ (basis.T @ ratio)) ** 2) / found.residual_rms**2

    start = np.random.default_rng(0).normal([1.5e-3, 0], 1e-4, (16, 2))
    sampler = emcee.EnsembleSampler(16, 2, log_likelihood)
    race(
        f"`Fit.sample`, 160 steps of 16 walkers, {len(table):,} frames",
        lambda: found.sample(16),
        {"emcee on batman": lambda: sampler.run_mcmc(start, 20)},
        repeats=8,
    )


@pytest.mark.parametrize("count", [200, 1200])
def test_whitening(race, count):
    time, columns = np.linspace(0, 0.35, count), np.random.default_rng(0).normal(size=(count, 40))
    noise = NoiseGrid.of(time, np.full(count, 64), 1.0, 2 / 86400)

    def kalman():
        variance, timescale = noise.models.T[:, :, None]
        decays = np.exp(-np.diff(time, prepend=0)[:, None, None] / timescale)
        estimate, uncertainty, rows = 0, variance, []
        for row, white, decay in zip(columns, noise.white, decays, strict=True):
            uncertainty = variance + decay**2 * (uncertainty - variance)
            surprise, gain = row - decay * estimate, uncertainty / (uncertainty + white)
            rows.append(surprise / np.sqrt(uncertainty + white))
            estimate, uncertainty = decay * estimate + gain * surprise, gain * white
        return np.stack(rows, axis=1)

    np.testing.assert_allclose(noise.whiten(columns)[0], kalman(), atol=1e-9)
    race(
        f"Whitening {count:,} bins under 25 noise models",
        lambda: noise.whiten(columns),
        {"The same filter in NumPy": kalman},
    )


@pytest.mark.parametrize("count", [1000, 15_000, 1_000_000])
def test_light_curve(race, count):
    time = XO_3B.eclipse_time() + np.linspace(-0.18, 0.18, count)
    race(
        f"`Planet.light_curve`, {count:,} times",
        lambda: XO_3B.light_curve(time, 1.5e-3),
        {"batman": lambda: reference.batman_curve(XO_3B, time, 1.5e-3)},
    )


@pytest.mark.parametrize(("copies", "digits"), [(1, 7), (60, 7), (20, 17)])
def test_reading_text(race, tmp_path, copies, digits):
    path, rows = tmp_path / "curve.csv", measured(2)[COLUMNS].as_array()
    np.savetxt(path, rows, f"%.{max(digits, 14)}g" + 4 * f",%.{digits}g" + ",%d")
    path.write_text(",".join(COLUMNS) + "\n" + copies * path.read_text())
    race(
        f"`read_light_curve`, {copies * len(rows):,} rows of CSV to {digits} digits",
        lambda: irac.read_light_curve(path),
        {"pandas": lambda: pandas.read_csv(path)},
    )


@pytest.mark.parametrize("frame_time", [12, 0.4])
def test_saving(race, tmp_path, frame_time):
    found = irac.fit(measured(frame_time), XO_3B)
    frame = found.light_curve.to_pandas()

    def with_pandas():
        frame.to_csv(tmp_path / "curve.csv")
        found.alternatives.to_pandas().to_csv(tmp_path / "alternatives.csv")
        draw(found.light_curve, found.alternatives["depth", "depth_error"][:20], tmp_path)

    race(
        f"`Fit.save`, with its plot and report, {len(frame):,} frames",
        lambda: found.save(tmp_path),
        {"pandas and matplotlib": with_pandas},
    )


def test_binning_a_fit(race):
    found = irac.fit(measured(0.4), XO_3B, "pld")
    frame, sizes = found.light_curve.to_pandas(), found.rms_by_bin_size()["frames"]
    residual = frame["residual"].to_numpy()

    def plain():
        frame.groupby(pandas.cut(frame["time"], 150, labels=False)).mean()
        return [residual[len(residual) % n :].reshape(-1, n).mean(axis=1).std() for n in sizes]

    race(
        f"`Fit.binned` and `rms_by_bin_size`, {len(frame):,} frames",
        lambda: (found.binned(), found.rms_by_bin_size()),
        {"pandas and NumPy": plain},
    )


@pytest.mark.parametrize("frame_time", [12, 0.4])
def test_gain_map(race, frame_time):
    table, axis = measured(frame_time), np.linspace(14.5, 15.5, 500)
    gain = np.random.default_rng(0).normal(1, 0.01, (500, 500))
    ours = irac.GainMap(axis, axis, gain)
    theirs = RegularGridInterpolator((axis, axis), gain, bounds_error=False)
    race(
        f"`GainMap.calibrate`, {len(table):,} frames",
        lambda: ours.calibrate(table),
        {"SciPy": lambda: theirs((table["y"], table["x"]))},
    )


def test_small_calls(race, tmp_path):
    planet, (depths, errors) = write_planet(tmp_path), np.random.default_rng(0).random((2, 10))

    def unchecked():
        tomllib.loads(planet.read_text())
        mean = np.average(depths, weights=errors**-2)
        return depths.std(ddof=1), np.sum(((depths - mean) / errors) ** 2)

    race(
        "`Planet.read` and `compare`, which mostly check their input",
        lambda: (irac.Planet.read(planet), irac.compare(depths, errors)),
        {"tomllib and NumPy, with no checks": unchecked},
    )


def test_reading_a_gain_map(race, tmp_path):
    y, x = np.meshgrid(*[np.linspace(14.5, 15.5, 500)] * 2, indexing="ij")
    for name, image in {"pmap": x / 15, "xgrid": x, "ygrid": y, "occu": 2 * y}.items():
        fits.writeto(tmp_path / f"{name}_ch2_500.fits", image)
    race(
        "`GainMap.read`, 500 × 500",
        lambda: irac.GainMap.read(tmp_path),
        {"astropy": lambda: [fits.getdata(path).astype(float) for path in tmp_path.iterdir()]},
    )


def test_times_of_events(race):
    near = XO_3B.t0 + 100.3
    race(
        "`Planet.eclipse_time`, `transit_time` and `duration`",
        lambda: (XO_3B.eclipse_time(near), XO_3B.transit_time(near), XO_3B.duration()),
        {"batman, on a grid of a minute": lambda: reference.batman_curve(XO_3B, near + DAYS, 1e-3)},
    )


@pytest.mark.parametrize(
    ("source", "frame_time"), [("BCD files", 2), ("a CSV file", 2), ("a CSV file", 12)]
)
def test_eclipse_command(race, tmp_path, source, frame_time):
    planet, path = write_planet(tmp_path), tmp_path / ("bcd" if source == "BCD files" else "a.csv")
    if source == "BCD files":
        visit(frame_time).write(path)
    else:
        measured(frame_time)[COLUMNS].write(path)
    race(
        f"`exosift eclipse`, {len(visit(frame_time)):,} frames from {source}",
        exosift("eclipse", path, "--planet", planet, "--out", tmp_path),
        {"A plain script": python("-m", "tests.reference.eclipse_recipe", path, planet, tmp_path)},
    )


@pytest.mark.parametrize(
    ("rounds", "peer"), [(8, "The plain script"), (1, "The plain script"), (8, "`exosift eclipse`")]
)
def test_batch_command(race, tmp_path, rounds, peer):
    visit(2).write(bcds := tmp_path / "bcd")
    manifest, planet = write_manifest(tmp_path, [bcds] * rounds * threads()), write_planet(tmp_path)
    folders = (tmp_path / f"out{number}" for number in itertools.count())

    def one(folder):
        folder.mkdir()
        if peer == "The plain script":
            python("-m", "tests.reference.eclipse_recipe", bcds, planet, folder)()
        else:
            exosift("eclipse", bcds, "--planet", planet, "--out", folder)()

    def like_xargs():
        with ThreadPoolExecutor(threads()) as pool:
            list(pool.map(one, list(itertools.islice(folders, threads()))))

    race(
        f"`exosift batch`, {rounds * threads()} visits of 15,424 frames",
        lambda: exosift("batch", manifest, "--out", next(folders))(),
        {f"{peer} for each, one on each core": like_xargs},
        repeats=rounds,
    )
