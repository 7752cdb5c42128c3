"""Which events a visit covers, and the signal as a function of the parameters that are fitted."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift.irac import signal
from exosift.irac.fitting.bins import Bins
from exosift.irac.fitting.frames import Frames
from exosift.irac.planet import Planet
from exosift.irac.signal import Event, Orbit

EVENTS: tuple[Event, Event] = ("eclipse", "transit")
SIGNALS = ("auto", "eclipse", "transit", "phase_curve")
HARMONICS = ("cos1", "sin1", "cos2", "sin2")

_LEAST_COVERAGE = 0.2
"""Of an event's duration, both inside it and outside."""
_PHASE_CURVE_COVERAGE = 0.5
_LIMB_DARKENING_PRIOR = 0.1
# As shares of the transit's depth; a hot day side gives about a tenth of that depth.
_FIRST_HARMONIC_PRIOR = 0.05
_SECOND_HARMONIC_PRIOR = 0.01


def during(orbit: Orbit, event: Event, time: Array) -> Array:
    """Whether each time is between the first and last contacts."""
    first, last, _ = signal.contacts(orbit, event)
    days = orbit.days_from(event, time)
    return (days > first) & (days < last)


def covered_events(orbit: Orbit, frames: Frames, wanted: str) -> tuple[tuple[Event, ...], bool]:
    """The events to fit, and whether a phase curve goes with them."""
    inside = {event: during(orbit, event, frames.time) for event in EVENTS}
    outside = np.count_nonzero(~(inside["eclipse"] | inside["transit"]))
    events = tuple(
        event
        for event in EVENTS
        if min(np.count_nonzero(inside[event]), outside) * frames.cadence
        > _LEAST_COVERAGE * signal.contacts(orbit, event).duration
    )
    needed = {"auto": EVENTS, "transit": EVENTS[1:]}.get(wanted, EVENTS[:1])
    if not set(needed) & set(events):
        raise InputError(_describe_miss(orbit, frames, needed, events))
    visits = np.split(frames.time, frames.visit_starts()[1:])
    curve = wanted == "phase_curve" or (
        wanted == "auto" and any(_follows_the_orbit(orbit, time) for time in visits)
    )
    return events, curve and "eclipse" in events


def phase_bend(orbit: Orbit, event: Event) -> float:
    """How far the phases may bend the baseline around an event, in flux per day squared."""
    return _FIRST_HARMONIC_PRIOR * orbit.rp**2 * orbit.angular_speed(event) ** 2 / 2


def _follows_the_orbit(orbit: Orbit, time: Array) -> bool:
    """Whether a visit is so long that the planet's phases are no longer part of its baseline."""
    long = time[-1] - time[0] > _PHASE_CURVE_COVERAGE * orbit.period
    return long or all(during(orbit, event, time).any() for event in EVENTS)


def _describe_miss(
    orbit: Orbit, frames: Frames, needed: tuple[Event, ...], covered: tuple[Event, ...]
) -> str:
    start, end = frames.time[0], frames.time[-1]
    middle = (start + end) / 2
    possible = [event for event in needed if signal.contacts(orbit, event).duration]
    if not possible:
        return f"with inc = {orbit.inc:g} degrees the planet has no {' or '.join(needed)}"
    event = min(possible, key=lambda event: abs(orbit.days_from(event, middle)))
    when = middle - orbit.days_from(event, middle)
    if start <= when <= end:
        where = "with too few frames inside or outside it"
    else:
        hours, side = (start - when, "before") if when < start else (when - end, "after")
        where = f"{24 * hours:.1f} h {side} the visit"
    instead = f"; it does cover a {covered[0]}".replace("a e", "an e") if covered else ""
    return (
        f"the visit ({start:.4f} to {end:.4f}) covers no {' or '.join(needed)}: the nearest is "
        f"the {event} at {when:.4f}, {where}{instead}"
    )


@dataclass(frozen=True)
class Parameter:
    """One that is fitted."""

    start: float
    prior: float
    """The width of a Gaussian about `start`."""
    step: float
    """For derivatives."""
    free: bool = False
    """Whether the prior is so wide that it says nothing."""


def _free(start: float, step: float) -> Parameter:
    return Parameter(start, 1.0, step, free=True)


def _shift(event: Event, values: dict[str, float]) -> float:
    """A late transit means a stale ephemeris, so the eclipse moves with it."""
    own = values.get("eclipse_shift", 0.0) if event == "eclipse" else 0.0
    return values.get("transit_shift", 0.0) + own


