"""The accuracy of `irac.fit`: `python -m benches.eclipse_accuracy STUDY...`.

`injected` and `real` read the real data. The other studies simulate, with seeds that no default was
chosen on.
"""

import sys
import tarfile
import tempfile
from dataclasses import replace
from functools import partial

import numpy as np
from exosift import irac

from tests.conftest import DATA

DEPTH = 1500e-6
FIRST_SEED = 200_000


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def injected_errors(visit, placements=None, **options):
    """The error in depth and the quoted error, for eclipses a quarter of the visit long."""
    start, length = visit.time[0], visit.time[-1] - visit.time[0]
    rp, period = 0.1, 2.0
    planet = irac.Planet(period, 0, rp, (1 + rp) / np.sin(np.pi * length / 4 / period), 90)
    rows = []
    for place in np.linspace(0.2, 0.8, 9) if placements is None else placements:
        planet = replace(planet, t0=start + place * length - period / 2)
        table = irac.photometry(visit.inject(planet.light_curve(visit.time, DEPTH)))
        found = irac.fit(table, planet, **options)
        rows.append((found.depth - DEPTH, found.depth_error))
    return 1e6 * np.array(rows).T


def unpack_hd209458(data, folder):
    with tarfile.open(data / "irac" / "hd209458_ch2.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def injected():
    with tempfile.TemporaryDirectory() as folder:
        visit = irac.read(unpack_hd209458(DATA, folder))
        for method in "auto", "pld", "polynomial", "bliss", "kernel":
            errors, quoted = injected_errors(visit, method=method)
            print(
                f"HD 209458, {method}: RMS error {rms(errors):.0f}, quoted {quoted.mean():.0f} ppm"
            )


def real():
    folder = DATA / "irac" / "lightcurves"
    for star in "WASP-43", "WASP-77A", "K2-141":
        table = irac.read_light_curve(sorted(folder.glob(f"{star}_*.csv")))
        found = irac.fit(table, irac.Planet.read(folder / f"{star}b.toml"))
        late, error = 1440 * found.eclipse_delay, 1440 * found.eclipse_delay_error
        print(f"{star}: {found.headline()}; eclipse {late:+.1f} ± {error:.1f} minutes late")


def ideal_depth(table, planet):
    """Least squares for a depth and a level, which is all that a perfect instrument needs."""
    table = table[table["flags"] == 0]
    hidden = planet.light_curve(table["time"], 1.0) - 1
    slope, level = np.polyfit(hidden, table["flux"], 1)
    return slope / level


def paired(count=100, first_seed=FIRST_SEED, columns=None, **scene):
    """Each visit against its twin, which has the same photon noise and no systematics."""
    planet, rows = scene.get("planet", irac.XO_3B), []
    for seed in range(first_seed, first_seed + count):
        table = irac.photometry(irac.simulate(eclipse_depth=DEPTH, seed=seed, **scene))
        twin = irac.simulate(eclipse_depth=DEPTH, seed=seed, systematics=False, **scene)
        found = irac.fit(table[columns] if columns else table, planet)
        rows.append((found.depth, ideal_depth(irac.photometry(twin), planet), found.depth_error))
    ours, ideal, quoted = 1e6 * (np.array(rows) - [DEPTH, DEPTH, 0]).T
    print(
        f"{count} pairs: mean difference {np.mean(ours - ideal):+.1f} ± "
        f"{np.std(ours - ideal) / count**0.5:.1f} ppm; RMS error {rms(ours):.0f} against "
        f"{rms(ideal):.0f} ppm ({rms(ours) / rms(ideal):.2f}x); "
        f"1σ covers {np.mean(np.abs(ours) < quoted):.0%}"
    )


def red_scene(seed):
    """Correlated noise of 100 to 400 ppm over 3 to 40 minutes, both uniform in their logarithm."""
    strength, minutes = np.exp(
        np.random.default_rng(seed).uniform(np.log([1e-4, 3]), np.log([4e-4, 40]))
    )
    return {"red_noise": strength, "red_noise_time": minutes / 1440}


def coverage(count=200, first_seed=FIRST_SEED + 1000):
    for half, red in enumerate([False, True]):
        rows = []
        for seed in range(first_seed + half * count, first_seed + (half + 1) * count):
            visit = irac.simulate(
                eclipse_depth=DEPTH, seed=seed, **(red_scene(seed) if red else {})
            )
            found = irac.fit(irac.photometry(visit), irac.XO_3B)
            rows.append((found.depth - DEPTH, found.depth_error))
        errors, quoted = 1e6 * np.array(rows).T
        one, two = (np.mean(np.abs(errors) < sigmas * quoted) for sigmas in (1, 2))
        print(
            f"{count} visits with {'correlated' if red else 'white'} noise: 1σ covers {one:.1%}, "
            f"2σ {two:.1%}; RMS error {rms(errors):.0f}, quoted {rms(quoted):.0f} ppm"
        )


def elsewhere():
    short = irac.Planet(1.3, 2_456_000, 0.12, 5.0, 87)
    scenes = {
        "channel 1": {"channel": 1},
        "channel 1, off the sweet spot": {"channel": 1, "position": (14.85, 15.3)},
        "channel 2, off the sweet spot": {"position": (15.3, 14.8)},
        "a ramp of 2000 ppm": {"ramp": 2e-3},
        "centroids only": {"columns": ["time", "flux", "x", "y"]},
        "a faint star, 12 s frames": {"electrons": 15_000, "frame_time": 12},
        "a 2-hour eclipse in 5 hours": {"planet": short, "duration": 5 / 24},
    }
    for number, (name, scene) in enumerate(scenes.items(), 2):
        print(f"{name}:", end=" ")
        paired(30, FIRST_SEED + 1000 * number, **scene)


def curvature(count=30):
    """What a strong phase curve costs a visit that covers only the eclipse."""
    planet, depth = irac.Planet(0.8135, 2_456_000, 0.16, 4.87, 82.1), 3800e-6
    shifts = []
    for seed in range(FIRST_SEED + 20_000, FIRST_SEED + 20_000 + count):
        depths = []
        for amplitude in 0, 1700e-6:
            light = partial(planet.light_curve, eclipse_depth=depth, phase_amplitude=amplitude)
            visit = irac.simulate(planet, signal=light, duration=4.5 / 24, seed=seed)
            found = irac.fit(irac.photometry(visit), planet)
            depths.append(found.depth)
        shifts.append((depths[1] - depths[0], found.depth_error))
    shift, quoted = 1e6 * np.mean(shifts, axis=0)
    print(f"A phase curve moves a depth of 3800 ± {quoted:.0f} ppm by {shift:+.0f} ppm")


if __name__ == "__main__":
    every = injected, real, paired, coverage, elsewhere, curvature
    studies = {study.__name__: study for study in every}
    for name in sys.argv[1:] or studies:
        studies[name]()
