"""Turning what users pass into the plain arrays and numbers that kernels take."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from exosift._core import column_medians
from exosift._errors import InputError

Array = NDArray[Any]

SPEED_OF_LIGHT = 299_792.458
"""In km/s."""
SECOND_RADIATION_CONSTANT = 14_387.769
"""hc/k, in micrometre kelvins."""
FWHM_PER_SIGMA = 2.3548200450309493


def plain(value: Any, name: str, unit: str | None = None) -> Array:
    """`value` as a real ndarray, with no copy where none is needed.

    A quantity is converted to `unit`, or loses its own if none is given. Masked entries become NaN.
    """
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return value
    if getattr(value, "unit", None) is not None and unit is not None:
        units = sys.modules["astropy.units"]
        try:
            factor = value.unit.to(unit)
        except (units.UnitsError, ValueError):
            raise InputError(f"{name} is in {value.unit}, which is not a kind of {unit}") from None
    else:
        factor = 1
    try:
        array = np.asarray(getattr(value, "unmasked", value))
    except (TypeError, ValueError):
        if isinstance(value, list | tuple) and any(hasattr(item, "unit") for item in value):
            return np.array([plain(item, name, unit) for item in value])
        raise InputError(f"{name} must be numbers in a regular array") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be real numbers, not {array.dtype}")
    mask = getattr(value, "mask", None)
    if mask is not None and not callable(mask) and np.any(mask):
        array = np.where(mask, np.nan, array)
    return array if factor == 1 else array * np.float64(factor)


def floats(
    value: Any,
    name: str,
    *,
    ndim: int | tuple[int, ...] | None = None,
    unit: str | None = None,
    dtype: DTypeLike = np.float64,
    finite: bool = False,
) -> Array:
    """`value` as a native, aligned, C-ordered array. It may share memory: never write to it."""
    array = plain(value, name, unit)
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if allowed is not None and array.ndim not in allowed:
        wanted = " or ".join(map(str, allowed))
        raise InputError(f"{name} must have {wanted} axes, but its shape is {array.shape}")
    if not (array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned):
        with np.errstate(over="ignore", invalid="ignore"):
            array = np.array(array, dtype=dtype, order="C")
    if finite and np.count_nonzero(np.isfinite(array)) < array.size:
        raise InputError(f"{name} must be finite, but holds NaN or infinity")
    return array


def single_or_double(value: Any, name: str, ndim: int | None = None) -> Array:
    """As `floats`, but float32 stays float32."""
    array = plain(value, name)
    single = array.dtype.kind == "f" and array.dtype.itemsize == 4
    return floats(array, name, ndim=ndim, dtype=np.float32 if single else np.float64)


def number(value: Any, name: str, *, unit: str | None = None, positive: bool = False) -> float:
    """`value` as one finite float."""
    bare = isinstance(value, float) and math.isfinite(value)
    result = float(value if bare else floats(value, name, ndim=0, unit=unit, finite=True))
    if positive and result <= 0:
        raise InputError(f"{name} must be positive, not {result:g}")
    return result


def whole_number(value: Any, name: str, least: int, most: int | None = None) -> int:
    """`value` as a plain integer."""
    if not (isinstance(value, int | np.integer) and least <= value <= (most or value)):
        limits = f"of {least} or more" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def require_one_of(value: Any, name: str, choices: Iterable[Any]) -> None:
    if value not in (choices := tuple(choices)):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def pair(value: Any, name: str, meaning: str) -> tuple[float, float]:
    """`value` as two finite numbers of pixels."""
    match value:
        case (float() | int() as a, float() | int() as b) if math.isfinite(a + b):
            return float(a), float(b)
    numbers = floats(value, name, unit="pix", finite=True)
    if numbers.shape != (2,):
        raise InputError(f"{name} must be {meaning}, but its shape is {numbers.shape}")
    return float(numbers[0]), float(numbers[1])


def position(value: Any, name: str) -> tuple[float, float]:
    """`value` as a finite `(x, y)` in pixels."""
    return pair(value, name, "one (x, y) pair")


def median_frame(frames: Array) -> Array:
    """The float32 median along the first axis, leaving out what is not finite."""
    return column_medians(floats(frames, "frames", dtype=np.float32)).reshape(frames.shape[1:])


def robust_std(values: Array, axis: int | None = None) -> Any:
    """The Gaussian sigma that the median absolute deviation implies. NaN is left out."""
    deviation = np.abs(values - np.nanmedian(values, axis=axis, keepdims=True))
    return 1.482602218505602 * np.nanmedian(deviation, axis=axis)
