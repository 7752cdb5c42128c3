"""A seeded simulator of an integral-field sequence, with the systematics of a real one."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np

from exosift._arrays import SPEED_OF_LIGHT, Array
from exosift._blas import single_blas_thread
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift._files import PathLike
from exosift.ifs import synthetic
from exosift.ifs.exposures import Exposures
from exosift.ifs.injection import Companion, before_derotation
from exosift.ifs.observation import Observation
from exosift.ifs.optics import Optics
from exosift.ifs.template import Template
from exosift.ifs.wavelengths import resample
from exosift.ifs.writing import write_cubes

_NODES = 32
_STREHL = (0.45, 0.65)
_AIRMASS = (1.05, 1.45)
_SLITLET_SHIFT = 0.03
"""In channels."""
_SLITLET_WIDTH = 0.01
_FLAT_ERROR = 0.002
_HOT_SHARE = 2e-4
_FRINGE_PERIOD = 17.0
"""In cm⁻¹."""
_PIPELINE_OFFSET = 1.3
"""Channels by which a pipeline's wavelengths are too short."""


@dataclass(frozen=True)
class Simulation:
    """A star and its companions, as an instrument like SINFONI sees them. `simulate` makes one.

    The defaults are the reference scene: an A0 star behind tellurics at changing airmass, a Strehl
    ratio of 0.45–0.65 with speckles that scale with wavelength, slitlet errors of 0.03 channels in
    wavelength and 1% in line width, flat-field errors of 0.2%, and hot pixels.

    Args:
        companions: The planets in the scene.
        seed: Fixes the optics, the detector and the noise.
        exposures: How many; the paper has 83.
        size: The frame's side in pixels.
        fwhm: In pixels, at mid-band. It grows with wavelength.
        rotation: Degrees of field rotation.
        photons: From the star in a channel, on average.
        systematics: A factor on the slitlet, flat-field and hot-pixel errors.
        fringes: The amplitude of fringes, as a share of the flux.
        pipeline: Leave the cubes as a pipeline does: doubled rows, a star that wanders off centre
            and moves with wavelength, blank edges, and wavelengths that are 1.3 channels short.
        planet: The companions' spectrum.
        template: A spectrum to search with. The default matches `planet` only in part.
        star: The star's spectrum.
        telluric: The transmission at the zenith; None for a space telescope.

    >>> scene = simulate([Companion(12, 45, 3e-3)], exposures=3, channels=200, size=31)
    >>> scene.observation.shape
    (3, 200, 31, 31)
    """

    companions: Sequence[Companion] = ()
    _: KW_ONLY
    seed: int = 0
    exposures: int = 24
    channels: int = 2000
    size: int = 61
    wavelength_range: tuple[float, float] = (1.45, 2.45)
    resolving_power: float = 2000.0
    fwhm: float = 4.8
    rotation: float = 40.0
    photons: float = 1e5
    read_noise: float = 5.0
    systematics: float = 1.0
    fringes: float = 0.0
    pipeline: bool = False
    planet: Template = field(default_factory=synthetic.planet)
    template: Template = field(default_factory=synthetic.template)
    star: Template = field(default_factory=synthetic.star)
    telluric: Template | None = field(default_factory=synthetic.telluric)

    def __post_init__(self) -> None:
        low, high = self.wavelength_range
        if not (
            self.exposures > 0 and self.channels >= 32 and 5 <= self.size <= 1024 and 0 < low < high
        ):
            raise InputError(
                "a simulation needs an exposure, 32 channels, "
                "a size of 5 to 1024 and a rising range"
            )
        if not (
            self.fwhm >= 1 and self.photons > 0 and self.resolving_power >= 5 and self.seed >= 0
        ):
            raise InputError(
                "fwhm must be at least 1, resolving_power at least 5, and photons and seed positive"
            )

    @cached_property
    def lazy(self) -> Observation:
        """The observation, with each exposure made when it is read."""
        wavelength = (
            self._wavelength - self.pipeline * _PIPELINE_OFFSET * np.diff(self._wavelength)[0]
        )
        return Observation(
            Exposures((self.exposures, self.channels, self.size, self.size), self._exposure),
            wavelength,
            np.linspace(-self.rotation / 2, self.rotation / 2, self.exposures)
            * (self.exposures > 1),
            fwhm=self.fwhm,
            center=None if self.pipeline else (self.size // 2,) * 2,
            resolving_power=self.resolving_power,
            tellurics=self.telluric is not None,
            pixel_scale=12.5,
            north=0,
            name="simulation",
        )

    @cached_property
    def observation(self) -> Observation:
        """The observation, in memory."""
        cube = self.lazy.cube
        return self.lazy.replace(exposures=Exposures.of(cube), _array=cube)

    def write(self, path: PathLike) -> None:
        """Write one 4-D file if `path` ends in `.fits`, and otherwise a folder of exposures."""
        write_cubes(self.lazy, path, with_star=not self.pipeline)

    def light(self, index: int, companion: Companion | None = None) -> Array:
        """The noiseless photons of the star, or of one companion, in an exposure."""
        cube = np.zeros((self.channels, self.size, self.size), np.float32)
        self._add(cube, index, companion)
        return cube

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])

    @cached_property
    def _wavelength(self) -> Array:
        return np.linspace(*self.wavelength_range, self.channels)

    @cached_property
    def _scales(self) -> Array:
        return np.linspace(*self.wavelength_range, _NODES) / np.mean(self.wavelength_range)

    @cached_property
    def _optics(self) -> Optics:
        return Optics(self.size, self.fwhm, self._scales, self._random(0))

    @cached_property
    def _slitlet(self) -> Array:
        return np.arange(self.size) // 2

    @cached_property
    def flat(self) -> Array:
        """The `(channel, y, x)` response that flat-fielding left, with the fringes."""
        random, shape = self._random(1), (self.channels, self.size, self.size)
        flat = np.ones(shape, np.float32)
        if self.systematics:
            unit = np.zeros(shape, np.float32)
            kernels.expose(
                unit, flat, _FLAT_ERROR * self.systematics, int(random.integers(1 << 63))
            )
            flat += unit
        if self.fringes:
            phase = random.uniform(0, 2 * np.pi, self.size)[self._slitlet, None] + np.linspace(
                0, 2, self.size
            )
            wave = 2 * np.pi * 1e4 / (self._wavelength * _FRINGE_PERIOD)
            for of_pixel, of_wave in ((np.cos, np.sin), (np.sin, np.cos)):
                spectra = np.outer(self.fringes * of_wave(wave), np.ones(self.size)).astype(
                    np.float32
                )
                images = np.array([of_pixel(phase)] * 2, np.float32)
                kernels.add_source(flat, images, np.zeros(self.channels, np.float32), spectra)
        return flat

    def _spectrum(self, source: Template, velocity: float, airmass: float) -> Array:
        """Photons by channel, on any scale. Tellurics act before the lines are broadened."""
        low, high = self.wavelength_range
        fine = np.exp(
            np.arange(np.log(low) - 0.01, np.log(high) + 0.01, 1 / (10 * self.resolving_power))
        )
        flux = source.on_grid(fine / (1 + velocity / SPEED_OF_LIGHT)) * fine
        if self.telluric is not None:
            flux *= np.maximum(self.telluric.on_grid(fine), 0) ** airmass
        return Template(fine, flux).sample(self._wavelength, self.resolving_power)[0]

    @cached_property
    def _normalisations(self) -> dict[float | None, float]:
        """What brings the star, and a planet of contrast 1 at each velocity, to their photons."""
        return {}

    def _normalisation(self, velocity: float | None) -> float:
        if velocity not in self._normalisations:
            airmass = float(np.mean(_AIRMASS))
            star = self._spectrum(self.star, 0, airmass)
            factor = self.photons / star.mean()
            if velocity is not None:
                middle = np.full(_NODES, float(self.size // 2))
                images = self._optics.images(
                    self._optics.wavefront(self._random(2, 0)), 0.55, middle, middle
                )
                aperture = kernels.aperture(middle[0], middle[0], self.fwhm, (self.size, self.size))
                shares = sum(weight * images[:, y, x] for y, x, weight in aperture)
                weight = resample(np.asarray(shares), self._places) * self.lazy.unmasked
                factor *= (star @ weight) / (
                    self._spectrum(self.planet, velocity, airmass) @ weight
                )
            self._normalisations[velocity] = factor
        return self._normalisations[velocity]

    @cached_property
    def _places(self) -> Array:
        return np.linspace(0, _NODES - 1, self.channels, dtype=np.float32)

    def _add(self, cube: Array, index: int, companion: Companion | None) -> None:
        random = self._random(2, index)
        wavefront, strehl = self._optics.wavefront(random), random.uniform(*_STREHL)
        x, y = np.full((2, _NODES), float(self.size // 2))
        if self.pipeline:
            wander = self._random(3).uniform(-2, 2, 2) + random.uniform(-1, 1, 2)
            x, y = x + wander[0], y + wander[1] + 0.4 * (self._scales**-2 - 1)
        airmass = np.interp(index, [0, max(self.exposures - 1, 1)], _AIRMASS)
        if companion is None:
            spectrum = self._spectrum(self.star, 0, airmass) * self._normalisation(None)
        else:
            offset = self.lazy.sky.offset(companion.separation, companion.position_angle)
            dx, dy = before_derotation(*offset, self.lazy.angles[index])
            x, y = x + dx, y + dy
            spectrum = self._spectrum(self.planet, companion.velocity, airmass)
            spectrum *= companion.contrast * self._normalisation(companion.velocity)
        with single_blas_thread():
            images = self._optics.images(wavefront, strehl, x, y)
        shift, width = (
            self.systematics * self._random(4).standard_normal((2, self.size))[:, self._slitlet]
        )
        line_variance = (
            self._wavelength / self.resolving_power / np.diff(self._wavelength)[0] / 2.355
        ) ** 2
        slope, bend = (
            np.gradient(spectrum),
            np.diff(np.pad(spectrum, 1, mode="edge"), 2) * line_variance,
        )
        spectra = (
            spectrum[:, None]
            + np.outer(slope, _SLITLET_SHIFT * shift)
            + np.outer(bend, _SLITLET_WIDTH * width)
        )
        kernels.add_source(cube, images, self._places, spectra.astype(np.float32))

    def _exposure(self, index: int) -> Array:
        cube = self.light(index)
        for companion in self.companions:
            self._add(cube, index, companion)
        kernels.expose(
            cube, self.flat, self.read_noise, int(self._random(5, index).integers(1 << 63))
        )
        # Half of the hot pixels stay put, and half are cosmic rays.
        for random in (self._random(6), self._random(7, index)):
            hot = random.integers(
                cube.size, size=int(cube.size * _HOT_SHARE * self.systematics / 2)
            )
            cube.ravel()[hot] += 10 ** random.uniform(2, 4.3, len(hot))
        if self.pipeline:
            paired = self.size // 2 * 2
            cube[:, 0:paired:2] = cube[:, 1:paired:2] = (
                cube[:, 0:paired:2] + cube[:, 1:paired:2]
            ) / 2
            cube[:, :, :2] = np.nan
        return cube


simulate = Simulation
