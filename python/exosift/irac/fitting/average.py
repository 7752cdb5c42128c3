"""Weighing every alternative by its evidence.

The signal's amplitudes have flat priors and are integrated out. Adding an eclipse to the data, or
taking one away, therefore leaves each weight as it was.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exosift._arrays import Array
from exosift.irac.fitting.corrections import Reduction
from exosift.irac.fitting.noise import (
    floored,
    log_diagonal,
    log_likelihood,
    marginalise,
    moments,
    probabilities,
)
from exosift.irac.fitting.problem import Likelihood, Problem, Values

TEMPERING = 0.5
"""The power of the evidence that weighs corrections and apertures. None of them is the true model,
and full evidence would put nearly all the weight on one."""
_ONE_SIGMA = 0.15865525393145707

Choice = tuple[int, int, int, int]


@dataclass(frozen=True)
class Mixture:
    """The posterior: a Gaussian for each correction, baseline, noise model and aperture.

    Those are the first four axes of each array. Parameters are in units of their priors.
    """

    problem: Problem
    reductions: list[Reduction]
    log_weight: Array
    means: Array
    scale: Array
    """The variance of the residuals over that of the noise model."""
    unscaled: Array
    """The covariance for a scale of 1, which has no axis for apertures."""

    @classmethod
    def fit(cls, problem: Problem, reductions: list[Reduction], values: Values) -> "Mixture":
        """With the signal taken as linear in its parameters near `values`."""
        offset, columns = problem.linearised(values)
        shared = np.column_stack([problem.trends, columns])
        products, log_weight = [], []
        for reduction in reductions:
            flux = reduction.flux - offset[:, None]
            whitened, prior = problem.noise.whiten(np.hstack([reduction.modes, shared, flux]))
            left, change = marginalise(moments(whitened, whitened), reduction.modes.shape[1])
            products.append(left)
            log_weight.append(prior + change)
        stacked = np.stack(products)
        count, fluxes = columns.shape[1], slice(shared.shape[1], None)
        total = np.diagonal(stacked, axis1=-2, axis2=-1)[..., fluxes]

        parts = []
        for baseline in problem.baselines:
            places = np.append(baseline.places, np.arange(-count, 0) + shared.shape[1])
            rows = stacked[:, :, places]
            factor = np.linalg.cholesky(rows[..., places] + np.eye(len(places)))
            inverse = np.linalg.inv(factor)
            explained, last = inverse @ rows[..., fluxes], inverse[..., -count:, -count:]
            squares = floored(total - (explained**2).sum(axis=-2), problem.freedom)
            evidence = np.log(baseline.probability) + log_weight - log_diagonal(factor)
            parts.append(
                (
                    evidence[..., None] + log_likelihood(squares, problem.freedom),
                    moments(explained[..., -count:, :], last),
                    squares / max(problem.freedom - len(baseline.places) - 1, 1),
                    moments(last, last),
                )
            )
        evidence, means, scale, unscaled = (np.stack(p, axis=1) for p in zip(*parts, strict=True))
        peak = evidence.max(axis=(1, 2), keepdims=True)
        summed = peak + np.log(np.exp(evidence - peak).sum(axis=(1, 2), keepdims=True))
        # Each method has the same prior, however many variants it comes in.
        methods = [reduction.method for reduction in reductions]
        variants = np.array([methods.count(method) for method in methods])[:, None, None, None]
        evidence -= (1 - TEMPERING) * summed + np.log(variants)
        return cls(problem, reductions, evidence, means, scale, unscaled)

    @cached_property
    def weight(self) -> Array:
        return probabilities(self.log_weight)

    @cached_property
    def best(self) -> Choice:
        """The likeliest correction and aperture, then its likeliest baseline and noise model."""
        totals = self.weight.sum(axis=(1, 2))
        reduction, aperture = np.unravel_index(totals.argmax(), totals.shape)
        inner = self.weight[reduction, :, :, aperture]
        baseline, noise = np.unravel_index(inner.argmax(), inner.shape)
        return int(reduction), int(baseline), int(noise), int(aperture)

    def likelihood(self, choice: Choice) -> Likelihood:
        """Of one alternative. Its nuisances are the correction's modes, then the baseline."""
        reduction, baseline, noise, aperture = choice
        problem, chosen = self.problem, self.reductions[reduction]
        trends = problem.trends[:, problem.baselines[baseline].places]
        nuisances = np.column_stack([chosen.modes, trends])
        return Likelihood(problem.noise.only([noise]), chosen.flux[:, aperture], nuisances)

    @cached_property
    def mean(self) -> Array:
        return np.tensordot(self.weight, self.means, 4)

    def variances(self, parameter: int) -> Array:
        return self.scale * self.unscaled[..., parameter, parameter, None]

    def quantiles(self, parameter: int, levels: list[float], above: float = -np.inf) -> Array:
        """Of one parameter, given that it is above a floor."""
        from scipy.optimize import brentq
        from scipy.special import log_ndtr

        matters = self.weight > 1e-4 * self.weight.max()
        means, sigmas = self.means[matters, parameter], np.sqrt(self.variances(parameter)[matters])
        log_weight = np.log(self.weight[matters])

        def log_tail(value: float) -> float:
            terms = log_weight + log_ndtr((means - value) / sigmas)
            return float(terms.max() + np.log(np.exp(terms - terms.max()).sum()))

        low, high = (means - 8 * sigmas).min(), max(means.max(), above) + 8 * sigmas.max()
        targets = log_tail(above) + np.log1p(-np.array(levels))
        tolerance = 1e-9 * sigmas.min()
        return np.array(
            [brentq(lambda v, t=t: log_tail(v) - t, low, high, xtol=tolerance) for t in targets]
        )

    @cached_property
    def covariance(self) -> Array:
        """With each parameter's width set to half its central 68% interval.

        Unlikely alternatives with wide errors would inflate a standard deviation.
        """
        moved = (self.means - self.mean).reshape(-1, len(self.mean))
        covariance = np.tensordot((self.weight * self.scale).sum(axis=-1), self.unscaled, 3)
        covariance += (moved.T * self.weight.ravel()) @ moved
        levels = [_ONE_SIGMA, 1 - _ONE_SIGMA]
        widths = np.array([np.ptp(self.quantiles(k, levels)) / 2 for k in range(len(self.mean))])
        ratio = widths / np.sqrt(np.diag(covariance))
        return covariance * ratio * ratio[:, None]
