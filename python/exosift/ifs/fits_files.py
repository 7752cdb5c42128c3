"""Opening FITS files, and reading their images in place."""

import math
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift._fits import refuse_absurd_counts

SUFFIXES = (".fits", ".fit", ".fts", ".fits.gz", ".fits.fz")
_DTYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_LARGEST_COMPRESSED = 1 << 35
"""Bytes that a compressed file may claim; it has to be unpacked into memory."""
_BEST_COMPRESSION = 1032
"""The most that gzip can shrink a file by."""


def _is_plain(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) == b"SIMPLE"


@contextmanager
def open_fits(path: Path) -> Iterator[Any]:
    """The HDUs of a whole, valid file. Whatever astropy finds wrong becomes one refusal."""
    from astropy.io import fits

    refuse_absurd_counts(path)
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")
            with fits.open(file, memmap=False) as hdus:
                limit = path.stat().st_size
                if not _is_plain(path):
                    limit = min(limit * _BEST_COMPRESSION, _LARGEST_COMPRESSED)
                for hdu in hdus:
                    end = (
                        0
                        if isinstance(hdu, fits.CompImageHDU)
                        else hdu.fileinfo()["datLoc"] + hdu.size
                    )
                    if end > limit or not 0 <= hdu.size <= max(limit, _LARGEST_COMPRESSED):
                        raise InputError(
                            f"{path} is truncated: a header claims {hdu.size} bytes that it does "
                            "not hold"
                        )
                yield hdus
    except InputError:
        raise
    except (
        OSError,
        EOFError,
        zlib.error,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        fits.VerifyError,
    ) as error:
        raise InputError(f"{path} is not a readable FITS file: {error}") from None


@dataclass
class Image:
    """One image HDU. It holds no file descriptor, and a plain one of floats is never copied."""

    path: Path
    index: int
    shape: tuple[int, ...]
    dtype: str
    offset: int | None
    """Where the samples start, or None if they are compressed."""
    scaling: tuple[float, float, int | None]

    @classmethod
    def of(cls, path: Path, hdus: Any, index: int) -> "Image":
        hdu = hdus[index]
        header = hdu.header
        plain = _is_plain(path) and type(hdu).__name__ != "CompImageHDU"
        blank = header.get("BLANK") if header["BITPIX"] > 0 else None
        scaling = (float(header.get("BSCALE", 1)), float(header.get("BZERO", 0)), blank)
        offset = hdu.fileinfo()["datLoc"] if plain else None
        return cls(
            path,
            index,
            hdu.shape,
            _DTYPES[header["BITPIX"]],
            offset,
            scaling if plain else (1, 0, None),
        )

    @property
    def in_place(self) -> bool:
        return self.offset is not None and "f" in self.dtype and self.scaling == (1, 0, None)

    def stored(self) -> Array:
        """The samples as the file has them; `physical` scales any part of them."""
        return self._unpack() if self.offset is None and len(self.shape) < 4 else self._kept

    @cached_property
    def _kept(self) -> Array:
        if self.offset is None:
            return self._unpack()
        samples = np.frombuffer(
            kernels.map_file(self.path), self.dtype, math.prod(self.shape), self.offset
        )
        return samples.reshape(self.shape)

    def _unpack(self) -> Array:
        with open_fits(self.path) as hdus:
            return hdus[self.index].data

    def physical(self, stored: Array) -> Array:
        scale, zero, blank = self.scaling
        values = stored if (scale, zero) == (1, 0) else stored * np.float64(scale) + zero
        return values if blank is None else np.where(stored == blank, np.nan, values)
