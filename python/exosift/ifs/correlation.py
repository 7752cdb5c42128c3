"""The paper's cross-correlation: divide by the star, high-pass, and multiply by the template."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exosift._arrays import SPEED_OF_LIGHT, Array, floats
from exosift._blas import single_blas_thread
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift.ifs.observation import Observation
from exosift.ifs.template import Template

WINDOW = 101
RANK_TOLERANCE = 3e-5
"""The error that dropping basis spectra may cause at any velocity, as a share of the noise."""
_MOST_VELOCITIES = 5001
_LARGEST_RESULT = 1 << 32


def velocity_grid(observation: Observation, velocities: Any, limit: float = 100.0) -> Array:
    """The given velocities, or ±`limit` km/s in steps of 10, and finer if the resolution is."""
    if velocities is None:
        return np.linspace(
            -limit, limit, 2 * int(np.ceil(limit / min(10, observation.resolution / 3))) + 1
        )
    grid = floats(velocities, "velocities", ndim=(0, 1), unit="km/s", finite=True).ravel()
    if not 0 < len(grid) <= _MOST_VELOCITIES or np.abs(grid).max() > 0.1 * SPEED_OF_LIGHT:
        raise InputError(f"give 1 to {_MOST_VELOCITIES} velocities, each within ±30,000 km/s")
    return grid


def _segment_ends(channels: Array) -> Array:
    """Where each unbroken stretch of the channels ends."""
    return np.append(np.flatnonzero(channels[1:] - channels[:-1] != 1) + 1, len(channels))


class HighPass:
    """A spectrum less its Savitzky-Golay fit of order 1, over the channels in use.

    Each stretch between masks is filtered alone. Near its ends the window stays inside it, so the
    filter does not ring there.
    """

    def __init__(self, channels: Array) -> None:
        self.channels = channels
        ends = _segment_ends(channels)
        lengths = np.diff(ends, prepend=0)
        low, high = np.repeat(ends - lengths, lengths), np.repeat(ends, lengths)
        start = np.maximum(np.minimum(np.arange(len(channels)) - WINDOW // 2, high - WINDOW), low)
        self._windows = np.column_stack([start, np.minimum(start + WINDOW, high)]).astype(np.uintp)

    def of_cubes(self, cubes: Sequence[Array], stars: Array, part: slice) -> Array:
        """Part of the filtered `cubes / stars`, as `(time, channel, y, x)`."""
        return self._filtered(cubes, self.channels, stars, part)

    def of_spectra(self, spectra: Array) -> Array:
        """Filtered `(n, channel)` spectra, with 0 where a sample is missing."""
        every = np.arange(len(self.channels), dtype=np.uintp)
        ones = np.ones((1, len(every)), np.float32)
        filtered = self._filtered([spectra.T[:, None]], every, ones, slice(0, None))[0, :, 0]
        filtered[np.isnan(filtered)] = 0
        return np.ascontiguousarray(filtered.T, np.float64)

    def _filtered(
        self, cubes: Sequence[Array], channels: Array, stars: Array, part: slice
    ) -> Array:
        windows = self._windows[part]
        out = np.empty((len(cubes), len(windows), *cubes[0].shape[1:]), np.float32)
        planes = out.reshape(*out.shape[:2], -1)
        kernels.high_pass(cubes, channels, stars, part.start, windows, planes)
        return out

    def transposed(self, spectra: Array) -> Array:
        """The weights whose product with raw data equals that of `spectra` with filtered data."""
        weights = kernels.high_pass_transposed(self._windows, floats(spectra, "spectra"))
        return weights.reshape(spectra.shape)


def filtered_template(
    observation: Observation,
    template: Template,
    velocities: Array,
    high_pass: HighPass | None = None,
) -> Array:
    """The `(velocity, channel)` high-passed template, scaled to unit sum before the filter."""
    spectra = observation.spectra(template, np.append(0, velocities))
    high_pass = high_pass or HighPass(observation.channels)
    spectra *= 1 / (np.abs(spectra[0]).sum() or 1)
    filtered = high_pass.of_spectra(spectra[1:])
    if not max(filtered.max(), -filtered.min()) * filtered.shape[1] > 1e-6:
        raise InputError(f"{template.name} has no lines in the unmasked channels")
    return filtered


def folded_weights(observation: Observation, template: Template, velocities: Array) -> Array:
    """`(velocity, channel)` weights that filter and correlate a spectrum in one product."""
    high_pass = HighPass(observation.channels)
    return high_pass.transposed(filtered_template(observation, template, velocities, high_pass))


def _factors(weights: Array) -> tuple[Array, Array]:
    """The fewest basis spectra that give every row of `weights`, and how to mix them."""
    with single_blas_thread():
        power, mix = np.linalg.eigh(weights @ weights.T)
        lost = np.cumsum(np.maximum(power, 0) * mix**2, axis=1)
        dropped = np.sum(np.all(lost <= RANK_TOLERANCE**2 * lost[:, -1:], axis=0))
        mix = mix[:, min(dropped, len(power) - 1) :]
        basis = weights.T @ mix
    return np.ascontiguousarray(basis, np.float32), np.ascontiguousarray(mix.T, np.float32)


def cross_correlate(obs: Observation, template: Template, velocities: Any = None) -> Array:
    """The `(time, velocity, y, x)` correlation of every spaxel with the template, as float32.

    Each spaxel is divided by its exposure's reference spectrum (the star within 1 FWHM, scaled to
    unit sum), high-passed by a Savitzky-Golay filter of 101 channels, and multiplied by the
    high-passed template. `velocities` are barycentric km/s, by default −100 to 100 in steps of 10.
    Missing samples are bridged linearly, and a spaxel with none is NaN.
    """
    grid, channels = velocity_grid(obs, velocities), obs.channels
    times, _, height, width = obs.shape
    if times * len(grid) * height * width > _LARGEST_RESULT:
        raise InputError("the correlation would take over 16 GB; use fewer velocities or exposures")
    out = np.empty((times, len(grid), height * width), np.float32)
    ends, aperture = _segment_ends(channels).tolist(), obs.star_aperture()
    epochs = obs.epochs()
    for epoch in epochs:
        factors = _factors(folded_weights(obs.take(epoch) if epochs[1:] else obs, template, grid))
        # Exposures go together unless another lies between them, or each has its own given star.
        apart = 1 if obs.star_spectrum is None else 0
        for run in np.split(epoch, np.flatnonzero(epoch[1:] - epoch[:-1] > apart) + 1):
            star = None if obs.star_spectrum is None else obs.star_spectrum[run[0], channels]
            for part, cubes in obs.exposures.take(run).batches("Correlating"):
                kernels.correlate(
                    cubes, channels, ends, factors, aperture, star, out[run[0] :][part]
                )
    return out.reshape(times, len(grid), height, width)
