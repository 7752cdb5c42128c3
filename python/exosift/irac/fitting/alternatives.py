"""The depth under each alternative, which shows how much the choices matter."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from exosift._arrays import Array
from exosift.irac.fitting.average import Mixture
from exosift.irac.fitting.frames import Aperture
from exosift.irac.fitting.noise import probabilities

_LABELS: dict[str, Callable[[Any], str]] = {
    "correction": str,
    "calibrated": lambda used: "with the model" if used else "without the model",
    "radius": "radius {:g}".format,
    "baseline": "{} baseline".format,
}


def choices(
    mixture: Mixture, apertures: tuple[Aperture, ...], reduction: Any, baseline: Any, aperture: Any
) -> dict[str, Any]:
    """What the indices stand for. They are numbers, or arrays of one length."""
    reductions = mixture.reductions
    return {
        "correction": np.array([r.name for r in reductions])[reduction],
        "bin_size": np.array([r.bin_size for r in reductions])[reduction],
        "denoised": np.array([r.denoised for r in reductions])[reduction],
        "radius": np.array([a.radius for a in apertures])[aperture],
        "calibrated": np.array([a.calibrated for a in apertures])[aperture],
        "baseline": np.array([b.name for b in mixture.problem.baselines])[baseline],
    }


def tabulate(mixture: Mixture, apertures: tuple[Aperture, ...]) -> dict[str, Array]:
    """Columns with a row for each alternative, averaged over the noise models."""
    first = next(iter(mixture.problem.model.parameters.values()))
    within = probabilities(mixture.log_weight, axis=2)
    mean = (within * mixture.means[..., 0]).sum(axis=2)
    spread = mixture.variances(0) + (mixture.means[..., 0] - mean[:, :, None]) ** 2
    order = np.argsort(-np.logaddexp.reduce(mixture.log_weight, axis=2).ravel(), kind="stable")
    indices = np.unravel_index(order, mean.shape)
    return {
        "method": np.array([r.method for r in mixture.reductions])[indices[0]],
        **choices(mixture, apertures, *indices),
        "depth": first.start + first.prior * mean[indices],
        "depth_error": first.prior * np.sqrt((within * spread).sum(axis=2))[indices],
        "weight": mixture.weight.sum(axis=2)[indices],
    }


class Leader(NamedTuple):
    """One value of a choice: the depth of its likeliest alternative, and the weight of them all."""

    choice: str
    label: str
    depth: float
    error: float
    weight: float


def leaders(table: Any) -> list[Leader]:
    """From `Fit.alternatives`, for each choice that had more than one value."""
    found = []
    for choice, label in _LABELS.items():
        column = np.asarray(table[choice])
        values, firsts, groups = np.unique(column, return_index=True, return_inverse=True)
        if len(values) > 1 or choice == "correction":
            rows = table["depth"][firsts], table["depth_error"][firsts]
            weights = np.bincount(groups, table["weight"])
            found += [
                Leader(choice, label(value), *figures)
                for value, *figures in zip(values, *rows, weights, strict=True)
            ]
    return found