@dataclass(frozen=True)
class SignalModel:
    """The light of the system at `nodes`, a few times in each bin, counted from `epoch`."""

    planet: Planet
    epoch: float
    """The predicted transit nearest to the visit. Days from it keep their precision."""
    events: tuple[Event, ...]
    parameters: dict[str, Parameter]
    nodes: Array
    to_bins: Any
    offsets: Array

    @classmethod
    def of(
        cls,
        planet: Planet,
        frames: Frames,
        bins: Bins,
        events: tuple[Event, ...],
        *,
        phase_curve: bool,
        exposure: float,
    ) -> "SignalModel":
        """With every event at its predicted time."""
        orbits = round((np.median(frames.time) - planet.t0) / planet.period)
        epoch = planet.t0 + orbits * planet.period
        ingress = min(signal.contacts(planet.orbit, event).ingress for event in events)
        size = max(ingress / 12 / frames.cadence, bins.counts.max() / 12, 1)
        nodes, parents = bins.split(size)

        parameters = {}
        if "eclipse" in events:
            parameters["depth"] = _free(0.0, 1e-4)
        if phase_curve:
            second = Parameter(0.0, _SECOND_HARMONIC_PRIOR * planet.rp**2, 1e-4)
            parameters |= zip(HARMONICS, [_free(0.0, 1e-4)] * 2 + [second] * 2, strict=True)
        area = Parameter(planet.rp**2, 2 * planet.rp * planet.rp_error, 0.01 * planet.rp**2)
        if planet.rp_error or "transit" in events:
            parameters["transit_depth"] = area if planet.rp_error else _free(area.start, area.step)
        if "transit" in events:
            spread = planet.u_error or (_LIMB_DARKENING_PRIOR if planet.u is None else 0)
            for order, value in enumerate(planet.limb_darkening if spread else (), 1):
                parameters[f"u{order}"] = Parameter(value, spread, 0.01)
        if drift := math.hypot(planet.t0_error, orbits * planet.period_error):
            parameters["t0"] = Parameter(0.0, drift, ingress / 8)
        steps = {
            "period": ingress / 8 / (1 + np.ptp(frames.time) / planet.period),
            "a": 1e-3 * planet.a,
            "inc": 0.02,
            "ecc": ingress / planet.period / 8,
            "w": 0.05,
            "dilution": 1e-3,
            "star_radius": 0.1,
        }
        for name, step in steps.items():
            if error := getattr(planet, f"{name}_error"):
                parameters[name] = Parameter(getattr(planet, name) or 0.0, error, step)
        return cls(
            planet,
            epoch,
            events,
            parameters,
            nodes.mean(frames.time - epoch),
            parents.weighted(nodes.counts.astype(float)),
            signal.exposure_samples(planet.orbit, exposure),
        )

    def with_free_time(self, event: Event) -> "SignalModel":
        step = signal.contacts(self.planet.orbit, event).ingress / 8
        return replace(self, parameters=self.parameters | {f"{event}_shift": _free(0.0, step)})

    @property
    def start(self) -> dict[str, float]:
        return {name: parameter.start for name, parameter in self.parameters.items()}

    def orbit(self, values: dict[str, float]) -> Orbit:
        """The nearest possible orbit to the values, which a fit may try beyond their limits."""
        given = self.planet.orbit._replace(t0=0.0)
        orbit = given._replace(**{name: values[name] for name in Orbit._fields if name in values})
        area = min(max(values.get("transit_depth", given.rp**2), (0.3 * given.rp) ** 2), 0.98)
        rp = math.sqrt(area) if "transit_depth" in values else given.rp
        ecc = min(abs(orbit.ecc), 0.98)
        return orbit._replace(
            period=max(orbit.period, given.period / 2),
            rp=rp,
            a=max(orbit.a, (1 + rp) / (1 - ecc)),
            ecc=ecc,
            w=orbit.w + 180 * (orbit.ecc < 0),
        )

    def event_time(self, event: Event, values: dict[str, float], near: float) -> float:
        """Days from `epoch` to the event nearest to `near`."""
        return float(near - self.orbit(values).days_from(event, near) + _shift(event, values))

    def light(self, values: dict[str, float], time: Array | None = None) -> Array:
        """At days from `epoch`, or at the nodes."""
        orbit = self.orbit(values)
        u = self.planet.limb_darkening
        return signal.system_flux(
            orbit,
            self.nodes if time is None else time,
            depth=values.get("depth", 0.0),
            harmonics=tuple(values[name] for name in HARMONICS if name in values),
            u=tuple(values.get(f"u{order}", value) for order, value in enumerate(u, 1)),
            dilution=max(values.get("dilution", self.planet.dilution), -0.5),
            offsets=self.offsets,
            # Scaling a small planet's transit lets its depth pass through zero.
            transit_scale=values.get("transit_depth", orbit.rp**2) / orbit.rp**2,
            transit_shift=_shift("transit", values),
            eclipse_shift=_shift("eclipse", values),
        )

    def binned(self, values: dict[str, float]) -> Array:
        return self.to_bins @ self.light(values)

    def derivatives(self, values: dict[str, float]) -> Array:
        """Of the binned light, by bin and parameter."""
        columns, centre = [], self.light(values)
        for name, parameter in self.parameters.items():
            step = parameter.step
            above = self.light(values | {name: values[name] + step})
            if name == "depth" or name in HARMONICS:
                columns.append((above - centre) / step)
            else:
                below = self.light(values | {name: values[name] - step})
                columns.append((above - below) / (2 * step))
        return self.to_bins @ np.stack(columns, axis=1)
