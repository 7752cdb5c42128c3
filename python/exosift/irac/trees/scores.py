"""How well a model does on calibration frames that it has not seen."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exosift._arrays import Array
from exosift.irac.trees.calibration import Calibration
from exosift.irac.trees.forest import Forest

_MOST_COMPARED = 5000
# Scholz & Stephens (1987), Table 2: the statistic that two samples reach with each chance.
_CHANCES = np.array([0.25, 0.1, 0.05, 0.025, 0.01, 0.005, 0.001])
_CRITICAL = np.array([0.325, 1.226, 1.961, 2.718, 3.752, 4.592, 6.546])


class Predictions(NamedTuple):
    """A model's gain for some frames, as they are and with their transits."""

    frames: Calibration
    plain: Array
    dimmed: Array

    @classmethod
    def of(cls, forest: Forest, frames: Calibration) -> "Predictions":
        plain = forest.predict(frames.features)
        changed = (frames.dimmed != frames.features).any(axis=0)
        dimmed = plain.copy()
        dimmed[changed] = forest.predict(frames.dimmed[:, changed])
        return cls(frames, plain, dimmed)


def mean_squared_error(predicted: Array, frames: Calibration) -> float:
    """In ppm²."""
    return float(np.mean((frames.gain - predicted) ** 2) * 1e12)


def depth_accuracy(found: Predictions) -> float:
    """The error that white noise gives an injected transit's depth, over the RMS error found."""
    frames = found.frames
    corrected = frames.gain * frames.transit / found.dimmed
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


def surviving_share(found: Predictions) -> float:
    """The share of a transit's depth that is left after dividing by the model."""
    transit = found.frames.transit
    return float(np.sum(1 - transit * found.plain / found.dimmed) / np.sum(1 - transit))


LOSSES: dict[str, Callable[[Forest, Calibration], float]] = {
    "mse": lambda forest, frames: mean_squared_error(forest.predict(frames.features), frames),
    "acc": lambda forest, frames: depth_accuracy(Predictions.of(forest, frames)) ** -2,
}


def anderson_darling(first: Array, second: Array) -> float | None:
    """The chance of two samples so unlike, from 0.001 to 0.25; `None` if nothing varies.

    This is the large-sample limit of SciPy's `anderson_ksamp`, whose import takes longer than most
    training.
    """
    samples = [np.sort(values[:: 1 + len(values) // _MOST_COMPARED]) for values in (first, second)]
    levels, ties = np.unique(np.concatenate(samples), return_counts=True)
    if len(levels) < 2:
        return None
    n, below, statistic = int(ties.sum()), np.cumsum(ties) - ties / 2, 0.0
    for sample in samples:
        own = (np.searchsorted(sample, levels) + np.searchsorted(sample, levels, "right")) / 2
        terms = ties * (n * own - len(sample) * below) ** 2 / (below * (n - below) - n * ties / 4)
        statistic += terms.sum() * (n - 1) / (len(sample) * n * n)
    deviation = (statistic - 1) / math.sqrt(2 * (math.pi**2 - 9) / 3)
    return float(np.exp(np.interp(deviation, _CRITICAL, np.log(_CHANCES))))
