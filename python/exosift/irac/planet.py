"""A planet's orbit and what is known of its star, from arguments or a TOML file."""

import difflib
import math
import tomllib
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from typing import Any

import numpy as np

from exosift._arrays import Array, floats, number
from exosift._errors import InputError
from exosift._files import PathLike
from exosift._tables import heading_key, read_text
from exosift.irac import signal
from exosift.irac.dates import days, reconcile

_UNITS = {
    "period": "d",
    "t0": "d",
    "inc": "deg",
    "w": "deg",
    "star_radius": "solRad",
    "star_temperature": "K",
}
_OTHER_SPELLINGS = {"per": "period"}


@dataclass(frozen=True)
class Planet:
    """A transiting planet, with batman's names. Astropy quantities are accepted.

    A parameter whose `_error` is given is free in a fit, under a Gaussian prior of that width.

    Attributes:
        period: In days.
        t0: A time of mid-transit, as BJD_TDB, the same less 2,400,000.5, or an astropy `Time`.
        rp: The planet's radius over the star's.
        a: The semi-major axis over the star's radius.
        inc: The inclination, in degrees.
        ecc: The eccentricity.
        w: The argument of periastron, in degrees; at 90 the transit is at periastron.
        u: Limb darkening: 1, 2 or 4 coefficients for the linear, quadratic or nonlinear law. If
            it is not given, a transit fit finds quadratic ones under a prior of (0.1, 0.15) ± 0.1.
        star_radius: In solar radii. It adds the light travel time across the orbit.
        star_temperature: The star's brightness temperature in the channel, in kelvin. It lets a
            fit give the planet's.
        dilution: The neighbours' flux in the aperture, over the star's.
        name: A title for reports.

    >>> planet = Planet(period=3, t0=0, rp=0.1, a=10, inc=90, ecc=0.3, w=0)
    >>> round(planet.eclipse_time(), 5)
    2.06424
    """

    period: float
    t0: float
    rp: float
    a: float
    inc: float
    ecc: float = 0.0
    w: float = 90.0
    _: KW_ONLY
    u: tuple[float, ...] | None = None
    star_radius: float | None = None
    star_temperature: float | None = None
    dilution: float = 0.0
    name: str = ""
    period_error: float = 0.0
    t0_error: float = 0.0
    rp_error: float = 0.0
    a_error: float = 0.0
    inc_error: float = 0.0
    ecc_error: float = 0.0
    w_error: float = 0.0
    u_error: float = 0.0
    star_radius_error: float = 0.0
    star_temperature_error: float = 0.0
    dilution_error: float = 0.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, _checked(field.name, value))
        periastron = self.a * (1 - self.ecc)
        faults = {
            f"ecc must be from 0 to below 1, not {self.ecc:g}": not 0 <= self.ecc < 1,
            f"inc must be from 0 to 180 degrees, not {self.inc:g}": not 0 <= self.inc <= 180,
            f"rp is {self.rp:g}, but it is a share of the star's radius, below 1": self.rp >= 1,
            f"with a = {self.a:g} stellar radii and ecc = {self.ecc:g}, periastron is at "
            f"{periastron:.3g} radii, so the planet lies inside the star": periastron
            <= 1 + self.rp,
        }
        for message, found in faults.items():
            if found:
                raise InputError(message)

    @classmethod
    def read(cls, path: PathLike) -> "Planet":
        """Read a flat TOML file with the names of this class, such as `period = 3.19`."""
        try:
            written = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not TOML, with lines like `rp = 0.1`: {error}") from None
        names = [field.name for field in fields(cls)]
        values: dict[str, Any] = {}
        for key, value in written.items():
            name = _OTHER_SPELLINGS.get(heading_key(key), heading_key(key))
            if name not in names or "(" in key or "[" in key:
                known = difflib.get_close_matches(name, names, cutoff=0.7) or names
                raise InputError(f"{path}: unknown name {key!r}; did you mean {', '.join(known)}?")
            if name in values:
                raise InputError(f"{path} gives {name} twice")
            values[name] = value
        if missing := [
            f.name for f in fields(cls) if f.default is MISSING and f.name not in values
        ]:
            raise InputError(f"{path} lacks {', '.join(missing)}")
        try:
            return cls(**values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def orbit(self) -> signal.Orbit:
        """The geometry alone."""
        radius = self.star_radius or 0.0
        return signal.Orbit(
            self.period, self.t0, self.rp, self.a, self.inc, self.ecc, self.w, radius
        )

    @property
    def limb_darkening(self) -> tuple[float, ...]:
        """`u`, or typical quadratic coefficients if it is not given."""
        return signal.TYPICAL_LIMB_DARKENING if self.u is None else self.u

    def eclipse_time(self, near: Any = None) -> float:
        """When mid-eclipse is seen: the first after `t0`, or the nearest to the time `near`."""
        return self.orbit.time_of("eclipse") if near is None else self._nearest("eclipse", near)

    def transit_time(self, near: Any) -> float:
        """The time of the mid-transit nearest to the time `near`."""
        return self._nearest("transit", near)

    def _nearest(self, event: signal.Event, near: Any) -> float:
        given = number(days(near, "near"), "near")
        time, t0 = reconcile(np.array([given]), self.t0)
        return given - float(self.orbit._replace(t0=t0).days_from(event, time)[0])

    def duration(self, event: signal.Event = "eclipse") -> float:
        """Days from the first contact to the last; 0 if the event does not happen."""
        if event not in ("eclipse", "transit"):
            raise InputError(f"event must be eclipse or transit, not {event!r}")
        return signal.contacts(self.orbit, event).duration

    def light_curve(
        self,
        time: Any,
        eclipse_depth: float = 0.0,
        *,
        phase_amplitude: float = 0.0,
        phase_offset: float = 0.0,
        exposure_time: float = 0.0,
    ) -> Array:
        """The flux at each time, with transits. It is 1 in eclipse, and NaN where the time is.

        Args:
            time: Mid-exposure times, in any form that `t0` may have.
            eclipse_depth: The planet's flux at mid-eclipse, over the star's.
            phase_amplitude: Half the range of a sinusoidal phase curve, over the star's flux.
            phase_offset: Degrees of the orbit by which the peak precedes the eclipse (eastward).
            exposure_time: The length of an exposure, in seconds.
        """
        time, t0 = reconcile(days(time, "time"), self.t0)
        orbit = self.orbit._replace(t0=t0)
        amplitude = number(phase_amplitude, "phase_amplitude", unit="")
        offset = math.radians(number(phase_offset, "phase_offset", unit="deg"))
        exposure = number(exposure_time, "exposure_time", unit="s") / signal.DAY
        known = np.isfinite(time)
        flux = np.full(time.shape, np.nan)
        flux[known] = signal.system_flux(
            orbit,
            time[known],
            depth=number(eclipse_depth, "eclipse_depth", unit=""),
            harmonics=(amplitude * math.cos(offset), -amplitude * math.sin(offset))
            if amplitude
            else (),
            u=self.limb_darkening,
            dilution=self.dilution,
            offsets=signal.exposure_samples(orbit, exposure),
        )
        return flux


def _checked(name: str, value: Any) -> Any:
    if name == "name":
        return str(value)
    if isinstance(value, str | bool):
        raise InputError(f"{name} must be a number with no quotes or unit, not {value!r}")
    if name == "u":
        u = floats(value, name, ndim=(0, 1), finite=True).ravel()
        if len(u) not in signal.LIMB_DARKENING_LAWS:
            raise InputError(f"u must hold 1, 2 or 4 coefficients, not {len(u)}")
        # Published nonlinear laws pass 1 by a little.
        if u.sum() > 1.2:
            raise InputError(f"u sums to {u.sum():g}, which would give the limb negative light")
        return tuple(u.tolist())
    positive = name in ("period", "rp", "a", "star_radius", "star_temperature")
    unit = _UNITS.get(name.removesuffix("_error"), "")
    result = number(
        days(value, name) if name == "t0" else value, name, unit=unit, positive=positive
    )
    if result < 0 and (name == "dilution" or name.endswith("_error")):
        raise InputError(f"{name} cannot be negative")
    return result
