"""The Earth's carbon dioxide bands, from their spectroscopic constants, and wavelength offsets."""

from functools import cache

import numpy as np

from exosift._arrays import SPEED_OF_LIGHT, Array
from exosift.ifs.observation import Observation
from exosift.ifs.template import Template

_GROUND_STATE_B = 0.390219
# The origin and upper rotational constant in cm⁻¹, and the peak optical depth at the zenith.
_CARBON_DIOXIDE = (
    (4853.623, 0.388197, 28.0),
    (4977.835, 0.386534, 120.0),
    (5099.660, 0.387499, 36.0),
    (6227.917, 0.386711, 3.6),
    (6347.851, 0.386455, 3.6),
)
_KT = 175.0
"""250 K, in cm⁻¹."""
_LINE_WIDTH = 0.035
_BANDS = ((1.561, 1.59), (1.591, 1.62), (2.042, 2.079))
"""Those that are free of water lines."""
_LARGEST_OFFSET = 6
"""In channels."""


@cache
def carbon_dioxide_depth() -> tuple[Array, Array]:
    """Rising vacuum wavelengths in µm, and the optical depth of the bands at 1.6 and 2.0 µm."""
    wavenumber = np.arange(6450, 4750, -0.02)
    depth = np.zeros_like(wavenumber)
    lower = np.r_[np.arange(2, 70, 2), np.arange(0, 70, 2)]
    upper = lower + np.repeat([-1, 1], [34, 35])
    energy = _GROUND_STATE_B * lower * (lower + 1)
    strength = np.maximum(lower, upper) * np.exp(-energy / _KT)
    for origin, upper_b, peak in _CARBON_DIOXIDE:
        near = np.abs(wavenumber - origin) < 80
        offsets = wavenumber[near, None] - (origin + upper_b * upper * (upper + 1) - energy)
        depth[near] += (
            peak / strength.max() * np.sum(strength / (1 + (offsets / _LINE_WIDTH) ** 2), axis=1)
        )
    return 1e4 / wavenumber, depth


def _built_in() -> Template:
    wavelength, depth = carbon_dioxide_depth()
    return Template(wavelength, np.exp(-depth), name="carbon dioxide bands")


def best_shift(spectra: Array, shifted: Array, shifts: Array) -> tuple[Array, Array]:
    """For each of `spectra`, the shift of its best row of `shifted`, and their correlation."""
    norms = np.outer(np.linalg.norm(spectra, axis=1), np.linalg.norm(shifted, axis=1))
    match = spectra @ shifted.T / (norms + 1e-300)
    return shifts[match.argmax(axis=1)], match.max(axis=1)


def wavelength_offset(
    observation: Observation, star: Array, telluric: Template | None
) -> float | None:
    """Channels to add to the wavelengths so that the telluric lines in `star` fall in place.

    Without a `telluric` transmission, only the carbon dioxide bands are used. None means that the
    lines are not seen.
    """
    wavelength, power = (
        observation.used_wavelength,
        observation.resolving_power[observation.channels],
    )
    bands = _BANDS if telluric is None else ((0, np.inf),)
    telluric = telluric or _built_in()
    shifts = np.linspace(-_LARGEST_OFFSET, _LARGEST_OFFSET, 100 * _LARGEST_OFFSET + 1)
    parts = []
    for low, high in bands:
        used = (star > 0) & (wavelength > low) & (wavelength < high)
        if used.sum() >= 30:
            steps = np.gradient(wavelength)[used]
            step = np.median(steps / wavelength[used])
            # The offset is even in channels, so each channel has a velocity of its own.
            grid = np.linspace(-2, 2, 161) * _LARGEST_OFFSET * step
            by_velocity = telluric.sample(wavelength[used], power[used], -grid * SPEED_OF_LIGHT)
            wanted = np.outer(steps / wavelength[used], shifts)
            models = np.transpose(
                [np.interp(at, grid, own) for at, own in zip(wanted, by_velocity.T, strict=True)]
            )
            spectra = np.vstack([star[used] / np.median(star[used]), models])
            parts.append(_sharp_features(spectra, 0.75 / (step * np.median(power))))
    if not parts:
        return None
    features = np.hstack(parts)
    shift, match = best_shift(features[:1], features[1:], shifts)
    return float(shift[0]) if match[0] > 0.55 and abs(shift[0]) < _LARGEST_OFFSET else None


def _sharp_features(spectra: Array, width: float) -> Array:
    """Each spectrum's structure within `width` channels, with unit norm.

    A band's broad shape changes with the weather, and would pull the offset.
    """
    from scipy.ndimage import gaussian_filter1d

    logarithms = np.log(np.maximum(spectra, 0.02))
    sharp = (logarithms - gaussian_filter1d(logarithms, max(width, 1)))[:, 5:-5]
    return sharp / (np.linalg.norm(sharp, axis=1, keepdims=True) + 1e-300)
