"""Progress bars for long work, shown only on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_showing = False


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` under a bar. A loop inside another one shows no bar of its own."""
    global _showing
    if _showing or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import track

    _showing = True
    try:
        yield from track(items, description, total, console=Console(stderr=True), transient=True)
    finally:
        _showing = False
