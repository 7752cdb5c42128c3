"""The file layouts in which model grids and cross-sections are published."""

import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from exosift._arrays import Array
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift._tables import read_text, read_text_table
from exosift.ifs.fits_files import open_fits
from exosift.ifs.wavelengths import length_unit

_WAVELENGTH = r"wav|wl|lam|λ|freq"
_FLUX = r"fl[ux]|f_?(lam|nu)|intens|sigma|cross|trans|spec"


@dataclass
class Spectrum:
    wavelength: Array
    flux: Array
    unit: str | None
    medium: str = "vacuum"
    per_frequency: bool = False
    cross_section: bool = False


def read_spectrum(path: Path, unit: str | None) -> Spectrum:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    readers = {
        ".fits": _fits,
        ".fit": _fits,
        ".xml": _votable,
        ".vot": _votable,
        ".nc": _netcdf,
        ".ecsv": _ecsv,
    }
    try:
        spectrum = readers.get(suffix, _text)(path)
    except InputError:
        raise
    except (ValueError, TypeError, IndexError, KeyError, ElementTree.ParseError) as error:
        raise InputError(f"{path} cannot be read as a spectrum: {error}") from None
    if suffix in (".sigma", ".xsec"):
        spectrum.unit, spectrum.cross_section = "1/cm", True
    if unit is not None:
        spectrum.unit = length_unit(unit)
        if spectrum.unit is None:
            raise InputError(f"{unit!r} is not a unit of wavelength; use um, nm, Angstrom or m")
    return spectrum


def _columns(path: Path, names: list[str]) -> tuple[int, int]:
    """Which columns hold the wavelength and the flux: by name, and otherwise the first two."""
    if len(names) < 2:
        raise InputError(f"{path} needs a wavelength column and a flux column")
    plain = [name.strip().casefold() for name in names]
    wavelength = next(
        (i for i, name in enumerate(plain) if re.match(f"(air|vac\\w*)?.?({_WAVELENGTH})", name)), 0
    )
    others = [
        i for i, name in enumerate(plain) if i != wavelength and not re.search("err|unc", name)
    ]
    if not others:
        raise InputError(f"{path} has no flux column")
    return wavelength, next((i for i in others if re.match(_FLUX, plain[i])), others[0])


def _described(wavelength: Array, flux: Array, axis: str, values: str, notes: str = "") -> Spectrum:
    """A spectrum, from the words that describe its two columns and the file as a whole."""
    words = re.findall(r"1 ?/ ?cm|cm ?\^?-1|[^\W_]+", axis)
    bracketed = re.search(r"[(\[]\s*a\s*[)\]]", axis, re.IGNORECASE)
    units = [length_unit(word) for word in words if word != "a" or bracketed]
    unit = next(filter(None, units), "1/cm" if "wavenumber" in axis.casefold() else None)
    # The Spanish Virtual Observatory serves BT-Settl in air, and does not say so.
    from_svo = re.search("bt-settl", notes, re.IGNORECASE) and re.search(
        r"SVO|Wavelength in Angstrom", notes
    )
    says_air = re.search(r"(?<![a-z])(air|awav)(?![a-z])", axis, re.IGNORECASE)
    return Spectrum(
        np.asarray(wavelength, dtype=float).ravel(),
        np.asarray(flux, dtype=float).ravel(),
        unit,
        medium="air" if says_air or (from_svo and "vacuum" not in notes.casefold()) else "vacuum",
        per_frequency=re.search(r"jy|hz|f_?nu", values, re.IGNORECASE) is not None,
        cross_section=re.search(r"cross.?section|cm\^?2 ?/ ?molec", values, re.IGNORECASE)
        is not None,
    )


def _fits(path: Path) -> Spectrum:
    with open_fits(path) as hdus:
        for hdu in hdus:
            if not hdu.is_image and len(hdu.columns) >= 2:
                indices = _columns(path, hdu.columns.names)
                axis, values = (
                    f"{hdu.columns[i].name} {hdu.columns[i].unit or ''}" for i in indices
                )
                wavelength, flux = (np.array(hdu.data.field(i)) for i in indices)
                return _described(wavelength, flux, axis, values)
    raise InputError(f"{path} holds no table with a wavelength column and a flux column")


def _ecsv(path: Path) -> Spectrum:
    from astropy.table import Table

    table = Table.read(read_text(path).splitlines(), format="ascii.ecsv")
    axis, values = (table.columns[i] for i in _columns(path, table.colnames))
    wavelength, flux = (np.ma.filled(column.astype(float), np.nan) for column in (axis, values))
    return _described(wavelength, flux, f"{axis.name} {axis.unit}", f"{values.name} {values.unit}")


def _votable(path: Path) -> Spectrum:
    head, found, rest = read_text(path).partition("<TABLEDATA>")
    body, closed, tail = rest.partition("</TABLEDATA>")
    if not (found and closed):
        raise InputError(f"{path} is cut short, or is not a VOTable with TABLEDATA")
    fields = ElementTree.fromstring(head + tail).findall(".//{*}TABLE[1]/{*}FIELD")
    try:
        cells = kernels.votable_cells(body)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if len(cells) != body.count("</TR>") * len(fields):
        raise InputError(f"{path} has rows with missing cells")
    indices = _columns(path, [field.get("name", "") for field in fields])
    wavelength, flux = (cells[i :: len(fields)] for i in indices)
    axis, values = (f"{fields[i].get('name')} {fields[i].get('unit', '')}" for i in indices)
    return _described(wavelength, flux, axis, values, head)


def _netcdf(path: Path) -> Spectrum:
    from scipy.io import netcdf_file

    with netcdf_file(path, mmap=False) as file:
        axis, values = file.variables["wavelength"], file.variables["flux"]
        units = (getattr(variable, "units", b"").decode() for variable in (axis, values))
        return _described(axis.data, values.data, *units)


def _text(path: Path) -> Spectrum:
    table = read_text_table(path)
    if re.search(r"\.7(\.gz)?$", path.name) and not table.names and not table.notes:
        # PHOENIX's own layout: vacuum Ångström, and log10(flux) + 8.
        return Spectrum(table.numbers(0), 10 ** np.minimum(table.numbers(1) - 8, 300), "Angstrom")
    indices = _columns(path, table.names or [""] * table.width)
    descriptions = []
    for index, pattern in zip(indices, (r"wave", r"flux|cross"), strict=True):
        phrases = re.findall(
            rf"\w* ?(?:{pattern})(?:(?!flux)[^\n|;\t])*", table.notes, re.IGNORECASE
        )
        descriptions.append(" ".join([*table.names[index : index + 1], *phrases]))
    wavelength, flux = (table.numbers(i) for i in indices)
    return _described(wavelength, flux, descriptions[0], descriptions[1], table.notes)
