"""Trends in time: the star's, the detector's ramp, and steps between pointings."""

from dataclasses import dataclass

import numpy as np

from exosift._arrays import Array
from exosift.irac.fitting.frames import MINUTE

FREE = 1.0
"""The prior of a term that the data alone decide, in relative flux."""

BASELINES = {
    "constant": (0.25, ()),
    "linear": (0.35, ("slope",)),
    "quadratic": (0.15, ("slope", "curvature")),
    "exponential": (0.25, ("slope", "fast ramp", "slow ramp")),
}
"""Each baseline's prior probability, and its terms."""

_TERM_PRIORS = {
    "level": FREE,
    "planet": 1.0,
    "slope": 1e-3,
    "curvature": 7e-4,
    "fast ramp": 1e-3,
    "slow ramp": 1e-3,
    "step": 1.5e-3,
}
_RAMP_TIMESCALES = {"fast ramp": 12 * MINUTE, "slow ramp": 45 * MINUTE}


@dataclass(frozen=True)
class Baseline:
    """One choice among the columns of `Trends`."""

    name: str
    probability: float
    places: Array


class Trends:
    """Every term that the baselines use, in units of its prior. Each visit has its own.

    Args:
        visits: Each visit's first and last time.
        jumps: The times at which the pointing changes inside a visit.
        baseline: `auto`, or the name of the one baseline, whose terms are then free.
        bend: The prior of the planet's own curvature in flux per day squared, which `auto` adds to
            every baseline.
    """

    def __init__(self, visits: Array, jumps: Array, baseline: str, bend: float) -> None:
        self._visits, self._jumps, self._free = visits, jumps, baseline != "auto"
        self._bend, always = bend, ["level"] if self._free or not bend else ["level", "planet"]
        chosen = {k: v for k, v in BASELINES.items() if baseline in ("auto", k)}
        self._terms = list(dict.fromkeys([*always, *(t for _, ts in chosen.values() for t in ts)]))
        terms = np.array(self._terms * len(visits) + ["step"] * len(jumps))
        self.baselines = [
            Baseline(
                name + suffix, chance, np.flatnonzero(np.isin(terms, [*always, *used, *extra]))
            )
            for name, (chance, used) in chosen.items()
            for suffix, extra in [("", []), (" + steps", ["step"])][: 1 + bool(len(jumps))]
        ]

    def __call__(self, time: Array) -> Array:
        """By time and term."""
        columns = []
        owner = np.searchsorted(self._visits[1:, 0], time, side="right")
        for visit, (start, end) in enumerate(self._visits):
            across = 2 * (time - start) / max(end - start, MINUTE) - 1
            shapes = {"level": 1.0, "slope": across, "curvature": 1.5 * across**2 - 0.5}
            shapes["planet"] = self._bend * (time - (start + end) / 2) ** 2
            for term in self._terms:
                if term in _RAMP_TIMESCALES:
                    shapes[term] = np.exp(-np.abs(time - start) / _RAMP_TIMESCALES[term])
                prior = FREE if self._free else _TERM_PRIORS[term]
                columns.append(prior * shapes[term] * (owner == visit))
        columns += [_TERM_PRIORS["step"] * (time >= jump) for jump in self._jumps]
        return np.stack(columns, axis=1)
