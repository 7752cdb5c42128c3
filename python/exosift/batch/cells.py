"""The text of a manifest's cell, as the type that its option declares."""

import glob
import os
import re
import typing
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal

from exosift._tables.text import MAYBE_THOUSANDS

_TRUTH = {"true": True, "yes": True, "y": True, "1": True}
_TRUTH |= {"false": False, "no": False, "n": False, "0": False}


def convert(cell: str, hint: Any, folder: Path) -> Any:
    """Paths count from `folder`. A `ValueError` says what the cell should be."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (UnionType, typing.Union):
        return convert(cell, next(part for part in inner if part is not NoneType), folder)
    if origin is list and inner[0] is Path:
        return _paths(cell, folder)
    if origin in (list, tuple):
        words = _words(cell, len(inner) if origin is tuple else None)
        if origin is tuple:
            if len(words) != len(inner):
                raise ValueError(f"must be {len(inner)} values with spaces between")
            return tuple(convert(w, part, folder) for w, part in zip(words, inner, strict=True))
        size = len(typing.get_args(inner[0])) if typing.get_origin(inner[0]) is tuple else 1
        groups = (" ".join(words[start : start + size]) for start in range(0, len(words), size))
        return [convert(group, inner[0], folder) for group in groups]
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
