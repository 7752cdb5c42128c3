"""The columns of a photometry or light-curve table, as tree models need them."""

import math
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from exosift._arrays import Array, floats, plain
from exosift._errors import InputError
from exosift.irac.columns import headings_of
from exosift.irac.dates import days
from exosift.irac.instrument import SUBARRAY, SUBARRAY_CORNER
from exosift.irac.lightcurve import read_columns

_GAP_BETWEEN_OBSERVATIONS = 1 / 24
_AXES = {"x": 0, "y": 1, "stamp_x": 0, "stamp_y": 1}


class Table:
    """The columns of a file, an astropy table, a data frame, a mapping or a structured array."""

    def __init__(self, table: Any) -> None:
        if isinstance(table, str | os.PathLike):
            table = read_columns(table)
        self._table, self._headings = table, headings_of(table)
        self.meta = {str(k).lower(): v for k, v in getattr(table, "meta", {}).items()}
        self._numbers: dict[str, Array] = {}
        self.time = days(self.stored("time"), "time")
        if self.time.ndim != 1:
            raise InputError(f"time must be one column, but its shape is {self.time.shape}")

    def __contains__(self, name: str) -> bool:
        return name in self._headings

    def stored(self, name: str) -> Any:
        if name not in self:
            raise InputError(f"the model needs the column {name}, which the table lacks")
        return self._table[self._headings[name]]

    def numbers(self, name: str) -> Array:
        if name not in self._numbers:
            stored, count = self.stored(name), len(self.time)
            shape = (count, 5, 5) if name == "pixels" else (count,)
            values = plain(stored, name) if name == "pixels" else floats(stored, name)
            if values.size != math.prod(shape) or values.shape[:1] != (count,):
                raise InputError(f"{name} must have the shape {shape}, but has {values.shape}")
            self._numbers[name] = values.reshape(shape)
        return self._numbers[name]

    def setup(self) -> dict[str, Any]:
        """The channel and the aperture, each `None` if the table does not state it."""
        stated = {name: self.meta.get(name) for name in ("channel", "radius", "annulus")}
        for name, value in stated.items():
            if value is not None:
                numbers = floats(
                    value, name, unit="pix" if name != "channel" else None, finite=True
                )
                stated[name] = (numbers.astype(int) if name == "channel" else numbers).tolist()
        return stated


@dataclass(frozen=True)
class Rows:
    """The frames of a table that have a time and a position, in time order.

    Positions on the full array are moved to the subarray's pixel numbers.
    """

    table: Table
    index: Array | slice
    cache: dict[str, Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, table: Table) -> "Rows":
        known = np.isfinite(table.time)
        for axis in "xy":
            known &= np.abs(table.numbers(axis)) < 1e4
        if not (table.time[1:] >= table.time[:-1]).all():
            index = np.flatnonzero(known)
            return cls(table, index[np.argsort(table.time[index], kind="stable")])
        return cls(table, slice(None) if known.all() else np.flatnonzero(known))

    def __len__(self) -> int:
        return len(self.time)

    def select(self, which: Array) -> "Rows":
        return Rows(self.table, np.arange(len(self.table.time))[self.index][which])

    @cached_property
    def time(self) -> Array:
        return self.table.time[self.index]

    @cached_property
    def usable(self) -> Array:
        flags = self["flags"] if "flags" in self.table else 0
        return (flags == 0) & np.isfinite(self["flux"])

    @cached_property
    def observation(self) -> Array:
        """Counts up from 0 at each new AOR, and after each gap of an hour."""
        new = np.diff(self.time, prepend=self.time[:1]) > _GAP_BETWEEN_OBSERVATIONS
        if "aor" in self.table:
            keys = np.asarray(self.table.stored("aor"))[self.index]
            new[1:] |= keys[1:] != keys[:-1]
        return np.cumsum(new)

    @cached_property
    def _full_array(self) -> bool:
        return 2 * int(np.count_nonzero(self.table.numbers("y") > SUBARRAY)) > len(self.table.time)

    def __getitem__(self, name: str) -> Array:
        if name not in self.cache:
            self.cache[name] = self._read(name)
        return self.cache[name]

    def _read(self, name: str) -> Array:
        values = self.table.numbers(name)[self.index]
        if name in _AXES and self._full_array:
            return values - SUBARRAY_CORNER[_AXES[name]]
        return values

    def scattered(self, values: Array, elsewhere: float) -> Array:
        """`values` in the table's own order, with `elsewhere` for its other rows."""
        if isinstance(self.index, slice):
            return values
        result = np.full(len(self.table.time), elsewhere, values.dtype)
        result[self.index] = values
        return result

    @property
    def undimmed(self) -> "Rows":
        """The rows before any transit was put into them."""
        return self
