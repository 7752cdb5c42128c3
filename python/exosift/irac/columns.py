"""Finding the columns of a light curve by name, in any kind of table."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from exosift._errors import InputError
from exosift._tables import heading_key

_REQUIRED = ("time", "flux", "x", "y")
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


class Columns(dict[str, Any]):
    """A table without astropy, which takes longer to import than a visit takes to measure."""

    def __init__(self, columns: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
        super().__init__(columns)
        self.meta = dict(meta)


def match_columns(headings: Iterable[Any], source: object) -> dict[str, Any]:
    """The heading under which each known column is found. The required ones must be."""
    headings = list(headings)
    keys = [heading_key(str(heading)) for heading in headings]
    found = {}
    for name, spellings in _SPELLINGS.items():
        if key := next((spelling for spelling in spellings if spelling in keys), None):
            if keys.count(key) > 1:
                raise InputError(f"{source} has more than one column named {key}")
            found[name] = headings[keys.index(key)]
    if missing := [name for name in _REQUIRED if name not in found]:
        present = ", ".join(map(str, headings)) or "no headings"
        raise InputError(f"{source} has no column named {' or '.join(missing)}; it has {present}")
    return found


def headings_of(table: Any) -> Mapping[str, Any]:
    """Each column's heading, by its usual name if it is a known one and otherwise by its own.

    `table` is an astropy table, a data frame, a mapping or a structured array.
    """
    if hasattr(table, "keys"):
        return _by_usual_name(tuple(table.keys()))
    if names := getattr(getattr(table, "dtype", None), "names", None):
        return _by_usual_name(names)
    raise InputError(f"a table must have named columns, but it is a {type(table).__name__}")


@lru_cache(maxsize=16)
def _by_usual_name(headings: tuple[Any, ...]) -> Mapping[str, Any]:
    return {name: name for name in headings} | match_columns(headings, "the table")


def columns_of(table: Any) -> dict[str, Any]:
    """The table's columns, by the names of `headings_of`."""
    return {name: table[heading] for name, heading in headings_of(table).items()}
