"""A star's hydrogen lines, told from the telluric lines around them by their known places."""

import itertools

import numpy as np

from exosift._arrays import Array

_SERIES_LIMIT = 0.09117633
"""Of the Lyman series, in µm."""
_SERIES = (2, 3, 4)
_HALF_WIDTHS = (3e-4, 6e-4, 1.1e-3, 1.7e-3, 2.5e-3)
"""As shares of the wavelength: from giants and F stars to dwarfs of type A0."""
_LAST_LEVELS = (13.0, 14.5, 16.0, 19.0)
"""The upper level at which lines have faded to half their depth."""
_SMOOTHNESS = 0.015
"""How far the clear sky strays from a smooth curve, in ln(flux)."""
_NO_CLEAR_SKY = ((0.93, 0.96), (1.11, 1.16), (1.33, 1.5), (1.78, 2.09), (2.35, 2.9))
_LEAST_DEPTH = 0.04
_LEAST_GAIN = 0.15
"""The share of the misfit around the lines that they must explain."""


def depth(wavelength: Array, lower: int, half_width: float, last_level: float) -> Array:
    """One series of Lorentzian lines, whose first ones have an optical depth of 1."""
    upper = np.arange(lower + 1, 25)
    offsets = wavelength[:, None] * (lower**-2 - upper**-2.0) / _SERIES_LIMIT - 1
    return (1 / (1 + (offsets / half_width) ** 2)) @ (1 / (1 + (upper / last_level) ** 9))


def _envelope(design: Array, values: Array, weights: Array, rounds: int) -> tuple[Array, Array]:
    """Coefficients and misfits of a fit that passes over the dips which tellurics cut."""
    ridge = 1e-9 * np.eye(design.shape[1])
    for _ in range(rounds):
        weighted = design.T * weights
        terms = np.linalg.solve(weighted @ design + ridge, weighted @ values)
        misfit = (values - design @ terms) / _SMOOTHNESS
        weights = 1 / (1 + np.minimum(misfit, 0) ** 2)
    return terms, misfit


def _cost(misfit: Array) -> Array:
    return np.where(misfit < 0, np.log1p(misfit**2), misfit**2)


def fitted_lines(wavelength: Array, star: Array, continuum: Array) -> Array:
    """The share of the light that a star's hydrogen lines leave; 1 if it shows none.

    `star` is its observed flux, and `continuum` a `(channel, term)` basis of smooth curves.
    """
    seen, total = star > 0, np.zeros(len(star))
    for low, high in _NO_CLEAR_SKY:
        seen &= (wavelength < low) | (wavelength > high)
    values, smooth = np.log(star[seen] / star.max()), continuum[seen]
    bare = _envelope(smooth, values, np.ones(len(values)), 12)[1]
    start = 1 / (1 + np.minimum(bare / 10, 0) ** 2)
    for lower in _SERIES:
        near = depth(wavelength[seen], lower, _HALF_WIDTHS[-1], _LAST_LEVELS[0]) > 0.3
        if near.sum() < 8:
            continue
        fits = []
        for shape in itertools.product(_HALF_WIDTHS, _LAST_LEVELS):
            lines = depth(wavelength, lower, *shape)
            terms, misfit = _envelope(np.column_stack([smooth, -lines[seen]]), values, start, 10)
            fits.append((_cost(misfit).sum(), terms[-1], lines))
        cost, strength, lines = min(fits, key=lambda fit: fit[0])
        gain = (_cost(bare).sum() - cost) / (_cost(bare[near]).sum() + 1e-300)
        if _LEAST_DEPTH < strength < 2 and gain > _LEAST_GAIN:
            total += strength * lines
    return np.exp(-total)
