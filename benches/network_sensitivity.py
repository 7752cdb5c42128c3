"""How C3PO and C-LANDO compare with the other detectors, on simulated sequences.

    python -m benches.network_sensitivity depth | figures | cost --out FOLDER [--seed N]

The scene is that of `benches.ifs_sensitivity`. Networks train on the sequence of the seed, are kept
in the folder for the next study, and are measured on other sequences.
"""

import argparse
import tempfile
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
from astropy.table import vstack
from exosift import ifs
from exosift.ifs import peaks
from exosift.ifs.classic import Adi
from exosift.ifs.detector import make_detector
from exosift.ifs.injection import Injector
from exosift.ifs.networks.detectors import DETECTORS
from exosift.ifs.scoring import limiting_contrasts
from exosift.ifs.scoring_plots import curves_figure
from exosift.ifs.starlight import StarlightFitter

from benches.ifs_sensitivity import ANNULI, FWHM, random_companion, repaired, scene
from benches.processes import watched

EMPTY_SEQUENCES = 30
INJECTED_SEQUENCES = 6
PLANETS_IN_ANNULUS = 6
CONTRASTS = (3e-3, 1.5e-3, 7e-4)
"""As in the paper, from where STCM begins to fail to where the best detector does."""


def trained(out, seed, tensors=("paper", "weighted"), velocities=None):
    """Both networks on each tensor, by name."""
    networks = {}
    for tensor in tensors:
        for architecture, detector in DETECTORS.items():
            name = f"{architecture}, {tensor}" + ("" if velocities is None else ", one velocity")
            path = out / f"{name.replace(', ', '-').replace(' ', '-')}-{seed}.npz"
            if not path.exists():
                simulation = scene(seed)
                made = detector(
                    repaired(simulation), [simulation.template], velocities, tensor=tensor
                )
                made.network.save(path)
            networks[name] = ifs.Network.load(path)
    return networks


def detectors(methods, seed):
    simulation = scene(seed)
    obs = repaired(simulation)
    return {
        name: make_detector(obs, simulation.template, method, None)
        for name, method in methods.items()
    }


def planet_limits(methods, thresholds, seed):
    """By method, the `(annulus, planet)` least contrasts that are found in one sequence."""
    random, made = np.random.default_rng(seed), detectors(methods, seed)
    obs = next(iter(made.values())).observation
    injector = Injector(obs, scene(seed).planet, random.uniform(-60, 60))
    places = [
        [random_companion(random, annulus).position(obs) for _ in range(PLANETS_IN_ANNULUS)]
        for annulus in ANNULI
    ]
    return {
        name: [limiting_contrasts(detector, injector, ring, thresholds[name]) for ring in places]
        for name, detector in made.items()
    }


def print_calibration(name, detector, empty_maps):
    detector.noise_maps = EMPTY_SEQUENCES
    counts = [
        np.mean(
            [len(peaks.local_maxima(detector.searched(m), FWHM, 20, level)) for m in empty_maps]
        )
        for level in map(detector.on(detector.observation).threshold, (1, 0.2))
    ]
    print("{}: {:.2f} and {:.2f} peaks a map, where 1 and 0.2 are foretold".format(name, *counts))


def depth(out, seed):
    """Contrast at which half the planets are found, with 0.1 false positives a map."""
    networks = trained(out, seed)
    methods = {"matched": "matched", "stcm": "stcm"} | networks
    seeds, empty = count(seed + 1), {name: [] for name in methods}
    for _ in range(EMPTY_SEQUENCES):
        for name, detector in (made := detectors(methods, next(seeds))).items():
            empty[name].append(detector.map)
    for name in networks:
        print_calibration(name, made[name], empty[name])
    thresholds = {name: made[name].threshold_from(empty[name], 0.1) for name in methods}
    print_depths(
        [planet_limits(methods, thresholds, next(seeds)) for _ in range(INJECTED_SEQUENCES)]
    )


