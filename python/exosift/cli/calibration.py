"""Commands that measure IRAC frames and train correctors."""

from collections.abc import Callable

COMMANDS: list[Callable[..., int | None]] = []
