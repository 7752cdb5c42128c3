"""The positions at which a model has been calibrated."""

from dataclasses import dataclass

import numpy as np

from exosift._arrays import Array

CELL = 0.02
"""In pixels."""

_FEWEST_NEARBY = 45
_ROW = 2**21


def cell_numbers(x: Array, y: Array) -> Array:
    """One number for each square cell, for positions within 10,000 pixels of the origin."""
    return (np.floor(y / CELL).astype(np.int64) * _ROW) + np.floor(x / CELL).astype(np.int64)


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
        cells, counts = np.unique(cell_numbers(x, y), return_counts=True)
        nearby = np.zeros(len(cells), int)
        for step in (_ROW * up + across for up in (-1, 0, 1) for across in (-1, 0, 1)):
            found = np.searchsorted(cells, cells + step).clip(max=len(cells) - 1)
            nearby += np.where(cells[found] == cells + step, counts[found], 0)
        return cls(cells[nearby >= _FEWEST_NEARBY])

    @classmethod
    def square(cls, center: tuple[float, float], reach: float) -> "Coverage":
        x, y = np.meshgrid(*(np.arange(c - reach, c + reach, CELL / 2) for c in center))
        return cls(np.unique(cell_numbers(x, y)))

    def holds(self, x: Array, y: Array) -> Array:
        return np.isin(cell_numbers(x, y), self.cells)

    def centers(self) -> tuple[Array, Array]:
        """The `x` and `y` of the covered cells."""
        return cell_centers(self.cells)
