"""Delimited text as spreadsheets and editors save it. What could mean two things is refused."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._core.corrections import format_rows, parse_rows
from exosift._errors import InputError
from exosift._files import PathLike, atomic

MAX_BYTES = 1 << 30
_PIECE = 1 << 24
_TAIL = 1 << 15
"""The characters at a file's end that show its layout."""
_SAMPLE_LINES = 40
_LONGEST_PREAMBLE = 200
_ROWS_AT_ONCE = 65_536
_SPACE = " "
_DELIMITERS = ("\t", ";", ",", _SPACE)
_MISSING = frozenset({"", "n/a", "na", "#n/a", "null", "none", "-", "--"})
_NUMBER = re.compile(r"[-+−]?(\d[\d.,\xa0\u202f]*|[.,]\d+)([eEdD][-+]?\d+)?|[-+]?(?i:nan|inf\w*)")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_COMMA_NUMBER = re.compile(r"[-+−]?\d+(,\d+)?([eEdD][-+]?\d+)?")
# A spreadsheet's error values start with "#" too, but they are cells.
_COMMENT = re.compile(r'"?#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!)|```|sep=.$')
_TRAILING_COMMENT = re.compile(r"(?<=[\d.])\s+#\s.*")
_PLAIN_NUMBER = str.maketrans({"D": "e", "d": "e", "−": "-", ",": ".", "\xa0": "", "\u202f": ""})


def read_text(path: PathLike) -> str:
    """The text of a UTF-8 file, which may be gzipped, with every line end as a newline."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        if Path(path).stat().st_size <= MAX_BYTES:
            with opener(path, "rt", encoding="utf-8-sig") as file:
                pieces = iter(lambda: file.read(_PIECE), "")
                text = "".join(islice(pieces, MAX_BYTES // _PIECE + 1))
            if "\0" in text:
                raise UnicodeError
            if len(text) <= MAX_BYTES:
                return text
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (CSV UTF-8)") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    raise InputError(f"{path} holds more than {MAX_BYTES >> 20} MB of text")


def heading_key(heading: str) -> str:
    """A heading without case, spacing or bracketed unit: `Noise Pixels (px)` is noise_pixels."""
    bare = re.split(r"[(\[]", heading, maxsplit=1)[0]
    return "_".join(re.findall(r"[^\W_]+", bare.casefold()))


def _split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        cells = line.split(None if delimiter == _SPACE else delimiter)
    else:
        line = line.replace("\t", _SPACE).strip() if delimiter == _SPACE else line
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


@dataclass(frozen=True)
class TextTable:
    """The columns of a text file. A column is named by its index, or by its heading in any case."""

    path: PathLike
    names: list[str]
    """The headings as written, one for each column, or none."""
    notes: str
    """The title and comment lines."""
    width: int
    _delimiter: str
    _rows: dict[int, str]
    """By line, the rows that are not in `_bulk`."""
    _bulk: "_Bulk"

    def __len__(self) -> int:
        return len(self._rows) + len(self._bulk.lines)

    @property
    def line_numbers(self) -> Array:
        """Where each row is in the file, from 1."""
        return 1 + self._merged(self._bulk.lines, list(self._rows))

    def _merged(self, bulk: Array, others: Any) -> Array:
        return np.insert(bulk, np.searchsorted(self._bulk.lines, list(self._rows)), others)

    def find(self, *headings: str) -> int | None:
        """The index of the first of `headings` that the table has."""
        keys = [heading_key(name) for name in self.names]
        for heading in headings:
            if keys.count(key := heading_key(heading)) > 1:
                raise InputError(f"{self.path} has more than one column named {heading!r}")
            if key in keys:
                return keys.index(key)
        return None

    def _index(self, column: int | str) -> int:
        index = self.find(column) if isinstance(column, str) else column
        if index is None or not -self.width <= index < self.width:
            wanted = repr(column) if isinstance(column, str) else column + 1
            found = ", ".join(self.names) or f"{self.width} with no headings"
            raise InputError(f"{self.path} has no column {wanted}; it has {found}")
        return index % self.width

    def _cells(self, lines: Iterable[str], index: int) -> list[str]:
        rows = (_split(line, self._delimiter) for line in lines)
        return [row[index] if index < len(row) else "" for row in rows]

    def text(self, column: int | str) -> list[str]:
        """The column's cells, without quotes or outer spaces."""
        lines = dict(enumerate(self._bulk.text.split("\n"))) | self._rows
        return self._cells((lines[i - 1] for i in self.line_numbers.tolist()), self._index(column))

    def numbers(self, column: int | str) -> Array:
        """The column as float64. An empty or `n/a` cell is NaN, and any other word is refused."""
        index = self._index(column)
        cells = self._cells(self._rows.values(), index)
        self._check_commas(cells)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.casefold() not in _MISSING:
                try:
                    values[row] = float(cell.translate(_PLAIN_NUMBER))
                except ValueError:
                    raise self._bad_cell(row, cell, "is not a number") from None
        return self._merged(self._bulk.numbers[:, index], values) if self._bulk.text else values

    def _check_commas(self, cells: list[str]) -> None:
        """Refuse a column unless its commas can only be decimal marks."""
        row = next(
            (row for row, cell in enumerate(cells) if "," in cell and _is_number(cell)), None
        )
        if row is None:
            return
        sample = islice(self._rows.values(), _SAMPLE_LINES)
        nearby = [cell for line in sample for cell in _split(line, self._delimiter)]
        decimal = self._delimiter == ";" or any(
            "," in cell and _COMMA_NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
            for cell in cells + nearby
        )
        if not decimal or any("." in cell and _is_number(cell) for cell in cells):
            problem = "may have a thousands separator; save numbers like 1234.5"
            raise self._bad_cell(row, cells[row], problem)

    def _bad_cell(self, row: int, cell: str, problem: str) -> InputError:
        line = 1 + list(self._rows)[row]
        return InputError(f"{self.path}, line {line}: {cell[:40]!r} {problem}")


