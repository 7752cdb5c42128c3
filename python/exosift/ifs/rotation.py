"""Turning and shifting images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exosift._arrays import Array, floats, plain, position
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
    method: str = "lanczos4",
    shape: tuple[int, ...] | None = None,
) -> Array:
    """Turn each `(plane, y, x)` cube about `start`, and put that point at `end` in `shape`."""
    motions = np.empty((len(cubes), 5))
    motions[:, 0], motions[:, 1:3], motions[:, 3:] = angles, start, end
    out = np.empty((len(cubes), len(cubes[0]), *(shape or cubes[0].shape[1:])), np.float32)
    kernels.warp(list(cubes), motions, method, out)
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
    turns = floats(angles, "angles", unit="deg", finite=True).ravel()
    if len(turns) != len(array):
        raise InputError(f"there are {len(turns)} angles for {len(array)} frames")
    if method not in _METHODS:
        raise InputError(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
    if array.size == 0:
        return np.empty(array.shape, np.float32)
    pivot = frame_center(array.shape, center)
    cubes = readable(array if array.ndim == 4 else array[:, None])
    return move(cubes, turns, pivot, pivot, method=method).reshape(array.shape)


def frame_center(shape: tuple[int, ...], center: Any = None) -> tuple[float, float]:
    return (shape[-1] // 2, shape[-2] // 2) if center is None else position(center, "center")


def distances(shape: tuple[int, ...], center: tuple[float, float]) -> Array:
    """Each pixel's distance from `(x, y)`."""
    return np.hypot(np.arange(shape[-1]) - center[0], np.arange(shape[-2])[:, None] - center[1])
