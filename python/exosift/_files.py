"""Finding input files, and writing results so that no reader sees half of one."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from exosift._core import __version__
from exosift._errors import InputError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def list_files(paths: Paths, suffixes: tuple[str, ...]) -> list[Path]:
    """Each named file, and each file below a named folder that ends in one of `suffixes`, once."""
    found: dict[str, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if path.is_dir():
            inside = sorted(
                Path(folder, name)
                for folder, _, names in os.walk(path)
                for name in names
                if name.lower().endswith(suffixes) and not name.startswith(".")
            )
            if not inside:
                raise InputError(f"{path} holds no file that ends in {' or '.join(suffixes)}")
        elif path.is_file():
            inside = [path]
        else:
            raise InputError(f"{path}: no such file or folder")
        for file in inside:
            found.setdefault(os.path.realpath(file), file)
    if not found:
        raise InputError("no files were given")
    return list(found.values())


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a new path beside `path`, with its suffix, that replaces it if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write `text` atomically, as UTF-8."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def provenance(
    format_name: str, version: int, inputs: Iterable[PathLike], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """What every stored result records. `settings` must hold plain JSON values."""
    return {
        "format": format_name,
        "format_version": version,
        "exosift_version": __version__,
        "inputs": [os.fspath(path) for path in inputs],
        "settings": dict(settings),
    }
