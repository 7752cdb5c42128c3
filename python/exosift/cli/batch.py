"""The command that runs many jobs."""

from collections.abc import Callable

COMMANDS: list[Callable[..., int | None]] = []
