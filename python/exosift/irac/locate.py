"""Finding the pixel that holds the target."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from exosift._arrays import Array, median_frame
from exosift.irac.apertures import measure

_SAMPLED_FRAMES = 9
_PIXELS_IN_ONE_READ = 1 << 17
_SIP_POWERS = np.array([(p, q) for p in range(6) for q in range(6 - p)])
_SIP_KEYWORDS = [f"{axis}_{p}_{q}" for axis in ("AP", "BP") for p, q in _SIP_POWERS.tolist()]

WCS_KEYWORDS = [
    *("CRVAL1", "CRVAL2", "CRPIX1", "CRPIX2", "CD1_1", "CD1_2", "CD2_1", "CD2_2"),
    *_SIP_KEYWORDS,
]


def sky_to_pixels(headers: Mapping[str, Array], ra: Array | float, dec: Array | float) -> Array:
    """The `(x, y)` of a sky position, in degrees, in each of many TAN-SIP headers; NaN if unknown.

    `astropy.wcs` would take longer for each file than reading and measuring it does.
    """
    along, dec = np.radians(ra - headers["CRVAL1"]), np.radians(dec)
    center = np.radians(headers["CRVAL2"])
    with np.errstate(all="ignore"):
        toward = np.sin(center) * np.sin(dec) + np.cos(center) * np.cos(dec) * np.cos(along)
        scale = np.where(toward > 0, np.degrees(1 / toward), np.inf)
        east = scale * np.cos(dec) * np.sin(along)
        north = np.cos(center) * np.sin(dec) - np.sin(center) * np.cos(dec) * np.cos(along)
        north = scale * north
        a, b, c, d = (headers[name] for name in ("CD1_1", "CD1_2", "CD2_1", "CD2_2"))
        u, v = (d * east - b * north) / (a * d - b * c), (a * north - c * east) / (a * d - b * c)
        # Far from the array the polynomial means nothing, and could fold a position back onto it.
        near = np.hypot(u, v) < 256
        terms = u ** _SIP_POWERS[:, :1] * v ** _SIP_POWERS[:, 1:]
        terms = terms * np.array([headers[name] for name in _SIP_KEYWORDS]).reshape(2, *terms.shape)
        du, dv = terms.sum(axis=1, where=near & ~np.isnan(terms))
        return np.column_stack([u + du + headers["CRPIX1"] - 1, v + dv + headers["CRPIX2"] - 1])


def typical_image(
    source: Callable[[int, int, slice, slice], Array],
    frames: Sequence[int] | Array,
    shape: tuple[int, int],
) -> Array:
    """The median of a few of `frames` less its own median, with missing pixels at zero."""
    count = min(_SAMPLED_FRAMES, len(frames))
    chosen = [int(frames[(2 * i + 1) * len(frames) // (2 * count)]) for i in range(count)]
    whole = slice(0, shape[0]), slice(0, shape[1])
    if (chosen[-1] - chosen[0]) * shape[0] * shape[1] < _PIXELS_IN_ONE_READ:
        stack = source(chosen[0], chosen[-1] + 1, *whole)[[i - chosen[0] for i in chosen]]
    else:
        stack = np.concatenate([source(i, i + 1, *whole) for i in chosen])
    image = median_frame(stack).astype(np.float64)
    known = np.sort(image[np.isfinite(image)])
    return np.where(np.isnan(image), 0, image - (known[len(known) // 2] if len(known) else 0))


def brightest_star(
    image: Array, near: tuple[int, int] | None = None, reach: int = 2
) -> tuple[int, int]:
    """The `(x, y)` of the brightest pixel, anywhere or within `reach` of `near`.

    A hot pixel counts for no more than its neighbours allow.
    """
    neighbours = np.zeros_like(image)
    neighbours[1:] += image[:-1]
    neighbours[:-1] += image[1:]
    neighbours[:, 1:] += image[:, :-1]
    neighbours[:, :-1] += image[:, 1:]
    score = np.minimum(image, 5 * neighbours)
    left = bottom = 0
    if near is not None:
        left, bottom = (max(0, value - reach) for value in near)
        score = score[bottom : near[1] + reach + 1, left : near[0] + reach + 1]
    y, x = np.unravel_index(np.argmax(score), score.shape)
    return left + int(x), bottom + int(y)


def central_pixel(image: Array, peak: tuple[int, int]) -> Array:
    """The `(x, y)` of the pixel that holds the centroid of the star at `peak`, if it has one."""
    (found,) = measure(image, peak, 1.0, None)
    centroid = np.array([found["x"], found["y"]])
    return np.floor(centroid + 0.5) if np.all(abs(centroid - peak) < 1) else np.array(peak, float)
