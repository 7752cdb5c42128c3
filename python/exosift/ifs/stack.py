"""All exposures as one cube on the sky: starlight removed, weighted, and filtered with the PSF."""

from functools import cached_property

import numpy as np

from exosift._arrays import Array, median_frame, robust_std
from exosift._blas import single_blas_thread, tall_product
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift.ifs import peaks
from exosift.ifs.accumulation import Sums
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import distances, frame_center, move
from exosift.ifs.starlight import StarlightFitter

_KERNEL_RADIUS = 1.9
"""In FWHM: the core and the first ring."""
_LARGEST_EXPOSURE = 1_500_000_000
"""Samples. The search holds three arrays of this size."""


class Stack:
    """The sufficient statistics for a planet anywhere in the field.

    A planet at `p` whose ratio to the star is `q[channel]` adds, at every pixel,
    `q · channel_weight · response(p)[band]` to `scores`, whose noise has the variance
    `channel_weight · variance[band]`.
    """

    scores: Array
    """`(y, x, channel)`."""
    variance: Array
    """`(band, y, x)`."""
    channel_weight: Array
    """It sums to 1 in each band."""
    star: Array
    """The star's mean spectrum."""
    covered: Array
    """`(y, x)`: whether any exposure saw the pixel."""

    def __init__(self, observation: Observation) -> None:
        self.observation, self.fitter = observation, StarlightFitter(observation)
        self.band = self.fitter.band
        height, width = self.shape = observation.shape[2:]
        if len(self.band) * height * width > _LARGEST_EXPOSURE:
            raise InputError(
                f"an exposure has over {_LARGEST_EXPOSURE:,} samples; "
                "crop the field or mask channels"
            )
        with single_blas_thread():
            sums = Sums(self.fitter)
        del self.fitter.residuals
        self.star, self.covered, self.channel_weight = sums.star, sums.covered, sums.channel_weight
        self._information, image = sums.information, sums.image
        self._reach = min(int(_KERNEL_RADIUS * observation.fwhm + 0.5), max(self.shape))
        self._size = tuple(_fast_length(side + self._reach) for side in self.shape)
        self._set_star_image(image)
        core = slice(max(self.shape) - self._reach, max(self.shape) + self._reach + 1)
        self._kernel = self.psf[:, core, core] * (
            distances((2 * self._reach + 1,) * 2, (self._reach,) * 2) <= self._reach + 0.3
        )
        self._kernel_transform = self._transform(self._kernel)

        # The star's spectrum is measured from the same data. Fitting its error in each channel
        # removes that noise, and with it the part of a planet that looks like the starlight.
        starlight = np.nan_to_num(
            image if observation.star_spectrum is None else self._ring_medians(image)
        )
        self._ghost = self._information * starlight
        total = np.sum(self._ghost * starlight, axis=(1, 2), keepdims=True)
        inverse = np.divide(1, total, out=np.zeros_like(total), where=total > 0)
        self._probe = starlight * inverse
        self._filtered_ghost = self._filter(self._ghost)
        self._plain_variance = self._filter(self._information, self._transform(self._kernel**2))
        self.variance = np.maximum(
            self._plain_variance - self._filtered_ghost**2 * inverse,
            1e-3 * np.abs(self._plain_variance),
        )
        scores = np.empty((height * width, len(sums.residuals) * kernels.BLOCK), np.float32)
        kernel, probe, ghost = (
            np.ascontiguousarray(a, np.float32) for a in (self._kernel, self._probe, self._ghost)
        )
        bands = self.band[:: kernels.BLOCK].tolist()
        kernels.filter_stack(sums.residuals, bands, kernel, probe, ghost, scores)
        self.scores = scores.reshape(height, width, -1)[:, :, : len(self.band)]

    def _ring_medians(self, image: Array) -> Array:
        """The starlight without any companion, which may outshine a star out of the field."""
        rings = np.rint(distances(self.shape, self.observation.center)).astype(int)
        smooth = np.empty_like(image)
        for ring in np.unique(rings):
            smooth[:, rings == ring] = median_frame(image[:, rings == ring].T)[:, None]
        return smooth

    def _set_star_image(self, image: Array) -> None:
        """Take the PSF from this `(band, y, x)` image of the star on the sky."""
        self._star_image = image
        psf = self.fitter.psf(image, max(self.shape))
        # Sharing a turned pixel among its four neighbours blurs a planet, but not the star.
        blur = np.mean(self.observation.angles % 90 != 0) / 12
        for axis in (1, 2):
            psf = psf + blur * (np.roll(psf, 1, axis) + np.roll(psf, -1, axis) - 2 * psf)
        self.psf = psf

    def _excess_light(self) -> Array:
        """What the star's image holds beyond the median of each ring."""
        return np.nan_to_num(self._star_image - self._ring_medians(self._star_image))

    def continuum(self, x: float, y: float) -> tuple[float, float]:
        """The contrast from a source's whole light, and the scatter that speckles put in it."""
        excess = self._excess_light()
        power = np.sum(self._kernel**2, axis=(1, 2)) + 1e-300
        shares = self.fitter.band_sums(self.star) / self.star.sum()
        contrasts = np.tensordot(shares / power, self._filter(excess), 1)
        radius = distances(self.shape, self.observation.center)
        ring = self.covered & (np.abs(radius - radius[round(y), round(x)]) < 1.5)
        return float(peaks.value_at(contrasts, x, y)), float(robust_std(contrasts[ring]))

    def remove_from_psf(self, x: float, y: float) -> None:
        """Take a companion's light out of the star's image."""
        image, excess = self._star_image, self._excess_light()
        core = distances(self.shape, (x, y)) < self.observation.fwhm
        # The first PSF still holds the companion, which the second round corrects for.
        for _ in range(2):
            source = self.source(x, y)
            power = np.sum(source[:, core] ** 2, axis=1) + 1e-300
            flux = np.maximum(np.sum((excess * source)[:, core], axis=1) / power, 0)
            self._set_star_image(image - flux[:, None, None] * source)

    def _transform(self, kernel: Array) -> Array:
        return np.fft.rfft2(kernel[:, ::-1, ::-1], self._size)

    def _filter(self, images: Array, transform: Array | None = None) -> Array:
        product = np.fft.rfft2(images, self._size) * (
            self._kernel_transform if transform is None else transform
        )
        return np.fft.irfft2(product, self._size)[:, self._reach :, self._reach :][
            :, : self.shape[0], : self.shape[1]
        ]

    def source(self, x: float, y: float) -> Array:
        """The `(band, y, x)` image of a point source."""
        return np.nan_to_num(
            move([self.psf], 0, frame_center(self.psf.shape), (x, y), shape=self.shape)[0]
        )

    def response(self, source: Array) -> Array:
        """What a `(band, y, x)` image on the sky puts into the scores."""
        weighted = self._information * source
        lost = np.sum(self._probe * weighted, axis=(1, 2), keepdims=True)
        return self._filter(weighted) - lost * self._filtered_ghost

    def noise(self, filters: Array) -> Array:
        """The formal `(y, x, filter)` standard deviation of `scores @ filters.T`."""
        shares = self.fitter.band_sums(filters**2 * self.channel_weight)
        return np.sqrt(
            np.tensordot(self.variance.astype(np.float32), shares.astype(np.float32), (0, 1))
            + np.float32(1e-30)
        )

    def formal_scores(self, filters: Array) -> Array:
        """`(y, x, filter)`, in formal sigmas."""
        flat = tall_product(self.scores.reshape(-1, len(self.band)), filters.T.astype(np.float32))
        return flat.reshape(*self.shape, -1) / self.noise(filters)

    def signal(self, spectrum: Array, response: Array, filters: Array) -> Array:
        """What a source adds to `scores @ filters.T`."""
        shares = self.fitter.band_sums(filters * (spectrum * self.channel_weight))
        return np.tensordot(response, shares, (0, 1))

    def gain(self, response: Array, x: float, y: float) -> Array:
        """What a source with a ratio of 1 to the star adds to each channel's score at `(x, y)`."""
        return self.channel_weight * peaks.value_at(np.moveaxis(response, 0, -1), x, y)[self.band]

    @cached_property
    def own_response(self) -> Array:
        """At each pixel, the response to a point source at that pixel."""
        reach = max(self.shape)
        size = (_fast_length(2 * reach + 1),) * 2
        product = np.fft.rfft2(self._probe * self._information, size) * np.fft.rfft2(
            self.psf[:, ::-1, ::-1], size
        )
        lost = np.fft.irfft2(product, size)[:, reach:, reach:][:, : self.shape[0], : self.shape[1]]
        return self._plain_variance - lost * self._filtered_ghost

    def add(self, spectrum: Array, response: Array) -> None:
        """Add a source whose ratio to the star is `spectrum` to the scores."""
        weighted = (spectrum * self.channel_weight).astype(np.float32)
        edges = np.searchsorted(self.band, np.arange(len(response) + 1))
        for image, start, stop in zip(response.astype(np.float32), edges, edges[1:], strict=False):
            self.scores[:, :, start:stop] += image[:, :, None] * weighted[start:stop]


def _fast_length(least: int) -> int:
    return min(base << max(0, (-(-least // base) - 1).bit_length()) for base in (2, 3, 5, 9, 15))
