"""What every reader and writer of FITS files needs beside astropy."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from exosift._errors import InputError
from exosift._files import PathLike

# The standard's limit on both NAXIS and TFIELDS.
MOST_COUNT = 999


def refuse_absurd_counts(path: PathLike) -> None:
    """Refuse billions of axes or columns, for each of which astropy would make an object.

    Any other damage is left for astropy to name.
    """
    with warnings.catch_warnings(action="ignore"):
        for name, count in _counts(path):
            if isinstance(count, int) and count > MOST_COUNT:
                raise InputError(f"{path}: its {name} is {count}, but FITS allows {MOST_COUNT}")


def _counts(path: PathLike) -> Iterator[tuple[str, Any]]:
    from astropy.io import fits

    damage = OSError, ValueError, TypeError, KeyError, OverflowError, fits.VerifyError
    with suppress(*damage), Path(path).open("rb") as file:
        while (first := file.read(8)) in (b"SIMPLE  ", b"XTENSION"):
            file.seek(-len(first), 1)
            header = fits.Header.fromfile(file)
            yield from ((name, header.get(name)) for name in ("NAXIS", "TFIELDS"))
            file.seek(max(0, header.data_size_padded), 1)


def fits_text(text: str) -> str:
    """`text` in the printable ASCII that a header allows, with the rest as Python escapes."""
    return text.encode("unicode_escape").decode()