@dataclass(frozen=True)
class _Bulk:
    """The rows of a long table that are plain numbers, and so need no closer look."""

    text: str
    lines: Array
    numbers: Array


def _set_bulk_aside(text: str, layout: tuple[str, int] | None) -> tuple[_Bulk, dict[int, str]]:
    """The bulk, and the other lines by index. Those include the first rows, to find headings by."""
    if layout and len(text) > _TAIL:
        lines, numbers, others = parse_rows(text, ord(layout[0]), layout[1])
        if len(lines) > _SAMPLE_LINES:
            end = 0
            for _ in range(lines[_SAMPLE_LINES]):
                end = text.index("\n", end) + 1
            head = dict(enumerate(text[: end - 1].split("\n")))
            numbers = numbers.reshape(len(lines), -1)
            return _Bulk(text, lines[_SAMPLE_LINES:], numbers[_SAMPLE_LINES:]), head | dict(others)
    return _Bulk("", np.empty(0, int), np.empty(0)), dict(enumerate(text.split("\n")))


def read_text_table(path: PathLike, *, required: Iterable[str] = ()) -> TextTable:
    """Read a table whose cells are parted by commas, semicolons, tabs or spaces.

    With `required`, the first line that has those headings starts the table, and cells may hold any
    text. Without it the table must hold numbers, and the headings are optional.
    """
    try:
        return _parse(path, read_text(path), list(required))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from None


def _parse(path: PathLike, text: str, required: list[str]) -> TextTable:
    layout = None if required else _layout(text)
    lone_commas = layout == (",", 2) and "." not in text
    bulk, lines = _set_bulk_aside(text, None if lone_commas else layout)
    filled = [i for i, line in lines.items() if line.strip(' \t,;"\xa0\x0c\x1a')]
    comments = {i for i in filled if _is_comment(lines[i])}
    content = [i for i in filled if i not in comments]
    if not content:
        raise InputError(f"{path} holds no rows of data")
    heading: int | None
    if required:
        heading, delimiter = _find_headings(path, lines, filled, required)
        names = _split(_uncommented(lines[heading]), delimiter)
        body, width = [i for i in content if i > heading], len(names)
        if not body:
            raise InputError(f"{path} holds no rows of data")
        if delimiter == "\t" and _are_aligned([lines[i] for i in body[:_SAMPLE_LINES]]):
            delimiter = _SPACE
    elif layout:
        delimiter, width = layout
        lines |= {i: _TRAILING_COMMENT.sub("", lines[i]) for i in content if "#" in lines[i]}
        body = content[_first_row(path, [lines[i] for i in content], delimiter, width) :]
        above = [i for i in filled if i < body[0]]
        heading, names = _headings_above(lines, above, delimiter, width)
        if layout == (",", 2) and len(names) != 2 and not bulk.text:
            delimiter, width = _settle_lone_commas(path, lines, body, above, comments)
            heading, names = _headings_above(lines, above, delimiter, width)
    else:
        raise InputError(f"{path} holds no rows of numbers")
    rows = {i: lines[i] for i in body}
    width = _check_widths(
        path, list(rows.values()), body, delimiter, width, names, padded=bool(required)
    )
    notes = sorted({i for i in filled if i < body[0] and i != heading} | comments)
    return TextTable(
        path,
        names[:width],
        "\n".join(lines[i].strip() for i in notes),
        width,
        delimiter,
        rows,
        bulk,
    )


