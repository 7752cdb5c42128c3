"""The one pass over the data: each exposure's weighted residuals, summed on the sky."""

import numpy as np

from exosift._arrays import SPEED_OF_LIGHT, Array
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift.ifs.rotation import move
from exosift.ifs.starlight import StarlightFitter, no_starlight
from exosift.ifs.wavelengths import resample

_LEAST_COVERAGE = 0.02
_PENDING_SAMPLES = 1 << 20


class Sums:
    """What all exposures add up to. Its size does not depend on their number."""

    residuals: Array
    """`(block, pixel, channel in block)`: residual × star / variance."""
    information: Array
    """`(band, y, x)`: star² / variance."""
    channel_weight: Array
    """How a band's information is shared among its channels."""
    star: Array
    """The star's mean spectrum."""
    image: Array
    """`(band, y, x)`: the mean starlight, in units of the star's flux."""
    covered: Array
    """`(y, x)`: whether the exposures saw the pixel."""

    def __init__(self, fitter: StarlightFitter) -> None:
        observation, band = fitter.observation, fitter.band
        self._observation, shape = observation, observation.shape[2:]
        layout = (-(-len(band) // kernels.BLOCK), shape[0] * shape[1], kernels.BLOCK)
        self.residuals = _aligned_zeros(layout)
        information, self.image, self._image_weight = np.zeros((3, fitter.bands, *shape))
        channel_weight, star, count = np.zeros((3, len(band)))
        epochs, velocity = observation.epochs(), observation.barycentric_velocity
        pending: list[tuple[Array, float, float]] = []
        for epoch in epochs:
            sums = self.residuals if len(epochs) == 1 else _aligned_zeros(layout)
            for index, spectrum in fitter.each(epoch, "Subtracting starlight"):
                angle = observation.angles[index]
                by_pixel, by_channel = fitter.residuals.add_to(sums, angle, observation.center)
                information += by_pixel.reshape(information.shape)
                channel_weight += by_channel
                star += spectrum
                count += spectrum > 0
                pending.append((fitter.image(), angle, float(by_channel.sum())))
                if len(pending) * self.image.size > _PENDING_SAMPLES:
                    self._add_images(pending)
            if sums is not self.residuals:
                self._add_shifted(sums, velocity[epoch].mean() - velocity.mean())
        self._add_images(pending)
        if not count.any():
            raise no_starlight()
        if not information.any():
            raise InputError(
                "the cube has no noise to weight by: every spaxel is constant or missing"
            )
        self.star = star / np.maximum(count, 1)
        totals = np.maximum(fitter.band_sums(channel_weight), 1e-300)
        self.channel_weight = channel_weight / totals[band]
        # A weight comes from the samples that it weights, which takes this share of their signal.
        self.information = information * (1 - 2 / np.bincount(band))[:, None, None]
        seen = self._image_weight.sum(axis=0)
        self.covered = (seen > _LEAST_COVERAGE * seen.max()) & (information.sum(axis=0) > 0)
        self.image /= np.where(self._image_weight > 0, self._image_weight, np.nan)

    def _add_images(self, pending: list[tuple[Array, float, float]]) -> None:
        if pending:
            images, angles, each = zip(*pending, strict=True)
            weights, center = np.array(each, np.float32), self._observation.center
            turned = move(images, angles, center, center)
            present = np.isfinite(turned)
            self.image += np.tensordot(weights, np.where(present, turned, 0), 1)
            self._image_weight += np.tensordot(weights, present, 1)
            pending.clear()

    def _add_shifted(self, sums: Array, velocity: float) -> None:
        """Add one epoch's sums, with the planet's lines moved to where the mean epoch has them."""
        wavelength = self._observation.used_wavelength
        index = np.arange(len(sums) * kernels.BLOCK)
        places = np.interp(
            wavelength / (1 + velocity / SPEED_OF_LIGHT), wavelength, index[: len(wavelength)]
        )
        places = np.r_[places, index[len(wavelength) :]]
        for start in range(0, sums.shape[1], 1024):
            part = slice(start, start + 1024)
            spectra = resample(sums[:, part].swapaxes(1, 2).reshape(len(index), -1), places)
            self.residuals[:, part] += spectra.reshape(len(sums), kernels.BLOCK, -1).swapaxes(1, 2)


def _aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Float32 zeros that start a cache line, so that no block of the stack straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(shape)
