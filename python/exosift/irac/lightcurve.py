"""Reading light curves from files."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from exosift._core import irac as kernels
from exosift._errors import InputError
from exosift._files import PathLike, Paths, list_files
from exosift._fits import refuse_absurd_counts
from exosift._tables import read_text_table
from exosift.irac import table_file
from exosift.irac.columns import Columns, match_columns

FITS_SUFFIXES = (".fits", ".fit", ".fits.gz")
TABLE_SUFFIXES = (".ecsv", ".csv", ".tsv", ".txt", ".dat", ".ecsv.gz", ".csv.gz", *FITS_SUFFIXES)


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
    if not _is_fits(path):
        return False
    # Importing astropy to look would take longer than measuring the frames.
    with suppress(InputError):
        if kernels.read_headers([str(path)], [], [])[0].all():
            return True
    from astropy.io import fits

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
    from astropy.table import QTable

    table = read_columns(paths)
    return QTable(table, meta=table.meta, copy=False)


def read_columns(paths: Paths) -> Columns:
    """As `read_light_curve`, with no table around the columns."""
    files = list_files(paths, TABLE_SUFFIXES)
    tables = [_read_one(file) for file in files]
    first = tables[0]
    for file, table in zip(files[1:], tables[1:], strict=True):
        for key in ("channel", "radius", "radii"):
            if not np.array_equal(table.meta.get(key, ()), first.meta.get(key, ())):
                raise InputError(f"{file} and {files[0]} differ in their {key}")
    if len(tables) > 1:
        from astropy.table import QTable, vstack

        for number, table in enumerate(tables):
            table.setdefault("aor", np.full(len(table["time"]), -1 - number))
        try:
            joined = vstack([QTable(table, copy=False) for table in tables], join_type="inner")
        except (ValueError, TypeError) as error:
            raise InputError(f"{files[0]} and the other tables do not match: {error}") from None
        first = Columns(joined.columns, first.meta)
    first.meta["inputs"] = [str(file) for file in files]
    return first


def _read_one(path: Path) -> Columns:
    if not (_is_fits(path) or path.name.lower().endswith((".ecsv", ".ecsv.gz"))):
        text = read_text_table(path)
        headings = match_columns(text.names, path)
        return Columns({k: text.numbers(text.names.index(h)) for k, h in headings.items()}, {})
    try:
        with warnings.catch_warnings(action="ignore"):
            table = _read_fits(path) if _is_fits(path) else table_file.read_ecsv(path)
    except InputError:
        raise
    except Exception as error:
        # astropy's readers raise many kinds of exception on a damaged file.
        raise InputError(f"{path} cannot be read as a table: {error}") from None
    if table.meta.get("format") == "exosift-fit":
        raise InputError(f"{path} is the result of a fit, and its flux is already corrected")
    table_file.require_known_version(table, path)
    usual = {heading: name for name, heading in match_columns(table, path).items()}
    return Columns(
        {usual.get(heading, heading): values for heading, values in table.items()},
        {str(key).lower(): value for key, value in table.meta.items()},
    )


def _read_fits(path: PathLike) -> Columns:
    from astropy.io import fits

    refuse_absurd_counts(path)
    with fits.open(path) as hdus:
        ours = table_file.ROWS in hdus and table_file.METADATA in hdus
    if ours:
        return table_file.read_fits(path)
    from astropy.table import QTable

    table = QTable.read(path, format="fits", mask_invalid=False)
    return Columns(table.columns, table.meta)
