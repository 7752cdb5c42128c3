"""BLISS and kernel regression: corrections that average the flux of frames at like positions."""

from typing import Any, NamedTuple

import numpy as np

from exosift._arrays import Array
from exosift._core import threads
from exosift._errors import InputError
from exosift.irac.fitting.bins import Bins
from exosift.irac.fitting.corrections import Reduction
from exosift.irac.fitting.frames import Frames

_NEIGHBOURS = 50
_POINTS_PER_KNOT = 24
# Keeps a smoother from explaining any pattern at no cost, which would leave its fit singular.
_SHRINKAGE = 1e-3
_MOST_MODES = 40
_USUAL_POINTS = 2000
_MOST_POINTS = 500_000


class Smoothing(NamedTuple):
    """A square matrix as two sparse factors, whose product would be far fuller."""

    outer: Any
    inner: Any

    def __matmul__(self, values: Any) -> Any:
        return self.outer @ (self.inner @ values)


def bliss_matrix(position: Array, counts: Array) -> Smoothing:
    """BLISS: the mean of the points nearest to each knot, interpolated bilinearly between knots.

    The grid is the finest that leaves enough points for a knot. Empty knots get no weight.
    """
    from scipy.sparse import csr_array

    spacing, corner = 0.004, position.min(axis=0)
    while True:
        grid = (position - corner) / spacing
        stride = np.array([int(grid[:, 1].max()) + 3, 1])
        knots, nearest = np.unique(np.rint(grid).astype(int) @ stride, return_inverse=True)
        if len(knots) <= max(4, len(grid) / _POINTS_PER_KNOT):
            break
        spacing *= 1.25
    points = np.arange(len(grid))
    pooling = csr_array((counts / np.bincount(nearest, counts)[nearest], (nearest, points)))
    around = np.floor(grid).astype(int)[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]
    found = np.searchsorted(knots, around @ stride).clip(max=len(knots) - 1)
    weights = (1 - np.abs(around - grid[:, None])).prod(axis=2) * (knots[found] == around @ stride)
    return Smoothing(_normalised_rows(found, weights, len(knots)), pooling)


def kernel_matrix(position: Array, counts: Array) -> Smoothing:
    """Kernel regression: a Gaussian mean of each point's nearest neighbours, without the point.

    The Gaussian's width along each axis is the neighbours' own spread.
    """
    from scipy.sparse import eye_array
    from scipy.spatial import KDTree

    count = min(_NEIGHBOURS, len(position) // 4)
    found = KDTree(position, balanced_tree=False).query(position, count + 1, workers=threads())[1]
    exponent = np.zeros(found.shape)
    for axis in position.T:
        distance = axis[found] - axis[:, None]
        exponent += distance**2 / (2 * distance.var(axis=1, keepdims=True) + 1e-30)
    # Coincident points come in any order, so the point itself is not always the first.
    exponent[found == np.arange(len(found))[:, None]] = np.inf
    weights = np.exp(exponent.min(axis=1, keepdims=True) - exponent) * counts[found]
    return Smoothing(_normalised_rows(found, weights, len(found)), eye_array(len(found)))


def _normalised_rows(columns: Array, weights: Array, width: int) -> Any:
    from scipy.sparse import csr_array

    shares = weights / weights.sum(axis=1, keepdims=True)
    edges = np.arange(len(columns) + 1) * columns.shape[1]
    return csr_array((shares.ravel(), columns.ravel(), edges), (len(columns), width))


def smoother(
    method: str, frames: Frames, flux: Array, bins: Bins, noise: float, size: int | None
) -> Reduction:
    """BLISS or kernel regression, whose model is that flux less smoothed flux is white noise."""
    size = size or -(-len(frames) // max(_USUAL_POINTS, 6 * len(bins)))
    if len(frames) > size * _MOST_POINTS:
        raise InputError(f"a bin_size of {size} is too small for {method} on so many frames")
    points, parents = bins.split(size)
    axes = [frames.x, frames.y]
    if method == "kernel" and frames.noise_pixels is not None:
        axes.append(np.sqrt(frames.noise_pixels))
    position = points.mean(np.stack(axes, axis=1))
    smooth = (bliss_matrix if method == "bliss" else kernel_matrix)(position, points.counts)

    to_bins, binned = parents.weighted(points.counts.astype(float)), bins.mean(flux)
    jitter = points.mean(flux) - parents.spread(binned)
    members = (to_bins != 0).T
    between_bins = ((to_bins @ smooth.outer) @ (smooth.inner @ members)).toarray()
    surviving = np.eye(len(bins)) - (1 - _SHRINKAGE) * between_bins
    corrected = binned - np.linalg.solve(surviving, to_bins @ (smooth @ jitter))
    # The patterns that the smoother nearly removes are those that the data cannot tell from gain.
    root = np.sqrt(bins.counts)[:, None]
    scaled = surviving * root / root.T
    power, patterns = np.linalg.eigh(scaled.T @ scaled)
    kept = np.flatnonzero(power[:_MOST_MODES] < 1)
    modes = noise / root * patterns[:, kept] * np.sqrt(1 / power[kept].clip(1e-12) - 1)

    def gain(_: int, __: Array, residual: Array) -> Array:
        return points.spread(smooth @ points.mean(residual))

    name = {"bliss": "BLISS", "kernel": "kernel regression"}[method]
    return Reduction(method, name, size, corrected, modes, gain)
