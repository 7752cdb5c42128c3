"""A sequence of cubes, and all that is known about it."""

import copy
import logging
from functools import cached_property
from typing import Any

import numpy as np

from exosift._arrays import SPEED_OF_LIGHT, Array, floats, number, plain, position
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift._files import PathLike
from exosift.ifs import star_finding
from exosift.ifs.exposures import Exposures, leading_axes
from exosift.ifs.sky import Sky
from exosift.ifs.template import Template
from exosift.ifs.wavelengths import to_vacuum

log = logging.getLogger(__name__)

TELLURIC_GAP = (1.81, 1.93)
_LIMITS = {"exposures": 100_000, "channels": 200_000, "rows": 4096, "columns": 4096}
_FEWEST_CHANNELS = 32


class Observation:
    """Integral-field exposures of one star. The cube is never changed, and floats are not copied.

    Args:
        cube: `(time, channel, y, x)`, VIP's `(channel, time, y, x)`, one `(channel, y, x)` cube,
            or, with no wavelengths, a broadband `(time, y, x)` sequence. NaN means missing.
        wavelength: Of each channel, in µm. Channels are put in rising order.
        angles: Degrees that turn each exposure onto the sky, with the sign of VIP's
            `cube_derotate`.
        fwhm: Of the PSF, in pixels. Measured from the star by default.
        center: The star's `(x, y)`. Measured by default, or the frame's centre if no star shows.
        resolving_power: One value, or one for each channel. By default a resolution element is
            two channels.
        axes: "time-channel" or "channel-time", where the lengths do not tell.
        medium: Of `wavelength`: "vacuum" or "air".
        mask: `(low, high)` ranges of wavelength to leave out.
        tellurics: Whether the light came through the atmosphere. If so, 1.81–1.93 µm is masked.
        variance: Of each sample, on any scale. It is rescaled to the data's own scatter.
        star_model: The star's temperature in K, or its spectrum above the atmosphere as a
            `Template`. It separates the star from the transmission. By default it is
            8000 K with hydrogen lines fitted to the data, and the errors of contrasts allow for
            6000–12,000 K.
        star_spectrum: The star's observed flux within 1 FWHM, in the cube's units, by channel or by
            exposure and channel. Give it if the star is saturated or outside the field.
        psf: An image centred on pixel `n // 2`, or one for each channel. By default it is the
            star's image, or a Gaussian if `star_spectrum` is given.
        pixel_scale: In mas.
        north: The position angle of the derotated map's +y axis, in degrees.
        parity: "east-left" or "east-right", with y up.
        coordinates: The star's RA and Dec in degrees, for the map's WCS.
        barycentric_velocity: km/s to add to measured velocities: one value, or one an exposure.
        name: The target's name, for reports.

    >>> obs = Observation(np.ones((50, 3, 9, 9)), np.linspace(2.0, 2.1, 50), [0, 5, 10], fwhm=2)
    >>> obs.shape, obs.center
    ((3, 50, 9, 9), (4.0, 4.0))
    """

    def __init__(
        self,
        cube: Any,
        wavelength: Any = None,
        angles: Any = None,
        *,
        fwhm: Any = None,
        center: Any = None,
        resolving_power: Any = None,
        axes: str | None = None,
        medium: str = "vacuum",
        mask: Any = (),
        tellurics: bool = True,
        variance: Any = None,
        star_model: Any = None,
        star_spectrum: Any = None,
        psf: Any = None,
        pixel_scale: Any = None,
        north: Any = None,
        parity: str = "east-left",
        coordinates: Any = None,
        barycentric_velocity: Any = 0.0,
        name: str = "",
    ) -> None:
        if wavelength is not None:
            wavelength = floats(
                wavelength, "wavelength", ndim=(0, 1), unit="um", finite=True
            ).ravel()
        given_angles = floats(0 if angles is None else angles, "angles", unit="deg", finite=True)
        lengths = (
            None if wavelength is None else len(wavelength),
            given_angles.size if given_angles.ndim else None,
        )

        def as_exposures(value: Any, label: str) -> tuple[Exposures, Array | None]:
            if isinstance(value, Exposures):
                return value, None
            array = plain(value, label)
            array = leading_axes(array.shape, *lengths, axes)(array)
            return Exposures.of(array), array

        self.exposures, self._array = as_exposures(cube, "cube")
        self.variance = None if variance is None else as_exposures(variance, "variance")[0]
        self._check_shape(wavelength)
        times, channels = self.shape[:2]
        self.angles = _one_each(
            given_angles, times, "angles", "exposures", repeat=given_angles.ndim == 0
        )
        velocity = floats(barycentric_velocity, "barycentric_velocity", unit="km/s", finite=True)
        self.barycentric_velocity = _one_each(velocity, times, "barycentric_velocity", "exposures")
        self.wavelength: Array | None = (
            None if wavelength is None else to_vacuum(wavelength, medium)
        )
        self._resolving_power = None
        if resolving_power is not None:
            power = floats(resolving_power, "resolving_power", finite=True)
            self._resolving_power = _one_each(power, channels, "resolving_power", "channels")
            if not np.all((power >= 5) & (power <= 1e7)):
                raise InputError("resolving_power must lie between 5 and 1e7")
        self.star_spectrum = None
        if star_spectrum is not None:
            spectrum = floats(star_spectrum, "star_spectrum", ndim=(1, 2), dtype=np.float32)
            if spectrum.shape not in ((channels,), (times, channels)):
                raise InputError(
                    f"star_spectrum has the shape {spectrum.shape}, "
                    f"but the cube has {channels} channels"
                )
            self.star_spectrum = np.broadcast_to(spectrum, (times, channels))
        self.psf = (
            None
            if psf is None
            else np.nan_to_num(floats(psf, "psf", ndim=(2, 3)), posinf=0, neginf=0)
        )
        if self.psf is not None and (
            self.psf.shape[:-2] not in ((), (channels,)) or not self.psf.sum() > 0
        ):
            raise InputError("psf must be one positive image, or one for each channel")
        self._sort_channels()

        ranges = floats(mask, "mask", unit="um")
        if ranges.size and ranges.shape[-1:] != (2,):
            raise InputError("mask must be (low, high) pairs of wavelengths")
        self.mask = np.sort(ranges.reshape(-1, 2))
        self.tellurics = tellurics
        if not (star_model is None or isinstance(star_model, Template)):
            star_model = number(star_model, "star_model", unit="K", positive=True)
        self.star_model: Template | float | None = star_model
        self._fwhm = None if fwhm is None else number(fwhm, "fwhm", unit="pix", positive=True)
        if self._fwhm is not None and not 0.5 <= self._fwhm <= max(self.shape[2:]) + 10:
            raise InputError(
                f"fwhm must lie between half a pixel and the frame's width, not {self._fwhm:g}"
            )
        self.given_center = None if center is None else position(center, "center")
        if self.given_center and max(map(abs, self.given_center)) > 20 * max(*self.shape[2:], 50):
            raise InputError("center is more than 20 frame widths away")
        self.sky = Sky.checked(
            pixel_scale,
            0.0 if north is None and np.ptp(self.angles) else north,
            parity,
            coordinates,
        )
        self.name = name
        self.inputs: list[PathLike] = []
        self.prepared = False
        self.repaired = False
        """Whether bad pixels have been repaired, or were found to be absent."""
        self.may_prepare = True
        """Whether searches may prepare or repair the data when they see the need."""

    def _check_shape(self, wavelength: Array | None) -> None:
        for (label, limit), size in zip(_LIMITS.items(), self.shape, strict=True):
            if not 0 < size <= limit:
                raise InputError(f"the cube has {size} {label}; exosift takes 1 to {limit}")
        if wavelength is None and self.shape[1] > 1:
            raise InputError("the cube has channels, but nothing gives their wavelength")
        if wavelength is not None and len(wavelength) != self.shape[1]:
            raise InputError(
                f"there are {len(wavelength)} wavelengths, but the cube's shape is {self.shape}"
            )
        if self.variance is not None and self.variance.shape != self.shape:
            raise InputError(
                f"variance has the shape {self.variance.shape}, but the cube has {self.shape}"
            )

    def _sort_channels(self) -> None:
        if self.wavelength is None:
            return
        if self.wavelength[0] > self.wavelength[-1]:
            self.wavelength = self.wavelength[::-1].copy()
            self.exposures = self.exposures.reversed_channels()
            self.variance = None if self.variance is None else self.variance.reversed_channels()
            self._array = None if self._array is None else self._array[:, ::-1]
            self._resolving_power = (
                None if self._resolving_power is None else self._resolving_power[::-1]
            )
            self.star_spectrum = None if self.star_spectrum is None else self.star_spectrum[:, ::-1]
            self.psf = self.psf[::-1] if self.psf is not None and self.psf.ndim == 3 else self.psf
        if self.wavelength[0] <= 0 or np.any(np.diff(self.wavelength) <= 0):
            raise InputError("wavelength must be positive, and rise or fall throughout")

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """`(time, channel, y, x)`."""
        return self.exposures.shape

    @property
    def cube(self) -> Array:
        """The whole `(time, channel, y, x)` array. Exposures from files are loaded into memory."""
        return self.exposures.stacked() if self._array is None else self._array

    @cached_property
    def sampled_stars(self) -> Array:
        """The `(x, y, fwhm)` of the star in those of a few exposures that show one."""
        return star_finding.sample_stars(self.exposures)

    @property
    def _star(self) -> star_finding.Star | None:
        stars = self.sampled_stars
        return star_finding.Star(*np.median(stars, axis=0).tolist()) if len(stars) else None

    @cached_property
    def center(self) -> tuple[float, float]:
        """The star's `(x, y)`, about which exposures turn."""
        if self.given_center is not None:
            return self.given_center
        middle = float(self.shape[3] // 2), float(self.shape[2] // 2)
        # Broadband sequences come centred, often behind a coronagraph.
        star = None if self.wavelength is None or self.star_spectrum is not None else self._star
        if star is None or np.hypot(star.x - middle[0], star.y - middle[1]) < 0.03 * star.fwhm:
            log.info("Using the frame's centre, (%g, %g), for the star", *middle)
            return middle
        log.info("Measured the star at (%.2f, %.2f)", star.x, star.y)
        return star.x, star.y

    @cached_property
    def fwhm(self) -> float:
        """The PSF's width in pixels."""
        if self._fwhm is not None:
            return self._fwhm
        width, source = None, "PSF"
        if self.psf is not None:
            star = star_finding.find_star(self.psf.reshape(-1, *self.psf.shape[-2:]).mean(axis=0))
            width = star and star.fwhm
        elif self.wavelength is None:
            width, source = star_finding.speckle_width(self.exposures), "speckles"
        elif self.star_spectrum is None and self._star is not None:
            width, source = self._star.fwhm, "star"
        if not width:
            raise InputError("no unsaturated star shows in the field to measure the PSF; give fwhm")
        log.info("Measured a FWHM of %.2f px from the %s", width, source)
        return width

    @cached_property
    def resolving_power(self) -> Array:
        """For each channel."""
        if self._resolving_power is not None:
            return self._resolving_power
        wavelength = self._spectral()
        power = float(np.median(wavelength / np.gradient(wavelength)) / 2)
        log.info("Using a resolving power of %.0f, which is two channels", power)
        return np.full(len(wavelength), power)

    def _spectral(self) -> Array:
        if self.wavelength is None or len(self.wavelength) < 2:
            raise InputError(
                "this needs a cube with wavelengths; for a broadband sequence use the method 'adi'"
            )
        return self.wavelength

    @property
    def unmasked(self) -> Array:
        """Whether each channel is in use."""
        keep = np.ones(self.shape[1], dtype=bool)
        if self.wavelength is not None:
            for low, high in [*self.mask, *[TELLURIC_GAP] * self.tellurics]:
                keep &= (self.wavelength < low) | (self.wavelength > high)
        return keep

    @property
    def channels(self) -> Array:
        """The indices of the channels in use, for methods that need a spectrum."""
        self._spectral()
        channels = np.flatnonzero(self.unmasked).astype(np.uintp)
        if len(channels) < _FEWEST_CHANNELS:
            raise InputError(
                f"only {len(channels)} channels are unmasked; "
                f"spectral methods need {_FEWEST_CHANNELS}"
            )
        return channels

    @property
    def used_wavelength(self) -> Array:
        """The wavelengths of those channels."""
        return self._spectral()[self.channels]

    @property
    def resolution(self) -> float:
        """A typical resolution element, in km/s."""
        return SPEED_OF_LIGHT / float(np.median(self.resolving_power))

    def spectra(self, template: Template, velocities: Array) -> Array:
        """The template in the channels in use, at barycentric velocities: `(velocity, channel)`."""
        if not isinstance(template, Template):
            raise InputError(
                f"a template must be an exosift.ifs.Template, not {type(template).__name__}"
            )
        observed = velocities - self.barycentric_velocity.mean()
        channels = self.channels
        return template.sample(self._spectral()[channels], self.resolving_power[channels], observed)

    def star_aperture(self) -> list[tuple[int, int, float]]:
        """The `(y, x, weight)` of pixels within 1 FWHM of the star; none if its flux is given."""
        if self.star_spectrum is not None:
            return []
        aperture = kernels.aperture(*self.center, self.fwhm, self.shape[2:])
        (x, y), (height, width) = self.center, self.shape[2:]
        if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5):
            raise InputError(f"the star at ({x:g}, {y:g}) is outside the field; give star_spectrum")
        return aperture

    def epochs(self) -> list[Array]:
        """Groups of exposures whose barycentric velocities agree to a tenth of the resolution."""
        above = self.barycentric_velocity - self.barycentric_velocity.min()
        if not above.any():
            return [np.arange(len(above))]
        steps = above // (0.1 * self.resolution)
        return [np.flatnonzero(steps == step) for step in np.unique(steps)]

    def replace(self, **attributes: Any) -> "Observation":
        """A copy with some attributes changed. It shares the data and the measured star."""
        _ = self.center, self.fwhm, self.shape[1] > 1 and self.resolving_power
        other = copy.copy(self)
        other.__dict__.update(attributes | ({"_array": None} if "exposures" in attributes else {}))
        return other

    def take(self, indices: Any) -> "Observation":
        """Some of the exposures, by index or by slice."""
        chosen = np.atleast_1d(np.arange(self.shape[0])[indices])
        return self.replace(
            exposures=self.exposures.take(chosen),
            variance=None if self.variance is None else self.variance.take(chosen),
            angles=self.angles[chosen],
            barycentric_velocity=self.barycentric_velocity[chosen],
            star_spectrum=None if self.star_spectrum is None else self.star_spectrum[chosen],
        )

    def reversed(self) -> "Observation":
        """The same data with opposite angles: the noise is alike, but real companions smear out."""
        return self.replace(angles=-self.angles)

    @property
    def rotation(self) -> float:
        """The span of the angles, in degrees."""
        around = np.sort(self.angles % 360)
        return float(360 - np.diff(around, append=around[0] + 360).max())

    def settings(self) -> dict[str, Any]:
        """What was given or chosen, as plain values."""
        settings: dict[str, Any] = {
            "target": self.name,
            "shape": list(self.shape),
            "fwhm": self.fwhm,
            "center": list(self.center),
            "rotation": self.rotation,
            "prepared": self.prepared,
            "repaired": self.repaired,
            "pixel_scale": self.sky.pixel_scale,
            "north": self.sky.north,
            "parity": self.sky.parity,
        }
        if self.shape[1] > 1:
            settings |= {
                "wavelength_range": self._spectral()[[0, -1]].tolist(),
                "resolving_power": float(np.median(self.resolving_power)),
                "mask": self.mask.tolist(),
                "tellurics": self.tellurics,
                "star_model": getattr(self.star_model, "name", self.star_model),
                "barycentric_velocity": float(self.barycentric_velocity.mean()),
            }
        return settings


def _one_each(values: Array, count: int, name: str, things: str, *, repeat: bool = True) -> Array:
    if values.size == 1 and repeat:
        return np.full(count, values.item())
    if values.size != count or values.size != max(values.shape):
        raise InputError(f"{name} has {values.size} values, but the cube has {count} {things}")
    return values.ravel().copy()
