"""The result of `irac.fit`."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from exosift._arrays import Array, floats
from exosift._errors import InputError
from exosift._files import PathLike, write_text
from exosift._tables import write_numbers
from exosift.irac.fitting.average import Mixture
from exosift.irac.fitting.bins import Bins
from exosift.irac.fitting.frames import MINUTE
from exosift.irac.fitting.noise import probabilities
from exosift.irac.fitting.quantities import WAVELENGTHS, derive
from exosift.irac.fitting.solve import Solution
from exosift.irac.signal import DAY

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT, VERSION = "exosift-fit", 1

_DRAWS = 1000
_MOST_SAMPLES = 1_000_000
_THREE_SIGMA = 0.9973
_STORED_AS = {
    "depth": ("ppm", 1e6),
    "transit_depth": ("ppm", 1e6),
    "eclipse_time": ("bjd", 1),
    "eclipse_delay": ("minutes", 1 / MINUTE),
    "transit_time": ("bjd", 1),
    "transit_delay": ("minutes", 1 / MINUTE),
    "phase_amplitude": ("ppm", 1e6),
    "phase_offset": ("degrees", 1),
    "nightside_flux": ("ppm", 1e6),
    "brightness_temperature": ("kelvin", 1),
}


class Fit:
    """A fitted light curve.

    Each quantity from `depth` to `brightness_temperature` has a 1σ error under its name and
    `_error`. A quantity that the visit does not give is NaN, as is the error of a fixed time.

    Attributes:
        depth: Of the eclipse, as a fraction of the star's flux. It may be negative.
        transit_depth: The square of the radius ratio.
        eclipse_time, transit_time: BJD_TDB of the event nearest to the middle of the visit.
        eclipse_delay, transit_delay: Days by which that is later than predicted.
        phase_amplitude: Half the range of the planet's flux, as a fraction of the star's.
        phase_offset: Degrees by which the peak precedes the eclipse; positive is eastward.
        nightside_flux: The planet's flux at transit, as a fraction of the star's.
        brightness_temperature: Of the day side, in kelvin.
        detected: Whether `depth` is above three times its error.
        upper_limit: The depth that is exceeded with a probability of 0.27%, given that it is not
            negative.
        parameters: The value and error of all of these and of every other fitted parameter.
        method: As it was asked for.
        notes: What the fit left out or decided, as sentences.
    """

    depth: float
    depth_error: float
    transit_depth: float
    transit_depth_error: float
    eclipse_time: float
    eclipse_time_error: float
    eclipse_delay: float
    eclipse_delay_error: float
    transit_time: float
    transit_time_error: float
    transit_delay: float
    transit_delay_error: float
    phase_amplitude: float
    phase_amplitude_error: float
    phase_offset: float
    phase_offset_error: float
    nightside_flux: float
    nightside_flux_error: float
    brightness_temperature: float
    brightness_temperature_error: float

    def __init__(
        self,
        solution: Solution,
        columns: dict[str, Any],
        meta: dict[str, Any],
        provenance: dict[str, Any],
        notes: list[str],
        *,
        least_squares: bool,
    ) -> None:
        self.provenance, self.notes = provenance, notes
        self.method: str = provenance["settings"]["method"]
        self.planet = solution.mixture.problem.model.planet
        self.target = self.planet.name or str(meta.get("target") or "")
        self._solution, self._mixture = solution, solution.mixture
        self._expected_noise = _expected_noise(columns, meta, solution.frames.rows)
        covariance = self._mixture.covariance
        if least_squares:
            # Least squares differs from the best weighting by noise that the latter has not.
            white = replace(self._mixture.problem, noise=self._mixture.problem.noise.only([0]))
            self._mixture = Mixture.fit(white, self._mixture.reductions, solution.values)
            difference = self._mixture.mean - solution.mixture.mean
            covariance = covariance + np.outer(difference, difference)
        self.parameters = self._summarise(covariance)
        for name in _STORED_AS:
            value, error = self.parameters.get(name, (math.nan, math.nan))
            setattr(self, name, value)
            setattr(self, f"{name}_error", error)
        self.detected = self.depth > 3 * self.depth_error
        self.upper_limit = math.nan
        if "depth" in self.parameters:
            self.upper_limit = float(solution.mixture.quantiles(0, [_THREE_SIGMA], above=0)[0])
        if self.planet.star_temperature and provenance["settings"]["channel"] not in WAVELENGTHS:
            notes.append("A brightness temperature needs the channel, which is not given.")

    def __repr__(self) -> str:
        return f"<Fit: {self.headline()}>"

    def _derived(self, scores: Array, seed: int = 0) -> dict[str, Array]:
        model = self._mixture.problem.model
        pairs = zip(model.parameters.items(), scores.T, strict=True)
        draws = {name: parameter.start + parameter.prior * z for (name, parameter), z in pairs}
        channel = self.provenance["settings"]["channel"]
        return derive(model, draws, channel, np.random.default_rng(seed))

    def _summarise(self, covariance: Array) -> dict[str, tuple[float, float]]:
        # Draws with exactly unit covariance carry no sampling error into a linear quantity.
        draws = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(covariance)))
        unit = np.linalg.qr(np.vstack([draws, -draws]))[0] * math.sqrt(_DRAWS)
        moves = np.vstack([np.zeros(len(covariance)), unit @ np.linalg.cholesky(covariance).T])
        return {
            name: (float(values[0]), float(values[1:].std()) if np.ptp(values) else math.nan)
            for name, values in self._derived(self._mixture.mean + moves).items()
        }

    def headline(self) -> str:
        """The depths, in words."""
        parts = []
        if "depth" in self.parameters:
            parts.append(f"eclipse depth {1e6 * self.depth:.0f} ± {1e6 * self.depth_error:.0f} ppm")
            if not self.detected:
                parts[0] += f" (not detected; under {1e6 * self.upper_limit:.0f} ppm at 3σ)"
        if "transit_time" in self.parameters:
            depth, error = 1e6 * self.transit_depth, 1e6 * self.transit_depth_error
            parts.append(f"transit depth {depth:.0f} ± {error:.0f} ppm")
        return ", ".join(parts)

    @property
    def best(self) -> dict[str, Any]:
        """The likeliest alternative, which `light_curve` and the plots show."""
        reduction, baseline, _, aperture = self._mixture.best
        chosen, flux = (
            self._mixture.reductions[reduction],
            self._solution.frames.apertures[aperture],
        )
        return {
            "correction": chosen.name,
            "bin_size": chosen.bin_size,
            "denoised": chosen.denoised,
            "radius": flux.radius,
            "calibrated": flux.calibrated,
            "baseline": self._mixture.problem.baselines[baseline].name,
        }

    @cached_property
    def alternatives(self) -> Any:
        """A table of every correction, bin size, aperture and baseline, the likeliest first.

        `depth` is the eclipse's, or the transit's if there is no eclipse. `calibrated` says whether
        a model's gain was divided out first.
        """
        from astropy.table import QTable

        mixture, apertures = self._mixture, self._solution.frames.apertures
        first = next(iter(mixture.problem.model.parameters.values()))
        within = probabilities(mixture.log_weight, axis=2)
        mean = (within * mixture.means[..., 0]).sum(axis=2)
        spread = mixture.variances(0) + (mixture.means[..., 0] - mean[:, :, None]) ** 2
        weight = mixture.weight.sum(axis=2).ravel()
        order = np.argsort(-np.logaddexp.reduce(mixture.log_weight, axis=2).ravel(), kind="stable")
        reduction, baseline, aperture = np.unravel_index(order, mean.shape)
        columns = {
            "method": np.array([r.method for r in mixture.reductions])[reduction],
            "correction": np.array([r.name for r in mixture.reductions])[reduction],
            "bin_size": np.array([r.bin_size for r in mixture.reductions])[reduction],
            "denoised": np.array([r.denoised for r in mixture.reductions])[reduction],
            "radius": np.array([a.radius for a in apertures])[aperture],
            "calibrated": np.array([a.calibrated for a in apertures])[aperture],
            "baseline": np.array([b.name for b in mixture.problem.baselines])[baseline],
            "depth": first.start + first.prior * mean.ravel()[order],
            "depth_error": first.prior * np.sqrt((within * spread).sum(axis=2)).ravel()[order],
            "weight": weight[order],
        }
        return QTable(columns, meta=self.provenance)

    def leaders(self) -> dict[str, list[dict[str, Any]]]:
        """For each value of each choice: the depth of its likeliest alternative, and its weight."""
        table = {name: np.asarray(column) for name, column in self.alternatives.columns.items()}
        labels: dict[str, Callable[[Any], str]] = {
            "correction": str,
            "calibrated": lambda used: "with the model" if used else "without the model",
            "radius": "radius {:g}".format,
            "baseline": "{} baseline".format,
        }
        found = {}
        for choice, label in labels.items():
            values, firsts, groups = np.unique(
                table[choice], return_index=True, return_inverse=True
            )
            if len(values) > 1 or choice == "correction":
                weights = np.bincount(groups, table["weight"])
                found[choice] = [
                    {"label": label(value), "weight": weight}
                    | {name: table[name][first] for name in ("depth", "depth_error")}
                    for value, first, weight in zip(values, firsts, weights, strict=True)
                ]
        return found

    @cached_property
    def _curve(self) -> dict[str, Array]:
        solution, mixture = self._solution, self._mixture
        problem, frames = mixture.problem, solution.frames
        reduction, baseline, _, aperture = mixture.best
        chosen, values = mixture.reductions[reduction], problem.values(mixture.mean)
        amplitudes = mixture.likelihood(mixture.best).amplitudes(problem.signal(values))
        modes, terms = np.split(amplitudes, [chosen.modes.shape[1]])
        time = frames.time - problem.model.epoch
        light = problem.model.light(values, time)
        nodes = problem.model.nodes
        trend = solution.trends(nodes)[:, problem.baselines[baseline].places] @ terms
        trend = np.interp(time, nodes, trend)
        raw = solution.relative[:, aperture]
        systematics = 1 + trend + chosen.gain(aperture, modes, raw / light - 1 - trend)
        systematics *= np.mean(raw / light / systematics)
        residual = raw / systematics - light
        return {
            "time": frames.time,
            "flux": raw / systematics,
            "flux_err": np.full(len(time), residual.std()),
            "model": light,
            "residual": residual,
            "raw_flux": raw,
            "systematics": systematics,
            "x": frames.x,
            "y": frames.y,
        }

    @cached_property
    def light_curve(self) -> Any:
        """A table of the frames that were fitted, with the column names that lightkurve expects.

        `flux` is `raw_flux / systematics`, and is 1 in eclipse. `flux_err` is the residuals' RMS.
        """
        from astropy.table import QTable

        return QTable(self._curve, meta=self.provenance, copy=False)

    @property
    def residual_rms(self) -> float:
        """Of single frames, as a fraction of the star's flux."""
        return float(self._curve["flux_err"][0])

    @property
    def photon_noise_ratio(self) -> float:
        """`residual_rms` over the photon noise of a flux in electrons, or else over `flux_error`.

        It is NaN for a table with neither.
        """
        if self._expected_noise is not None:
            return self.residual_rms / self._expected_noise
        frames = self._solution.frames
        return self.residual_rms * math.sqrt(np.median(frames.fluxes[:, self._mixture.best[3]]))

    def rms_by_bin_size(self) -> Any:
        """A table of the residuals' RMS in bins, its error, and what white noise would give."""
        from astropy.table import QTable

        residual = self._curve["residual"]
        sizes = np.unique(np.geomspace(1, len(residual) // 8, 30).astype(int))
        counts = len(residual) // sizes
        sums = np.append(0, residual.cumsum())
        rms = np.array([np.sqrt(np.mean(np.diff(sums[::size]) ** 2)) / size for size in sizes])
        return QTable(
            {
                "frames": sizes,
                "seconds": sizes * self._solution.frames.cadence * DAY,
                "rms": rms,
                "rms_error": rms / np.sqrt(2 * counts),
                "white": rms[0] / np.sqrt(sizes),
            }
        )

    def binned(self, count: int = 150) -> dict[str, Array]:
        """The means of `light_curve`'s columns in about `count` bins of time."""
        frames = self._solution.frames
        starts = frames.pointing_starts()
        length = np.sum(frames.time[np.append(starts[1:], 0) - 1] - frames.time[starts])
        bins = Bins.in_time(frames.time, starts, length / count)
        means = {name: bins.mean(values) for name, values in self._curve.items()}
        means["flux_err"] /= np.sqrt(bins.counts)
        # A bin that a gap has nearly emptied would look like an outlier.
        return {name: v[bins.counts > np.median(bins.counts) / 4] for name, v in means.items()}

    def sample(self, count: int = 2000, *, seed: int = 0) -> Any:
        """A table of posterior samples from emcee, with a column for each of `parameters`."""
        from astropy.table import QTable

        from exosift.irac.fitting.sampling import sample

        if not (isinstance(count, int | np.integer) and 1 <= count <= _MOST_SAMPLES):
            raise InputError(f"the number of samples must be from 1 to {_MOST_SAMPLES:,}")
        mixture = self._solution.mixture
        scores = np.vstack([mixture.mean, sample(mixture, count, seed)])
        columns = {name: values[1:] for name, values in self._derived(scores, seed).items()}
        return QTable(columns, meta=self.provenance)

    def summary(self) -> dict[str, Any]:
        """The figures of `fit.json`, flat, with units in their names and `None` for NaN."""
        figures: dict[str, Any] = {"target": self.target, "method": self.method}
        for name, (unit, factor) in _STORED_AS.items():
            if name in self.parameters or name == "depth":
                figures[f"{name}_{unit}"] = factor * getattr(self, name)
                error_unit = "days" if unit == "bjd" else unit
                figures[f"{name}_error_{error_unit}"] = factor * getattr(self, f"{name}_error")
        figures |= {
            "detected": self.detected,
            "upper_limit_ppm": 1e6 * self.upper_limit,
            **self.best,
            "frames": len(self._solution.frames),
            "residual_rms_ppm": 1e6 * self.residual_rms,
            "photon_noise_ratio": self.photon_noise_ratio,
        }
        return {name: _stored(value) for name, value in figures.items()}

    def plot(self) -> "Figure":
        """The raw and corrected light curves, residuals, centroids, noise and alternatives."""
        from exosift.irac.fitting.plots import plot

        return plot(self)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page."""
        from exosift.irac.fitting.report import report

        report(self, path)

    def save(self, folder: PathLike) -> None:
        """Write `lightcurve.ecsv`, `alternatives.ecsv`, `report.html` and, last, `fit.json`."""
        from exosift.irac.table import write_table

        folder = Path(folder)
        write_numbers(self.light_curve, folder / "lightcurve.ecsv")
        write_table(self.alternatives, folder / "alternatives.ecsv")
        self.report(folder / "report.html")
        parameters = {
            name: {"value": _stored(value), "error": _stored(error)}
            for name, (value, error) in self.parameters.items()
        }
        record = self.summary() | {"parameters": parameters, "notes": self.notes} | self.provenance
        write_text(folder / "fit.json", json.dumps(record, indent=2, allow_nan=False) + "\n")


def _stored(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _expected_noise(columns: dict[str, Any], meta: dict[str, Any], rows: Array) -> float | None:
    """The relative noise that the table states, or `None` if its flux is in electrons."""
    if "gain" in meta and "frames" not in columns:
        return None
    if "flux_error" not in columns:
        return math.nan
    error, flux = (floats(columns[name], name)[rows] for name in ("flux_error", "flux"))
    return float(np.median(error) / np.median(flux)) or math.nan
