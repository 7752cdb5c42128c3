"""The corrected light curve, frame by frame, and its noise."""

import math
from typing import Any

import numpy as np

from exosift._arrays import Array, floats
from exosift.irac.fitting.bins import Bins
from exosift.irac.fitting.frames import Frames
from exosift.irac.fitting.solve import Solution
from exosift.irac.signal import DAY


def corrected(solution: Solution) -> dict[str, Array]:
    """The columns of `Fit.light_curve`, under the likeliest alternative."""
    mixture, frames = solution.mixture, solution.frames
    problem, (reduction, baseline, _, aperture) = mixture.problem, mixture.best
    chosen, values = mixture.reductions[reduction], problem.values(mixture.mean)
    amplitudes = mixture.likelihood(mixture.best).amplitudes(problem.signal(values))
    modes, terms = np.split(amplitudes, [chosen.modes.shape[1]])
    time, nodes = frames.time - problem.model.epoch, problem.model.nodes
    light = problem.model.light(values, time)
    trend = solution.trends(nodes)[:, problem.baselines[baseline].places] @ terms
    trend = np.interp(time, nodes, trend)
    raw = solution.relative[:, aperture]
    systematics = 1 + trend + chosen.gain(aperture, modes, raw / light - 1 - trend)
    systematics *= np.mean(raw / light / systematics)
    flux = raw / systematics
    return {
        "time": frames.time,
        "flux": flux,
        "flux_err": np.full(len(time), np.std(flux - light)),
        "model": light,
        "residual": flux - light,
        "raw_flux": raw,
        "systematics": systematics,
        "x": frames.x,
        "y": frames.y,
    }


def binned(curve: dict[str, Array], frames: Frames, count: int) -> dict[str, Array]:
    """The means of the columns in about `count` bins, none of which spans two pointings."""
    starts = frames.pointing_starts()
    length = np.sum(frames.time[np.append(starts[1:], 0) - 1] - frames.time[starts])
    bins = Bins.in_time(frames.time, starts, length / min(count, len(frames)))
    means = {name: bins.mean(values) for name, values in curve.items()}
    means["flux_err"] /= np.sqrt(bins.counts)
    # A bin that a gap has nearly emptied would look like an outlier.
    return {name: v[bins.counts > np.median(bins.counts) / 4] for name, v in means.items()}


def rms_by_bin_size(residual: Array, cadence: float) -> dict[str, Array]:
    """The columns of `Fit.rms_by_bin_size`."""
    sizes = np.unique(np.geomspace(1, len(residual) // 8, 30).astype(int))
    sums = np.append(0, residual.cumsum())
    rms = np.array([np.sqrt(np.mean(np.diff(sums[::size]) ** 2)) / size for size in sizes])
    return {
        "frames": sizes,
        "seconds": sizes * cadence * DAY,
        "rms": rms,
        "rms_error": rms / np.sqrt(2 * (len(residual) // sizes)),
        "white": rms[0] / np.sqrt(sizes),
    }


def photon_noise(solution: Solution, columns: dict[str, Any], meta: dict[str, Any]) -> float:
    """A frame's relative noise: from its electrons, else from `flux_error`, else NaN."""
    frames = solution.frames
    if "gain" in meta and "frames" not in columns:
        return float(np.median(frames.fluxes[:, solution.mixture.best[3]]) ** -0.5)
    if "flux_error" not in columns:
        return math.nan
    error, flux = (floats(columns[name], name)[frames.rows] for name in ("flux_error", "flux"))
    return float(np.median(error) / np.median(flux)) or math.nan
