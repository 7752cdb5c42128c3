"""The light of a star and its planet, from batman. Nothing here is checked: `Planet` does that."""

import math
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from exosift._arrays import SPEED_OF_LIGHT, Array

Event = Literal["transit", "eclipse"]

DAY = 86_400.0
"""In seconds."""
TYPICAL_LIMB_DARKENING = (0.1, 0.15)
"""Quadratic coefficients near those of FGK dwarfs at 3.6 and 4.5 µm."""
LIMB_DARKENING_LAWS = {0: "uniform", 1: "linear", 2: "quadratic", 4: "nonlinear"}

_SOLAR_RADIUS_IN_LIGHT_DAYS = 695_700 / SPEED_OF_LIGHT / DAY
_CONJUNCTION = {"transit": math.pi / 2, "eclipse": 3 * math.pi / 2}
# batman's search for its own step takes longer than a light curve; this one is good to 1 ppm.
_INTEGRATION_STEP = 0.005
_ANGLES = np.linspace(-1, 1, 513) ** 3 * math.pi / 2


class Orbit(NamedTuple):
    """The geometry of a `Planet`, whose names it shares."""

    period: float
    t0: float
    rp: float
    a: float
    inc: float
    ecc: float
    w: float
    star_radius: float

    def distance(self, angle: Any) -> Any:
        """From the star, in its radii, at an angle from the ascending node."""
        return self.a * (1 - self.ecc**2) / (1 + self.ecc * np.cos(angle - math.radians(self.w)))

    def angular_speed(self, event: Event) -> float:
        """In radians a day."""
        closeness = self.a / self.distance(_CONJUNCTION[event])
        return float(2 * math.pi / self.period * math.sqrt(1 - self.ecc**2) * closeness**2)

    def days_between(self, start: float, end: Any) -> Any:
        """The time from one angle to another, modulo the period."""

        def mean_anomaly(angle: Any) -> Any:
            half = (angle - math.radians(self.w)) / 2
            eccentric = 2 * np.arctan(math.sqrt((1 - self.ecc) / (1 + self.ecc)) * np.tan(half))
            return eccentric - self.ecc * np.sin(eccentric)

        return (mean_anomaly(end) - mean_anomaly(start)) / (2 * math.pi) % 1 * self.period

    def time_of(self, event: Event) -> float:
        """When the event of `t0`, or the first after it, is seen."""
        if event == "transit":
            return self.t0
        front, back = _CONJUNCTION.values()
        path = (self.distance(front) + self.distance(back)) * math.sin(math.radians(self.inc))
        delay = path * self.star_radius * _SOLAR_RADIUS_IN_LIGHT_DAYS
        return float(self.t0 + self.days_between(front, back) + delay)

    def days_from(self, event: Event, time: Any) -> Any:
        """The signed time since the nearest such event."""
        elapsed = time - self.time_of(event)
        return elapsed - np.rint(elapsed / self.period) * self.period


class Contacts(NamedTuple):
    """An event's first and last contacts in days from conjunction, and the length of ingress."""

    first: float
    last: float
    ingress: float

    @property
    def duration(self) -> float:
        return self.last - self.first


@lru_cache(maxsize=64)
def contacts(orbit: Orbit, event: Event) -> Contacts:
    """All zero if the discs never touch."""
    angle = _CONJUNCTION[event] + _ANGLES
    towards_us = np.sin(angle) * math.sin(math.radians(orbit.inc))
    separation = orbit.distance(angle) * np.sqrt(1 - towards_us**2)
    closest = int(separation.argmin())
    if separation[closest] >= 1 + orbit.rp:
        return Contacts(0.0, 0.0, 0.0)
    first, second = np.interp(
        [1 + orbit.rp, abs(1 - orbit.rp)], separation[closest::-1], angle[closest::-1]
    )
    last = np.interp(1 + orbit.rp, separation[closest:], angle[closest:])
    days = orbit.days_between(_CONJUNCTION[event], np.array([first, second, last]))
    start, inside, end = ((days + orbit.period / 2) % orbit.period - orbit.period / 2).tolist()
    return Contacts(start, end, inside - start)


