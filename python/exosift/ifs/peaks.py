"""Peaks of a map, to a fraction of a pixel."""

import numpy as np

from exosift._arrays import Array
from exosift.ifs.rotation import distances

_OFFSETS = np.arange(-2, 3)
_LAGRANGE = np.linalg.inv(np.vander(_OFFSETS, increasing=True))


def taps(at: float | Array, near: int) -> Array:
    """The weights of the five pixels around `near` that interpolate at `at`."""
    return (np.asarray(at - near)[..., None] ** np.arange(5)) @ _LAGRANGE


def patch(image: Array, x: int, y: int) -> Array:
    """The 5 × 5 pixels around `(x, y)` on the first two axes. The edge repeats."""
    rows, columns = (
        np.clip(at + _OFFSETS, 0, size - 1) for at, size in zip((y, x), image.shape, strict=False)
    )
    return image[np.ix_(rows, columns)]


def value_at(image: Array, x: float, y: float) -> Array:
    """`image[y, x]` between pixels."""
    column, row = round(x), round(y)
    return np.einsum("i,j,ij...->...", taps(y, row), taps(x, column), patch(image, column, row))


def refine(image: Array, x: int, y: int) -> tuple[float, float]:
    """The top of the smooth surface through the pixels around `(x, y)`."""
    values = patch(image, x, y)
    if not np.isfinite(values).all():
        return float(x), float(y)
    best = np.array([x, y], dtype=float)
    for reach in (1.0, 0.1, 0.01):
        xs, ys = (
            np.clip(at + np.linspace(-reach, reach, 21), 0, n - 1)
            for at, n in zip(best, image.shape[::-1], strict=True)
        )
        row, column = divmod(int(np.argmax(taps(ys, y) @ values @ taps(xs, x).T)), 21)
        best[:] = xs[column], ys[row]
    return float(best[0]), float(best[1])


def local_maxima(
    image: Array, spacing: float, most: int, least: float = -np.inf
) -> list[tuple[int, int]]:
    """The `(x, y)` of the highest peaks above `least`, at least `spacing` pixels apart."""
    values = np.where(np.isnan(image), -np.inf, image)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, 1, mode="edge"), values.shape)
    values[values < windows.max(axis=(0, 1))] = -np.inf
    found: list[tuple[int, int]] = []
    while len(found) < most and values.max() > least:
        y, x = divmod(int(values.argmax()), values.shape[1])
        found.append((x, y))
        values[distances(values.shape, (x, y)) <= spacing] = -np.inf
    return found


def vertex(positions: Array, values: Array) -> float:
    """Where a sampled curve peaks, by a parabola through its three highest neighbours."""
    order = np.argsort(positions)
    positions, values = positions[order], values[order]
    best = int(np.argmax(values))
    if not 0 < best < len(values) - 1 or np.any(np.diff(positions[best - 1 : best + 2]) == 0):
        return float(positions[best])
    bend, slope, _ = np.polyfit(
        positions[best - 1 : best + 2] - positions[best], values[best - 1 : best + 2], 2
    )
    return float(positions[best] - (slope / (2 * bend) if bend < 0 else 0))
