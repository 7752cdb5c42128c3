"""Finding the delimiter, the headings and the first row of a table of numbers."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from exosift._errors import InputError
from exosift._files import PathLike
from exosift._tables.text import (
    DELIMITERS,
    LONGEST_PREAMBLE,
    SPACE,
    is_comment,
    split,
    uncommented,
)

SAMPLE_LINES = 20
COMMA_NUMBER = re.compile(r"[-+−]?\d+(,\d+)?([eEdD][-+]?\d+)?")

_NUMBER = re.compile(r"[-+−]?(\d[\d.,\xa0\u202f]*|[.,]\d+)([eEdD][-+]?\d+)?|[-+]?(?i:nan|inf\w*)")
_WORD = re.compile(r'[^\s,;"]+')
_TRAILING_COMMENT = re.compile(r"(?<=[\d.])\s+#\s.*")
_UNIT = re.compile(
    r"[(\[].*|-*|d|days?|s|deg(rees?)?|rad|px|pix(els?)?|[nuµμ]m|microns?|a|å|angstroms?"
    r"|m?jy.*|e-?(/s)?|electrons?|dn|counts?"
)


@dataclass(frozen=True)
class Layout:
    """The parts of a table."""

    delimiter: str
    width: int
    names: list[str]
    notes: str
    rows: dict[int, str]
    """By line."""


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def last_rows_shape(text: str) -> tuple[str, int] | None:
    """The delimiter and width of the last rows of numbers, where no title can mislead."""

    def has_numbers(line: str) -> bool:
        words = _WORD.findall(line)
        others = list(map(_NUMBER.fullmatch, words)).count(None)
        return bool(words) and 2 * others <= len(words) and not is_comment(line)

    lines = map(_without_remark, reversed(text.split("\n")))
    if not (sample := list(islice(filter(has_numbers, lines), SAMPLE_LINES))):
        return None
    sample = sample[: (len(sample) + 1) // 2]
    delimiter = _choose_delimiter(sample)
    widths = Counter(len(split(line, delimiter)) for line in reversed(sample))
    return delimiter, widths.most_common(1)[0][0]


def find_layout(path: PathLike, lines: dict[int, str], delimiter: str, width: int) -> Layout:
    """Sort the lines, which are keyed by their index in the file, into notes, headings and rows."""
    filled = [i for i, line in lines.items() if line.strip(' \t,;"\xa0\x0c\x1a')]
    comments = {i for i in filled if is_comment(lines[i])}
    content = [i for i in filled if i not in comments]
    lines = lines | {i: _without_remark(lines[i]) for i in content}
    body = content[_first_row(path, [lines[i] for i in content], delimiter, width) :]
    rows, above = {i: lines[i] for i in body}, {i: lines[i] for i in filled if i < body[0]}
    heading, names = _headings(above, delimiter, width)
    named_as_two = heading is not None and "," in above[heading]
    if (delimiter, width) == (",", 2) and not named_as_two and _is_one_column(path, rows, above):
        delimiter, width = ";", 1
        heading, names = _headings(above, delimiter, width)
    width = _usable_width(path, rows, delimiter, width, names)
    notes = "\n".join(lines[i].strip() for i in sorted((above.keys() - {heading}) | comments))
    return Layout(delimiter, width, names[:width], notes, rows)


def _without_remark(line: str) -> str:
    return _TRAILING_COMMENT.sub("", line) if "#" in line else line


def _choose_delimiter(sample: list[str]) -> str:
    words = [split(line, SPACE) for line in sample]
    for delimiter in filter("".join(sample).__contains__, DELIMITERS[:-1]):
        rows = [split(line, delimiter) for line in sample]
        if 2 * sum(len(row) > 1 for row in rows) < len(rows):
            continue
        if delimiter == "," and all(len(row) > 1 for row in words):
            spaced = all(COMMA_NUMBER.fullmatch(word) for row in words for word in row)
        else:
            spaced = delimiter == "\t" and _tabs_only_align(words, rows)
        return SPACE if spaced else delimiter
    return SPACE


def _tabs_only_align(words: list[list[str]], rows: list[list[str]]) -> bool:
    return (
        all(is_number(word) for row in words for word in row)
        and len(set(map(len, words))) == 1
        and any(len(row) != len(rows[0]) or SPACE in "".join(row) for row in rows)
    )


def _first_row(path: PathLike, lines: list[str], delimiter: str, width: int) -> int:
    """Where the titles and headings end."""
    last = lines[-SAMPLE_LINES:]
    sample = [split(line, delimiter) for line in last[len(last) // 2 :]]
    numeric = [
        k for k in range(width) if any(k < len(row) and is_number(row[k]) for row in sample)
    ] or [0]

    def numbers_in(place: int) -> list[bool]:
        row = split(lines[place], delimiter) or [""]
        fits = len(row) == width or is_number(row[0])
        return [fits and k < len(row) and is_number(row[k]) for k in numeric]

    start = next((place for place in range(len(lines)) if all(numbers_in(place)[:2])), None)
    if start is None:
        raise InputError(f"{path} holds no rows of numbers")
    # A damaged first row must be refused later, and not pass for a title.
    while start and any(numbers_in(start - 1)):
        start -= 1
    return start


def _headings(above: dict[int, str], delimiter: str, width: int) -> tuple[int | None, list[str]]:
    """The nearest line above the numbers that has a name for each column, with any units."""
    candidates = []
    for i in sorted(list(above)[: -LONGEST_PREAMBLE - 1 : -1], key=lambda i: is_comment(above[i])):
        line = uncommented(above[i])
        if delimiter == SPACE:
            spaced = re.findall(r'"[^"]*"|[^\s|]+(?:\s+[(\[][^)\]]*[)\]])?', line)
            splits = [[name.strip('"') for name in spaced]]
        else:
            splits = [split(line, delimiter), split(line, SPACE)]
        for names in splits:
            fits = len(names) >= width and not any(names[width:])
            named = 2 * sum(map(bool, names)) >= width and not any(map(is_number, names))
            if fits and named and not is_comment(line):
                candidates.append((i, names))
                break
    if len(candidates) > 1 and _are_units(candidates[0][1]):
        (_, units), (i, names) = candidates[:2]
        bare = (unit.strip("()[]") if unit.strip("-") else "" for unit in units)
        return i, [f"{n} ({unit})" if unit else n for n, unit in zip(names, bare, strict=False)]
    return candidates[0] if candidates else (None, [])


def _are_units(cells: list[str]) -> bool:
    written = [cell.casefold() for cell in cells if cell]
    return 2 * sum(_UNIT.fullmatch(cell) is not None for cell in written) >= len(written)


def _is_one_column(path: PathLike, rows: dict[int, str], above: dict[int, str]) -> bool:
    """Whether `12,5` on each line is one number, where no pair of headings says that it is two."""
    if not all(COMMA_NUMBER.fullmatch(row.strip()) for row in rows.values()):
        return False
    nearest = next(reversed(above.values()), "#")
    one_heading = not is_comment(nearest) and "," not in nearest
    if one_heading or any("," not in row or re.search(r",0\d", row) for row in rows.values()):
        return True
    line, row = next(iter(rows.items()))
    raise InputError(
        f"{path}, line {line + 1}: {row.strip()!r} may be one number or two; "
        "add a line of headings, or save numbers like 12.5"
    )


def _usable_width(
    path: PathLike, rows: dict[int, str], delimiter: str, width: int, names: list[str]
) -> int:
    """The number of columns. A row of another length would shift cells between them."""
    counts = []
    for line, row in rows.items():
        if row.count('"') % 2:
            raise InputError(f"{path}, line {line + 1}: a quotation mark is not closed")
        counts.append(len(split(row, delimiter)))
    # The many trailing columns of model atmospheres run together on some rows.
    if delimiter == SPACE and not names and min(counts) >= 4:
        return min(*counts, width)
    while width > 1 and counts[0] >= width and not any(names[width - 1 :]):
        sample = islice(rows.values(), SAMPLE_LINES)
        if any(any(split(row, delimiter)[width - 1 :]) for row in sample):
            break
        width -= 1
    for (line, row), count in zip(rows.items(), counts, strict=True):
        if count < width or (count > width and any(split(row, delimiter)[width:])):
            raise InputError(
                f"{path}, line {line + 1} has {count} cells, but the table has {width}"
            )
    return width