def write_numbers(table: Any, path: PathLike) -> None:
    """Write an astropy table of float64 columns as ECSV, atomically and in little memory."""
    header = io.StringIO()
    table[:0].write(header, format="ascii.ecsv")
    columns = [np.asarray(column) for column in table.itercols()]
    with atomic(path) as draft, draft.open("wb") as file:
        file.write(header.getvalue().encode())
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = np.stack([column[start : start + _ROWS_AT_ONCE] for column in columns], axis=1)
            file.write(format_rows(rows))


def _is_comment(line: str) -> bool:
    return _COMMENT.match(line.strip()) is not None


def _uncommented(line: str) -> str:
    return line.lstrip("# ")


def _find_headings(
    path: PathLike, lines: dict[int, str], filled: list[int], required: list[str]
) -> tuple[int, str]:
    """The first line with every required heading, and its delimiter. Comments are tried last."""
    wanted = {heading_key(name) for name in required}
    closest = wanted
    for i in sorted(filled[:_LONGEST_PREAMBLE], key=lambda i: _is_comment(lines[i])):
        for delimiter in _DELIMITERS:
            missing = wanted - set(map(heading_key, _split(_uncommented(lines[i]), delimiter)))
            if not missing:
                return i, delimiter
            closest = min(closest, missing, key=len)
    raise InputError(f"{path} has no column named {' or '.join(sorted(closest))}")


def _are_aligned(sample: list[str]) -> bool:
    """Whether tabs only line up columns of numbers, and so count as spaces."""
    words = [_split(line, _SPACE) for line in sample]
    rows = [_split(line, "\t") for line in sample]
    return (
        all(_is_number(word) for row in words for word in row)
        and len(set(map(len, words))) == 1
        and any(len(row) != len(rows[0]) or _SPACE in "".join(row) for row in rows)
    )


def _choose_delimiter(sample: list[str]) -> str:
    words = [_split(line, _SPACE) for line in sample]
    for delimiter in _DELIMITERS[:-1]:
        rows = [_split(line, delimiter) for line in sample]
        if 2 * sum(len(row) > 1 for row in rows) < len(rows):
            continue
        if delimiter == "," and all(len(row) > 1 for row in words):
            spaced = all(_COMMA_NUMBER.fullmatch(word) for row in words for word in row)
        else:
            spaced = delimiter == "\t" and _are_aligned(sample)
        return _SPACE if spaced else delimiter
    return _SPACE


