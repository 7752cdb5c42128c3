"""Tables of numbers. Rust reads the plain rows, and only the others get a closer look."""

import csv
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._core.corrections import parse_rows
from exosift._errors import InputError
from exosift._files import PathLike
from exosift._tables.layout import (
    COMMA_NUMBER,
    SAMPLE_LINES,
    Layout,
    find_layout,
    is_number,
    last_rows_shape,
)
from exosift._tables.text import MAYBE_THOUSANDS, MISSING, heading_key, read_text, split

_PLAIN_NUMBER = str.maketrans({"D": "e", "d": "e", "−": "-", ",": ".", "\xa0": "", "\u202f": ""})


@dataclass(frozen=True)
class TextTable:
    """The columns of a text file. A column is named by its index, or by its heading in any case."""

    path: PathLike
    _layout: Layout
    _plain_lines: Array
    """The index of each row that is not in the layout."""
    _plain: Array
    """Their numbers, by column and row."""

    def __len__(self) -> int:
        return len(self._layout.rows) + len(self._plain_lines)

    @property
    def names(self) -> list[str]:
        """The headings as written, one for each column, or none."""
        return self._layout.names

    @property
    def notes(self) -> str:
        """The title and comment lines."""
        return self._layout.notes

    @property
    def width(self) -> int:
        return self._layout.width

    @property
    def line_numbers(self) -> Array:
        """Where each row is in the file, from 1."""
        return 1 + self._merged(self._plain_lines, list(self._layout.rows))

    def find(self, *headings: str) -> int | None:
        """The index of the first of `headings` that the table has."""
        keys = [heading_key(name) for name in self.names]
        for heading in headings:
            if keys.count(key := heading_key(heading)) > 1:
                raise InputError(f"{self.path} has more than one column named {heading!r}")
            if key in keys:
                return keys.index(key)
        return None

    def numbers(self, column: int | str) -> Array:
        """The column as float64. An empty or `n/a` cell is NaN, and any other word is refused."""
        index = self.find(column) if isinstance(column, str) else column
        if index is None or not 0 <= index < self.width:
            wanted = repr(column) if isinstance(column, str) else column + 1
            found = ", ".join(self.names) or f"{self.width} with no headings"
            raise InputError(f"{self.path} has no column {wanted}; it has {found}")
        cells = [row[index] for row in self._cells]
        self._check_commas(cells)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.casefold() not in MISSING:
                try:
                    values[row] = float(cell.translate(_PLAIN_NUMBER))
                except ValueError:
                    raise self._bad_cell(row, cell, "is not a number") from None
        return self._merged(self._plain[index], values)

    @cached_property
    def _cells(self) -> list[list[str]]:
        return [split(line, self._layout.delimiter) for line in self._layout.rows.values()]

    def _merged(self, plain: Array, others: Any) -> Array:
        places = np.searchsorted(self._plain_lines, list(self._layout.rows))
        return np.insert(plain, places, others) if places.any() else np.append(others, plain)

    def _check_commas(self, cells: list[str]) -> None:
        """Refuse a column unless its commas can only be decimal marks."""
        row = next((row for row, cell in enumerate(cells) if "," in cell and is_number(cell)), None)
        if row is None:
            return
        nearby = [cell for line in islice(self._cells, SAMPLE_LINES) for cell in line]
        decimal = self._layout.delimiter == ";" or any(
            "," in cell and COMMA_NUMBER.fullmatch(cell) and not MAYBE_THOUSANDS.fullmatch(cell)
            for cell in cells + nearby
        )
        if not decimal or any("." in cell and is_number(cell) for cell in cells):
            problem = "may have a thousands separator; save numbers like 1234.5"
            raise self._bad_cell(row, cells[row], problem)

    def _bad_cell(self, row: int, cell: str, problem: str) -> InputError:
        line = 1 + list(self._layout.rows)[row]
        return InputError(f"{self.path}, line {line}: {cell[:40]!r} {problem}")


def read_text_table(path: PathLike) -> TextTable:
    """Read numbers that commas, semicolons, tabs or spaces part. Headings are optional."""
    text = read_text(path)
    try:
        if not (shape := last_rows_shape(text)):
            raise InputError(f"{path} holds no rows of numbers")
        lines, plain_lines, plain = _set_plain_rows_aside(text, *shape)
        return TextTable(path, find_layout(path, lines, *shape), plain_lines, plain)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from None


def _set_plain_rows_aside(
    text: str, delimiter: str, width: int
) -> tuple[dict[int, str], Array, Array]:
    """The lines that are left, and the indices and numbers of the others.

    The first rows are left too, to find the headings by.
    """
    # With no point anywhere, a lone comma may be a decimal mark.
    if (delimiter, width) != (",", 2) or "." in text:
        plain, numbers, others = parse_rows(text, ord(delimiter), width)
        if len(plain) > SAMPLE_LINES:
            end = 0
            for _ in range(plain[SAMPLE_LINES]):
                end = text.index("\n", end) + 1
            head = dict(enumerate(text[: end - 1].split("\n")))
            columns = numbers.reshape(len(plain), width).T
            return head | dict(others), plain[SAMPLE_LINES:], columns[:, SAMPLE_LINES:]
    return dict(enumerate(text.split("\n"))), np.empty(0, int), np.empty((width, 0))
