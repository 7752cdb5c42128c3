"""Commands that find planets."""

from collections.abc import Callable

COMMANDS: list[Callable[..., int | None]] = []
