"""Wavelength units, air and vacuum, and moving between grids."""

import re

import numpy as np

from exosift._arrays import Array, floats, single_or_double
from exosift._core import ifs as kernels
from exosift._errors import InputError

MICROMETRES_IN = {"um": 1.0, "nm": 1e-3, "Angstrom": 1e-4, "m": 1e6, "cm": 1e4, "mm": 1e3}
_SPELLINGS = {
    "um": r"[uµμ]m|mum|microns?|micromet(er|re)s?",
    "nm": r"nm|nanomet(er|re)s?",
    "Angstrom": r"[aå]|aa|ang|[aå]ngstr(o|ö|oe)ms?",
    "m": r"m|met(er|re)s?",
    "cm": "cm",
    "mm": "mm",
    "1/cm": r"1 ?/ ?cm|cm ?(\^|\*\*)?\(?-1\)?",
    "Hz": "hz",
}


def length_unit(text: str) -> str | None:
    """The spectral unit that `text` spells, in any of the ways that files do, or None."""
    text = text.strip().casefold()
    return next((unit for unit, form in _SPELLINGS.items() if re.fullmatch(form, text)), None)


def to_micrometres(values: Array, unit: str) -> Array:
    if unit in MICROMETRES_IN:
        return values * MICROMETRES_IN[unit]
    with np.errstate(divide="ignore"):
        return {"1/cm": 1e4, "Hz": 2.99792458e14}[unit] / values


def to_vacuum(wavelength: Array, medium: str) -> Array:
    """Vacuum micrometres, by Ciddor's (1996) index of air. Below 0.2 µm nothing changes."""
    if medium not in ("air", "vacuum"):
        raise InputError(f"medium must be 'air' or 'vacuum', not {medium!r}")
    if medium == "vacuum":
        return wavelength
    vacuum = wavelength
    for _ in range(2):
        square = np.maximum(vacuum, 0.2) ** -2.0
        index = 1 + 0.05792105 / (238.0185 - square) + 0.00167917 / (57.362 - square)
        vacuum = wavelength * np.where(wavelength > 0.2, index, 1)
    return vacuum


def resample(values: Array, places: Array) -> Array:
    """`values` at fractional indices along the first axis. Past an end it holds the last value."""
    values = single_or_double(values, "values")
    out = np.empty(places.shape + values.shape[1:], values.dtype)
    kernels.resample(values, floats(places, "places").ravel(), out)
    return out
