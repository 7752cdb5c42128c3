"""A measured map of the intrapixel gain, as the Spitzer Science Center distributes it."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from exosift._arrays import Array, floats
from exosift._errors import InputError
from exosift._files import PathLike, list_files
from exosift._fits import refuse_absurd_counts
from exosift.irac.columns import headings_of
from exosift.irac.lightcurve import FITS_SUFFIXES

_LEAST_OCCUPATION = 20
_MOST_CELLS = 25_000_000


@dataclass(frozen=True)
class GainMap:
    """The gain on a grid of centroids. `irac.fit` takes it wherever it takes a trained corrector.

    Attributes:
        x, y: The grid's axes, ascending in even steps, in pixels.
        gain: Indexed `[y, x]`.
        trusted: Where the calibration had enough frames; by default, everywhere.
        channel: The IRAC channel that the map is for, if known.
    """

    x: Array
    y: Array
    gain: Array
    trusted: Array | None = None
    channel: int | None = None

    def __post_init__(self) -> None:
        for name, ndim in (("x", 1), ("y", 1), ("gain", 2)):
            object.__setattr__(self, name, floats(getattr(self, name), name, ndim=ndim))
        shape = len(self.y), len(self.x)
        if self.gain.shape != shape or (
            self.trusted is not None and np.shape(self.trusted) != shape
        ):
            raise InputError(f"gain and trusted must have the shape of the grid, {shape}")
        if min(shape) < 2 or not all(map(_is_even, (self.x, self.y))):
            raise InputError("the axes of a gain map must ascend in even steps")

    @classmethod
    def read(cls, path: PathLike) -> "GainMap":
        """Read a `pmap_*.fits` file, or the folder that holds one.

        The files `xgrid_*` and `ygrid_*` must lie beside it. If `occu_*` does too, the map is
        trusted only where that is above 20.
        """
        maps = [file for file in list_files(path, FITS_SUFFIXES) if file.name.startswith("pmap")]
        if len(maps) != 1:
            raise InputError(f"{path} must be, or hold, one file named pmap*.fits, not {len(maps)}")
        x, y, occupation = (
            maps[0].with_name(maps[0].name.replace("pmap", part, 1))
            for part in ("xgrid", "ygrid", "occu")
        )
        channel = re.search(r"_ch([1-4])_", maps[0].name)
        return cls(
            _image(x)[0],
            _image(y)[:, 0],
            _image(maps[0]),
            _image(occupation) > _LEAST_OCCUPATION if occupation.exists() else None,
            int(channel[1]) if channel else None,
        )

    def calibrate(self, table: Any, *, extrapolate: bool = False, insist: bool = False) -> Array:
        """Each frame's gain, interpolated bilinearly.

        It is NaN off the grid, and where the map is not trusted unless `extrapolate`. A table of
        another channel is refused unless `insist`.
        """
        channel = getattr(table, "meta", {}).get("channel")
        if not insist and None not in (channel, self.channel) and channel != self.channel:
            raise InputError(f"the gain map is for channel {self.channel}, not {channel}")
        headings = headings_of(table)
        gain = self.gain if extrapolate else self._trusted_gain
        corner, shares = 0, []
        for name, axis in ("y", self.y), ("x", self.x):
            per_pixel = (len(axis) - 1) / (axis[-1] - axis[0])
            place = (floats(table[headings[name]], name) - axis[0]) * per_pixel
            place[(place < 0) | (place > len(axis) - 1)] = np.nan
            below = np.fmin(place, len(axis) - 2).astype(np.intp)
            corner = corner * len(axis) + below
            shares.append(place - below)
        up, right = shares
        a, b, c, d = (
            gain.ravel()[step:].take(corner) for step in (0, 1, len(self.x), len(self.x) + 1)
        )
        lower, upper = a + right * (b - a), c + right * (d - c)
        return lower + up * (upper - lower)

    @cached_property
    def _trusted_gain(self) -> Array:
        return self.gain if self.trusted is None else np.where(self.trusted, self.gain, np.nan)


def _is_even(axis: Array) -> bool:
    even, step = np.linspace(axis[0], axis[-1], len(axis), retstep=True)
    return bool(np.abs(axis - even).max() < 0.01 * step)


def _image(path: Path) -> Array:
    from astropy.io import fits

    refuse_absurd_counts(path)
    try:
        # astropy only warns of a truncated file.
        with warnings.catch_warnings(action="error"), fits.open(path, memmap=False) as hdus:
            if len(hdus[0].shape) != 2 or not 0 < hdus[0].size <= 8 * _MOST_CELLS:
                raise ValueError(f"it must hold one image of at most {_MOST_CELLS:,} cells")
            return np.array(hdus[0].data, float)
    except (OSError, ValueError, TypeError, EOFError, Warning) as error:
        raise InputError(f"{path} cannot be read as part of a gain map: {error}") from None
