"""The starlight in each spaxel, and what the star tells of a planet's spectrum and image."""

from collections.abc import Iterator

import numpy as np

from exosift._arrays import FWHM_PER_SIGMA, SECOND_RADIATION_CONSTANT, Array, median_frame
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift._progress import progress
from exosift.ifs import hydrogen
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import distances, frame_center, move
from exosift.ifs.template import Template

_MOST_BANDS = 16
_SHORTEST_BAND = 96
_KNOT_SPACING = 0.045
"""In ln(wavelength). Speckles move with wavelength, so the continuum changes on this scale."""
_CLIP = 6.0
_EVERY = slice(None)


def star_spectra(
    observation: Observation, cubes: list[Array], part: slice, clip: float = _CLIP
) -> Array:
    """The star's `(time, channel)` flux within 1 FWHM, in the channels in use; 0 where unusable."""
    channels = observation.channels
    if observation.star_spectrum is None:
        stars = kernels.star_spectra(cubes, channels, observation.star_aperture(), clip).reshape(
            len(cubes), -1
        )
    else:
        stars = observation.star_spectrum[part][:, channels]
    return np.ascontiguousarray(np.where(np.isfinite(stars) & (stars > 0), stars, 0))


def all_star_spectra(observation: Observation, clip: float = _CLIP) -> Array:
    """`star_spectra` of every exposure."""
    batches = observation.exposures.batches("Measuring the star")
    return np.concatenate([star_spectra(observation, cubes, part, clip) for part, cubes in batches])


