"""A table with one job in each row."""

import difflib
import logging
import os
import re
import typing
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

from exosift._errors import InputError
from exosift._tables import heading_key, read_records
from exosift.batch.cells import convert
from exosift.jobs.detect import DetectJob
from exosift.jobs.eclipse import EclipseJob

JOBS = {"detect": DetectJob, "eclipse": EclipseJob}
MAX_JOBS = 100_000
RESERVED_NAMES = ("summary.ecsv", "index.html")

_REQUIRED = ("name", "job", "inputs")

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
            options[name] = convert(cell, hints[name], folder)
        except ValueError as error:
            raise InputError(f"{name} is {cell!r}, but {error}") from None
    return JOBS[kind](**options)
