"""How well a model does on calibration frames that it has not seen."""

import warnings
from collections.abc import Callable

import numpy as np

from exosift._arrays import Array
from exosift.irac.trees.calibration import Calibration

Predictor = Callable[[Array], Array]
"""From `(feature, frame)` to the gain."""

_MOST_COMPARED = 5000


def mean_squared_error(predict: Predictor, frames: Calibration) -> float:
    """In ppm²."""
    return float(np.mean((frames.gain - predict(frames.features)) ** 2) * 1e12)


def depth_accuracy(predict: Predictor, frames: Calibration) -> float:
    """The error that white noise gives an injected transit's depth, over the RMS error found."""
    corrected = frames.gain * frames.transit / predict(frames.dimmed)
    bins = 2 * frames.block + (frames.transit < 1)
    size = 2 * frames.block.max() + 2
    counts, sums, light = (
        np.bincount(bins, weights, size).reshape(-1, 2)
        for weights in (None, corrected, frames.transit)
    )
    both = counts.min(axis=1) > 0
    if not both.any():
        return np.nan
    means, truth = sums[both] / counts[both], light[both, 1] / counts[both, 1]
    noise = np.mean(np.diff(frames.gain)[np.diff(frames.block) == 0] ** 2) / 2
    expected = noise * np.mean(np.sum(1 / counts[both], axis=1))
    return float(np.sqrt(expected / np.mean((means[:, 1] / means[:, 0] - truth) ** 2)))


def surviving_share(predict: Predictor, frames: Calibration) -> float:
    """The share of a transit's depth that is left after dividing by the model."""
    during = frames.select(frames.transit < 1)
    left = 1 - during.transit * predict(during.features) / predict(during.dimmed)
    return float(left.sum() / np.sum(1 - during.transit))


LOSSES: dict[str, Callable[[Predictor, Calibration], float]] = {
    "mse": mean_squared_error,
    "acc": lambda predict, frames: depth_accuracy(predict, frames) ** -2,
}


def anderson_darling(training: Array, held_out: Array) -> list[float | None]:
    """For each feature, the chance of two parts so unlike, from 0.001 to 0.25 as SciPy gives it."""
    from scipy.stats import anderson_ksamp

    chances: list[float | None] = []
    for pair in zip(training, held_out, strict=True):
        samples = [values[:: 1 + len(values) // _MOST_COMPARED] for values in pair]
        # SciPy warns whenever the chance is beyond its table.
        with warnings.catch_warnings(action="ignore"):
            varies = np.ptp(np.concatenate(samples)) > 0
            chances.append(float(anderson_ksamp(samples).pvalue) if varies else None)
    return chances
