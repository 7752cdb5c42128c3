"""How deep, how efficient and how well calibrated the detectors are, on simulated sequences.

    python -m benches.ifs_sensitivity depth | oracle | false-alarms | errors [--seed N] [--count N]

The scene is the simulator's default, with real spectra from EXOSIFT_DATA: VHS 1256 b as the planet,
a 2000 K BT-Settl model as the template, Vega, and ESO's telluric transmission.
"""

import argparse
from dataclasses import replace

import numpy as np
from exosift import ifs
from exosift.ifs import peaks
from exosift.ifs.detector import make_detector
from exosift.ifs.injection import Injector
from exosift.ifs.scoring import limiting_contrasts
from exosift.ifs.starlight import splines

from tests.conftest import DATA
from tests.reference.spectra import real_spectra

ANNULI = ((1, 2), (2, 3), (3, 4))
FWHM = 4.8


def scene(seed, companions=(), **changes):
    return ifs.simulate(companions, seed=seed, **real_spectra() | changes)


def random_companion(random, annulus, contrast=1.0, velocity=0.0):
    return ifs.Companion(
        random.uniform(*annulus) * FWHM, random.uniform(0, 360), contrast, velocity
    )


def repaired(simulation):
    """Every method gets this same cube."""
    cube = ifs.repair(simulation.lazy).cube
    return ifs.Observation(
        cube,
        simulation.lazy.wavelength,
        simulation.lazy.angles,
        fwhm=FWHM,
        center=(30, 30),
        resolving_power=2000,
    )


def detectors(simulation, methods):
    obs = repaired(simulation)
    return {method: make_detector(obs, simulation.template, method, None) for method in methods}


