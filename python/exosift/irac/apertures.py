"""Aperture photometry of bare frames, with no table around it."""

from typing import Any

import numpy as np

from exosift._arrays import Array, floats, number, pair
from exosift._core import irac as kernels
from exosift._errors import InputError

RADIUS = 2.25
ANNULUS = (3, 7)

_MEASURED = np.dtype([(name, np.float64) for name in kernels.QUANTITIES])


def checked_annulus(annulus: Any) -> tuple[float, float]:
    inner, outer = pair(annulus, "annulus", "an inner and a larger outer radius")
    if not 0 < inner < outer:
        raise InputError(f"annulus must be an inner and a larger outer radius, not {annulus}")
    return inner, outer


def measure(
    frames: Any,
    position: Any,
    radius: Any = RADIUS,
    annulus: Any = ANNULUS,
    *,
    read_noise: float = 0.0,
    recenter: bool = True,
) -> Array:
    """The measurements of `photometry` alone, for loops that call it on a few frames at a time.

    Nothing is flagged, and no astropy table is built. Whatever cannot be measured is NaN.

    Args:
        frames: An `(n, y, x)` or `(y, x)` array in electrons.
        position: The star's `(x, y)` to within two pixels: one for all frames, or one for each.
        radius, annulus, recenter: As in `photometry`.
        read_noise: In electrons. It adds to the centroid's errors.

    Returns:
        A structured array with a record for each frame. Its fields are the columns of `Photometry`
        from `flux` to `sky_error`.

    >>> found = measure(np.ones((11, 11)), (5, 5), 2, None, recenter=False)
    >>> round(float(found["flux"][0]) / np.pi, 9)
    4.0
    """
    pixels = floats(frames, "frames", ndim=(2, 3), unit="electron", dtype=np.float32)
    pixels = pixels if pixels.ndim == 3 else pixels[np.newaxis]
    places = floats(position, "position", ndim=(1, 2), unit="pix")
    if places.shape not in ((2,), (len(pixels), 2)):
        raise InputError(f"position must be one (x, y), or one for each of {len(pixels)} frames")
    found = kernels.measure_records(
        pixels,
        places,
        number(radius, "radius", unit="pix"),
        None if annulus is None else checked_annulus(annulus),
        number(read_noise, "read_noise", unit="electron"),
        recenter,
    )
    return np.frombuffer(found, _MEASURED)
