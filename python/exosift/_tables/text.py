"""The text of a file, and the lines, cells and headings in it."""

import csv
import gzip
import io
import mmap
import re
import zlib
from functools import lru_cache
from itertools import islice
from pathlib import Path

from exosift._errors import InputError
from exosift._files import PathLike

Bytes = bytes | mmap.mmap

MAX_BYTES = 1 << 30
SPACE = " "
"""As a delimiter, any run of blanks."""
DELIMITERS = ("\t", ";", ",", SPACE)
MISSING = frozenset({"", "n/a", "na", "#n/a", "null", "none", "-", "--"})
MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
LONGEST_PREAMBLE = 200

_PIECE = 1 << 20
_SMALL = 1 << 16
# A spreadsheet's error values start with "#" too, but they are cells.
_COMMENT = re.compile(r'"?#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!)|```|sep=.$')


def read_text(path: PathLike) -> str:
    """The text of a UTF-8 file, which may be gzipped, with every line end as a newline."""
    return decode(path, read_bytes(path))


def read_bytes(path: PathLike) -> Bytes:
    """The contents of a file, which may be gzipped."""
    packed = Path(path).suffix.lower() == ".gz"
    try:
        if (size := Path(path).stat().st_size) <= MAX_BYTES:
            with (gzip.open if packed else open)(path, "rb") as file:
                # Copying a large file would take as long as reading its numbers.
                if size > _SMALL and not packed:
                    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                # In pieces, since a small gzipped file can hold any amount.
                pieces = iter(lambda: file.read(_PIECE), b"")
                content = b"".join(islice(pieces, MAX_BYTES // _PIECE + 1))
            if len(content) <= MAX_BYTES:
                return content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    raise InputError(f"{path} holds more than {MAX_BYTES >> 20} MB of text")


def decode(path: PathLike, content: Bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (CSV UTF-8)") from None


@lru_cache(maxsize=1024)
def heading_key(heading: str) -> str:
    """A heading without case, spacing or bracketed unit: `Noise Pixels (px)` is noise_pixels."""
    bare = re.split(r"[(\[]", heading, maxsplit=1)[0]
    return "_".join(re.findall(r"[^\W_]+", bare.casefold()))


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line, without quotes or outer spaces."""
    if '"' not in line:
        cells = line.split(None if delimiter == SPACE else delimiter)
    else:
        line = line.replace("\t", SPACE).strip() if delimiter == SPACE else line
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return list(map(str.strip, cells))


def is_comment(line: str) -> bool:
    return _COMMENT.match(line.strip()) is not None


def uncommented(line: str) -> str:
    return line.lstrip("# ")