def _batman(orbit: Orbit, event: Event, days: Array, u: tuple[float, ...] = ()) -> tuple[Any, Any]:
    """batman's model and its parameters, at days from the event."""
    import batman

    values = batman.TransitParams()
    values.per, values.rp, values.a = orbit.period, orbit.rp, orbit.a
    values.inc, values.ecc, values.w = orbit.inc, orbit.ecc, orbit.w
    values.t0, values.t_secondary, values.fp = 0.0, 0.0, 1.0
    values.u, values.limb_dark = list(u), LIMB_DARKENING_LAWS[len(u)]
    kind = "primary" if event == "transit" else "secondary"
    model = batman.TransitModel(values, days, fac=_INTEGRATION_STEP, transittype=kind)
    # Eclipse mode moves the parameters' t0 but not the model's, which true anomalies count from.
    model.t0 = values.t0
    return model, values


def visible(orbit: Orbit, event: Event, time: Array, u: tuple[float, ...] = ()) -> Array:
    """The share of the light of the hidden body that reaches us: the star's or the planet's."""
    days = orbit.days_from(event, time)
    first, last, _ = contacts(orbit, event)
    margin = 0.01 * (last - first)
    during = np.flatnonzero((days > first - margin) & (days < last + margin))
    share = np.ones(len(time))
    if len(during):
        model, values = _batman(orbit, event, days[during], u)
        share[during] = model.light_curve(values) - (event == "eclipse")
    return share


def angle_from_eclipse(orbit: Orbit, time: Array) -> Array:
    """How far the planet has gone round since mid-eclipse, in radians."""
    days = orbit.days_from("eclipse", time)
    if orbit.ecc == 0:
        return 2 * math.pi / orbit.period * days
    anomaly = _batman(orbit, "eclipse", days)[0].get_true_anomaly()
    return anomaly + math.radians(orbit.w) - _CONJUNCTION["eclipse"]


def planet_flux(angle: Any, depth: Any, harmonics: Any) -> Any:
    """The planet's flux over the star's: `depth` at eclipse, plus a cosine and a sine per order."""
    flux = depth
    for order, (cosine, sine) in enumerate(zip(harmonics[::2], harmonics[1::2], strict=True), 1):
        flux = flux + cosine * (np.cos(order * angle) - 1) + sine * np.sin(order * angle)
    return flux


def exposure_samples(orbit: Orbit, exposure: float) -> Array:
    """Offsets in days whose mean light stands for an exposure of that many days."""
    ingress = min(contacts(orbit, event).ingress or math.inf for event in _CONJUNCTION)
    count = min(max(math.ceil(20 * exposure / ingress), 1), 64)
    return ((np.arange(count) + 0.5) / count - 0.5) * exposure


def system_flux(
    orbit: Orbit,
    time: Array,
    *,
    depth: float,
    harmonics: tuple[float, ...],
    u: tuple[float, ...],
    dilution: float,
    offsets: Array,
    transit_scale: float = 1.0,
    transit_shift: float = 0.0,
    eclipse_shift: float = 0.0,
) -> Array:
    """The flux of star, planet and neighbours, which is 1 with the planet hidden."""
    samples = time if len(offsets) == 1 else (time[:, None] + offsets).ravel()
    flux = visible(orbit, "transit", samples - transit_shift, u)
    if transit_scale != 1:
        flux = 1 + transit_scale * (flux - 1)
    if depth or harmonics:
        samples = samples - eclipse_shift
        angle = angle_from_eclipse(orbit, samples) if harmonics else 0.0
        flux += planet_flux(angle, depth, harmonics) * visible(orbit, "eclipse", samples)
    if len(offsets) > 1:
        flux = flux.reshape(len(time), len(offsets)).mean(axis=1)
    return (flux + dilution) / (1 + dilution) if dilution else flux
