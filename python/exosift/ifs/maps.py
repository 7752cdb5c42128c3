"""Detection maps from derotated frames, and the blobs in them."""

from typing import Any

import numpy as np

from exosift._arrays import Array, floats, number, plain, single_or_double
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift.ifs.rotation import derotate, distances, frame_center


def _moments(cube: Any, name: str, ndim: int) -> Array:
    """Mean over standard deviation, mean and count, along the first axis."""
    array = single_or_double(cube, name, ndim)
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}")
    out = np.empty((3, *array.shape[1:]), array.dtype)
    kernels.stim(array, out)
    return out


def stim_map(cube: Any) -> Array:
    """The STIM map (Pairet et al. 2019) of derotated `(time, y, x)` residuals.

    Each pixel is its mean over time divided by its standard deviation. NaN is left out, and a pixel
    that does not vary is NaN.

    >>> stim_map([[[1.0]], [[3.0]]])
    array([[2.]])
    """
    return _moments(cube, "cube", 3)[0]


def inverse_stim_map(cube: Any, angles: Any, method: str = "fft", *, center: Any = None) -> Array:
    """The STIM map of residuals that are not yet derotated, with opposite angles: noise alone."""
    return stim_map(derotate(cube, -floats(angles, "angles", unit="deg"), method, center=center))


def normalized_stim_map(
    cube: Any, angles: Any, method: str = "fft", *, center: Any = None, mask: float = 0.0
) -> Array:
    """The STIM map over the highest value of the inverse map, so that 1 is the noise's peak.

    That peak is sought from `mask` pixels out to the largest circle that fits in the frame.
    """
    inverse = inverse_stim_map(cube, angles, method, center=center)
    radius = distances(inverse.shape, frame_center(inverse.shape, center))
    searched = (radius >= mask) & (radius < round(min(inverse.shape) / 2)) & np.isfinite(inverse)
    peak = inverse[searched].max(initial=0)
    if peak <= 0:
        raise InputError("the inverse STIM map has no positive value to normalise by")
    return stim_map(derotate(cube, angles, method, center=center)) / peak


def best_stcm(derotated_ccf: Any) -> tuple[Array, Array, Array]:
    """The STCM map, the count of exposures in it, and the `(velocity, y, x)` mean over time."""
    ratio, mean, count = _moments(derotated_ccf, "derotated_ccf", 4)
    best = np.where(np.isnan(mean), -np.inf, mean).argmax(axis=0)[None]
    return np.take_along_axis(ratio, best, 0)[0], np.take_along_axis(count, best, 0)[0], mean


def stcm_map(derotated_ccf: Any, *, index: int | None = None) -> Array:
    """The STCM map (Nath-Ranga et al. 2024) of a derotated `(time, velocity, y, x)` correlation.

    It is STIM at each pixel's best velocity, which is the one with the highest mean over time, or
    at the one velocity that `index` picks.
    """
    if index is None:
        return best_stcm(derotated_ccf)[0]
    array = plain(derotated_ccf, "derotated_ccf")
    if array.ndim != 4 or not -array.shape[1] <= index < array.shape[1]:
        raise InputError(f"a correlation of shape {array.shape} has no velocity {index}")
    return stim_map(array[:, index])


def _positions(value: Any, name: str) -> Array:
    array = floats(() if value is None else value, name, unit="pix", finite=True)
    if array.size and (array.ndim > 2 or array.shape[-1:] != (2,)):
        raise InputError(f"{name} must be (x, y) pairs, but its shape is {array.shape}")
    return array.reshape(-1, 2)


def snr_map(frame: Any, fwhm: Any, *, center: Any = None, known_sources: Any = None) -> Array:
    """The S/N of Mawet et al. (2014) at every pixel of a frame.

    The flux in an aperture of diameter `fwhm` is compared with the n others that fit at the same
    separation: `(flux − mean) / (std · √(1 + 1/n))`. Apertures that hold a NaN, leave the frame or
    lie within 1.5 FWHM of an `(x, y)` in `known_sources` do not count. Within 1 FWHM of the centre,
    and where fewer than five are left, the map is NaN.
    """
    image = floats(frame, "frame", ndim=2)
    if image.size == 0:
        raise InputError(f"frame is empty: its shape is {image.shape}")
    pivot = frame_center(image.shape, center)
    if max(map(abs, pivot)) > 20 * max(*image.shape, 50):
        raise InputError("center is more than 20 frame widths away")
    width = number(fwhm, "fwhm", unit="pix", positive=True)
    return kernels.snr_map(image, width, pivot, _positions(known_sources, "known_sources")).reshape(
        image.shape
    )


def blob_counts(
    map: Any,
    thresholds: Any,
    injections: Any,
    fwhm: Any,
    min_pixels: int = 2,
    overlap: float = 0.7,
    max_blob: float = 3,
) -> Array:
    """By threshold: true blobs, false blobs, and injections that have a true blob."""
    rules = (
        number(fwhm, "fwhm", unit="pix", positive=True),
        max(int(min_pixels), 1),
        overlap,
        max_blob,
    )
    levels = floats(thresholds, "thresholds").ravel()
    if np.isnan(levels).any():
        raise InputError("thresholds must not be NaN")
    counts = kernels.count_blobs(
        floats(map, "map", ndim=2), levels, _positions(injections, "injections"), rules
    )
    return counts.reshape(-1, 3).T


def count_blobs(
    map: Any,
    thresholds: Any,
    injections: Any,
    fwhm: Any,
    min_pixels: int = 2,
    overlap: float = 0.7,
    max_blob: float = 3,
) -> tuple[Array, Array]:
    """The true and false positives at each threshold, as VIP's `compute_binary_map` counts them.

    A blob is at least `min_pixels` above the threshold that share sides. It is true if more than
    `overlap` of it, or of the disc of radius `fwhm` about an `(x, y)` in `injections`, is common to
    both. A blob larger than `max_blob` discs is false, once for each disc that it could hold.

    >>> image = np.zeros((30, 30))
    >>> image[10, 20:22], image[25, 5:8] = 6, 3
    >>> count_blobs(image, [2, 5], [(20, 10)], fwhm=4)
    (array([1, 1]), array([1, 0]))
    """
    true, false, _ = blob_counts(map, thresholds, injections, fwhm, min_pixels, overlap, max_blob)
    return true, false
