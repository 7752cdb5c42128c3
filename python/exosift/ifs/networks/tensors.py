"""What the networks look at: a correlation by time bin, pixel and velocity, in units of noise."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from scipy.ndimage import gaussian_filter

from exosift._arrays import FWHM_PER_SIGMA, SPEED_OF_LIGHT, Array, robust_std
from exosift._blas import single_blas_thread, tall_product
from exosift._errors import InputError
from exosift._progress import progress
from exosift.ifs.bad_pixels import repaired_if_needed
from exosift.ifs.classic import CorrelationResponse
from exosift.ifs.correlation import HighPass, filtered_template
from exosift.ifs.injection import Injector
from exosift.ifs.matched import MatchedFilter
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import derotate
from exosift.ifs.starlight import no_starlight, star_spectra
from exosift.ifs.template import Template

log = logging.getLogger(__name__)

_SIGN_LENGTH = 3.0
"""Resolution elements that share a sign in a decoy, so that noise keeps its short correlations."""
_SCALE_DECOYS = 256
_SCALE_BLUR = 0.6
"""In pixels. It steadies the noise of one pixel, and keeps the star's rings."""
_RESTORED = 1.2
"""In FWHM: how much of a bright source is put back."""


class Tensor(ABC):
    """The input of a network. The noise of each sample is 1, and unseen sky is 0."""

    values: Array
    """`(bin, y, x, velocity)`."""
    decoys: Array
    """Arrays like `values`, with another draw of the same noise and no planet."""
    covered: Array
    """`(y, x)`: whether any exposure saw the pixel."""

    def __init__(
        self,
        observation: Observation,
        template: Template,
        velocities: Array,
        bins: int = 1,
        decoys: int = 0,
    ) -> None:
        self.observation, self.template, self.velocities = observation, template, velocities
        shape = (bins, *observation.shape[2:], len(velocities))
        self.values = np.zeros(shape, np.float32)
        self.decoys = np.zeros((decoys, *shape), np.float32)
        self.covered = np.zeros(shape[1:3], bool)
        self._parts = np.array_split(np.arange(observation.shape[0]), bins)
        with single_blas_thread():
            self._fill()
        if not self.covered.any():
            raise no_starlight()

    @abstractmethod
    def _fill(self) -> None: ...

    @abstractmethod
    def response(self, injector: Injector, x: float, y: float) -> Array:
        """What a faint planet of contrast 1 adds to `values`."""

    def point_source(self, values: Array) -> Array:
        """The `(y, x, velocity)` S/N of a point source in an array like `values`."""
        return values.sum(axis=0, dtype=float) / np.sqrt(len(values))

    def _bins(self) -> Iterator[tuple[int, Observation]]:
        bins = list(enumerate(map(self.observation.take, self._parts)))
        return progress(bins, "Correlating") if len(bins) > 1 else iter(bins)

    def _decoy_filters(
        self, filters: Array, signals: Array, flipped: Callable[[Array], Array]
    ) -> Iterator[Array]:
        """Endless filters whose lines have random signs, and that are blind to `signals`.

        Signs leave each channel's share of the noise, and the likeness of neighbouring velocities,
        as they are. Distant velocities would change the first, and are too few.
        """
        observation = self.observation
        elements = np.log(observation.used_wavelength) * SPEED_OF_LIGHT / observation.resolution
        stretch = np.unique(elements // _SIGN_LENGTH, return_inverse=True)[1]
        cancel = np.linalg.pinv(filters @ signals.T, rtol=1e-4) @ filters
        # Every bin gets the same signs, so that what is fixed on the detector repeats in time.
        random = np.random.default_rng(0)
        while True:
            decoy = flipped(random.choice([-1.0, 1.0], stretch[-1] + 1)[stretch])
            yield decoy - (decoy @ signals.T) @ cancel


class PaperTensor(Tensor):
    """The paper's derotated correlation, less each map's median and over each pixel's noise."""

    _response: CorrelationResponse | None = None

    def _fill(self) -> None:
        self.observation = repaired_if_needed(self.observation)
        self._scale = np.zeros((*self.values.shape[:3], 1), np.float32)
        for index, chosen in self._bins():
            self._fill_bin(index, chosen)

    def _fill_bin(self, index: int, chosen: Observation) -> None:
        values, kept = self.values[index], self.decoys[:, index]
        spectra = np.zeros((self.covered.size, len(chosen.channels)), np.float32)

        def correlated(spectra: Array, filters: Array) -> Array:
            return tall_product(spectra, filters.T.astype(np.float32)).reshape(
                *self.covered.shape, -1
            )

        for epoch in map(chosen.take, chosen.epochs()):
            # The steps commute, so one sum on the sky serves the template and every decoy.
            summed = _filtered_sum(epoch)
            filters = filtered_template(epoch, self.template, self.velocities)
            values += correlated(summed, filters)
            spectra += summed
        covered = spectra.any(axis=1).reshape(self.covered.shape)
        if not covered.any():
            return
        decoys = self._decoy_filters(filters, filters, lambda signs: signs * filters)
        for map_ in kept:
            map_[:] = correlated(spectra, next(decoys))
        probes = np.array([next(decoys)[len(filters) // 2] for _ in range(_SCALE_DECOYS)])
        power = np.mean(np.square(correlated(spectra, probes), dtype=float), axis=2)
        logarithm = np.log(power, out=np.zeros_like(power), where=covered)
        smooth, weight = gaussian_filter([logarithm, 1.0 * covered], _SCALE_BLUR, axes=(1, 2))
        scale = self._scale[index]
        scale[covered, 0] = np.exp(-0.5 * smooth[covered] / weight[covered])
        for map_ in (values, *kept):
            map_ *= scale
            # Noise in the star's spectrum is common to all pixels.
            map_[covered] -= np.median(map_[covered], axis=0)
        excess = robust_std(values[covered])
        if not excess > 0:
            raise InputError("the cube has no noise to train on: most spaxels are constant")
        values /= excess
        scale /= excess
        self.covered |= covered

    def point_source(self, values: Array) -> Array:
        sigma = self.observation.fwhm / FWHM_PER_SIGMA
        smooth = gaussian_filter(super().point_source(values), sigma, mode="constant", axes=(0, 1))
        return smooth * (2 * np.sqrt(np.pi) * sigma)  # Independent pixels give a noise of 1.

    def response(self, injector: Injector, x: float, y: float) -> Array:
        if self._response is None or self._response.injector is not injector:
            self._response = CorrelationResponse(injector, self.template, self.velocities)
        summed = [
            np.nansum(frames, axis=0)
            for frames in np.split(
                _on_sky(self._response.at(x, y), self.observation),
                [part[0] for part in self._parts[1:]],
            )
        ]
        return np.moveaxis(np.array(summed), 1, -1) * self._scale


def _on_sky(cubes: Array, observation: Observation) -> Array:
    return derotate(cubes, observation.angles, "lanczos4", center=observation.center)


def _filtered_sum(observation: Observation) -> Array:
    """The `(pixel, channel)` sum of the exposures, divided by the star, filtered and derotated."""
    high_pass = HighPass(observation.channels)
    total = np.zeros((len(observation.channels), *observation.shape[2:]), np.float32)
    for index in progress(range(observation.shape[0]), "Correlating"):
        exposure = observation.take(index)
        cubes = [exposure.exposures[0]]
        star = star_spectra(exposure, cubes, slice(None), np.inf)
        if star.any():
            turned = _on_sky(high_pass.of_cubes(cubes, star / star.sum(), slice(0, None)), exposure)
            np.add(total, turned[0], out=total, where=np.isfinite(turned[0]))
    return total.reshape(len(total), -1).T


class WeightedTensor(Tensor):
    """The matched filter's S/N."""

    def _fill(self) -> None:
        self._filters: dict[int, MatchedFilter] = {}
        for index, chosen in self._bins():
            try:
                matched = MatchedFilter(chosen, [self.template], self.velocities)
            except InputError as error:
                if not self._filters and index == len(self.values) - 1:
                    raise
                log.warning("Bin %d of the exposures is left out: %s", index + 1, error)
                continue
            self.values[index] = self._with_bright_cores(matched)
            self._fill_decoys(matched, self.decoys[:, index])
            self.covered |= matched.stack.covered
            # Responses do not need the spectra, which take as much memory as an exposure.
            del matched.stack.scores
            self._filters[index] = matched

    def _with_bright_cores(self, matched: MatchedFilter) -> Array:
        """The matched filter subtracts bright sources. Put back their cores, but not the rings."""
        values = rest = matched.scores[0]
        for apart, scores in matched.bright_views():
            values = values + np.exp(-((apart[:, :, None] / _RESTORED) ** 4)) * (scores[0] - rest)
        return values * matched.stack.covered[:, :, None]

    def _fill_decoys(self, matched: MatchedFilter, maps: Array) -> None:
        if not len(maps):
            return
        covered, whitener = matched.stack.covered, matched.whitener
        lines = whitener.visible(matched.contrast_spectra(self.template, self.velocities))
        decoys = self._decoy_filters(
            matched.filters[0],
            lines * matched.stack.channel_weight,
            lambda signs: whitener.filters(signs * lines),
        )
        scale = covered[:, :, None] / matched.scatter(0).min(axis=2, keepdims=True)
        for map_, decoy in zip(maps, decoys, strict=False):
            map_[:] = matched.stack.formal_scores(decoy) * scale
        maps /= robust_std(maps[:, covered, 0])

    def response(self, injector: Injector, x: float, y: float) -> Array:
        added = np.zeros_like(self.values)
        for index, matched in self._filters.items():
            added[index] = matched.planet_scores(injector, x, y)[0]
            added[index, ~matched.stack.covered] = 0
        return added


TENSORS: dict[str, Callable[..., Tensor]] = {"weighted": WeightedTensor, "paper": PaperTensor}
