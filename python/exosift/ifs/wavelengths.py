"""Wavelength units, and air and vacuum."""

import re

import numpy as np

from exosift._arrays import Array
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


def cubic_taps(places: Array, size: int) -> tuple[Array, Array]:
    """The first of four samples around each fractional index, and their Lagrange weights."""
    places = np.clip(places, 0, size - 1)
    first = np.clip(places.astype(np.intp) - 1, 0, size - 4)
    a = places - first
    b, c, d = a - 1, a - 2, a - 3
    return first, np.stack([b * c * d / -6, a * c * d / 2, a * b * d / -2, a * b * c / 6])


def resample(values: Array, places: Array) -> Array:
    """`values` at fractional indices along the first axis. Past an end it holds the last value."""
    first, weights = cubic_taps(places, len(values))
    weights = weights.astype(values.dtype.newbyteorder("="))
    weights = weights.reshape(weights.shape + (1,) * (values.ndim - 1))
    return sum(
        (weights[tap] * values[first + tap] for tap in range(1, 4)), weights[0] * values[first]
    )
