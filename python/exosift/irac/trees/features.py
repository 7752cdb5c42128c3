"""What a model may see of each frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift.irac.trees.rows import Rows

Pixel = tuple[int, int]

_SMEAR_REACH = 60 / 86_400
_FEWEST_SMEAR_FRAMES = 30


@dataclass(frozen=True)
class Feature:
    measure: Callable[[Rows, Pixel], Array]
    dims: bool = False
    """Whether it changes when the star dims, so that a model could predict an eclipse from it."""
    steps: int | None = None
    """How many even steps resolve it, where far fewer rows than frames then do for training."""


def _column(name: str) -> Callable[[Rows, Pixel], Array]:
    return lambda rows, _: rows[name]


def _mean(values: Array, rows: Rows) -> float:
    kept = values[rows.usable & np.isfinite(values)]
    return float(kept.mean()) if len(kept) else np.nan


def _over_its_mean(name: str) -> Feature:
    return Feature(lambda rows, _: rows[name] / _mean(rows.undimmed[name], rows), dims=True)


def _nine_pixels(rows: Rows, center: Pixel) -> Array:
    """The 3 × 3 pixels around `center` with their sky, with y running fastest, and their sum."""
    key = f"nine pixels at {center}"
    if key not in rows.cache:
        nine = np.empty((9, len(rows)))
        dx, dy = (place - middle for place, middle in zip(center, stamp_centers(rows), strict=True))
        reachable = (np.abs(dx) <= 1) & (np.abs(dy) <= 1)
        corners = np.where(reachable, 5 * (dy + 1) + dx + 1, 0).astype(int) + 25 * np.arange(
            len(rows)
        )
        for number, row in enumerate(nine):
            row[:] = rows["pixels"].take(corners + 5 * (number % 3) + number // 3)
        nine += rows["sky"] if "sky" in rows.table else 0
        nine[:, ~reachable] = np.nan
        rows.cache[key] = np.vstack([nine, nine.sum(axis=0)])
    return rows.cache[key]


def stamp_centers(rows: Rows) -> tuple[Array, Array]:
    """The pixel in the middle of each frame's `pixels`."""
    x, y = (
        rows[f"stamp_{axis}"]
        if f"stamp_{axis}" in rows.table
        else np.full(len(rows), np.floor(np.median(rows[axis]) + 0.5) if len(rows) else 0)
        for axis in "xy"
    )
    return x, y


def _pixel(number: int) -> Feature:
    def measure(rows: Rows, center: Pixel) -> Array:
        usual_sum = _mean(_nine_pixels(rows.undimmed, center)[-1], rows)
        return _nine_pixels(rows, center)[number] / usual_sum

    return Feature(measure, dims=True)


def _share(number: int) -> Feature:
    return Feature(lambda rows, at: _nine_pixels(rows, at)[number] / _nine_pixels(rows, at)[-1])


def _smear(rows: Rows, _: Pixel) -> Array:
    """How much wider the star is than usual at its position, averaged over two minutes.

    Vibration widens the star and so changes the gain. One frame measures that too noisily to learn
    from, and `noise_pixels` itself differs between stars; this does neither.
    """
    rows = rows.undimmed
    if "smear" in rows.cache:
        return rows.cache["smear"]
    x, y, width = rows["x"], rows["y"], np.log(rows["noise_pixels"])
    smear = rows.cache["smear"] = np.zeros(len(rows))
    for start, stop in pairwise([0, *1 + np.flatnonzero(np.diff(rows.observation)), len(rows)]):
        good = start + np.flatnonzero(rows.usable[start:stop] & np.isfinite(width[start:stop]))
        if len(good) < _FEWEST_SMEAR_FRAMES:
            continue
        u, v = x[good] - x[good].mean(), y[good] - y[good].mean()
        terms = np.stack([np.ones(len(good)), u, v, u * u, u * v, v * v])
        excess = width[good]
        # Clipping and fitting again tames wild frames, which tables from elsewhere do not flag.
        for _attempt in range(2):
            excess = excess - np.linalg.lstsq(terms @ terms.T, terms @ excess)[0] @ terms
            excess = excess.clip(*np.array([-5, 5]) * excess.std())
        sums = np.concatenate([[0], np.cumsum(excess)])
        first, end = (
            np.searchsorted(rows.time[good], rows.time[start:stop] + reach)
            for reach in (-_SMEAR_REACH, _SMEAR_REACH)
        )
        smear[start:stop] = (sums[end] - sums[first]) / np.maximum(end - first, 1)
    return smear


_PIXELS = [f"pixel{number}" for number in range(1, 10)]
_SHARES = [f"share{number}" for number in range(1, 10)]
_RELATIVE = ("x_error", "y_error", "flux_error", "sky", "sky_error")

FEATURES = {
    **{name: Feature(_column(name), steps=128) for name in "xy"},
    "smear": Feature(_smear, steps=24),
    **{
        name: Feature(_column(name)) for name in ("x_fwhm", "y_fwhm", "noise_pixels", "temperature")
    },
    **{name: _over_its_mean(name) for name in _RELATIVE},
    **{name: _pixel(number) for number, name in enumerate(_PIXELS)},
    **{name: _share(number) for number, name in enumerate(_SHARES)},
}

_SHAPE = ["x", "y", "x_fwhm", "y_fwhm", "sky"]
_SELDOM_USED = ["x_error", "y_error", "noise_pixels", "temperature"]
FEATURE_SETS = {
    "default": ["x", "y", "smear"],
    "position": ["x", "y"],
    "paper9": _SHARES,
    "paper10": [*_SHAPE, "flux_error", "pixel1", "pixel3", "pixel4", "pixel5"],
    "paper11": [*_SHAPE, "flux_error", "sky_error", *_SELDOM_USED],
    "paper14": [*_SHAPE, *_PIXELS],
    "paper16": [*_SHAPE, "flux_error", "sky_error", *_PIXELS],
    "paper20": [*_SHAPE, "flux_error", "sky_error", *_SELDOM_USED, *_PIXELS],
}


def feature_names(features: str | int | Sequence[str]) -> tuple[str, list[str]]:
    """The name of the set, which is "custom" for a list, and the features in it."""
    if isinstance(features, str | int | np.integer):
        name = f"paper{features}" if str(features).isdigit() else str(features)
        if name in FEATURE_SETS:
            return name, list(FEATURE_SETS[name])
        features = [part.strip() for part in str(features).split(",")]
    names = list(dict.fromkeys(features))
    if not names or not all(name in FEATURES for name in names):
        raise InputError(
            f"features must be one of {', '.join(FEATURE_SETS)}, or some of {', '.join(FEATURES)}; "
            f"not {', '.join(map(str, names)) or 'none'}"
        )
    return "custom", names


def measure_features(rows: Rows, names: Sequence[str], center: Pixel) -> Array:
    """A float32 `(feature, frame)` array. `center` is the middle of the nine pixels."""
    matrix = np.empty((len(names), len(rows)), np.float32)
    with np.errstate(all="ignore"):
        for values, name in zip(matrix, names, strict=True):
            values[:] = FEATURES[name].measure(rows, center)
    return matrix
