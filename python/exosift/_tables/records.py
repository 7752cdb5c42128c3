"""Tables of words, which are found by their headings."""

import csv
from collections.abc import Iterable

from exosift._errors import InputError
from exosift._files import PathLike
from exosift._tables.text import (
    DELIMITERS,
    LONGEST_PREAMBLE,
    MISSING,
    SPACE,
    heading_key,
    is_comment,
    read_text,
    split,
    uncommented,
)


def read_records(path: PathLike, required: Iterable[str]) -> list[list[tuple[str, str]]]:
    """Each row's `(heading, cell)` pairs, below the first line that has the required headings.

    A row may stop early. A cell such as `n/a` is empty, and empty rows are skipped.
    """
    lines = read_text(path).split("\n")
    try:
        top, delimiter = _find_headings(path, lines, required)
        names = split(uncommented(lines[top]), delimiter)
        body = ("" if is_comment(line) else line for line in lines[top + 1 :])
        if delimiter == SPACE:
            body = (line.replace("\t", SPACE).strip() for line in body)
        reader = csv.reader(
            (line + "\n" for line in body), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        rows = [(reader.line_num + top + 1, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path} is not a table; is a quotation mark astray? ({error})") from None
    records = []
    for line, row in rows:
        cells = ["" if cell.casefold() in MISSING else cell for cell in row]
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, but the table has {len(names)}"
            )
        if any(cells):
            records.append(list(zip(names, cells + [""] * len(names), strict=False)))
    if not records:
        raise InputError(f"{path} holds no rows of data")
    return records


def _find_headings(path: PathLike, lines: list[str], required: Iterable[str]) -> tuple[int, str]:
    """The line with every required heading, and its delimiter. Comments are tried last."""
    closest = wanted = set(required)
    for i in sorted(range(len(lines))[:LONGEST_PREAMBLE], key=lambda i: is_comment(lines[i])):
        for delimiter in DELIMITERS:
            missing = wanted - set(map(heading_key, split(uncommented(lines[i]), delimiter)))
            if not missing:
                return i, delimiter
            closest = min(closest, missing, key=len)
    raise InputError(f"{path} has no column named {' or '.join(sorted(closest))}")
