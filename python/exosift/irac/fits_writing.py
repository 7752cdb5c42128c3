"""The bytes of a FITS header. astropy takes longer to format one than the disk takes for a file."""

import math
from collections.abc import Iterable

_BLOCK = 2880
_CARD = 80

Card = tuple[str, bool | int | float | str]


def header(cards: Iterable[Card]) -> bytes:
    """The cards in this order, less any number that is not finite. Text must be printable ASCII."""
    lines = [
        _card(key, value)
        for key, value in cards
        if not isinstance(value, float) or math.isfinite(value)
    ]
    text = "".join(line.ljust(_CARD) for line in [*lines, "END"])
    return text.encode("ascii") + b" " * (-len(text) % _BLOCK)


def padding(size: int) -> bytes:
    """What follows `size` bytes of data."""
    return bytes(-size % _BLOCK)


def _card(key: str, value: bool | int | float | str) -> str:
    start = f"{key:8}= " if len(key) <= 8 else f"HIERARCH {key} = "
    if isinstance(value, str):
        room = _CARD - len(start) - 2
        while len(quoted := value[:room].replace("'", "''")) > room:
            value = value[:room][:-1]
        return f"{start}'{quoted:8}'"
    return start + ("FT"[value] if isinstance(value, bool) else str(value).upper()).rjust(20)
