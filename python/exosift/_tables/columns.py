"""Tables of numbers. Rust reads the plain rows, and only the others get a closer look."""

import csv
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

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
from exosift._tables.text import (
    MAYBE_THOUSANDS,
    MISSING,
    Bytes,
    decode,
    heading_key,
    read_bytes,
    split,
)

_TAIL = 1 << 13
"""The bytes at a file's end that show its layout."""
_PLAIN_NUMBER = str.maketrans({"D": "e", "d": "e", "−": "-", ",": ".", "\xa0": "", "\u202f": ""})


@dataclass(frozen=True)
class TextTable:
    """The columns of a text file. A column is named by its index, or by its heading in any case."""

    path: PathLike
    _layout: Layout
    _is_row: Array
    """For each line of the file."""
    _numbers: Array
    """By column and line. The layout's rows are filled in on demand."""

    def __len__(self) -> int:
        return int(np.count_nonzero(self._is_row))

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
        return 1 + np.flatnonzero(self._is_row)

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
        cells = {line: row[index] for line, row in self._cells.items()}
        self._check_commas(cells)
        values = self._numbers[index]
        for line, cell in cells.items():
            try:
                values[line] = float(cell)
            except ValueError:
                values[line] = self._unusual_number(line, cell)
        return values[self._rows]

    def _unusual_number(self, line: int, cell: str) -> float:
        try:
            return np.nan if cell.casefold() in MISSING else float(cell.translate(_PLAIN_NUMBER))
        except ValueError:
            raise self._bad_cell(line, cell, "is not a number") from None

    @cached_property
    def _rows(self) -> slice | Array:
        """Rows with nothing between them need no copy."""
        first = next(iter(self._cells))
        together = slice(first, first + len(self))
        return together if self._is_row[together].all() else self._is_row

    @cached_property
    def _cells(self) -> dict[int, list[str]]:
        return {line: split(row, self._layout.delimiter) for line, row in self._layout.rows.items()}

    def _check_commas(self, cells: dict[int, str]) -> None:
        """Refuse a column unless its commas can only be decimal marks."""
        line = next((line for line, cell in cells.items() if "," in cell and is_number(cell)), None)
        if line is None:
            return
        nearby = chain(cells.values(), *islice(self._cells.values(), SAMPLE_LINES))
        decimal = self._layout.delimiter == ";" or any(
            "," in cell and COMMA_NUMBER.fullmatch(cell) and not MAYBE_THOUSANDS.fullmatch(cell)
            for cell in nearby
        )
        if not decimal or any("." in cell and is_number(cell) for cell in cells.values()):
            problem = "may have a thousands separator; save numbers like 1234.5"
            raise self._bad_cell(line, cells[line], problem)

    def _bad_cell(self, line: int, cell: str, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line + 1}: {cell[:40]!r} {problem}")


def read_text_table(path: PathLike) -> TextTable:
    """Read numbers that commas, semicolons, tabs or spaces part. Headings are optional."""
    content = read_bytes(path)
    try:
        tail = content[-_TAIL:].splitlines()[1:] if len(content) > _TAIL else []
        shape = last_rows_shape(decode(path, b"\n".join(tail)))
        if not (shape := shape or last_rows_shape(decode(path, content))):
            raise InputError(f"{path} holds no rows of numbers")
        lines, numbers = _parse_plain_rows(path, content, *shape)
        layout = find_layout(path, lines, *shape)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from None
    is_row = np.ones(numbers.shape[1], bool)
    is_row[list(lines)] = False
    is_row[list(layout.rows)] = True
    return TextTable(path, layout, is_row, numbers)


def _parse_plain_rows(
    path: PathLike, content: Bytes, delimiter: str, width: int
) -> tuple[dict[int, str], Array]:
    """The lines that are left, by index, and the numbers of the others.

    The first rows are left too, to find the headings by.
    """
    # With no point anywhere, a lone comma may be a decimal mark.
    doubtful = (delimiter, width) == (",", 2) and content.find(b".") < 0
    spared = len(content) if doubtful else SAMPLE_LINES
    try:
        numbers, indices, text = parse_rows(
            np.frombuffer(content, np.uint8), ord(delimiter), width, spared
        )
    except InputError as error:
        raise InputError(f"{path} is not a table: {error}") from None
    return dict(zip(indices, decode(path, text).split("\n"), strict=False)), numbers
