"""Spectral filters that ignore the continuum and discount what the noise looks like."""

import numpy as np

from exosift._arrays import Array
from exosift.ifs.rotation import distances
from exosift.ifs.stack import Stack
from exosift.ifs.starlight import orthonormalizer

_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 400
_RESEMBLANCE = 6.0
"""In sigmas of a spectrum's own scatter."""
_MOST_COMPONENTS = 20
_COMPONENT_EXCESS = 2.0
"""How far above the largest variance that white noise would show a component must stand."""


class Whitener:
    """Turns a planet's spectrum into the filter that finds it best in one stack.

    The stack's spectra, a FWHM apart, show what is not white in the noise. Principal components
    (fringes, sky lines) are projected out, and frequencies with excess power are weighted down.
    """

    def __init__(self, stack: Stack, sources: Array, *, components: bool) -> None:
        """`sources` are planets' `(n, channel)` spectra, which no component may resemble."""
        self._stack = stack
        usual = np.median(stack.variance[:, stack.covered], axis=1)
        self._root = np.sqrt(stack.channel_weight * usual[stack.band])
        self._inverse_root = np.divide(
            1, self._root, out=np.zeros_like(self._root), where=self._root > 0
        )
        star = stack.star / np.median(stack.star[stack.star > 0])
        design = (
            stack.fitter.design(star) * (self._root / np.where(star > 0, star, np.inf))[:, None]
        )
        self._continuum = design @ orthonormalizer(design)
        self._ignored = self._continuum
        spectra = self._samples()
        self._gain = np.ones(len(self._root) // 2 + 1)
        self.sees_components = False
        if len(spectra) >= _FEWEST_SAMPLES:
            if len(sources):
                lines = _without(sources * self._root, self._continuum).T
                spectra = _without(spectra, lines @ orthonormalizer(lines))
            patterns = _components(spectra)
            self.sees_components = len(patterns) > 0
            if components:
                design = np.column_stack([self._continuum, patterns.T])
                self._ignored = design @ orthonormalizer(design)
            self._gain = _gain(_without(spectra, self._ignored))
        self.components = self._ignored.shape[1] - self._continuum.shape[1]

    def _samples(self) -> Array:
        """The whitened spectra of points that share little noise."""
        stack = self._stack
        step = max(
            1,
            round(stack.observation.fwhm),
            int(np.ceil(np.sqrt(stack.covered.sum() / _MOST_SAMPLES))),
        )
        grid = (slice(step // 2, None, step),) * 2
        used = stack.covered[grid] & (
            distances(stack.shape, stack.observation.center)[grid] > 0.7 * stack.observation.fwhm
        )
        spectra = _without(stack.scores[grid][used] * self._inverse_root, self._continuum)
        noise = np.sqrt(stack.variance[:, *grid][:, used].sum(axis=0))
        return spectra / noise[:, None]

    def resembles(self, sums: Array, filter: Array) -> bool:
        """Whether one pixel's sums match a filter better than a chance pattern, however strong."""
        own, sought = _without(sums * self._inverse_root, self._continuum), filter * self._root
        cosine = own @ sought / (np.linalg.norm(own) * np.linalg.norm(sought) + 1e-300)
        return bool(cosine > min(_RESEMBLANCE / np.sqrt(len(own)), 0.5))

    def visible(self, spectra: Array) -> Array:
        """The part of `(n, channel)` spectra that the starlight's model does not take up."""
        return _without(spectra * self._root, self._continuum) * self._inverse_root

    def filters(self, spectra: Array, rolls: Array | None = None) -> Array:
        """`(n, channel)` filters. With `rolls`, those of one spectrum moved by so many channels."""
        whitened = _without(spectra * self._root, self._continuum)
        if rolls is not None:
            count = whitened.shape[1]
            whitened = whitened[0, (np.arange(count) - rolls[:, None]) % count]
        whitened = _without(whitened, self._ignored)
        if np.any(self._gain < 1):
            whitened = _without(
                np.fft.irfft(np.fft.rfft(whitened) * self._gain, whitened.shape[1]), self._ignored
            )
        filters = whitened * self._inverse_root
        return filters / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-300)

    def unit_vectors(self, filters: Array) -> Array:
        """Vectors whose products are the correlations between these filters' outputs."""
        return filters * self._root


def _without(spectra: Array, basis: Array) -> Array:
    return spectra - (spectra @ basis) @ basis.T


def _components(spectra: Array) -> Array:
    """The `(n, channel)` patterns that stand clear of white noise in these spectra."""
    power, vectors = np.linalg.eigh(spectra @ spectra.T)
    usual = np.median(power[-min(spectra.shape) :])
    # Neighbouring samples share some noise, which widens the Marchenko-Pastur range twofold.
    edge = 2 * usual * (1 + np.sqrt(len(spectra) / spectra.shape[1])) ** 2
    return vectors[:, power > _COMPONENT_EXCESS * edge][:, -_MOST_COMPONENTS:].T @ spectra


def _gain(spectra: Array) -> Array:
    """The inverse of each frequency's clear excess of power. Medians keep planets out of it."""
    power = np.abs(np.fft.rfft(spectra / (np.std(spectra, axis=1, keepdims=True) + 1e-300))) ** 2
    typical = np.median(power, axis=0)
    # Resampled spectra lack power at the highest frequencies, so the floor is from the lower half.
    excess = typical / (np.median(typical[: len(typical) // 2]) + 1e-300)
    return 1 / np.where(excess > 1 + 7 / np.sqrt(len(spectra)), excess, 1)
