"""Light-curve tables: reading them from files, and finding their columns by name."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from exosift._errors import InputError
from exosift._files import PathLike, Paths, list_files
from exosift._fits import refuse_absurd_counts
from exosift._tables import heading_key, read_text, read_text_table

REQUIRED = ("time", "flux", "x", "y")
FITS_SUFFIXES = (".fits", ".fit", ".fits.gz")
TABLE_SUFFIXES = (".ecsv", ".csv", ".tsv", ".txt", ".dat", ".ecsv.gz", ".csv.gz", *FITS_SUFFIXES)

_SPELLINGS = {
    "time": ("time", "bjd_tdb", "bmjd_tdb", "bjd", "bmjd", "jd", "mjd"),
    "flux": ("flux",),
    "x": ("x", "xcen", "x_centroid", "centroid_x", "centroid_col"),
    "y": ("y", "ycen", "y_centroid", "centroid_y", "centroid_row"),
    "flux_error": ("flux_error", "flux_err"),
    "noise_pixels": ("noise_pixels", "noisepixels", "noise_pix", "npix"),
    "aor": ("aor", "aorkey"),
} | {
    name: (name,) for name in ("flags", "frames", "pixels", "stamp_x", "stamp_y", "flux_by_radius")
}


def match_columns(headings: Iterable[Any], source: object) -> dict[str, Any]:
    """The heading under which each known column is found. All of `REQUIRED` must be."""
    headings = list(headings)
    keys = [heading_key(str(heading)) for heading in headings]
    found = {}
    for name, spellings in _SPELLINGS.items():
        if key := next((spelling for spelling in spellings if spelling in keys), None):
            if keys.count(key) > 1:
                raise InputError(f"{source} has more than one column named {key}")
            found[name] = headings[keys.index(key)]
    if missing := [name for name in REQUIRED if name not in found]:
        present = ", ".join(map(str, headings)) or "no headings"
        raise InputError(f"{source} has no column named {' or '.join(missing)}; it has {present}")
    return found


def columns_of(table: Any) -> dict[str, Any]:
    """The known columns of an astropy table, a data frame, a mapping or a structured array."""
    headings = getattr(table, "colnames", None) or getattr(
        getattr(table, "dtype", 0), "names", None
    )
    if headings is None and not hasattr(table, "keys"):
        raise InputError(f"table must have named columns, but it is a {type(table).__name__}")
    matched = match_columns(headings or table.keys(), "the table")
    return {name: table[heading] for name, heading in matched.items()}


def are_tables(paths: list[Path]) -> bool:
    """Whether files and folders hold light curves, and not frames."""
    if not any(map(_holds_frames, list_files(paths, TABLE_SUFFIXES))):
        return True
    if named := [path for path in paths if path.is_file() and not _is_fits(path)]:
        raise InputError(f"the inputs mix frames with the table {named[0]}; give one or the other")
    return False


def _is_fits(path: Path) -> bool:
    return path.name.lower().endswith(FITS_SUFFIXES)


def _holds_frames(path: Path) -> bool:
    """True of a damaged FITS file too, which the reader of frames then refuses."""
    from astropy.io import fits

    if not _is_fits(path):
        return False
    refuse_absurd_counts(path)
    with suppress(OSError, EOFError), warnings.catch_warnings(action="ignore"):
        return bool(fits.getheader(path).get("NAXIS"))
    return True


def read_light_curve(paths: Paths) -> Any:
    """Read light curves into one astropy `QTable`.

    A file is ECSV or FITS, as `exosift photometry` writes it, or delimited text with headings. It
    needs the columns `time`, `flux`, `x` and `y`, in any case and order. Several files must be of
    one channel and aperture, and only the columns that all of them have are kept.
    """
    from astropy.table import vstack

    files = list_files(paths, TABLE_SUFFIXES)
    tables = [_read_one(file) for file in files]
    first = tables[0]
    for file, table in zip(files, tables, strict=True):
        for key in ("channel", "radius", "radii"):
            if not np.array_equal(table.meta.get(key), first.meta.get(key)):
                raise InputError(f"{file} and {files[0]} differ in their {key}")
    if len(tables) > 1:
        for number, table in enumerate(tables):
            if "aor" not in table.colnames:
                table["aor"] = -1 - number
        try:
            joined = vstack(tables, join_type="inner", metadata_conflicts="silent")
        except (ValueError, TypeError) as error:
            raise InputError(f"{files[0]} and the other tables do not match: {error}") from None
        joined.meta = first.meta
        first = joined
    first.meta["inputs"] = [str(file) for file in files]
    return first


def _read_one(path: Path) -> Any:
    from astropy.table import QTable

    if not (_is_fits(path) or path.name.lower().endswith((".ecsv", ".ecsv.gz"))):
        text = read_text_table(path)
        headings = match_columns(text.names, path)
        columns = {key: text.numbers(text.names.index(head)) for key, head in headings.items()}
        return QTable(columns, copy=False)
    try:
        with warnings.catch_warnings(action="ignore"):
            table = _read_fits(path) if _is_fits(path) else _read_ecsv(path)
    except InputError:
        raise
    except Exception as error:
        # astropy's readers raise many kinds of exception on a damaged file.
        raise InputError(f"{path} cannot be read as a table: {error}") from None
    table.meta = {key.lower(): value for key, value in table.meta.items()}
    for key, heading in match_columns(table.colnames, path).items():
        if key != heading:
            table.rename_column(heading, key)
    return table


def _read_ecsv(path: PathLike) -> Any:
    from astropy.table import QTable

    from exosift.irac.table import FORMAT, VERSION

    table = QTable.read(read_text(path).splitlines(), format="ascii.ecsv")
    if table.meta.get("format") == "exosift-fit":
        raise InputError(f"{path} is the result of a fit, and its flux is already corrected")
    if table.meta.get("format") == FORMAT and table.meta.get("format_version") != VERSION:
        raise InputError(f"{path} is of a format version that this exosift does not read")
    return table


def _read_fits(path: PathLike) -> Any:
    from astropy.io import fits
    from astropy.table import QTable

    from exosift.irac.table import read_photometry

    refuse_absurd_counts(path)
    with fits.open(path) as hdus:
        ours = "PHOTOMETRY" in hdus and "METADATA" in hdus
    return read_photometry(path) if ours else QTable.read(path, format="fits", mask_invalid=False)