def _layout(text: str) -> tuple[str, int] | None:
    """The delimiter and width of the last rows of numbers, where no title can mislead."""

    def has_numbers(line: str) -> bool:
        words = re.findall(r'[^\s,;"]+', line)
        return 2 * sum(map(_is_number, words)) >= len(words) > 0 and not _is_comment(line)

    for tail in (text[-_TAIL:].split("\n")[1:], None):
        lines = (_TRAILING_COMMENT.sub("", line) for line in reversed(tail or text.split("\n")))
        if sample := list(islice(filter(has_numbers, lines), _SAMPLE_LINES)):
            sample = sample[: (len(sample) + 1) // 2]
            delimiter = _choose_delimiter(sample)
            return delimiter, Counter(len(_split(s, delimiter)) for s in sample[::-1]).most_common(
                1
            )[0][0]
    return None


def _first_row(path: PathLike, lines: list[str], delimiter: str, width: int) -> int:
    """Where the titles and headings end."""
    sample = [
        _split(line, delimiter)
        for line in lines[-_SAMPLE_LINES:][len(lines[-_SAMPLE_LINES:]) // 2 :]
    ]
    numeric = [
        k for k in range(width) if any(k < len(row) and _is_number(row[k]) for row in sample)
    ] or [0]

    def numbers_in(place: int) -> list[bool]:
        row = _split(lines[place], delimiter) or [""]
        fits = len(row) == width or _is_number(row[0])
        return [fits and k < len(row) and _is_number(row[k]) for k in numeric]

    start = next((place for place in range(len(lines)) if all(numbers_in(place)[:2])), None)
    if start is None:
        raise InputError(f"{path} holds no rows of numbers")
    # A damaged first row must be refused later, and not pass for a title.
    while start and any(numbers_in(start - 1)):
        start -= 1
    return start


def _headings_above(
    lines: dict[int, str], above: list[int], delimiter: str, width: int
) -> tuple[int | None, list[str]]:
    """The nearest line above the numbers that has a name for each column."""
    candidates = []
    for i in sorted(above[: -_LONGEST_PREAMBLE - 1 : -1], key=lambda i: _is_comment(lines[i])):
        line = _uncommented(lines[i])
        if delimiter == _SPACE:
            spaced = re.findall(r'"[^"]*"|[^\s|]+(?:\s+[(\[][^)\]]*[)\]])?', line)
            splits = [[name.strip('"') for name in spaced]]
        else:
            splits = [_split(line, delimiter), _split(line, _SPACE)]
        for names in splits:
            fits = len(names) >= width and not any(names[width:])
            named = 2 * sum(map(bool, names)) >= width and not any(map(_is_number, names))
            if fits and named and not _is_comment(line):
                candidates.append((i, names))
                break
    if len(candidates) > 1 and _are_units(candidates[0][1]):
        (_, units), (i, names) = candidates[:2]
        bare = (unit.strip("()[]") for unit in units)
        return i, [f"{n} ({unit})" if unit else n for n, unit in zip(names, bare, strict=False)]
    return candidates[0] if candidates else (None, [])


def _are_units(cells: list[str]) -> bool:
    unit = r"[(\[].*|d|days?|s|deg(rees?)?|rad|px|pix(els?)?|[nuµμ]m|microns?|a|å|angstroms?|m?jy"
    return 2 * sum(re.fullmatch(unit, cell.casefold()) is not None for cell in cells) >= len(cells)


def _settle_lone_commas(
    path: PathLike, lines: dict[int, str], body: list[int], above: list[int], comments: set[int]
) -> tuple[str, int]:
    """Whether `12,5` on each line is one number or two, where no pair of headings says two."""
    if not all(_COMMA_NUMBER.fullmatch(lines[i].strip()) for i in body):
        return ",", 2
    one_heading = above and above[-1] not in comments and "," not in lines[above[-1]]
    if one_heading or any("," not in lines[i] or re.search(r",0\d", lines[i]) for i in body):
        return ";", 1
    raise InputError(
        f"{path}, line {body[0] + 1}: {lines[body[0]].strip()!r} may be one number or two; "
        "add a line of headings, or save numbers like 12.5"
    )


def _check_widths(
    path: PathLike,
    rows: list[str],
    places: list[int],
    delimiter: str,
    width: int,
    names: list[str],
    *,
    padded: bool,
) -> int:
    """The number of usable columns. A row of another length would shift cells between them."""
    if any('"' in row for row in rows):
        for row, place in zip(rows, places, strict=True):
            if row.count('"') % 2:
                raise InputError(f"{path}, line {place + 1}: a quotation mark is not closed")
        counts = [len(_split(row, delimiter)) for row in rows]
    elif delimiter == _SPACE:
        counts = [len(row.split()) for row in rows]
    else:
        counts = [row.count(delimiter) + 1 for row in rows]
    # The many trailing columns of model atmospheres run together on some rows.
    if delimiter == _SPACE and not names and min(counts) >= 4:
        return min(counts)
    first = _split(rows[0], delimiter)
    while len(first) >= width > 1 and not first[width - 1] and not any(names[width - 1 :]):
        if any(any(_split(row, delimiter)[width - 1 :]) for row in rows[:_SAMPLE_LINES]):
            break
        width -= 1
    for row, place, count in zip(rows, places, counts, strict=True):
        if count > width and not any(_split(row, delimiter)[width:]):
            continue
        if count > width or (count < width and not padded):
            raise InputError(
                f"{path}, line {place + 1} has {count} cells, but the table has {width}"
            )
    return width
