"""Adding planets to real or simulated data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exosift._arrays import Array, number
from exosift._blas import single_blas_thread
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift.ifs.exposures import Exposures, native_copy
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import frame_center, move
from exosift.ifs.starlight import StarlightFitter, no_starlight
from exosift.ifs.template import Template


@dataclass(frozen=True)
class Companion:
    """A planet on the derotated map: pixels from the star, degrees east of north, and km/s.

    `contrast` is its flux over the star's, summed over the unmasked channels in equal apertures.
    """

    separation: float
    position_angle: float
    contrast: float
    velocity: float = 0.0

    def __post_init__(self) -> None:
        units = {"separation": "pix", "position_angle": "deg", "contrast": "", "velocity": "km/s"}
        for name, unit in units.items():
            object.__setattr__(self, name, number(getattr(self, name), name, unit=unit))

    def position(self, observation: Observation) -> tuple[float, float]:
        """Its `(x, y)` on the map."""
        dx, dy = observation.sky.offset(self.separation, self.position_angle)
        return observation.center[0] + dx, observation.center[1] + dy


def before_derotation(dx: float, dy: float, angles: Any) -> Array:
    """The `(time, 2)` offsets from the star, on the detector, of an offset on the map."""
    turned = complex(dx, dy) * np.exp(-1j * np.radians(angles))
    return np.stack([turned.real, turned.imag], axis=-1)


class Injector:
    """A planet with one spectrum, ready to be put anywhere in one observation.

    In each exposure it has the star's own image, telluric lines and throughput.
    """

    def __init__(
        self, observation: Observation, template: Template | None, velocity: float = 0.0
    ) -> None:
        self.observation, self.template, self.velocity = observation, template, velocity
        if template is None and observation.shape[1] > 1:
            raise InputError("a planet in a spectral cube needs a template for its spectrum")

    @cached_property
    def fitter(self) -> StarlightFitter:
        return StarlightFitter(self.observation)

    @cached_property
    def measured(self) -> tuple[Array, Array]:
        """The star's `(time, channel)` flux and `(time, band, y, x)` image; 0 where unseen."""
        times, _, height, width = self.observation.shape
        stars = np.zeros((times, len(self.fitter.band)))
        images = np.zeros((times, self.fitter.bands, height, width), np.float32)
        with single_blas_thread():
            for index, star in self.fitter.each(np.arange(times), "Measuring the star"):
                stars[index], images[index] = star, self.fitter.image()
        if not stars.any():
            raise no_starlight()
        return stars, images

    @cached_property
    def _psfs(self) -> Array:
        observation = self.observation
        if self.template is not None:
            reach = max(observation.shape[2:]) // 2
            return np.array(
                [self.fitter.psf(image, reach) for image in self.measured[1]], np.float32
            )
        if observation.psf is None:
            raise InputError(
                "a planet in a broadband sequence needs psf: the star's image, at its true flux"
            )
        psf = observation.psf
        return np.broadcast_to(psf, (observation.shape[0], 1, *psf.shape[-2:]))

    @cached_property
    def ratios(self) -> Array:
        """The `(time, channel)` flux of a planet of contrast 1, over the star's."""
        assert self.template is not None
        offsets = (
            self.observation.barycentric_velocity - self.observation.barycentric_velocity.mean()
        )
        return self.fitter.contrast_spectra(
            self.template, self.velocity - offsets, self.measured[0].mean(axis=0)
        )

    def at_velocity(self, velocity: float) -> "Injector":
        """The same planet at another velocity, without measuring the star again."""
        other = Injector(self.observation, self.template, velocity)
        other.fitter, other.measured, other._psfs = self.fitter, self.measured, self._psfs
        return other

    def images(self, x: float, y: float, part: slice = slice(None)) -> Array:
        """The `(time, band, y, x)` detector images of a planet at `(x, y)` on the map."""
        observation, (star_x, star_y) = self.observation, self.observation.center
        places = observation.center + before_derotation(
            x - star_x, y - star_y, observation.angles[part]
        )
        psfs = self._psfs[part]
        moved = move(psfs, 0, frame_center(psfs.shape), places, shape=observation.shape[2:])
        return np.nan_to_num(moved, copy=False)

    def add(self, cube: Array, index: int, x: float, y: float, contrast: float) -> None:
        """Add the planet to exposure `index`, held in a float32 `cube`."""
        images = self.images(x, y, slice(index, index + 1))[0]
        if self.template is None:
            cube += contrast * images
            return
        channels, band = self.observation.channels, self.fitter.band
        spectrum = np.zeros(cube.shape[:2], np.float32)
        spectrum[channels] = (contrast * self.ratios[index] * self.measured[0][index])[:, None]
        middles = self.fitter.band_sums(channels) / np.bincount(band)
        places = np.interp(np.arange(len(cube)), middles, np.arange(len(middles))).astype(
            np.float32
        )
        kernels.add_source(cube, np.concatenate([images, images[-1:]]), places, spectrum)

    def into(self, observation: Observation, x: float, y: float, contrast: float) -> Observation:
        """`observation` with the planet. Each exposure is made when it is read."""

        def load(index: int) -> Array:
            cube = native_copy(observation.exposures[index])
            self.add(cube, index, x, y, contrast)
            return cube

        return observation.replace(exposures=Exposures(observation.shape, load))


def inject(
    obs: Observation, template: Template | None, companions: Companion | Sequence[Companion]
) -> Observation:
    """A copy of `obs` that also holds `companions`, with the template's spectrum.

    A planet has the star's image and telluric lines in each exposure, and is added to the unmasked
    channels. The data are not copied: each exposure is made when it is read. A broadband sequence
    takes no template, and needs `psf` to be the star's image at its true flux. To keep a real
    companion out of a test, inject into `obs.reversed()`.
    """
    result, first = obs, Injector(obs, template)
    for companion in [companions] if isinstance(companions, Companion) else companions:
        injector = Injector(obs, template, companion.velocity)
        if template is not None:
            injector.measured = first.measured
            _ = injector.ratios
        result = injector.into(result, *companion.position(obs), companion.contrast)
    return result
