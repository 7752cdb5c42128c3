"""Commands that fit IRAC light curves."""

from collections.abc import Callable

COMMANDS: list[Callable[..., int | None]] = []
