"""The binned series that is fitted, and its best fit under one correction."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exosift._arrays import Array
from exosift.irac.fitting.baselines import Baseline
from exosift.irac.fitting.events import SignalModel
from exosift.irac.fitting.noise import NoiseGrid, floored

Values = dict[str, float]


@dataclass(frozen=True)
class Problem:
    """What all corrections of a visit share."""

    model: SignalModel
    noise: NoiseGrid
    trends: Array
    baselines: list[Baseline]
    reference: Array
    """The binned light that was divided out of the flux. With it gone, what is left of the signal,
    the gain and the baseline is small, and their product is their sum."""

    def signal(self, values: Values) -> Array:
        return self.model.binned(values) / self.reference - 1

    def linearised(self, values: Values) -> tuple[Array, Array]:
        """The signal as `offset + columns @ z`, where `z` has unit priors about zero."""
        parameters = self.model.parameters
        slopes = self.model.derivatives(values) / self.reference[:, None]
        moved = np.array([values[name] - parameters[name].start for name in parameters])
        priors = np.array([parameter.prior for parameter in parameters.values()])
        return self.signal(values) - slopes @ moved, slopes * priors

    def values(self, z: Array) -> Values:
        pairs = zip(self.model.parameters.items(), z.tolist(), strict=True)
        return {
            name: parameter.start + parameter.prior * score for (name, parameter), score in pairs
        }

    def scores(self, values: Values) -> Array:
        """The inverse of `values`."""
        parameters = self.model.parameters.items()
        return np.array([(values[name] - p.start) / p.prior for name, p in parameters])

    @property
    def freedom(self) -> int:
        """The bins less the parameters that the data alone decide."""
        return len(self.reference) - 1 - sum(p.free for p in self.model.parameters.values())


class Likelihood:
    """Of one binned flux under one noise model, with linear nuisances integrated out."""

    def __init__(self, noise: NoiseGrid, flux: Array, nuisances: Array) -> None:
        self.flux, self._noise = flux, noise
        self._whitened = noise.whiten(nuisances)[0][0]
        orthogonal, triangle = np.linalg.qr(np.vstack([self._whitened, np.eye(nuisances.shape[1])]))
        self._solver = np.linalg.solve(triangle, orthogonal[: len(flux)].T)

    def amplitudes(self, signal: Array) -> Array:
        """The best values of the nuisances."""
        return self._solver @ self._noise.whiten((self.flux - signal)[:, None])[0][0, :, 0]

    def project(self, columns: Array) -> Array:
        """Whitened residuals of each column, followed by those of the nuisances' priors."""
        whitened = self._noise.whiten(columns)[0][0]
        amplitudes = self._solver @ whitened
        return np.vstack([whitened - self._whitened @ amplitudes, amplitudes])

    def residuals(self, signal: Array) -> Array:
        return self.project((self.flux - signal)[:, None])[:, 0]


class Optimum(NamedTuple):
    """A best fit."""

    values: Values
    covariance: Array
    """In units of the priors."""
    scatter: float
    """That of the residuals over the noise model's."""


def best_fit(problem: Problem, likelihood: Likelihood, start: Values) -> Optimum:
    """By Levenberg–Marquardt."""
    from scipy.optimize import least_squares

    def residuals(z: Array) -> Array:
        return np.append(likelihood.residuals(problem.signal(problem.values(z))), z)

    def jacobian(z: Array) -> Array:
        slopes = problem.model.derivatives(problem.values(z)) / problem.reference[:, None]
        return np.vstack([-likelihood.project(slopes * priors), np.eye(len(z))])

    priors = np.array([parameter.prior for parameter in problem.model.parameters.values()])
    found = least_squares(
        residuals,
        problem.scores(start),
        jacobian,
        method="lm",
        x_scale="jac",
        ftol=0.02 / problem.freedom,
        max_nfev=30,
    )
    scatter = np.sqrt(floored(2 * found.cost, problem.freedom) / problem.freedom)
    spread = scatter * np.linalg.inv(np.linalg.qr(found.jac, mode="r"))
    return Optimum(problem.values(found.x), spread @ spread.T, float(scatter))
