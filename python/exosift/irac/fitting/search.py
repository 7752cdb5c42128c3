"""Looking for each event near its predicted time, and for settling at the start of a visit."""

from dataclasses import dataclass, replace

import numpy as np

from exosift._arrays import Array
from exosift.irac import signal
from exosift.irac.fitting.frames import MINUTE
from exosift.irac.fitting.noise import floored, log_likelihood, marginalise, moments, probabilities
from exosift.irac.fitting.problem import Likelihood, Optimum, Problem, Values, best_fit

DETECTION_SIGMAS = 4.5
"""Noise rarely reaches this anywhere in the search, so such an event fixes its own time."""
_SETTLING_SIGMAS = 4.0
_SETTLING_TIMESCALES = np.array([1, 2, 4, 8, 15]) * MINUTE
_LEAST_REACH = 45 * MINUTE
_USUAL_SHIFT = 10 * MINUTE
_AMPLITUDES = {"eclipse": "depth", "transit": "transit_depth"}


@dataclass(frozen=True)
class Scan:
    """Each of several templates, fitted alone and averaged over the noise models."""

    amplitude: Array
    significance: Array
    log_evidence: Array
    noise_models: Array
    """The likeliest for each."""


def _scan(problem: Problem, flux: Array, nuisances: Array, templates: Array) -> Scan:
    count = nuisances.shape[1]
    known, log_weight = problem.noise.whiten(np.column_stack([nuisances, flux]))
    trial, _ = problem.noise.whiten(templates)
    products, crossed = moments(known, known), moments(known, trial)
    squares, log_volume = marginalise(products, count)
    solved = np.linalg.inv(products[:, :count, :count] + np.eye(count)) @ crossed[:, :count]
    power = np.einsum("gnt,gnt->gt", trial, trial) - (crossed[:, :count] * solved).sum(axis=1)
    overlap = crossed[:, count] - (products[:, :count, count:] * solved).sum(axis=1)
    amplitude = overlap / (power := power.clip(0) + 1)
    squares = floored(squares[:, 0] - amplitude * overlap, problem.freedom)
    evidence = (log_weight + log_volume)[:, None] + log_likelihood(squares, problem.freedom)
    weight = probabilities(evidence - np.log(power) / 2, axis=0)
    mean = (weight * amplitude).sum(axis=0)
    variance = (weight * (squares / problem.freedom / power + (amplitude - mean) ** 2)).sum(axis=0)
    return Scan(
        mean, mean / np.sqrt(variance), np.logaddexp.reduce(evidence), weight.argmax(axis=0)
    )


def locate(
    problem: Problem, flux: Array, modes: Array, fit_time: bool | None
) -> tuple[Problem, Values, int]:
    """First values for a fit, with the time of each event made free if the data fix it.

    Also returns the likeliest noise model.
    """
    values = problem.model.start
    for event in reversed(problem.model.events):
        model, amplitude = problem.model, _AMPLITUDES[event]
        orbit, time = model.orbit(values), problem.noise.time
        contacts = signal.contacts(orbit, event)
        reach = min(max(contacts.duration, _LEAST_REACH), orbit.period / 8)
        step = max(contacts.ingress / 3, reach / 30)
        steps = 0 if fit_time is False else reach // step
        shifts = np.arange(-steps, steps + 1) * step

        middle = float(time[len(time) // 2])
        predicted = model.event_time(event, values, middle)
        fine = np.linspace(contacts.first, contacts.last, 200)
        u = model.planet.limb_darkening if event == "transit" else ()
        shape = signal.visible(orbit, event, orbit.time_of(event) + fine, u) - 1
        shape /= (1 + model.planet.dilution) * (orbit.rp**2 if event == "transit" else 1)
        days = (time - predicted + orbit.period / 2) % orbit.period - orbit.period / 2
        templates = np.interp(days - shifts[:, None], fine, shape, left=0, right=0).T

        offset, columns = problem.linearised(values | {amplitude: 0.0})
        own = list(model.parameters).index(amplitude)
        parameter = model.parameters[amplitude]
        offset = offset - columns[:, own] * parameter.start / parameter.prior
        nuisances = np.column_stack([modes, problem.trends, np.delete(columns, own, axis=1)])
        scan = _scan(problem, flux - offset, nuisances, templates)
        score = scan.log_evidence - np.log1p((shifts / _USUAL_SHIFT) ** 2)
        best = int(np.where(scan.amplitude > 0, score, -np.inf).argmax())
        found = scan.significance[best] > (0 if fit_time else DETECTION_SIGMAS)
        if not found:
            best = len(shifts) // 2
        values[amplitude] = float(scan.amplitude[best])
        if found and fit_time is not False:
            problem = replace(problem, model=model.with_free_time(event))
            values[f"{event}_shift"] = float(shifts[best])
    return problem, values, int(scan.noise_models[best])


def refine(problem: Problem, likelihood: Likelihood, values: Values) -> tuple[Problem, Optimum]:
    """The best fit, with each event's time given back to the orbit's priors if it fits them.

    Ephemerides go stale by more than their stated errors, so a time 3σ away stays free.
    """
    optimum = best_fit(problem, likelihood, values)
    for event in reversed(problem.model.events):
        parameters, shift = problem.model.parameters, f"{event}_shift"
        timing = {"t0"} if event == problem.model.events[-1] else set()
        timing |= {"ecc", "w"} if event == "eclipse" else set()
        if shift not in parameters or not timing & parameters.keys():
            continue
        scores, own = problem.scores(optimum.values), list(parameters).index(shift)
        pulls = optimum.covariance[own]
        if scores[own] ** 2 < 9 * pulls[own]:
            values = problem.values(scores - pulls * scores[own] / pulls[own])
            others = {name: value for name, value in parameters.items() if name != shift}
            problem = replace(problem, model=replace(problem.model, parameters=others))
            optimum = best_fit(problem, likelihood, values)
    return problem, optimum


def settling_time(
    problem: Problem, flux: Array, modes: Array, values: Values, longest: float
) -> float:
    """Days to trim, up to `longest`, until a quick ramp at the start has sunk into the noise."""
    elapsed = problem.noise.time - problem.noise.time[0]
    straight = [b for b in problem.baselines if b.name.startswith("linear")] or problem.baselines
    offset, columns = problem.linearised(values)
    nuisances = np.column_stack([modes, problem.trends[:, straight[-1].places], columns])
    scan = _scan(
        problem, flux - offset, nuisances, np.exp(-elapsed[:, None] / _SETTLING_TIMESCALES)
    )
    best = scan.log_evidence.argmax()
    if (sigmas := abs(scan.significance[best])) < _SETTLING_SIGMAS:
        return 0.0
    return max(min(_SETTLING_TIMESCALES[best] * np.log(sigmas), longest), 0.0)
