"""Spectral filters that ignore the continuum and discount what the noise looks like."""

import numpy as np

from exosift._arrays import Array
from exosift.ifs.rotation import distances
from exosift.ifs.stack import Stack
from exosift.ifs.starlight import orthonormalizer

_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 400
_PLANET = 6.0
"""In sigmas of a sample's own scatter."""
_MOST_COMPONENTS = 20
_COMPONENT_EXCESS = 2.0
"""How far above the largest variance that white noise would show a component must stand."""


class Whitener:
    """Turns a planet's spectrum into the filter that finds it best in one stack.

    The stack's spectra, a FWHM apart, show what is not white in the noise. Principal components
    (fringes, sky lines) are projected out, and frequencies with excess power are weighted down.
    """

    def __init__(self, stack: Stack, sought: Array) -> None:
        """`sought` holds the `(n, channel)` spectra of the planets that are searched for."""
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
        places, spectra = self._samples()
        self._gain = np.ones(len(self._root) // 2 + 1)
        if len(spectra) >= _FEWEST_SAMPLES:
            components = _components(spectra)
            if len(components):
                # A few bright planets with like spectra would pass for a pattern in the noise.
                components = _components(spectra[self._away_from_planets(places, spectra, sought)])
            if len(components):
                design = np.column_stack([self._continuum, components.T])
                self._ignored = design @ orthonormalizer(design)
            self._gain = _gain(_without(spectra, self._ignored))
        self.components = self._ignored.shape[1] - self._continuum.shape[1]

    def _samples(self) -> tuple[Array, Array]:
        """The `(x, y)` and the whitened spectrum of points that share little noise."""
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
        places = np.argwhere(used)[:, ::-1] * step + step // 2
        spectra = _without(stack.scores[grid][used] * self._inverse_root, self._continuum)
        noise = np.sqrt(stack.variance[:, *grid][:, used].sum(axis=0))
        return places, spectra / noise[:, None]

    def _away_from_planets(self, places: Array, spectra: Array, sought: Array) -> Array:
        """Which samples are far from any that match a sought spectrum. Systematics take both signs."""
        lines = _without(sought * self._root, self._continuum)
        lines /= np.linalg.norm(lines, axis=1, keepdims=True) + 1e-300
        matches = spectra @ lines.T / (np.std(spectra, axis=1, keepdims=True) + 1e-300)
        best, fwhm = matches.max(axis=1), self._stack.observation.fwhm
        separations = np.hypot(*(places[:, None] - places).T)
        highest = best == np.where(separations < 1.6 * fwhm, best, -np.inf).max(axis=1)
        planets = highest & (best > max(_PLANET, -1.5 * matches.min()))
        return ~np.any(separations[:, planets] < 2.1 * fwhm, axis=1)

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
    if len(spectra) < _FEWEST_SAMPLES:
        return spectra[:0]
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
