"""How often noise alone reaches a score, given every position, velocity and template tried."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from exosift._arrays import Array

_DRAWS = 3000
_TAIL_LEVELS = np.array([3.5, 5.5])


class SpectralTrials:
    """The distribution of the best of correlated unit Gaussians, one for each filter.

    Its tail is `effective(z)` times that of one Gaussian. That count comes from importance
    sampling: force one filter over the level, and see how many others follow (Owen et al. 2019).
    """

    def __init__(self, unit_vectors: Array) -> None:
        self._count = len(unit_vectors)
        self._level, self._slope = 1.0, 0.0
        self._bulk = np.array([[-1.0, 0.0], [-1.0, 0.0]])
        if self._count == 1:
            return
        small = unit_vectors.astype(np.float32)
        wide = self._count <= small.shape[1]
        power, vectors = np.linalg.eigh(small @ small.T if wide else small.T @ small)
        keep = power > 1e-4 * power[-1]
        factors = vectors[:, keep] * np.sqrt(power[keep]) if wide else small @ vectors[:, keep]
        random = np.random.default_rng(0)
        noise = random.standard_normal((_DRAWS, keep.sum()), dtype=np.float32) @ factors.T
        forced = np.arange(_DRAWS) * self._count // _DRAWS
        pull = factors[forced] @ factors.T
        free = noise - noise[np.arange(_DRAWS), forced, None] * pull
        beyond = -ndtri(ndtr(-_TAIL_LEVELS[:, None]) * (1 - random.random(_DRAWS)))
        effective = [
            self._count
            * np.mean(
                1
                / np.maximum(
                    np.sum(free + values[:, None].astype(np.float32) * pull > level, axis=1), 1
                )
            )
            for level, values in zip(_TAIL_LEVELS, beyond, strict=True)
        ]
        self._slope = max(0.0, float(np.diff(effective)[0] / np.diff(_TAIL_LEVELS)[0]))
        self._level = effective[0] - self._slope * _TAIL_LEVELS[0]
        sigmas = np.linspace(-2, 1.5, 8)
        self._bulk = np.array(
            [np.quantile(np.r_[noise.max(axis=1), -noise.min(axis=1)], ndtr(sigmas)), sigmas]
        )

    def effective(self, score: Array | float) -> Array:
        """The number of independent trials that reach a score as often."""
        return np.clip(self._level + self._slope * np.asarray(score), 1, self._count)

    def growth(self, score: Array | float) -> Array:
        """The slope of that number."""
        return np.where(self.effective(score) < self._count, self._slope, 0)

    def tail(self, score: float) -> float:
        """The chance that noise reaches this best score at one given position."""
        return float(ndtr(-self.sigmas(score)))

    def sigmas(self, score: Array | float) -> Array:
        """The Gaussian deviation that is as rare as this best score."""
        tail = self._bulk[0, -1] + np.array([0.7, 1, 1.5, 2, 3, 4, 6, 10, 20, 50, 200])
        scores = np.r_[self._bulk[0], tail]
        sigmas = np.r_[self._bulk[1], -ndtri_exp(log_ndtr(-tail) + np.log(self.effective(tail)))]
        return score + np.interp(score, scores, sigmas - scores)


@dataclass(frozen=True)
class Field:
    """The searched part of the map, in units of its noise's correlation length."""

    area: float
    half_perimeter: float
    pixels: int

    def false_alarms(self, score: Array | float, trials: SpectralTrials) -> Array:
        """The expected number of noise peaks above a best score.

        This is the mean Euler characteristic of the region above it (Adler & Taylor 2007), with the
        density of the best score in place of a Gaussian's. It is only a count of peaks in the tail.
        """
        z = np.maximum(score, 2.0)
        count, growth = trials.effective(z), trials.growth(z)
        density, tail = np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi), ndtr(-z)
        edges = self.half_perimeter * (count * density - growth * tail) / np.sqrt(2 * np.pi)
        inside = self.area * (count * z - 2 * growth) * density / (2 * np.pi)
        return np.minimum(count * tail + edges + inside, 2 * self.pixels * count * tail)

    def score_for(self, false_alarms: float, trials: SpectralTrials) -> float:
        scores = np.linspace(2, 12, 501)
        return float(
            np.interp(-np.log(false_alarms), -np.log(self.false_alarms(scores, trials)), scores)
        )
