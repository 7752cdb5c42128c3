"""Delimited text as spreadsheets and editors save it. What could mean two things is refused."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._files import PathLike

MAX_BYTES = 1 << 30
_SAMPLE_LINES = 200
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
                text = file.read(MAX_BYTES + 1)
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
    line_numbers: Sequence[int]
    """Where each row is in the file, from 1."""
    _lines: list[str]
    _delimiter: str

    def __len__(self) -> int:
        return len(self._lines)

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

    def text(self, column: int | str) -> list[str]:
        """The column's cells, without quotes or outer spaces."""
        index = self._index(column)
        rows = (_split(line, self._delimiter) for line in self._lines)
        return [row[index] if index < len(row) else "" for row in rows]

    def numbers(self, column: int | str) -> Array:
        """The column as float64. An empty or `n/a` cell is NaN, and any other word is refused."""
        index = self._index(column)
        delimiter = None if self._delimiter == _SPACE else self._delimiter
        try:
            return np.loadtxt(
                self._lines,
                delimiter=delimiter,
                usecols=index,
                comments=None,
                quotechar='"',
                ndmin=1,
            )
        except ValueError:
            cells = self.text(index)
        self._check_commas(cells)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.casefold() not in _MISSING:
                try:
                    values[row] = float(cell.translate(_PLAIN_NUMBER))
                except ValueError:
                    raise self._bad_cell(row, cell, "is not a number") from None
        return values

    def _check_commas(self, cells: list[str]) -> None:
        """Refuse a column unless its commas can only be decimal marks."""
        row = next(
            (row for row, cell in enumerate(cells) if "," in cell and _is_number(cell)), None
        )
        if row is None:
            return
        nearby = [c for line in self._lines[:_SAMPLE_LINES] for c in _split(line, self._delimiter)]
        decimal = self._delimiter == ";" or any(
            "," in cell and _COMMA_NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
            for cell in cells + nearby
        )
        if not decimal or any("." in cell and _is_number(cell) for cell in cells):
            problem = "may have a thousands separator; save numbers like 1234.5"
            raise self._bad_cell(row, cells[row], problem)

    def _bad_cell(self, row: int, cell: str, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line_numbers[row]}: {cell[:40]!r} {problem}")


def read_text_table(path: PathLike, *, required: Iterable[str] = ()) -> TextTable:
    """Read a table whose cells are parted by commas, semicolons, tabs or spaces.

    With `required`, the first line that has those headings starts the table, and cells may hold any
    text. Without it the table must hold numbers, and the headings are optional.
    """
    lines = read_text(path).split("\n")
    filled = [i for i, line in enumerate(lines) if line.strip(' \t,;"\xa0\x0c\x1a')]
    comments = {i for i in filled if lines[i].lstrip()[0] in '"#`s' and _is_comment(lines[i])}
    content = [i for i in filled if i not in comments] if comments else filled
    if not content:
        raise InputError(f"{path} holds no rows of data")
    heading: int | None
    try:
        if required := list(required):
            heading, delimiter = _find_headings(path, lines, filled, required)
            names = _split(_uncommented(lines[heading]), delimiter)
            body = [i for i in content if i > heading]
            width = len(names)
            if (
                delimiter == "\t"
                and body
                and _are_aligned([lines[i] for i in body[:_SAMPLE_LINES]])
            ):
                delimiter = _SPACE
        else:
            if any("#" in lines[i] for i in content):
                for i in content:
                    lines[i] = _TRAILING_COMMENT.sub("", lines[i])
            delimiter, width, start = _find_numbers(path, lines, content)
            body = content[start:]
            above = [i for i in filled if i < body[0]]
            heading, names = _headings_above(lines, above, delimiter, width)
            if delimiter == "," and width == 2 and len(names) != 2:
                delimiter, width = _settle_lone_commas(path, lines, body, above, comments)
                heading, names = _headings_above(lines, above, delimiter, width)
        if not body:
            raise InputError(f"{path} holds no rows of data")
        rows = [lines[i] for i in body]
        width = _check_widths(path, rows, body, delimiter, width, names, padded=bool(required))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from None
    notes = sorted({i for i in filled[: filled.index(body[0])] if i != heading} | comments)
    note_text = "\n".join(lines[i].strip() for i in notes)
    return TextTable(path, names[:width], note_text, width, [i + 1 for i in body], rows, delimiter)


def _is_comment(line: str) -> bool:
    return _COMMENT.match(line.strip()) is not None


def _uncommented(line: str) -> str:
    return line.lstrip("# ")


def _find_headings(
    path: PathLike, lines: list[str], filled: list[int], required: list[str]
) -> tuple[int, str]:
    """The first line with every required heading, and its delimiter. Comments are tried last."""
    wanted = {heading_key(name) for name in required}
    closest = wanted
    for i in sorted(filled[:_SAMPLE_LINES], key=lambda i: _is_comment(lines[i])):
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


def _find_numbers(path: PathLike, lines: list[str], content: list[int]) -> tuple[str, int, int]:
    """The delimiter, the width, and the place in `content` where the rows of numbers start."""

    def has_numbers(line: str) -> bool:
        words = re.findall(r'[^\s,;"]+', line)
        return 2 * sum(map(_is_number, words)) >= len(words)

    tail = [lines[i] for i in content[-_SAMPLE_LINES:]]
    sample = [line for line in tail if has_numbers(line)]
    if not sample:
        raise InputError(f"{path} holds no rows of numbers")
    sample = sample[len(sample) // 2 :]
    delimiter = _choose_delimiter(sample)
    rows = [_split(line, delimiter) for line in sample]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    numeric = [
        k for k in range(width) if any(k < len(row) and _is_number(row[k]) for row in rows)
    ] or [0]

    def numbers_in(place: int) -> list[bool]:
        row = _split(lines[content[place]], delimiter)
        fits = len(row) == width or _is_number(row[0])
        return [fits and k < len(row) and _is_number(row[k]) for k in numeric]

    start = next((place for place in range(len(content)) if all(numbers_in(place)[:2])), None)
    if start is None:
        raise InputError(f"{path} holds no rows of numbers")
    # A damaged first row must be refused later, and not pass for a title.
    while start and any(numbers_in(start - 1)):
        start -= 1
    return delimiter, width, start


def _headings_above(
    lines: list[str], above: list[int], delimiter: str, width: int
) -> tuple[int | None, list[str]]:
    """The nearest line above the numbers that has a name for each column."""
    candidates = []
    for i in sorted(above[: -_SAMPLE_LINES - 1 : -1], key=lambda i: _is_comment(lines[i])):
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
    path: PathLike, lines: list[str], body: list[int], above: list[int], comments: set[int]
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
