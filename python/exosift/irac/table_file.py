"""A photometry table's file."""

import json
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._files import PathLike, atomic
from exosift._fits import MOST_COUNT, fits_text, refuse_absurd_counts
from exosift._tables import read_text, write_ecsv
from exosift.irac.columns import Columns
from exosift.irac.fits_writing import Card, header, padding

FORMAT, VERSION = "exosift-photometry", 1
ROWS, METADATA = "PHOTOMETRY", "METADATA"

_SUFFIXES = (".fits", ".ecsv")
_CARDS = (
    *("format", "format_version", "channel", "radius", "radii", "annulus"),
    *("gain", "read_noise", "exposure_time", "frame_time"),
)
_FORMS = {"f8": "D", "f4": "E", "i8": "K", "i4": "J", "i2": "I", "u1": "B", "c8": "C", "c16": "M"}
_WIDER = {"f2": "f4", "i1": "i2", "u2": "i4", "u4": "i8", "u8": "i8"}
_ROWS_AT_ONCE = 2048
"""Few enough to stay in the cache while each column takes its turn."""


def check_table_name(path: PathLike) -> None:
    """Refuse a name whose format cannot hold a photometry table."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: a photometry table's name must end in .fits or .ecsv")


def write_table(table: Any, path: PathLike) -> None:
    """Write a photometry table atomically: as FITS, or as ECSV, which is far larger and slower."""
    check_table_name(path)
    if Path(path).suffix.lower() == ".ecsv":
        write_ecsv(table, path, getattr(table, "meta", {}))
        return
    if not isinstance(table, Columns):
        from astropy.table import QTable

        table = table if isinstance(table, QTable) else QTable(table, copy=False)
        table = Columns(table.columns, table.meta)
    if not 0 < len(table) <= MOST_COUNT:
        raise InputError(f"a FITS table has 1 to {MOST_COUNT} columns, not {len(table)}")
    columns, layout = {}, list[Card]()
    for number, (name, column) in enumerate(table.items(), 1):
        columns[name], cards = _stored(name, column)
        layout += [(f"{key}{number}", value) for key, value in cards]
    fields = [(name, v.dtype.newbyteorder(">"), v.shape[1:]) for name, v in columns.items()]
    rows, count = np.empty(_ROWS_AT_ONCE, fields), len(next(iter(columns.values())))
    sizes = _extension("BINTABLE", rows.itemsize, count)
    # Cards cannot hold nested settings or letters outside ASCII, so the whole record is JSON.
    record = json.dumps(table.meta, default=lambda value: np.asarray(value).tolist()).encode()
    with atomic(path) as draft, draft.open("wb") as file:
        file.write(header([("SIMPLE", True), ("BITPIX", 8), ("NAXIS", 0), ("EXTEND", True)]))
        file.write(header([*sizes, ("TFIELDS", len(fields)), *layout, *_facts(table.meta)]))
        for start in range(0, count, _ROWS_AT_ONCE):
            block = rows[: count - start]
            for name, values in columns.items():
                block[name] = values[start : start + _ROWS_AT_ONCE]
            file.write(block.view(np.uint8).data)
        file.write(padding(count * rows.itemsize))
        file.write(header([*_extension("IMAGE", len(record)), ("EXTNAME", METADATA)]))
        file.write(record + padding(len(record)))


def _extension(kind: str, *sizes: int) -> list[Card]:
    axes = [(f"NAXIS{axis}", size) for axis, size in enumerate(sizes, 1)]
    start: list[Card] = [("XTENSION", kind), ("BITPIX", 8), ("NAXIS", len(sizes))]
    return [*start, *axes, ("PCOUNT", 0), ("GCOUNT", 1)]


def _facts(meta: Mapping[str, Any]) -> Iterator[Card]:
    """Cards for other programs. astropy takes a repeated one for a list."""
    yield "EXTNAME", ROWS
    for name in _CARDS:
        for value in [] if meta.get(name) is None else np.ravel(meta[name]).tolist():
            key = name.upper() if len(name) <= 8 else name
            yield key, value if isinstance(value, int | float) else fits_text(str(value))
    yield "TARGET", fits_text(str(meta.get("target", "")))


def _stored(name: str, column: Any) -> tuple[Array, list[Card]]:
    """A column's values as FITS can hold them, and the cards that describe them."""
    values, missing = (
        np.asarray(getattr(column, "unmasked", column)),
        getattr(column, "mask", False),
    )
    kind, shape = values.dtype.str[1:], values.shape[1:]
    refusal = InputError(f"FITS cannot hold the column {name!r} as it is; write an .ecsv file")
    if np.any(missing):
        if values.dtype.kind != "f":
            raise refusal
        values = np.where(missing, np.nan, values)
    if values.dtype.kind in "SU":
        try:
            values = values.astype(bytes)
        except UnicodeError:
            raise refusal from None
        form, shape = "A", (*shape, values.itemsize)
    elif kind == "b1":
        values, form = np.where(values, b"T", b"F"), "L"
    else:
        form = _FORMS.get(_WIDER.get(kind, kind), "")
        if not form or (kind == "u8" and np.any(values >> 63)):
            raise refusal
        values = values.astype(_WIDER[kind]) if kind in _WIDER else values
    if fits_text(name) != name or not 0 < len(name.replace("'", "''")) <= 68:
        raise refusal
    size = int(np.prod(shape))
    cards: list[Card] = [("TTYPE", name), ("TFORM", f"{size}{form}" if shape else form)]
    if values.ndim > 1:
        cards.append(("TDIM", f"({','.join(map(str, shape[::-1]))})"))
    if (unit := getattr(column, "unit", None)) is not None:
        cards.append(("TUNIT", fits_text(unit.to_string())))
    return values, cards


def read_fits(path: PathLike) -> Columns:
    """The columns of a FITS file that `write_table` wrote."""
    from astropy import units
    from astropy.io import fits

    refuse_absurd_counts(path)
    # astropy only warns of a truncated file.
    with (
        warnings.catch_warnings(action="error"),
        Path(path).open("rb") as file,
        fits.open(file) as hdus,
    ):
        meta, rows = json.loads(hdus[METADATA].data.tobytes()), hdus[ROWS].data
        stored = {name: np.asarray(rows[name]) for name in rows.names}
        columns = {n: np.empty(v.shape, v.dtype.newbyteorder("=")) for n, v in stored.items()}
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            for name, values in stored.items():
                columns[name][part] = values[part]
        for name, unit in zip(rows.names, rows.columns.units, strict=True):
            if unit:
                columns[name] = columns[name] * units.Unit(unit, parse_strict="silent")
    return Columns(columns, meta)


def read_ecsv(path: PathLike) -> Columns:
    """The columns of any ECSV file."""
    from astropy.table import QTable

    table = QTable.read(read_text(path).split("\n"), format="ascii.ecsv")
    return Columns(table.columns, table.meta)


def require_known_version(table: Columns, path: PathLike) -> None:
    """Refuse a photometry table from a later exosift."""
    found = table.meta.get("format_version")
    if table.meta.get("format") == FORMAT and found != VERSION:
        raise InputError(f"{path} has format version {found}; this exosift reads {VERSION}")