def print_depths(sequences):
    print("Contrast (1e-4) at", *(f"{inner}-{outer}" for inner, outer in ANNULI), "FWHM; then the")
    print("gain on stcm and on matched in all three, with 95% of draws of the planets:")
    limits = {name: np.hstack([each[name] for each in sequences]) for name in sequences[0]}
    planets = len(sequences) * PLANETS_IN_ANNULUS
    draws = np.r_[
        [np.arange(planets)], np.random.default_rng(0).integers(planets, size=(1000, planets))
    ]
    halves = {name: np.median(own[:, draws], axis=2) for name, own in limits.items()}
    for name, half in halves.items():
        gains = [np.mean(halves[other] / half, axis=0) for other in ("stcm", "matched")]
        print(
            f"{name:18}",
            *(f"{contrast * 1e4:5.1f}" for contrast in half[:, 0]),
            *(
                "  {:.2f} ({:.2f} to {:.2f})".format(g[0], *np.percentile(g, [2.5, 97.5]))
                for g in gains
            ),
        )


class BandAdi(Adi):
    """ADI on bands of channels, which is quick enough for hundreds of planets."""

    def __init__(self, observation, templates, velocities):
        self._fitter = StarlightFitter(observation)
        used = np.moveaxis(observation.cube[:, observation.channels], 1, -1)
        wavelength = self._fitter.band_sums(observation.used_wavelength) / np.bincount(
            self._fitter.band
        )
        self._bands = np.moveaxis(self._fitter.band_sums(used), -1, 1)
        self._of = lambda cube: ifs.Observation(
            cube,
            wavelength,
            observation.angles,
            fwhm=FWHM,
            center=observation.center,
            tellurics=False,
        )
        super().__init__(self._of(self._bands))

    def with_planet(self, injector, x, y):
        fluxes = self._fitter.band_sums(injector.ratios * injector.measured[0])
        planet = injector.images(x, y) * fluxes[:, :, None, None]
        return lambda contrast: Adi(self._of(self._bands + contrast * planet)).map


def figures(out, seed):
    """The paper's Figure 5, with every detector, and its Figure 7, with and without velocities."""
    simulation = scene(seed + 1000)
    obs = repaired(simulation)

    def curves(methods, **options):
        return ifs.mroc(obs, simulation.template, methods, planet=simulation.planet, **options)

    classic = {"matched": "matched", "stcm": "stcm", "snr": "snr", "adi": BandAdi}
    fifth = curves(classic | trained(out, seed), contrasts=CONTRASTS)
    fifth.save(out)
    fifth.plot().savefig(out / "figure-5.png")

    single = curves(
        trained(out, seed, ["paper"], [0.0]), contrasts=CONTRASTS[:2], annuli=ANNULI[2:]
    )
    rows = fifth.table[np.isin(fifth.table["contrast"], CONTRASTS[:2])]
    rows = rows[rows["inner"] == ANNULI[2][0]]
    examples = {name: fifth.examples[name] for name in ("stcm", "c3po, paper", "clando, paper")}
    seventh = replace(
        single, table=vstack([rows, single.table]), examples=examples | single.examples
    )
    figure = curves_figure(seventh, most_false=3)
    figure.set_figwidth(8)  # The legend is wide.
    figure.savefig(out / "figure-7.png")


def cost(out, seed):
    """Time and memory from the full-size cube in a file to a trained map and its report."""
    companion = ifs.Companion(2.5 * FWHM, 100, 1e-3, 20)
    simulation = scene(seed, [companion], exposures=83)
    with tempfile.TemporaryDirectory(dir=out) as folder:
        cube, template = Path(folder, "cube.fits"), Path(folder, "template.txt")
        simulation.write(cube)
        np.savetxt(template, np.c_[simulation.template.wavelength, simulation.template.flux])
        print("The planet is at ({:.1f}, {:.1f})".format(*companion.position(simulation.lazy)))
        for method in DETECTORS:
            command = ["detect", cube, "--template", template, "--template-medium", "vacuum"]
            command += ["--method", method, "--out", out / method]
            seconds, processor, memory = watched(*command)
            line = f"{seconds:.0f} s, {processor:.0f} s of processor time, {memory.max():.0f} MB"
            print(f"{method}: {line}", flush=True)


if __name__ == "__main__":
    studies = {"depth": depth, "figures": figures, "cost": cost}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=300_000)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    studies[options.study](options.out, options.seed)
