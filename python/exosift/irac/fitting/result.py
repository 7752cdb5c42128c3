"""The result of `irac.fit`."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from exosift._arrays import Array, whole_number
from exosift._errors import InputError
from exosift._files import PathLike, write_text
from exosift._tables import write_plain_ecsv
from exosift.irac.fitting import alternatives, curve
from exosift.irac.fitting.quantities import QUANTITIES, derive, estimates
from exosift.irac.fitting.solve import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT, VERSION = "exosift-fit", 1

_MOST_SAMPLES = 1_000_000
_THREE_SIGMA = 0.9973


class Fit:
    """A fitted light curve, as `irac.fit` returns it.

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
        planet: As it was given, with `t0` as a Julian date.
        target: The planet's name, or else the table's target.
        provenance: The version, inputs and settings, which every saved file records.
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
        self._channel = provenance["settings"]["channel"]
        self._posterior = posterior = solution.mixture
        self.planet = posterior.problem.model.planet
        self.target = self.planet.name or str(meta.get("target") or "")
        self._solution, covariance = (
            solution.by_least_squares() if least_squares else (solution, posterior.covariance)
        )
        self._photon_noise = curve.photon_noise(self._solution, columns, meta)
        self.parameters = estimates(
            posterior.problem.model, self._solution.mixture.mean, covariance, self._channel
        )
        for name in QUANTITIES:
            value, error = self.parameters.get(name, (math.nan, math.nan))
            setattr(self, name, value)
            setattr(self, f"{name}_error", error)
        self.detected = self.depth > 3 * self.depth_error
        self.upper_limit = math.nan
        if "depth" in self.parameters:
            self.upper_limit = float(posterior.quantiles(0, [_THREE_SIGMA], above=0)[0])

    def __repr__(self) -> str:
        return f"<Fit: {self.headline()}>"

    def _table(self, columns: dict[str, Array]) -> Any:
        from astropy.table import QTable

        return QTable(columns, meta=self.provenance, copy=False)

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
        """The choices of the likeliest alternative, which `light_curve` and the plots show."""
        mixture, apertures = self._solution.mixture, self._solution.frames.apertures
        reduction, baseline, _, aperture = mixture.best
        chosen = alternatives.choices(mixture, apertures, reduction, baseline, aperture)
        return {name: value.item() for name, value in chosen.items()}

    @cached_property
    def alternatives(self) -> Any:
        """A table of every correction, bin size, aperture and baseline, the likeliest first.

        `depth` is the eclipse's, or the transit's if there is no eclipse. `calibrated` says whether
        a model's gain was divided out first. The column `weight` sums to 1.
        """
        return self._table(self._alternatives)

    @cached_property
    def _alternatives(self) -> dict[str, Array]:
        return alternatives.tabulate(self._solution.mixture, self._solution.frames.apertures)

    @cached_property
    def _curve(self) -> dict[str, Array]:
        return curve.corrected(self._solution)

    @cached_property
    def light_curve(self) -> Any:
        """A table of the frames that were fitted, with the column names that lightkurve expects.

        `flux` is `raw_flux / systematics`, and is 1 in eclipse. `flux_err` is the RMS of
        `residual`, which is `flux` less `model`.
        """
        return self._table(self._curve)

    def binned(self, count: int = 150) -> Any:
        """`light_curve`, averaged in about `count` bins of time."""
        if not count >= 1:
            raise InputError(f"count must be at least 1, not {count!r}")
        return self._table(curve.binned(self._curve, self._solution.frames, count))

    @property
    def residual_rms(self) -> float:
        """The scatter of single frames about the model, as a fraction of the star's flux."""
        return float(self._curve["flux_err"][0])

    @property
    def photon_noise_ratio(self) -> float:
        """`residual_rms` over the photon noise of a flux in electrons, or else over `flux_error`.

        It is NaN for a table with neither.
        """
        return self.residual_rms / self._photon_noise

    def rms_by_bin_size(self) -> Any:
        """A table of the residuals' `rms` in bins, its error, and what `white` noise would give."""
        cadence = self._solution.frames.cadence
        return self._table(curve.rms_by_bin_size(self._curve["residual"], cadence))

    def sample(self, count: int = 2000, *, seed: int = 0) -> Any:
        """A table of `count` posterior samples from emcee, with a column for each parameter."""
        from exosift.irac.fitting.sampling import sample

        count = whole_number(count, "the number of samples", 1, _MOST_SAMPLES)
        posterior = self._posterior
        scores = np.vstack([posterior.mean, sample(posterior, count, seed)])
        draws = derive(posterior.problem.model, scores, self._channel, seed)
        return self._table({name: values[1:] for name, values in draws.items()})

    def summary(self) -> dict[str, Any]:
        """The figures of `fit.json`, flat, with units in their names and `None` for NaN."""
        figures: dict[str, Any] = {"target": self.target, "method": self.method}
        for name, (_, unit, factor, _) in QUANTITIES.items():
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

        return plot(self, self._curve, self._solution.frames, self._alternatives)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page."""
        from exosift.irac.fitting.report import report

        report(self, self._alternatives, path)

    def save(self, folder: PathLike) -> None:
        """Write `lightcurve.ecsv`, `alternatives.ecsv`, `report.html` and, last, `fit.json`."""
        folder = Path(folder)
        write_plain_ecsv(self._curve, folder / "lightcurve.ecsv", self.provenance)
        write_plain_ecsv(self._alternatives, folder / "alternatives.ecsv", self.provenance)
        self.report(folder / "report.html")
        parameters = {
            name: {"value": _stored(value), "error": _stored(error)}
            for name, (value, error) in self.parameters.items()
        }
        record = self.summary() | {"parameters": parameters, "notes": self.notes} | self.provenance
        write_text(folder / "fit.json", json.dumps(record, indent=2, allow_nan=False) + "\n")


def _stored(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
