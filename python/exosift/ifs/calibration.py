"""The true scatter of a matched filter's scores, measured where no planet can be."""

import numpy as np

from exosift._arrays import Array, robust_std
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import distances
from exosift.ifs.trials import Field

_FEWEST_DECOYS = 32
_DECOYS = 160
"""In all, shared among the templates."""


def decoy_rolls(observation: Observation, templates: int) -> Array:
    """Shifts in channels that take a template well past any planet's velocity, and each other."""
    wavelength, channels = observation.used_wavelength, observation.channels
    element = max(
        1.0,
        float(
            np.median(wavelength / observation.resolving_power[channels] / np.gradient(wavelength))
        ),
    )
    count = max(_FEWEST_DECOYS, _DECOYS // templates) // 2
    nearest = min(8 * element, len(channels) / 4)
    rolls = np.unique(
        np.linspace(
            nearest, min(nearest + 2 * element * count, len(channels) / 2 - 1), count
        ).astype(int)
    )
    return np.r_[rolls, -rolls]


def _smooth(image: Array, sigma: float) -> Array:
    rows, columns = (
        np.exp(-0.5 * ((np.arange(n) - np.arange(n)[:, None]) / sigma) ** 2) for n in image.shape
    )
    return rows @ image @ columns


class NoiseScale:
    """Collects maps of decoy filters, which hold the noise of the real ones and no signal."""

    def __init__(self, observation: Observation, quiet: Array) -> None:
        self._observation, self._quiet = observation, quiet
        self._squares: list[Array] = []
        self._steps, self._pairs = np.zeros(2), np.zeros(2)

    def add(self, decoys: Array) -> None:
        """Take one template's `(y, x, decoy)` scores, in formal sigmas."""
        squares = np.einsum("ijk,ijk->ij", decoys, decoys)
        self._squares.append(squares / decoys.shape[2])
        for axis, (maps, power, quiet) in enumerate(
            [(decoys, squares, self._quiet), (decoys.swapaxes(0, 1), squares.T, self._quiet.T)]
        ):
            both = quiet[1:] & quiet[:-1]
            products = np.einsum("ijk,ijk->ij", maps[1:], maps[:-1])[both]
            self._steps[axis] += np.sum(products / np.sqrt(power[1:] * power[:-1] + 1e-30)[both])
            self._pairs[axis] += both.sum()

    def scales(self) -> Array:
        """`(template, y, x)`: a level for each template, times a radial and a local pattern."""
        quiet, fwhm = self._quiet, self._observation.fwhm
        squares = np.array(self._squares, dtype=float)
        levels = squares[:, quiet].mean(axis=1)[:, None, None] + 1e-30
        pattern = np.where(quiet, np.mean(squares / levels, axis=0), 0)
        radius = distances(quiet.shape, self._observation.center)
        rings = (radius - radius.min()).astype(int)
        middles = np.arange(rings.max() + 1) + radius.min() + 0.5
        blend = np.exp(-0.5 * ((middles - middles[:, None]) / (0.4 * fwhm)) ** 2)
        sums, counts = (
            blend @ np.bincount(rings.ravel(), values.ravel()) + 1e-6
            for values in (pattern, 1.0 * quiet)
        )
        radial = np.interp(radius, middles, sums / counts)
        local = (_smooth(pattern / radial, 1.5 * fwhm) + 1e-6) / (
            _smooth(1.0 * quiet, 1.5 * fwhm) + 1e-6
        )
        return np.sqrt(levels * radial * local)

    @property
    def roughness(self) -> float:
        """The variance of the noise's slope, for each pixel squared."""
        correlations = np.clip(self._steps / np.maximum(self._pairs, 1), 0.05, 0.9999)
        return float(np.sqrt(np.prod(-2 * np.log(correlations))))

    def field(self, searched: Array) -> Field:
        padded = np.pad(searched, 1)
        # Counting pixel sides overstates a smooth outline by 4/π.
        outline = (
            (np.sum(padded[1:] != padded[:-1]) + np.sum(padded[:, 1:] != padded[:, :-1]))
            * np.pi
            / 4
        )
        return Field(
            searched.sum() * self.roughness,
            outline / 2 * np.sqrt(self.roughness),
            int(searched.sum()),
        )

    def excess(self, scores: Array) -> Array:
        """For `(y, x, velocity)` calibrated scores, any clear surplus of scatter at each velocity.

        Decoys miss systematics that resemble the template itself, such as telluric water lines.
        """
        stride = max(1, int(self._observation.fwhm / 2))
        samples = scores[::stride, ::stride][self._quiet[::stride, ::stride]]
        if len(samples) < 20:
            return np.ones(scores.shape[2])
        independent = self._quiet.sum() * self.roughness / np.pi
        scatter = np.hypot(robust_std(samples, axis=0), np.median(samples, axis=0))
        return np.where(scatter > 1 + 3.5 / np.sqrt(independent), scatter, 1)
