"""Noise models of the binned series, and linear fits under all of them at once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._core.corrections import whiten
from exosift.irac.fitting.frames import MINUTE

_TIMESCALES = np.array([3, 12, 48]) * MINUTE
_STRENGTHS = np.array([0.5, 1.3, 3.2, 8, 22, 70, 300, 3000])
"""The power of red noise at low frequencies, over that of white noise."""
_STRENGTH_PRIORS = np.array([2, 2, 2, 2, 1.5, 1, 0.5, 0.25])
_WHITE_PRIOR = 0.5


@dataclass(frozen=True)
class NoiseGrid:
    """White noise alone, then with exponentially correlated noise of many strengths and timescales.

    Variances are in units of `sigma` squared, and every fit also finds a common scale for them.
    """

    time: Array
    white: Array
    sigma: float
    """The white noise of one frame, in relative flux."""
    models: Array
    """Each model's red variance and timescale."""
    log_prior: Array

    @classmethod
    def of(cls, time: Array, counts: Array, sigma: float, cadence: float) -> "NoiseGrid":
        """For bins at these times, with these numbers of frames."""
        strength, timescale = (grid.ravel() for grid in np.meshgrid(_STRENGTHS, _TIMESCALES))
        red = np.stack([strength * cadence / (2 * timescale), timescale], axis=1)
        chances = np.tile(_STRENGTH_PRIORS, len(_TIMESCALES))
        prior = np.append(_WHITE_PRIOR, (1 - _WHITE_PRIOR) * chances / chances.sum())
        return cls(time, 1 / counts, sigma, np.vstack([[0, 1], red]), np.log(prior))

    def only(self, models: Any) -> "NoiseGrid":
        """Some of the models."""
        return replace(self, models=self.models[models].copy(), log_prior=self.log_prior[models])

    def coarse(self) -> "NoiseGrid":
        """Enough of the models to search with."""
        return self.only(np.array([0, 2, 4, 10, 12, 14, 16, 19, 21, 23]))

    def whiten(self, columns: Array) -> tuple[Array, Array]:
        """The columns with unit noise under each model, and each model's log weight."""
        scaled = np.ascontiguousarray(columns / self.sigma)
        whitened, log_determinant = whiten(self.time, self.white, self.models, scaled)
        return whitened, self.log_prior - log_determinant / 2


def moments(left: Array, right: Array) -> Array:
    """The inner products of two stacks of columns."""
    return left.mT @ right


def marginalise(products: Array, count: int) -> tuple[Array, Array]:
    """Integrate out the first `count` columns, whose amplitudes have unit Gaussian priors.

    Returns the inner products of the other columns, and the change in log evidence.
    """
    factor = np.linalg.cholesky(products[..., :count, :count] + np.eye(count))
    explained = np.linalg.solve(factor, products[..., :count, count:])
    return products[..., count:, count:] - moments(explained, explained), -log_diagonal(factor)


def log_diagonal(factor: Array) -> Array:
    """Half the log determinant of the matrices that have these Cholesky factors."""
    return np.log(np.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)


def log_likelihood(squares: Array, freedom: int) -> Array:
    """Of a sum of squared residuals, with the scale of the noise integrated out."""
    return -freedom / 2 * np.log(floored(squares, freedom) / freedom)


def floored(squares: Array, freedom: int) -> Array:
    """Rounding can take the residuals of noiseless data below zero."""
    return np.maximum(squares, 1e-4 * freedom)


def probabilities(log_weight: Array, axis: Any = None) -> Array:
    """Weights that sum to 1."""
    weight = np.exp(log_weight - log_weight.max(axis=axis, keepdims=True))
    return weight / weight.sum(axis=axis, keepdims=True)
