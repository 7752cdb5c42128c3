"""Turning what users pass into the plain arrays and numbers that kernels take."""

import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from exosift._errors import InputError

Array = NDArray[Any]

SPEED_OF_LIGHT = 299_792.458
"""In km/s."""


def plain(value: Any, name: str, unit: str | None = None) -> Array:
    """`value` as a real ndarray, with no copy where none is needed.

    A quantity is converted to `unit`, or loses its own if none is given. Masked entries become NaN.
    """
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
    if finite and not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds NaN or infinity")
    return array


def number(value: Any, name: str, *, unit: str | None = None, positive: bool = False) -> float:
    """`value` as one finite float."""
    result = float(floats(value, name, ndim=0, unit=unit, finite=True))
    if positive and result <= 0:
        raise InputError(f"{name} must be positive, not {result:g}")
    return result


def position(value: Any, name: str) -> tuple[float, float]:
    """`value` as a finite `(x, y)` in pixels."""
    pair = floats(value, name, unit="pix", finite=True)
    if pair.shape != (2,):
        raise InputError(f"{name} must be one (x, y) pair, but its shape is {pair.shape}")
    return float(pair[0]), float(pair[1])


def robust_std(values: Array, axis: int | None = None) -> Any:
    """The Gaussian sigma that the median absolute deviation implies. NaN is left out."""
    deviation = np.abs(values - np.nanmedian(values, axis=axis, keepdims=True))
    return 1.482602218505602 * np.nanmedian(deviation, axis=axis)
