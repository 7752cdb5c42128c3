"""Hot pixels and cosmic rays, found against the model of the starlight."""

import logging

import numpy as np

from exosift._arrays import Array
from exosift._blas import single_blas_thread
from exosift.ifs.exposures import Exposures, native_copy
from exosift.ifs.observation import Observation
from exosift.ifs.starlight import StarlightFitter, all_star_spectra, star_spectra

log = logging.getLogger(__name__)

_TOLERATED_SHARE = 5e-6
"""Gaussian noise alone puts a tenth as many samples past 5σ."""


class BadPixels:
    """The bad samples of each exposure. They are found once, however often it is read."""

    def __init__(self, observation: Observation, stars: Array | None = None) -> None:
        self._observation, self._stars = observation, stars
        self._fitter = StarlightFitter(observation)
        self._found: dict[int, tuple[Array, Array]] = {}

    def of(self, index: int, cube: Array) -> tuple[Array, Array]:
        """The flat indices of the bad samples in exposure `index`, and their excess."""
        if index not in self._found:
            observation = self._observation
            if self._stars is None:
                star = star_spectra(observation, [cube], slice(index, index + 1))[0]
            else:
                star = self._stars[index]
            with single_blas_thread():
                scale = self._fitter.fit(cube, star)
            if not scale:
                return np.empty(0, np.intp), np.empty(0, np.float32)
            channel, pixel, residual = self._fitter.residuals.outliers()
            places = observation.channels[channel] * cube[0].size + pixel
            self._found[index] = places, residual / scale
        return self._found[index]

    def repaired(self, index: int) -> Array:
        """A float32 copy of an exposure, in which each bad sample has the model's value."""
        cube = native_copy(self._observation.exposures[index])
        places, excess = self.of(index, cube)
        cube.ravel()[places] -= excess
        return cube


def repair(obs: Observation) -> Observation:
    """A copy of `obs` whose hot and dead samples have the value of the starlight around them.

    A sample is bad if it is 5σ from the model of its spaxel and its neighbours on the sky do not
    share the excess, so emission lines are kept. NaN stays NaN. `detect` does this by itself.
    """
    bad_pixels = BadPixels(obs, all_star_spectra(obs) if obs.exposures.in_place else None)
    return obs.replace(exposures=Exposures(obs.shape, bad_pixels.repaired), repaired=True)


def repaired_if_needed(obs: Observation) -> Observation:
    """`obs`, repaired if its middle exposure has more outliers than noise would give."""
    if obs.repaired or not obs.may_prepare:
        return obs
    middle = obs.shape[0] // 2
    cube = obs.exposures[middle]
    share = len(BadPixels(obs).of(middle, cube)[0]) / cube.size
    if share <= _TOLERATED_SHARE:
        return obs.replace(repaired=True)
    log.info("Repairing bad pixels, which are %.2g of the samples", share)
    return repair(obs)
