"""A table with one job in each row."""

import difflib
import glob
import logging
import os
import re
import typing
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal

from exosift._errors import InputError
from exosift._tables import heading_key, read_records
from exosift._tables.text import MAYBE_THOUSANDS
from exosift.jobs.detect import DetectJob
from exosift.jobs.eclipse import EclipseJob

JOBS = {"detect": DetectJob, "eclipse": EclipseJob}
MAX_JOBS = 100_000
RESERVED_NAMES = ("summary.ecsv", "index.html")

_REQUIRED = ("name", "job", "inputs")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "0"), False
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One row: a job, or why it is none."""

    name: str
    kind: str
    job: Any = None
    error: str = ""


def read_manifest(manifest: Any) -> list[Entry]:
    """From a file, an astropy table or mappings. A fault in one row spoils only that row."""
    if isinstance(manifest, str | os.PathLike):
        pairs, folder = read_records(manifest, _REQUIRED), Path(manifest).parent
    else:
        pairs, folder = _given_rows(manifest), Path()
    if not 0 < len(pairs) <= MAX_JOBS:
        raise InputError(f"a manifest holds 1 to {MAX_JOBS:,} jobs, not {len(pairs):,}")
    rows = [{heading_key(heading): cell for heading, cell in row} for row in pairs]
    keys = [heading_key(heading) for heading, _ in pairs[0] if heading]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"the manifest has more than one column named {twice[0]}")
    options = _options({key for row in rows for key, cell in row.items() if cell})
    entries, taken = [], set(RESERVED_NAMES)
    for row in rows:
        name, kind = row.get("name", ""), row.get("job", "").casefold()
        try:
            _check_name(name, taken)
            cells = {key: cell for key, cell in row.items() if cell and key in options}
            entries.append(Entry(name, kind, _job(kind, cells, folder.resolve())))
        except InputError as error:
            entries.append(Entry(name, kind, error=str(error)))
    return entries


def _given_rows(manifest: Iterable[Any]) -> list[list[tuple[str, str]]]:
    def text(value: Any) -> str:
        if value is None or (getattr(value, "mask", None) is not None and value.mask.all()):
            return ""
        if isinstance(value, str) or not isinstance(value, Iterable):
            return str(value)
        return "|".join(map(text, value))

    rows = list(manifest)
    if not all(isinstance(row, Mapping) or hasattr(row, "colnames") for row in rows):
        raise InputError("a manifest is a file, an astropy table or a list of dictionaries")
    return [[(key, text(value)) for key, value in dict(row).items()] for row in rows]


def _options(headings: set[str]) -> set[str]:
    """The headings that are options. Others are the user's notes, unless they look like a slip."""
    known = {field.name for job in JOBS.values() for field in fields(job)}
    for heading in sorted(headings - known - set(_REQUIRED)):
        if close := difflib.get_close_matches(heading, known, 1, 0.8):
            raise InputError(f"the manifest has a column {heading}; did you mean {close[0]}?")
        log.warning("The manifest's column %r is no option, and is ignored.", heading)
    return known


def _check_name(name: str, taken: set[str]) -> None:
    if (
        not name
        or name[0] in ".#"
        or re.search(r"[/\\\x00-\x1f]", name)
        or len(name.encode()) > 200
    ):
        raise InputError(
            "a name must be a folder's: not empty or very long, with no slash and no leading . or #"
        )
    if name.casefold() in taken:
        raise InputError(f"the name {name} is already taken")
    taken.add(name.casefold())


def _job(kind: str, cells: dict[str, str], folder: Path) -> Any:
    if kind not in JOBS:
        raise InputError(f"job must be {' or '.join(JOBS)}, not {kind!r}")
    hints = typing.get_type_hints(JOBS[kind])
    if foreign := sorted(cells.keys() - hints.keys()):
        raise InputError(f"{kind} has no option {' or '.join(foreign)}")
    for field in fields(JOBS[kind]):
        if field.default is field.default_factory is MISSING and field.name not in cells:
            raise InputError(f"{kind} needs {field.name}")
    options = {}
    for name, cell in cells.items():
        try:
            options[name] = _convert(cell, hints[name], folder)
        except ValueError as error:
            raise InputError(f"{name} is {cell!r}, but {error}") from None
    return JOBS[kind](**options)


def _convert(cell: str, hint: Any, folder: Path) -> Any:
    """A cell as the type that its option declares."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (UnionType, typing.Union):
        return _convert(cell, next(part for part in inner if part is not NoneType), folder)
    if origin is list and inner[0] is Path:
        return _paths(cell, folder)
    if origin in (list, tuple):
        words = _words(cell, len(inner) if origin is tuple else None)
        if origin is tuple:
            if len(words) != len(inner):
                raise ValueError(f"must be {len(inner)} values with spaces between")
            return tuple(_convert(w, part, folder) for w, part in zip(words, inner, strict=True))
        size = len(typing.get_args(inner[0])) if typing.get_origin(inner[0]) is tuple else 1
        groups = (" ".join(words[start : start + size]) for start in range(0, len(words), size))
        return [_convert(group, inner[0], folder) for group in groups]
    if origin is Literal or hint is bool:
        choices = {str(choice).casefold(): choice for choice in inner} or _TRUTH
        if cell.casefold() not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return choices[cell.casefold()]
    if hint in (int, float):
        return _number(cell, hint)
    return folder / os.path.expanduser(cell) if hint is Path else cell  # noqa: PTH111


def _words(cell: str, count: int | None) -> list[str]:
    """Values part at spaces, semicolons or bars, and at commas that cannot be decimal marks."""
    words = re.split(r",?[\s;|]+", cell.strip("()[] "))
    if len(words) == 1 and (count or "." in cell or cell.count(",") > 1):
        return words[0].split(",")
    return words


def _number(cell: str, kind: type) -> Any:
    if MAYBE_THOUSANDS.fullmatch(cell):
        raise ValueError("its comma may mark thousands or decimals; write numbers like 1234.5")
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise ValueError("must be a number") from None
    if kind is int and not value.is_integer():
        raise ValueError("must be a whole number")
    return kind(value)


def _paths(cell: str, folder: Path) -> list[Path]:
    """The whole cell if it names something; else its parts between `;` or `|`; else its words."""

    def matches(part: str) -> list[Path]:
        part = os.path.expanduser(part)  # noqa: PTH111
        if os.path.exists(folder / part):  # noqa: PTH110  # It is false for a name that is too long.
            return [folder / part]
        return [folder / name for name in sorted(glob.glob(part, root_dir=folder))]  # noqa: PTH207

    parts = [part.strip() for part in re.split(r"[;|]", cell) if part.strip()]
    words = [word.strip('"') for word in re.findall(r'"[^"]+"|[^\s,;|"]+', cell)]
    for attempt in ([cell], parts, words):
        found = [matches(part) for part in attempt]
        if found and all(found):
            return [path for group in found for path in group]
    missing = next((part for part in parts if not matches(part)), cell)
    raise ValueError(f"there is no file or folder {folder / missing}")
