"""Long tables of numbers as ECSV, which astropy writes a cell at a time."""

import io
from typing import Any

import numpy as np

from exosift._core.corrections import format_rows
from exosift._files import PathLike, atomic

_ROWS_AT_ONCE = 65_536


def write_numbers(table: Any, path: PathLike) -> None:
    """Write an astropy table of float64 columns, atomically and in little memory."""
    header = io.StringIO()
    table[:0].write(header, format="ascii.ecsv")
    columns = [np.asarray(column) for column in table.itercols()]
    with atomic(path) as draft, draft.open("wb") as file:
        file.write(header.getvalue().encode())
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = np.stack([column[start : start + _ROWS_AT_ONCE] for column in columns], axis=1)
            file.write(format_rows(rows))
