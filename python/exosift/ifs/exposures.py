"""A sequence of cubes that need not all be in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from exosift._arrays import Array
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift._progress import progress

_BATCH_BYTES = 1 << 25
"""Small enough for the allocator to reuse, and for the last cache to hold."""
_BATCH_IN_PLACE = 128


def readable(cube: Array) -> Array:
    """`cube` itself if kernels can read it in place, and otherwise as float32."""
    if cube.dtype.kind == "f" and cube.dtype.itemsize in (4, 8):
        return cube
    with np.errstate(over="ignore"):
        return cube.astype(np.float32)


def native_copy(cube: Array) -> Array:
    """A C-ordered float32 copy of a readable cube."""
    copy = np.empty(cube.shape, np.float32)
    kernels.decode(cube, copy)
    return copy


def leading_axes(
    shape: tuple[int, ...], channels: int | None, times: int | None, axes: str | None
) -> Callable[[Array], Array]:
    """The function that views an array of `shape` as `(time, channel, y, x)`."""
    if axes not in (None, "time-channel", "channel-time"):
        raise InputError(f"axes must be 'time-channel' or 'channel-time', not {axes!r}")
    if len(shape) == 3:
        broadband = channels is None or (channels == 1 and shape[0] > 1)
        return (lambda array: array[:, None]) if broadband else (lambda array: array[None])
    if len(shape) != 4:
        raise InputError(f"cube must have 3 or 4 axes, but its shape is {shape}")
    if axes is None and shape[0] == shape[1] > 1:
        raise InputError(
            f"the cube's first two axes are both {shape[0]} long; say which is which with "
            "axes='time-channel' or axes='channel-time'"
        )
    swapped = axes == "channel-time" if axes else shape[0] == channels and times in (None, shape[1])
    return (lambda array: array.swapaxes(0, 1)) if swapped else (lambda array: array)


@dataclass(frozen=True)
class Exposures:
    """`shape` is `(time, channel, y, x)`, and `load(i)` gives one `(channel, y, x)` cube."""

    shape: tuple[int, int, int, int]
    load: Callable[[int], Array]
    in_place: bool = False
    """Whether `load` gives a view that costs no memory."""

    @classmethod
    def of(cls, cube: Array) -> "Exposures":
        time, channels, height, width = cube.shape
        in_place = readable(cube[:0]).dtype == cube.dtype
        return cls((time, channels, height, width), cube.__getitem__, in_place)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> Array:
        return readable(self.load(range(len(self))[index]))

    def take(self, indices: Array) -> "Exposures":
        shape = (len(indices), *self.shape[1:])
        return Exposures(shape, lambda i: self.load(int(indices[i])), self.in_place)

    def reversed_channels(self) -> "Exposures":
        return Exposures(self.shape, lambda i: self.load(i)[::-1], self.in_place)

    def batches(self, description: str) -> Iterator[tuple[slice, list[Array]]]:
        """The exposures, a few at a time, so that memory does not grow with their number."""
        fitting = max(1, _BATCH_BYTES // (4 * math.prod(self.shape[1:])))
        size = _BATCH_IN_PLACE if self.in_place else fitting
        starts = range(0, len(self), size)
        for start in progress(starts, description) if len(starts) > 1 else starts:
            stop = min(start + size, len(self))
            yield slice(start, stop), [self[index] for index in range(start, stop)]

    def stacked(self) -> Array:
        cube = np.empty(self.shape, np.float32)
        for index in range(len(self)):
            cube[index] = self[index]
        return cube