def splines(wavelength: Array) -> Array:
    """`(channel, term)` cubic B-splines that span any smooth continuum."""
    logarithm = np.log(wavelength / wavelength[0])
    spans = int(np.clip(logarithm[-1] / _KNOT_SPACING, 5, 40))
    spans = max(1, min(spans, len(wavelength) // 40))
    distance = np.abs(logarithm[:, None] / logarithm[-1] * spans - np.arange(-1, spans + 2))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def orthonormalizer(design: Array) -> Array:
    """The matrix that makes a design's columns orthonormal, dropping those that add nothing."""
    normal = design.T @ design
    norms = np.sqrt(np.diag(normal)) + 1e-150
    power, vectors = np.linalg.eigh(normal / np.outer(norms, norms))
    keep = power > 1e-9 * power[-1]
    return vectors[:, keep] / np.sqrt(power[keep]) / norms[:, None]


class StarlightFitter:
    """Fits each spaxel as the star's spectrum times a spline.

    The spectrum's first two derivatives take up errors of wavelength and of line width, and a
    constant takes up the background.
    """

    def __init__(self, observation: Observation) -> None:
        self.observation = observation
        wavelength = observation.used_wavelength
        count = len(wavelength)
        length = max(_SHORTEST_BAND, -(-count // (_MOST_BANDS * kernels.BLOCK)) * kernels.BLOCK)
        self.band = np.minimum(np.arange(count) // length, max(count // length, 1) - 1)
        """For each channel in use. Noise and PSF are measured once in each band."""
        self.bands = int(self.band[-1]) + 1
        self.splines = splines(wavelength)
        self._ramp = np.linspace(-1, 1, count)
        self._unbroken = (
            np.convolve(np.diff(observation.channels.astype(np.intp)) == 1, [1, 1]) == 2
        )
        self._star_lines: Array | None = None
        self.residuals = kernels.Residuals(observation.channels.tolist(), length)

    def design(self, star: Array) -> Array:
        """The `(channel, term)` model of a spaxel, for a star's spectrum of order 1."""
        before, after = np.roll(star, 1), np.roll(star, -1)
        smooth = self._unbroken & (before > 0) & (after > 0)
        slope, bend = (after - before) * smooth, (after + before - 2 * star) * smooth
        extras = [slope, slope * self._ramp, bend, bend * self._ramp, np.ones_like(star)]
        return np.column_stack([self.splines * star[:, None], *extras]) * (star > 0)[:, None]

    def fit(self, cube: Array, star: Array, variance: Array | None = None) -> float:
        """Fit one exposure into `residuals`, and return their scale; 0 if it shows no star."""
        if np.count_nonzero(star) < len(star) // 4:
            return 0.0
        scale = 1 / float(np.median(star[star > 0]))
        star = star.astype(np.float64) * scale
        weight = 1 / np.sqrt(star + 0.3)[:, None]
        design = self.design(star) * weight
        basis = design @ orthonormalizer(design)
        synthesis: Array = np.zeros(
            (-(-len(star) // kernels.BLOCK) * kernels.BLOCK, basis.shape[1]), np.float32
        )
        synthesis[: len(star)] = basis / weight
        synthesis = synthesis.reshape(-1, kernels.BLOCK, basis.shape[1]).swapaxes(1, 2).copy()
        if self.observation.star_spectrum is not None:
            cube = _without_saturation(cube)
        cubes = [cube] if variance is None else [cube, variance]
        self.residuals.fit(
            cubes, scale, star.astype(np.float32), (basis * weight).astype(np.float32), synthesis
        )
        return scale

    def each(self, indices: Array, description: str) -> Iterator[tuple[int, Array]]:
        """Fit the exposures that show the star, yielding each index and the star's spectrum."""
        chosen = self.observation.take(indices)

        def loaded() -> Iterator[tuple[Array, Array]]:
            for part, cubes in chosen.exposures.batches(description):
                yield from zip(cubes, star_spectra(chosen, cubes, part), strict=True)

        for place, (cube, star) in enumerate(progress(loaded(), description, len(indices))):
            if self.fit(cube, star, None if chosen.variance is None else chosen.variance[place]):
                yield int(indices[place]), star

    def image(self) -> Array:
        """The last exposure's `(band, y, x)` starlight, in units of the star's flux."""
        return self.residuals.image().reshape(self.bands, *self.observation.shape[2:])

    def band_sums(self, values: Array) -> Array:
        """Sums along the last axis, which runs over the channels in use."""
        return np.add.reduceat(values, np.searchsorted(self.band, np.arange(self.bands)), axis=-1)

    def psf(self, image: Array, reach: int) -> Array:
        """A point source with unit flux within 1 FWHM: `(band, y, x)`, centred on pixel `reach`."""
        observation = self.observation
        shape, middle = (2 * reach + 1,) * 2, (reach, reach)
        if observation.psf is not None:
            given = observation.psf
            if given.ndim == 3:
                given = np.moveaxis(
                    self.band_sums(np.moveaxis(given[observation.channels], 0, -1)), -1, 0
                )
            given = np.broadcast_to(given / given.max(), (self.bands, *given.shape[-2:]))
            psf = move([given], 0, frame_center(given.shape), middle, shape=shape)[0]
        elif observation.star_spectrum is not None:
            profile = np.exp(
                -0.5 * (distances(shape, middle) * FWHM_PER_SIGMA / observation.fwhm) ** 2
            )
            psf = np.repeat(profile[None], self.bands, axis=0)
        else:
            radius = distances(image.shape, observation.center)
            seen = np.isfinite(image).any(axis=0)
            outer = seen & (radius >= max(np.percentile(radius[seen], 80), 3 * observation.fwhm))
            background = np.nan_to_num(median_frame(image[:, outer].T))[:, None, None]
            psf = move([image - background], 0, observation.center, middle, shape=shape)[0]
            psf = np.where(np.isnan(psf), psf[:, ::-1, ::-1], psf)
        psf = np.nan_to_num(psf).astype(np.float64)
        y, x, weight = map(
            np.array, zip(*kernels.aperture(*middle, observation.fwhm, shape), strict=True)
        )
        flux = psf[:, y, x] @ weight
        return psf / np.where(flux > 0, flux, np.inf)[:, None, None]

    def _intrinsic_star(self, star: Array, model: Template | float) -> Array:
        """The star above the atmosphere, per unit wavelength. `star` is its mean observed flux."""
        observation = self.observation
        if isinstance(model, Template):
            return observation.spectra(model, np.zeros(1))[0]
        wavelength = observation.used_wavelength
        exponent = np.minimum(SECOND_RADIATION_CONSTANT / (wavelength * model), 500)
        blackbody = wavelength**-5 / np.expm1(exponent)
        if self._star_lines is None:
            self._star_lines = self._own_lines(star)
        return blackbody * self._star_lines

    def _own_lines(self, star: Array) -> Array:
        """The lines that the star has and a planet lacks. They show in the ratio of the two."""
        if self.observation.tellurics:
            return hydrogen.fitted_lines(self.observation.used_wavelength, star, self.splines)
        seen = star > 0
        continuum = self._smoothed(star, seen)
        return np.where(seen & (continuum > 0), star / np.maximum(continuum, 1e-300), 1)

    def _smoothed(self, spectrum: Array, used: Array | slice = _EVERY) -> Array:
        return self.splines @ np.linalg.lstsq(self.splines[used], spectrum[used])[0]

    def contrast_spectra(
        self, template: Template, velocities: Array, star: Array, temperature: float = 8000.0
    ) -> Array:
        """The `(velocity, channel)` ratio of planet to star, for a contrast of 1.

        Times the observed star, this carries the telluric lines and the instrument's response.
        `temperature` is assumed for a star that the observation has no model of.
        """
        intrinsic = self._intrinsic_star(star, self.observation.star_model or temperature)
        if template.is_molecule:
            # The star's lines would let any planet pass for one that holds this molecule.
            logarithm = np.log(np.maximum(intrinsic / intrinsic.max(), 1e-30))
            intrinsic = np.exp(self._smoothed(logarithm))
        ratio = self.observation.spectra(template, velocities) / intrinsic
        total = np.abs(ratio @ star)[:, None]
        return ratio * (star.sum() / np.where(total > 0, total, np.inf))


def _without_saturation(cube: Array) -> Array:
    """The cube without spaxels that keep reaching its highest value. They would seem noiseless."""
    peaks = np.fmax.reduce(cube, axis=0)
    top = np.fmax.reduce(peaks, axis=None)
    saturated = peaks == top
    return np.where(saturated, np.nan, cube) if np.sum(cube[:, saturated] == top) > 10 else cube


def no_starlight() -> InputError:
    return InputError(
        "no exposure has starlight within 1 FWHM of the centre; check center, or give star_spectrum"
    )
