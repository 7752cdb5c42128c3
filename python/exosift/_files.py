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
    found: dict[str, str] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if path.is_dir():
            inside = sorted(_files_below(path, suffixes), key=lambda pair: pair[1].split(os.sep))  # noqa: PTH206
            if not inside:
                raise InputError(f"{path} holds no file that ends in {' or '.join(suffixes)}")
        elif path.is_file():
            inside = [(os.path.realpath(path), str(path))]
        else:
            raise InputError(f"{path}: no such file or folder")
        for real, file in inside:
            found.setdefault(real, file)
    if not found:
        raise InputError("no files were given")
    return list(map(Path, found.values()))


def _files_below(top: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The real and the given path of each. As text, since a visit may have 50,000 files."""
    for folder, _, names in os.walk(top):
        real, given = (os.path.join(one, "") for one in (os.path.realpath(folder), folder))  # noqa: PTH118
        for name in names:
            if name.lower().endswith(suffixes) and not name.startswith("."):
                linked = os.path.islink(given + name)  # noqa: PTH114
                yield os.path.realpath(given + name) if linked else real + name, given + name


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
