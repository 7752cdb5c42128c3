"""The lists and images that come beside a cube: angles, wavelengths, the star and the PSF."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._files import PathLike
from exosift._tables import read_text_table
from exosift.ifs.fits_files import SUFFIXES, open_fits
from exosift.ifs.headers import in_micrometres
from exosift.ifs.wavelengths import length_unit


def vector(hdu: Any, path: PathLike) -> tuple[Array, str]:
    """The one axis or one column of an HDU, and its unit."""
    if not hdu.is_image and len(hdu.columns) == 1:
        return np.array(hdu.data.field(0), dtype=float).ravel(), hdu.columns[0].unit or ""
    if hdu.is_image and hdu.data.size == max(hdu.data.shape):
        return hdu.data.astype(float).ravel(), str(hdu.header.get("BUNIT", ""))
    raise InputError(f"{path} must hold one list of numbers")


def _read_list(path: PathLike, *headings: str) -> tuple[Array, str]:
    if str(path).lower().endswith(SUFFIXES):
        with open_fits(Path(path)) as hdus:
            return vector(next((hdu for hdu in hdus if hdu.size), hdus[0]), path)
    table = read_text_table(path)
    column = 0 if table.width == 1 else table.find(*headings)
    if column is None and len(table) == 1:
        return np.concatenate([table.numbers(i) for i in range(table.width)]), ""
    if column is None:
        raise InputError(f"{path} has {table.width} columns; give one, or name one {headings[0]!r}")
    values = table.numbers(column)
    if not np.isfinite(values).all():
        raise InputError(
            f"{path}, line {table.line_numbers[np.argmin(np.isfinite(values))]}: "
            "the number is missing"
        )
    unit = (
        re.search(r"[(\[_]\s*([^()\[\]_]+?)\s*[)\]]?$", table.names[column])
        if table.names
        else None
    )
    return values, unit[1] if unit else ""


def degrees(values: Array, unit: str) -> Array:
    return np.degrees(values) if unit.lower().startswith("rad") else values


def read_angles(path: PathLike) -> Array:
    """The angles in a FITS image or a text file, in degrees unless it says radians."""
    return degrees(
        *_read_list(path, "angle", "angles", "parang", "parallactic angle", "pa", "angle_deg")
    )


def read_wavelengths(path: PathLike) -> Array:
    values, unit = _read_list(path, "wavelength", "wave", "lambda")
    return in_micrometres(values, unit if length_unit(unit) else "", str(path))


def read_star(path: PathLike) -> Array:
    return _read_list(path, "flux")[0]


def read_image(path: PathLike) -> Array:
    with open_fits(Path(path)) as hdus:
        for hdu in hdus:
            if hdu.is_image and hdu.size:
                return hdu.data
    raise InputError(f"{path} holds no image")
