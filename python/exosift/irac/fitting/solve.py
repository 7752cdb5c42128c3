"""The fit of one set of frames, from the first look at the signal to the posterior."""

from dataclasses import dataclass, replace

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift.irac import signal
from exosift.irac.fitting import corrections
from exosift.irac.fitting.average import Mixture
from exosift.irac.fitting.baselines import Trends
from exosift.irac.fitting.bins import Bins
from exosift.irac.fitting.corrections import Reduction
from exosift.irac.fitting.events import SignalModel, covered_events, during, phase_bend
from exosift.irac.fitting.frames import Frames
from exosift.irac.fitting.noise import NoiseGrid
from exosift.irac.fitting.problem import Likelihood, Problem, Values
from exosift.irac.fitting.search import locate, refine, settling_time
from exosift.irac.fitting.smoothers import smoother
from exosift.irac.planet import Planet

_BINS = 200
_BINS_IN_AN_EVENT = 16
_MOST_BINS = 1200
_MOST_POINTINGS = 100
_LEAST_NOISE = 1e-6


@dataclass(frozen=True)
class Settings:
    """The options of `irac.fit` that steer a solution, already checked."""

    method: str
    baseline: str
    event: str
    fit_time: bool | None
    bin_size: int | None
    exposure: float | None
    """In days."""


@dataclass(frozen=True)
class Solution:
    """A posterior, with what is needed to draw it frame by frame."""

    frames: Frames
    relative: Array
    """Each aperture's flux over its visit's median."""
    trends: Trends
    mixture: Mixture
    values: Values
    """Where the signal was linearised."""

    def by_least_squares(self) -> tuple["Solution", Array]:
        """The solution for white noise alone, and a covariance that still allows for red."""
        ours = self.mixture
        white = replace(ours.problem, noise=ours.problem.noise.only([0]))
        plain = Mixture.fit(white, ours.reductions, self.values)
        # Least squares differs from the best weighting by noise that the latter has not.
        difference = plain.mean - ours.mean
        return replace(self, mixture=plain), ours.covariance + np.outer(difference, difference)

    def settling(self) -> float:
        """Days at the start that no straight baseline fits. Half of the lead-in always stays."""
        problem, (reduction, _, _, aperture) = self.mixture.problem, self.mixture.best
        model, chosen, time = problem.model, self.mixture.reductions[reduction], problem.noise.time
        orbit = model.orbit(self.values)
        first = min(time[during(orbit, e, time).argmax()] for e in model.events)
        problem = replace(problem, noise=problem.noise.coarse())
        flux = chosen.flux[:, aperture]
        return settling_time(problem, flux, chosen.modes, self.values, (first - time[0]) / 2)


def solve(frames: Frames, planet: Planet, settings: Settings) -> Solution:
    """Fit every alternative that the settings allow."""
    events, phase_curve = covered_events(planet.orbit, frames, settings.event)
    visits, pointings = Bins(frames.visit_starts(), len(frames)), frames.pointing_starts()
    if len(pointings) > _MOST_POINTINGS:
        raise InputError(
            f"the table has {len(pointings)} pointings; the limit is {_MOST_POINTINGS}"
        )
    spans = frames.time[np.stack([visits.starts, visits.edges[1:] - 1], axis=1)]
    length = np.ptp(spans, axis=1).sum()
    duration = min(signal.contacts(planet.orbit, event).duration for event in events)
    width = max(min(length / _BINS, duration / _BINS_IN_AN_EVENT), length / _MOST_BINS)
    bins = Bins.in_time(frames.time, pointings, width)

    exposure = frames.cadence if settings.exposure is None else settings.exposure
    model = SignalModel.of(planet, frames, bins, events, phase_curve=phase_curve, exposure=exposure)
    time = frames.time - model.epoch
    jumps = time[np.setdiff1d(pointings, visits.starts)]
    bend = 0 if phase_curve else phase_bend(planet.orbit, events[0])
    trends = Trends(spans - model.epoch, jumps, settings.baseline, bend)
    relative = _relative_flux(frames, visits)
    steps = np.diff(relative[:, 0])
    sigma = max(
        float(np.sqrt(np.mean(np.minimum(steps**2, 25 * np.median(steps**2))) / 2)), _LEAST_NOISE
    )
    noise = NoiseGrid.of(bins.mean(time), bins.counts, sigma, frames.cadence)
    problem = Problem(model, noise, trends(noise.time), trends.baselines, np.ones(len(bins)))
    if problem.freedom < problem.trends.shape[1] + 5:
        raise InputError(f"{len(bins)} distinct times are too few to fit this signal and baseline")

    # A first look, with the simplest correction, finds the signal well enough to divide it out.
    names = corrections.regression_names(frames, "polynomial")[::2][-1:]
    [first] = corrections.regressions(
        frames, relative[:, :1] - 1, bins, sigma, names, [(len(frames), False)]
    )
    located, values, _ = locate(
        replace(problem, noise=noise.coarse()), first.flux[:, 0], first.modes, settings.fit_time
    )
    light = located.model.light(values).clip(0.02)
    flux = relative / np.interp(time, model.nodes, light)[:, None] - 1
    problem = replace(problem, reference=model.to_bins @ light)
    reductions = _reductions(frames, flux, bins, sigma, settings)

    searching = replace(problem, noise=noise.coarse())
    rough = Mixture.fit(replace(searching, model=located.model), reductions, values)
    chosen, aperture = reductions[rough.best[0]], rough.best[3]
    searching, values, likeliest = locate(
        searching, chosen.flux[:, aperture], chosen.modes, settings.fit_time
    )
    nuisances = np.column_stack([chosen.modes, problem.trends])
    likelihood = Likelihood(searching.noise.only([likeliest]), chosen.flux[:, aperture], nuisances)
    searching, (values, _, scatter) = refine(searching, likelihood, values)
    # Priors are weighed against `sigma`, so it must be the noise that is left after correction.
    noise = replace(noise, sigma=max(sigma * scatter, _LEAST_NOISE))
    problem = replace(problem, model=searching.model, noise=noise)
    return Solution(frames, relative, trends, Mixture.fit(problem, reductions, values), values)


def _relative_flux(frames: Frames, visits: Bins) -> Array:
    levels = [
        np.median(frames.fluxes[start : end : max(1, (end - start) // 500)], axis=0)
        for start, end in zip(visits.starts, visits.edges[1:], strict=True)
    ]
    if not np.min(levels) > 0:
        raise InputError("the star's flux is not positive in every visit and aperture")
    return frames.fluxes / visits.spread(np.array(levels))


def _reductions(
    frames: Frames, flux: Array, bins: Bins, sigma: float, settings: Settings
) -> list[Reduction]:
    method, size = settings.method, settings.bin_size
    reductions = [corrections.uncorrected(flux, bins)] if method in ("auto", "model") else []
    if names := corrections.regression_names(frames, method):
        ways = corrections.trainings(bins, size)
        reductions += corrections.regressions(frames, flux, bins, sigma, names, ways)
    smoothed = [name for name in ("bliss", "kernel") if method in ("auto", name)]
    return reductions + [smoother(name, frames, flux, bins, sigma, size) for name in smoothed]
