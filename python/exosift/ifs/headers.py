"""What the headers of a cube say of its wavelengths, orientation and motion."""

import logging
import re
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift.ifs.wavelengths import length_unit, to_micrometres, to_vacuum

log = logging.getLogger(__name__)

_KM_PER_S_IN_AU_PER_DAY = 1731.456837


class Headers:
    """The cube's own header, and behind it the primary one."""

    def __init__(self, *headers: Any) -> None:
        self._headers = headers

    def text(self, key: str) -> str:
        return next((str(h[key]).strip() for h in self._headers if key in h), "")

    def number(self, *keys: str) -> float | None:
        values = (h.get(key) for key in keys for h in self._headers)
        return next((float(v) for v in values if type(v) in (int, float)), None)

    def scale(self, row: int, column: int) -> float | None:
        """An element of the matrix from pixels to world coordinates."""
        if self.number(f"CD{row}_{row}", f"CD{row}_{column}") is not None:
            return self.number(f"CD{row}_{column}") or 0.0
        step, turn = self.number(f"CDELT{row}"), self.number(f"PC{row}_{column}")
        return None if step is None else step * (row == column if turn is None else turn)

    @property
    def in_space(self) -> bool:
        return self.text("TELESCOP").upper() in ("JWST", "HST", "SPITZER", "ROMAN")


def spectral_axis(headers: Headers, axes: int) -> int | None:
    """The FITS number of the spectral axis, if the header describes one."""
    for axis in range(1, axes + 1):
        if re.match("WAV|AWAV|LAMBDA|FREQ", headers.text(f"CTYPE{axis}").upper()):
            return axis
    for axis in (3, 4, 1):
        if axis <= axes and length_unit(headers.text(f"CUNIT{axis}")):
            return axis
    start, step = headers.number("CRVAL3"), headers.scale(3, 3)
    return 3 if start and step and (start, step) != (1, 1) else None


def wavelengths(headers: Headers, axis: int, size: int, name: str) -> Array:
    """Vacuum micrometres along a spectral axis."""
    kind = headers.text(f"CTYPE{axis}").upper()
    start, step = headers.number(f"CRVAL{axis}"), headers.scale(axis, axis)
    if not start or not step or re.search("-(?!LOG)[A-Z0-9]{3}$", kind):
        raise InputError(
            f"{name}: its {kind or 'spectral'} axis is not linear or logarithmic; "
            "give the wavelengths"
        )
    reference = headers.number(f"CRPIX{axis}")
    offsets = (np.arange(1, size + 1) - (1 if reference is None else reference)) * step
    with np.errstate(over="ignore"):
        if kind.endswith("-LOG"):
            values = start * np.exp(offsets / start)
        else:
            values = 10 ** (start + offsets) if headers.number("DC-FLAG") == 1 else start + offsets
    unit = headers.text(f"CUNIT{axis}") or {"FREQ": "Hz"}.get(kind[:4], "")
    return to_vacuum(
        in_micrometres(values, unit, name), "air" if kind.startswith("AWAV") else "vacuum"
    )


def in_micrometres(values: Array, unit: str, name: str) -> Array:
    """With no unit, the one that puts the values where integral-field spectrographs work."""
    known = length_unit(unit)
    if unit and known is None:
        raise InputError(f"{name}: {unit!r} is not a unit of wavelength")
    if known is None:
        known = ("m", "um", "nm", "Angstrom")[np.searchsorted([1e-3, 100, 3000], np.median(values))]
        log.info("%s gives no wavelength unit; using %s", name, known)
    return to_micrometres(values, known)


def _mean_angle(angles: Any) -> float:
    return float(np.degrees(np.angle(np.exp(1j * np.radians(angles)).mean())))


def orientation(all_headers: list[Headers]) -> dict[str, Any]:
    """`Observation`'s keywords for the angles and the sky, from every exposure's headers."""
    found: dict[str, Any] = {}
    first = all_headers[0]
    matrices = np.array(
        [[[h.scale(i, j) for j in (1, 2)] for i in (1, 2)] for h in all_headers], dtype=float
    )
    celestial = (
        first.text("CTYPE1").startswith("RA")
        and np.isfinite(matrices).all()
        and np.linalg.det(matrices[0]) != 0
    )
    if celestial:
        determinant = np.linalg.det(matrices[0])
        found["pixel_scale"] = np.sqrt(abs(determinant)) * 3.6e6
        found["parity"] = "east-left" if determinant < 0 else "east-right"
    keys = ("ESO TEL PARANG START", "ESO TEL PARANG END", "ESO ADA POSANG")
    start, end, detector = np.array(
        [[h.number(key) for h in all_headers] for key in keys], dtype=float
    )
    follows_field = (
        first.text("ESO TEL ROT ALTAZTRACK") == "False" or first.text("INSTRUME") == "MUSE"
    )
    if np.isfinite(start).all() and not follows_field and (len(start) > 1 or not celestial):
        pairs = np.stack([start, np.where(np.isnan(end), start, end)], axis=1)
        angles = np.array([_mean_angle(pair) for pair in pairs])
        found["angles"] = np.where(np.isclose(angles, -180, rtol=0), 180, angles)
        if np.isfinite(detector).all():
            # A position angle that turns with the sky already holds the parallactic angle.
            found["north"] = _mean_angle(detector - start * (np.ptp(detector) > 0.5))
    elif celestial:
        up = np.degrees(np.arctan2(matrices[:, 0, 1], matrices[:, 1, 1]))
        found["north"] = up[0]
        found["angles"] = (up - up[0]) * (1 if found["parity"] == "east-left" else -1)
    ra, dec = first.number("TARG_RA", "RA"), first.number("TARG_DEC", "DEC")
    if ra is not None and dec is not None:
        found["coordinates"] = (ra, dec)
    return found


def barycentric_velocity(headers: Headers) -> float:
    """What to add to a measured velocity, in km/s; 0 if it is applied already or is unknown.

    The Earth's spin, at most 0.46 km/s, is left out.
    """
    ra, dec, date = (headers.number(key) for key in ("RA", "DEC", "MJD-OBS"))
    applied = headers.text("SPECSYS")[:4] in ("BARY", "HELI") or headers.number(
        "ESO DRS MUSE RVCORR"
    )
    if (
        ra is None
        or dec is None
        or date is None
        or not 15_020 < date < 88_000
        or applied
        or headers.in_space
    ):
        return 0.0
    import erfa

    velocity = erfa.epv00(2_400_000.5, date)[1]["v"] * _KM_PER_S_IN_AU_PER_DAY
    return float(velocity @ erfa.s2c(np.radians(ra), np.radians(dec)))
