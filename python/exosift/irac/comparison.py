"""How well the depths of several visits agree."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from exosift._arrays import floats
from exosift._errors import InputError


@dataclass(frozen=True)
class Comparison:
    """Figures for a set of visits, in the unit of their depths.

    Attributes:
        mean: Weighted by the inverse variances.
        mean_error: Scaled up by the root of `reduced_chi_squared`, if that is above 1.
        scatter: The standard deviation of the depths.
        repeatability: √2 times `scatter`: the usual difference between two visits.
        reduced_chi_squared: Near 1 if the errors explain the scatter.
    """

    mean: float
    mean_error: float
    scatter: float
    repeatability: float
    reduced_chi_squared: float


def compare(visits: Any, errors: Any = None) -> Comparison:
    """Compare two or more results of `irac.fit`, or bare depths with or without their `errors`.

    >>> round(compare([1500, 1600, 1550], [50, 50, 50]).repeatability)
    71
    """
    visits = list(visits)
    if visits and all(hasattr(visit, "depth_error") for visit in visits):
        if errors is not None:
            raise InputError("fits have their own errors, so errors cannot be given too")
        errors = [visit.depth_error for visit in visits]
        visits = [visit.depth for visit in visits]
    depths = floats(visits, "the depths", ndim=1, finite=True)
    if len(depths) < 2:
        raise InputError("a comparison needs at least two visits")
    scatter = float(depths.std(ddof=1))
    if errors is None:
        error = scatter / math.sqrt(len(depths))
        return Comparison(float(depths.mean()), error, scatter, math.sqrt(2) * scatter, math.nan)
    errors = floats(errors, "errors", ndim=1, finite=True)
    if errors.shape != depths.shape or not (errors > 0).all():
        raise InputError("errors must hold one positive number for each depth")
    mean = float(np.average(depths, weights=errors**-2))
    reduced = float(np.sum(((depths - mean) / errors) ** 2) / (len(depths) - 1))
    error = math.sqrt(max(reduced, 1) / np.sum(errors**-2))
    return Comparison(mean, error, scatter, math.sqrt(2) * scatter, reduced)
