"""What astronomers quote, from the parameters that are fitted."""

import math
from typing import NamedTuple

import numpy as np

from exosift._arrays import SECOND_RADIATION_CONSTANT, Array
from exosift.irac import signal
from exosift.irac.fitting.events import HARMONICS, SignalModel, during
from exosift.irac.fitting.frames import MINUTE


class Quantity(NamedTuple):
    """How a quantity is stored and shown."""

    label: str
    unit: str
    """As the names in `fit.json` end."""
    factor: float
    digits: int


QUANTITIES = {
    "depth": Quantity("Eclipse depth", "ppm", 1e6, 0),
    "eclipse_time": Quantity("Mid-eclipse", "bjd", 1, 5),
    "eclipse_delay": Quantity("Eclipse later than predicted by", "minutes", 1 / MINUTE, 1),
    "transit_depth": Quantity("Transit depth, (Rp/Rs)²", "ppm", 1e6, 0),
    "transit_time": Quantity("Mid-transit", "bjd", 1, 5),
    "transit_delay": Quantity("Transit later than predicted by", "minutes", 1 / MINUTE, 1),
    "phase_amplitude": Quantity("Phase amplitude (half the range)", "ppm", 1e6, 0),
    "phase_offset": Quantity("Phase offset (east)", "degrees", 1, 1),
    "nightside_flux": Quantity("Nightside flux", "ppm", 1e6, 0),
    "brightness_temperature": Quantity("Dayside brightness temperature", "kelvin", 1, 0),
}
WAVELENGTHS = {1: 3.55, 2: 4.49, 3: 5.73, 4: 7.87}
"""Of IRAC's channels, in micrometres."""

_ANGLES = np.radians(np.arange(-180, 180, 2.0))
_DRAWS = 1000


def estimates(
    model: SignalModel, mean: Array, covariance: Array, channel: int | None
) -> dict[str, tuple[float, float]]:
    """Each quantity's value and error, from a Gaussian posterior in units of the priors."""
    # Draws with exactly unit covariance carry no sampling error into a linear quantity.
    draws = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(mean)))
    unit = np.linalg.qr(np.vstack([draws, -draws]))[0] * math.sqrt(_DRAWS)
    scores = np.vstack([mean, mean + unit @ np.linalg.cholesky(covariance).T])
    return {
        name: (float(values[0]), float(values[1:].std()) if np.ptp(values) else math.nan)
        for name, values in derive(model, scores, channel, seed=0).items()
    }


def derive(model: SignalModel, scores: Array, channel: int | None, seed: int) -> dict[str, Array]:
    """The draws of the parameters, and of each quantity that follows from them.

    `scores` is by draw and parameter, in units of the priors. The first draw is the best fit.
    """
    pairs = zip(model.parameters.items(), scores.T, strict=True)
    draws = {name: parameter.start + parameter.prior * z for (name, parameter), z in pairs}
    planet, found, random = model.planet, dict(draws), np.random.default_rng([seed, 1])
    count = len(scores)
    best = {name: float(values[0]) for name, values in draws.items()}
    for event in model.events:
        nodes = model.nodes[during(model.orbit(model.start), event, model.nodes)]
        near = float(nodes[len(nodes) // 2]) if len(nodes) else 0.0
        time = np.full(count, centre := model.event_time(event, best, near))
        for name, parameter in model.parameters.items():
            moved = model.event_time(event, best | {name: best[name] + parameter.step}, near)
            time += (moved - centre) / parameter.step * (draws[name] - best[name])
        found[f"{event}_time"] = model.epoch + time
        found[f"{event}_delay"] = time - model.event_time(event, model.start, near)
    if HARMONICS[0] in draws:
        harmonics = [draws[name] for name in HARMONICS]
        curves = signal.planet_flux(_ANGLES[:, None], draws["depth"], harmonics)
        found["phase_amplitude"] = np.ptp(curves, axis=0) / 2
        found["nightside_flux"] = curves[0]
        offset = -np.degrees(_peak(curves))
        found["phase_offset"] = offset[0] + (offset - offset[0] + 180) % 360 - 180
    if "depth" in draws and planet.star_temperature and channel in WAVELENGTHS:
        star = random.normal(planet.star_temperature, planet.star_temperature_error, count)
        star[0] = planet.star_temperature
        area = draws.get("transit_depth", planet.rp**2)
        scale = SECOND_RADIATION_CONSTANT / WAVELENGTHS[channel]
        brightness = (draws["depth"] / area).clip(1e-200) / np.expm1(scale / star.clip(100))
        found["brightness_temperature"] = scale / np.log1p(1 / brightness) * (draws["depth"] > 0)
    if "t0" in found:
        found["t0"] = model.epoch + found["t0"]
    return {name: values for name, values in found.items() if not name.endswith("_shift")}


def _peak(curves: Array) -> Array:
    """The angle of each curve's maximum, from a parabola through the three highest samples."""
    top, each = curves.argmax(axis=0), np.arange(curves.shape[1])
    before, at, after = (curves[(top + step) % len(_ANGLES), each] for step in (-1, 0, 1))
    fraction = (before - after) / (2 * np.minimum(before - 2 * at + after, -1e-300))
    return _ANGLES[top] + fraction * 2 * math.pi / len(_ANGLES)
