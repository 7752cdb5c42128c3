"""Turning and shifting images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exosift._arrays import Array, plain, position, require_one_of
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift.ifs.exposures import readable

_METHODS = ("fft", "lanczos4", "bicubic", "bilinear")
_WIDEST = 8192


def move(
    cubes: Array | Sequence[Array],
    angles: Any,
    start: Any,
    end: Any,
    *,
    shape: tuple[int, ...] | None = None,
) -> Array:
    """Turn each `(plane, y, x)` cube about `start`, and put that point at `end` in `shape`."""
    starts, ends = (np.reshape(points, (-1, 2)).tolist() for points in (start, end))
    out = np.empty((len(cubes), len(cubes[0]), *(shape or cubes[0].shape[1:])), np.float32)
    kernels.warp(list(cubes), np.ravel(angles).tolist(), starts, ends, "lanczos4", out)
    return out


def derotate(cube: Any, angles: Any, method: str = "fft", *, center: Any = None) -> Array:
    """Turn each frame anticlockwise (with y up) by its angle, as VIP's `cube_derotate` does.

    `cube` is `(time, y, x)` or `(time, k, y, x)`, and the result is float32 of the same shape.
    `method` is "fft" (three Fourier shears), "lanczos4", "bicubic" or "bilinear". `center` is
    `(x, y)`, by default `n // 2` on each axis. A NaN turns with the image and does not spread, and
    pixels that come from outside the frame are NaN.

    >>> frames = np.zeros((1, 64, 64))
    >>> frames[0, 32, 42] = 1
    >>> np.argwhere(derotate(frames, [90])[0] > 0.5)
    array([[42, 32]])
    """
    array = plain(cube, "cube")
    if array.ndim not in (3, 4) or max(array.shape[-2:]) > _WIDEST:
        raise InputError(
            f"cube must be (time, y, x) or (time, k, y, x), at most {_WIDEST} wide, "
            f"but its shape is {array.shape}"
        )
    turns = plain(angles, "angles", "deg").ravel().tolist()
    if len(turns) != len(array):
        raise InputError(f"there are {len(turns)} angles for {len(array)} frames")
    require_one_of(method, "method", _METHODS)
    out = np.empty(array.shape, np.float32)
    if array.size:
        pivot = [frame_center(array.shape, center)]
        cubes, planes = (array, out) if array.ndim == 4 else (array[:, None], out[:, None])
        each = list(map(readable(cubes).__getitem__, range(len(cubes))))
        kernels.warp(each, turns, pivot, pivot, method, planes)
    return out


def frame_center(shape: tuple[int, ...], center: Any = None) -> tuple[float, float]:
    return (shape[-1] // 2, shape[-2] // 2) if center is None else position(center, "center")


def distances(shape: tuple[int, ...], center: tuple[float, float]) -> Array:
    """Each pixel's distance from `(x, y)`."""
    return np.hypot(np.arange(shape[-1]) - center[0], np.arange(shape[-2])[:, None] - center[1])
