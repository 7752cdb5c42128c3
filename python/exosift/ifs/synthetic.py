"""Made-up spectra with the bands and line depths of real ones, so that no files are needed."""

from functools import cache

import numpy as np

from exosift._arrays import SECOND_RADIATION_CONSTANT, Array
from exosift.ifs.tellurics import carbon_dioxide_depth
from exosift.ifs.template import Template

_WAVELENGTH = np.exp(np.arange(np.log(0.4), np.log(5.6), 2.5e-5))
_WATER_BANDS = (0.72, 0.94, 1.14, 1.38, 1.88, 2.68)


def _blackbody(temperature: float) -> Array:
    return _WAVELENGTH**-5 / np.expm1(SECOND_RADIATION_CONSTANT / (_WAVELENGTH * temperature))


def _bands(width: float) -> Array:
    return sum(
        (np.exp(-0.5 * (np.log(_WAVELENGTH / center) / width) ** 2) for center in _WATER_BANDS),
        _WAVELENGTH * 0,
    )


def _forest(seed: int, density: float, spread: float) -> Array:
    """Random lines with a mean optical depth near 1."""
    random = np.random.default_rng(seed)
    lines = (random.random(len(_WAVELENGTH)) < density) * random.lognormal(
        0, spread, len(_WAVELENGTH)
    )
    return np.convolve(lines / lines.mean(), [0.1, 0.25, 0.3, 0.25, 0.1], mode="same")


def _atmosphere(temperature: float, own_seed: int, name: str) -> Template:
    water = (0.8 * _forest(1, 0.2, 0.8) + 0.35 * _forest(own_seed, 0.2, 0.8)) * (
        0.05 + 0.5 * _bands(0.06)
    )
    past_heads = (_WAVELENGTH - head for head in (2.2935, 2.3227, 2.3535, 2.3829))
    monoxide = sum(0.2 * (past > 0) * np.exp(-np.abs(past) / 0.015) for past in past_heads)
    return Template(_WAVELENGTH, _blackbody(temperature) * np.exp(-water - monoxide), name=name)


@cache
def planet() -> Template:
    return _atmosphere(1500, 2, "synthetic planet")


@cache
def template() -> Template:
    """It shares most of the planet's lines, but not all, as a real model would."""
    return _atmosphere(1900, 3, "synthetic template")


@cache
def star() -> Template:
    """An A0 star, with hydrogen's Balmer, Paschen and Brackett lines."""
    depth = np.zeros_like(_WAVELENGTH)
    for lower in (2, 3, 4):
        for upper in range(lower + 1, lower + 14):
            center = 0.09117633 / (lower**-2 - upper**-2)
            depth += (
                0.2 / (1 + (upper / 16) ** 4) / (1 + ((_WAVELENGTH / center - 1) / 1.2e-3) ** 2)
            )
    return Template(_WAVELENGTH, _blackbody(9600) * np.exp(-depth), name="synthetic A0 star")


@cache
def telluric() -> Template:
    """The transmission at the zenith."""
    water = _forest(4, 0.08, 1.3) * (0.005 + 0.15 * _bands(0.05) + 6 * _bands(0.02))
    wavelength, depth = carbon_dioxide_depth()
    dioxide = np.convolve(np.exp(-depth), np.ones(7) / 7, mode="valid")
    dioxide = np.interp(_WAVELENGTH, wavelength[3:-3], dioxide, left=1, right=1)
    return Template(_WAVELENGTH, np.exp(-water) * dioxide, name="synthetic tellurics")