def signal_at(detector, place):
    """The part of a method's statistic that is linear in the planet, at rest, about a place."""
    if detector.name == "stcm":
        return peaks.value_at(
            detector.tensor[:, len(detector.velocities) // 2].mean(axis=0), *place
        )
    return peaks.value_at(detector._own_frame, *place)


def depth(seed, count=40):
    """Contrast at which half the planets are found, with 0.1 false positives a map."""
    methods, random = ("matched", "stcm", "snr"), np.random.default_rng(seed)
    empty = {method: [] for method in methods}
    for index in range(count):
        for method, detector in (made := detectors(scene(seed + index), methods)).items():
            empty[method].append(detector.map)
    thresholds = {method: made[method].threshold_from(empty[method], 0.1) for method in methods}
    print("Thresholds:", thresholds, "; matched's own:", made["matched"].threshold(0.1))

    # limits[method] is (sequence, annulus, planet).
    limits, kept = {method: [] for method in methods}, {method: [] for method in methods}
    for index in range(count // 4):
        simulation = scene(seed + count + index)
        made = detectors(simulation, methods)
        obs = made["matched"].observation
        injector = Injector(obs, simulation.planet)
        places = [
            [random_companion(random, annulus).position(obs) for _ in range(12)]
            for annulus in ANNULI
        ]
        for method, detector in made.items():
            limits[method].append(
                [
                    limiting_contrasts(detector, injector, ring, thresholds[method])
                    for ring in places
                ]
            )
        kept = {
            method: [*kept[method], share]
            for method, share in shortcut_check(
                simulation, made, injector, random, ANNULI[index % 3]
            ).items()
        }
    shares = {method: np.mean(kept[method]) for method in methods}
    print("Signal of a planet in the simulator's cube, over that of the linear short cut:")
    print(
        {
            method: f"{shares[method]:.3f} ± {np.std(kept[method]) / len(kept[method]) ** 0.5:.3f}"
            for method in methods
        }
    )

    def half_found(method, sequences, empties):
        # Near the threshold, the contrast needed is in proportion to it.
        scale = (
            made[method].threshold_from([empty[method][i] for i in empties], 0.1)
            / thresholds[method]
        )
        return np.median(np.array(limits[method])[sequences], axis=(0, 2)) * scale / shares[method]

    def summary(sequences, empties):
        matched, stcm, snr = (half_found(method, sequences, empties) for method in methods)
        return np.r_[
            matched * 1e4,
            stcm * 1e4,
            snr * 1e4,
            stcm / matched,
            np.mean(stcm / matched),
            snr / matched,
        ]

    best = summary(np.arange(count // 4), np.arange(count))
    draws = [
        summary(random.integers(count // 4, size=count // 4), random.integers(count, size=count))
        for _ in range(100)
    ]
    low, high = np.percentile(draws, [2.5, 97.5], axis=0)
    rings = [f"{inner}-{outer} FWHM" for inner, outer in ANNULI]
    names = [
        f"{what}, {ring}"
        for what in ("matched (1e-4)", "stcm (1e-4)", "snr (1e-4)", "gain on stcm")
        for ring in rings
    ]
    names += ["mean gain on stcm", *(f"gain on snr, {ring}" for ring in rings)]
    for row in zip(names, best, low, high, strict=True):
        print("{:28} {:6.2f}  (95%: {:.2f} to {:.2f})".format(*row))


def shortcut_check(simulation, made, injector, random, annulus):
    """By method: what a planet that the simulator renders adds, over what the short cut adds."""
    companion = random_companion(random, annulus, 1e-3)
    obs = injector.observation
    place, cube = companion.position(obs), obs.cube.copy()
    for index, exposure in enumerate(cube):
        exposure += simulation.light(index, companion)
    full = ifs.Observation(
        cube, obs.wavelength, obs.angles, fwhm=FWHM, center=obs.center, resolving_power=2000
    )
    shares = {}
    for method, detector in made.items():
        other, middle = detector.on(full), len(detector.velocities) // 2
        if method == "matched":
            filters = detector.filters[0][middle, None]
            for source in other._sources:
                other.stack.add(source.spectrum, source.response)
            added = peaks.value_at(other.stack.scores - detector.stack.scores, *place) @ filters[0]
            noise = detector.stack.noise(filters)[:, :, 0] * detector.scatter(0)[:, :, middle]
            expected = peaks.value_at(
                detector.planet_scores(injector, *place)[0][:, :, middle] * noise, *place
            )
        else:
            added = signal_at(other, place) - signal_at(detector, place)
            expected = peaks.value_at(
                detector.derotated_response(injector, *place)[:, middle].mean(axis=0), *place
            )
        shares[method] = float(added / (expected * companion.contrast))
    return shares


def oracle_snr(simulation, companion):
    """With the true starlight, noise, PSF and sky, and the template less what speckles mimic."""
    obs = simulation.lazy
    model = replace(simulation, planet=simulation.template)
    channels, signal, power = obs.channels, 0, 0
    for index in range(simulation.exposures):
        guess = model.light(index, companion)[channels].astype(float)
        weighted = guess / (simulation.light(index)[channels] + simulation.read_noise**2)
        signal += np.einsum("cyx,cyx->c", weighted, simulation.light(index, companion)[channels])
        power += np.einsum("cyx,cyx->c", weighted, guess)
    template, star = (
        obs.spectra(s, np.zeros(1))[0] for s in (simulation.template, simulation.star)
    )
    smooth = splines(obs.used_wavelength) * (star / template)[:, None]
    lines = 1 - smooth @ np.linalg.lstsq(smooth * np.sqrt(power)[:, None], np.sqrt(power))[0]
    return lines @ signal / np.sqrt(lines**2 @ power)


def oracle(seed, count=6):
    """The default detector's S/N as a share of the oracle's. The same noise cancels in a pair."""
    random, shares, scatters = np.random.default_rng(seed), [], []
    for index in range(count):
        empty = scene(seed + index)
        without = make_detector(empty.lazy, empty.template, "matched", [0.0])
        scatters.append(np.mean(without.scores[0][without.stack.covered] ** 2))
        for annulus in ANNULI:
            companion = random_companion(random, annulus, 4e-4)
            simulation, place = (
                replace(empty, companions=[companion]),
                companion.position(empty.lazy),
            )
            added = without.on(simulation.lazy).stack.scores - without.stack.scores
            noise = (without.stack.noise(without.filters[0]) * without.scatter(0))[:, :, 0]
            snr = peaks.value_at(added @ without.filters[0][0] / noise, *place)
            shares.append(snr / oracle_snr(simulation, companion))
    for (inner, outer), own in zip(ANNULI, np.reshape(shares, (-1, 3)).T, strict=True):
        print(
            f"{inner}-{outer} FWHM: {own.mean():.1%} ± {own.std(ddof=1) / count**0.5:.1%} of the "
            "oracle"
        )
    print(f"Scatter of the empty maps: {np.mean(scatters) ** 0.5:.3f}")


def false_alarms(seed, count=1000):
    """Whether the best candidate's false-alarm probability is uniform on empty sequences."""
    molecules = [ifs.Template.read(path) for path in sorted((DATA / "ifs" / "molecules").iterdir())]
    bank, chances = [real_spectra()["template"], real_spectra()["planet"], *molecules], []
    for index in range(count):
        harsh = {"fringes": 0.02, "systematics": 3.0} if index % 2 else {}
        found = ifs.detect(scene(seed + index, exposures=3, **harsh).lazy, bank)
        chances.append(found.candidates["false_alarm_probability"][0])
    for name, part in (("all", chances), ("plain", chances[::2]), ("harsh", chances[1::2])):
        print(
            name,
            {level: f"{np.mean(np.array(part) < level):.1%}" for level in (0.5, 0.1, 0.01, 0.001)},
        )


def errors(seed, count=400):
    """How often the errors of position, velocity and contrast cover the truth."""
    random, pulls, scores = np.random.default_rng(seed), [], []
    for index in range(count // 2):
        angle = random.uniform(0, 360)
        companions = [
            ifs.Companion(
                random.uniform(1.2, 5) * FWHM,
                angle + side,
                10 ** random.uniform(-2.7, -2.2),
                random.uniform(-60, 60),
            )
            for side in (0, 180)
        ]
        simulation = scene(seed + index, companions, exposures=4)
        table = ifs.detect(simulation.lazy, simulation.planet).candidates
        for companion in companions:
            x, y = companion.position(simulation.lazy)
            row = table[np.argmin(np.hypot(table["x"] - x, table["y"] - y))]
            truth = {"x": x, "y": y, "velocity": companion.velocity, "contrast": companion.contrast}
            pulls.append(
                [
                    (table[n].value[row.index] - v) / table[f"{n}_error"].value[row.index]
                    for n, v in truth.items()
                ]
            )
            scores.append(row["score"])
    print(f"S/N from {np.percentile(scores, 5):.1f} to {np.percentile(scores, 95):.1f}")
    for name, own in zip(truth, np.transpose(pulls), strict=True):
        print(f"{name}: covered {np.mean(abs(own) < 1):.1%}; median pull {np.nanmedian(own):+.2f}")


if __name__ == "__main__":
    studies = {"depth": depth, "oracle": oracle, "false-alarms": false_alarms, "errors": errors}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seed", type=int, default=200_000)
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    studies[options.study](options.seed, *filter(None, [options.count]))
