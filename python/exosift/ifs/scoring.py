"""Whether a detector finds an injected planet, and how faint it may be."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exosift._arrays import Array, number
from exosift.ifs.detector import Detector, Templates
from exosift.ifs.injection import Companion, Injector
from exosift.ifs.maps import blob_counts
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import distances
from exosift.ifs.template import Template

CONTRAST_RANGE = (1e-9, 1.0)


def injector_for(
    observation: Observation, template: Templates, planet: Template | None, velocity: Any
) -> Injector:
    first = template[0] if isinstance(template, Sequence) and template else template
    spectrum = planet or (first if isinstance(first, Template) else None)
    return Injector(observation, spectrum, number(velocity, "velocity", unit="km/s"))


def on_map(observation: Observation, separation: float, angle: float) -> tuple[float, float] | None:
    x, y = Companion(separation, angle, 0).position(observation)
    return (
        (x, y)
        if 0 <= x <= observation.shape[3] - 1 and 0 <= y <= observation.shape[2] - 1
        else None
    )


def is_found(detector: Detector, map: Array, place: tuple[float, float], level: float) -> bool:
    fwhm = detector.observation.fwhm
    # A bright planet's blob outgrows the counting rules, so it is cut to its own disc.
    near = np.where(distances(map.shape, place) < fwhm, detector.searched(map), np.nan)
    return bool(blob_counts(near, level, place, fwhm)[2, 0])


def limiting_contrasts(
    detector: Detector, injector: Injector, places: Sequence[tuple[float, float]], threshold: float
) -> Array:
    """The least contrast at which a planet at each place is found, to 2%; inf if it never is."""
    limits, guess = [], 1e-4
    for place in places:
        map_with = detector.with_planet(injector, *place)

        def found(contrast: float, map_with: Any = map_with, place: Any = place) -> bool:
            return is_found(detector, map_with(contrast), place, threshold)

        low = high = guess
        if found(guess):
            while (low := low / 2) > CONTRAST_RANGE[0] and found(low):
                high = low
        else:
            while (high := high * 2) < CONTRAST_RANGE[1] and not found(high):
                low = high
        for _ in range(4):
            middle = np.sqrt(low * high)
            low, high = (low, middle) if found(middle) else (middle, high)
        limits.append(np.sqrt(low * high) if high < CONTRAST_RANGE[1] else np.inf)
        guess = float(np.clip(np.median(limits), 1e-7, 0.1))
    return np.array(limits)
