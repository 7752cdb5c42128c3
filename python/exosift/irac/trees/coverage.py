"""The positions at which a model has been calibrated."""

from dataclasses import dataclass

import numpy as np

from exosift._arrays import Array

CELL = 0.02
"""In pixels."""

_FEWEST_NEARBY = 45
_ROW = 2**21
"""A cell's number is its row times this, plus its column. Positions are within 10,000 pixels."""


def distinct(values: Array) -> tuple[Array, Array]:
    """The sorted distinct integers, and each value's place among them."""
    # Counting is ten times quicker than sorting, where the range allows it.
    if not len(values) or np.ptp(values) > 4 * len(values):
        return np.unique(values, return_inverse=True)
    least = values.min()
    present = np.bincount(values - least) > 0
    return least + np.flatnonzero(present), (np.cumsum(present) - 1)[values - least]


def occupied_cells(x: Array, y: Array) -> tuple[Array, Array]:
    """The sorted numbers of the cells that hold a position, and each one's place among them."""
    across, up = (np.floor(values / CELL).astype(np.int64) for values in (x, y))
    left = across.min(initial=_ROW)
    width = across.max(initial=left) - left + 1
    packed, place = distinct(up * width + (across - left))
    return packed // width * _ROW + packed % width + left, place


def cell_centers(cells: Array) -> tuple[Array, Array]:
    up, across = np.divmod(cells + _ROW // 2, _ROW)
    return (across - _ROW // 2 + 0.5) * CELL, (up + 0.5) * CELL


@dataclass(frozen=True)
class Coverage:
    cells: Array
    """The sorted numbers of the covered cells."""

    @classmethod
    def of(cls, x: Array, y: Array) -> "Coverage":
        """The cells that hold a frame, and enough frames together with their eight neighbours."""
        cells, place = occupied_cells(x, y)
        counts, nearby = np.bincount(place), np.zeros(len(cells), int)
        for step in (_ROW * up + across for up in (-1, 0, 1) for across in (-1, 0, 1)):
            found = np.searchsorted(cells, cells + step).clip(max=len(cells) - 1)
            nearby += np.where(cells[found] == cells + step, counts[found], 0)
        return cls(cells[nearby >= _FEWEST_NEARBY])

    @classmethod
    def square(cls, center: tuple[float, float], reach: float) -> "Coverage":
        x, y = np.meshgrid(*(np.arange(c - reach, c + reach, CELL / 2) for c in center))
        return cls(occupied_cells(x.ravel(), y.ravel())[0])

    def holds(self, x: Array, y: Array) -> Array:
        cells, place = occupied_cells(x, y)
        return np.isin(cells, self.cells)[place]

    def centers(self) -> tuple[Array, Array]:
        """The `x` and `y` of the covered cells."""
        return cell_centers(self.cells)
