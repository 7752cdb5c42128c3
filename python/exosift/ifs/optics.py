"""The simulated telescope's image: a diffraction core, speckles and a halo."""

import numpy as np

from exosift._arrays import Array

_OBSCURATION = 0.14
_FWHM_PER_DIFFRACTION_LIMIT = 1.02
_SPECKLE_VARIANCE = (0.12, 0.05)
"""Of the phase at mid-band, in rad²: what stays through the sequence, and what changes."""


class Optics:
    """Images of a point source, as shares of its flux, at some wavelengths relative to mid-band."""

    def __init__(self, size: int, fwhm: float, scales: Array, random: np.random.Generator) -> None:
        self._size, self._scales = size, scales[:, None, None]
        self._limit = fwhm / _FWHM_PER_DIFFRACTION_LIMIT
        samples = max(24, int(1.5 * size / (self._limit * scales.min())) + 2)
        self._across = (np.arange(samples) - (samples - 1) / 2) / samples
        radius = np.hypot(self._across, self._across[:, None])
        self._pupil = np.clip((0.5 - radius) * samples + 0.5, 0, 1) * (radius > _OBSCURATION / 2)
        self._static = self._screen(random, _SPECKLE_VARIANCE[0])

    def _screen(self, random: np.random.Generator, variance: float) -> Array:
        """Phase errors whose power falls as the frequency squared, with no tilt."""
        cycles = np.fft.fftfreq(len(self._across), 1 / len(self._across))
        frequency = np.hypot(cycles, cycles[:, None])
        noise = np.fft.fft2(random.standard_normal(frequency.shape))
        phase = np.fft.ifft2(noise * (frequency > 1.5) / np.maximum(frequency, 1)).real
        weight = self._pupil / self._pupil.sum()
        for tilt in (np.ones(1), self._across, self._across[:, None]):
            phase = phase - tilt * np.sum(weight * tilt * phase) / np.sum(weight * tilt**2)
        return phase * np.sqrt(variance / np.sum(weight * phase**2))

    def wavefront(self, random: np.random.Generator) -> Array:
        """One exposure's `(wavelength, y, x)` field in the pupil."""
        phase = self._static + self._screen(random, _SPECKLE_VARIANCE[1])
        return (self._pupil * np.exp(1j * phase / self._scales)).astype(np.complex64)

    def images(self, wavefront: Array, strehl: float, x: Array, y: Array) -> Array:
        """`(wavelength, y, x)`, of a source at `(x, y)` in each. `strehl` is at mid-band."""
        limit = self._limit * self._scales
        dx, dy = ((np.arange(self._size) - at[:, None])[:, :, None] for at in (x, y))
        columns, rows = (
            np.exp(-2j * np.pi * d / limit * self._across).astype(np.complex64) for d in (dx, dy)
        )
        field = rows @ wavefront @ columns.swapaxes(1, 2)
        core = (field.real**2 + field.imag**2) / (
            np.sum(self._pupil**2) * (len(self._across) * limit) ** 2
        )
        width = 4 * self._limit
        halo = 1.5 / (np.pi * width**2) * (1 + (dy**2 + dx.swapaxes(1, 2) ** 2) / width**2) ** -2.5
        coherent = min(1, strehl * np.exp(sum(_SPECKLE_VARIANCE))) ** (1 / self._scales**2)
        return (coherent * core + (1 - coherent) * halo).astype(np.float32)
