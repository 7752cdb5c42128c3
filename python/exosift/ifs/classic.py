"""The three maps of the paper's Figure 1: `stcm`, `snr` and `adi`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from exosift._arrays import Array, median_frame
from exosift._blas import single_blas_thread
from exosift._errors import InputError
from exosift._progress import progress
from exosift.ifs.bad_pixels import repaired_if_needed
from exosift.ifs.correlation import HighPass, cross_correlate, filtered_template, folded_weights
from exosift.ifs.detector import Detector
from exosift.ifs.injection import Injector
from exosift.ifs.maps import best_stcm, snr_map
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import derotate
from exosift.ifs.starlight import all_star_spectra, no_starlight
from exosift.ifs.template import Template

_SLAB_BYTES = 1 << 27


def require_rotation(observation: Observation, method: str) -> None:
    if observation.shape[0] < 3 or observation.rotation == 0:
        raise InputError(
            f"the method {method!r} needs three or more exposures at different angles; "
            "give the angles, or use 'matched'"
        )


def _slabs(observation: Observation, channels: int, description: str) -> Iterator[slice]:
    """Runs of channels that fit in memory for all exposures at once."""
    times, _, height, width = observation.shape
    # Exposures that are made on demand are made again for each run, so those runs are longer.
    budget = _SLAB_BYTES * (1 if observation.exposures.in_place else 3)
    size = max(1, budget // (4 * times * height * width))
    for start in progress(range(0, channels, size), description):
        yield slice(start, min(start + size, channels))


class CorrelationResponse:
    """What a faint planet adds to the correlation, without another pass over the cube."""

    def __init__(self, injector: Injector, template: Template, velocities: Array) -> None:
        self.injector = injector
        observation, stars = injector.observation, injector.measured[0]
        self._by_band = np.zeros((len(stars), len(velocities), injector.fitter.bands), np.float32)
        for epoch in observation.epochs():
            weights = folded_weights(observation.take(epoch), template, velocities)
            for index in epoch:
                self._by_band[index] = (
                    injector.fitter.band_sums(weights * injector.ratios[index]) * stars[index].sum()
                )

    @single_blas_thread()
    def at(self, x: float, y: float) -> Array:
        """The `(time, velocity, y, x)` change for a contrast of 1, before derotation."""
        images = self.injector.images(x, y)
        if aperture := self.injector.observation.star_aperture():
            # The planet's light in the reference spectrum is divided out of every spaxel.
            rows, columns, weights = map(np.array, zip(*aperture, strict=True))
            leak = (images[:, :, rows, columns] @ weights).astype(np.float32)
            images -= leak[:, :, None, None] * np.nan_to_num(self.injector.measured[1])
        return (self._by_band @ images.reshape(*images.shape[:2], -1)).reshape(
            len(images), -1, *images.shape[2:]
        )


class _Correlating(Detector):
    """A method on the paper's correlation."""

    _response: CorrelationResponse | None = None

    def __init__(
        self, observation: Observation, templates: Sequence[Template], velocities: Any = None
    ) -> None:
        super().__init__(observation, templates, velocities)
        self.observation = repaired_if_needed(observation)

    def derotated_response(self, injector: Injector, x: float, y: float) -> Array:
        if self._response is None or self._response.injector is not injector:
            self._response = CorrelationResponse(injector, self.template, self.velocities)
        return derotate(
            self._response.at(x, y),
            self.observation.angles,
            "lanczos4",
            center=self.observation.center,
        )


class Stcm(_Correlating):
    """STIM on the derotated correlation, at each pixel's best velocity."""

    name = "stcm"
    label = "STCM"

    @cached_property
    def tensor(self) -> Array:
        observation = self.observation
        _ = observation.channels
        require_rotation(observation, self.name)
        correlation = cross_correlate(observation, self.template, self.velocities)
        if np.isnan(correlation[:, 0]).all():
            raise no_starlight()
        return derotate(correlation, observation.angles, center=observation.center)

    @staticmethod
    def _map(stcm: Array, count: Array) -> Array:
        # A corner that few exposures cover scatters far more. It gets the value that is as
        # unlikely with the full count, by Wallace's approximation to Student's t.
        exponent = np.where(count > 2, count - 1.5, np.nan) / max(count.max() - 1.5, 1)
        evened = np.sign(stcm) * np.sqrt(np.expm1(exponent * np.log1p(stcm.astype(float) ** 2)))
        return np.where(exponent == 1, stcm, evened)

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        return best_stcm(self.tensor)

    @cached_property
    def map(self) -> Array:
        return self._map(*self._moments[:2])

    def curve(self, x: float, y: float) -> Array:
        return self._moments[2][:, round(y), round(x)].astype(float)

    def with_planet(self, injector: Injector, x: float, y: float) -> Callable[[float], Array]:
        response = self.derotated_response(injector, x, y)
        response[np.isnan(response)] = 0
        total = np.empty_like(response)

        def map_with(contrast: float) -> Array:
            np.add(self.tensor, np.multiply(response, np.float32(contrast), out=total), out=total)
            return self._map(*best_stcm(total)[:2])

        return map_with


class CorrelationSnr(_Correlating):
    """The Mawet S/N of the correlation of the median over time, at one velocity."""

    name = "snr"
    label = "S/N"

    def __init__(
        self, observation: Observation, templates: Sequence[Template], velocities: Any = None
    ) -> None:
        super().__init__(observation, templates, [0.0] if velocities is None else velocities)
        if len(self.velocities) != 1:
            raise InputError(
                "the method 'snr' correlates at one velocity; give one, or none for 0 km/s"
            )

    @cached_property
    def _median(self) -> Array:
        """The `(channel, y, x)` median of the derotated exposures, less their starlight."""
        observation = self.observation
        high_pass, batches = HighPass(observation.channels), observation.exposures.batches
        stars = all_star_spectra(observation, np.inf)
        if not stars.any():
            raise no_starlight()
        stars /= np.maximum(stars.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        medians = []
        for slab in _slabs(observation, stars.shape[1], "Taking medians"):
            parts = [
                high_pass.of_cubes(cubes, stars[part], slab) for part, cubes in batches("Filtering")
            ]
            filtered = parts[0] if len(parts) == 1 else np.concatenate(parts)
            medians.append(
                median_frame(
                    derotate(filtered, observation.angles, "lanczos4", center=observation.center)
                )
            )
        return np.concatenate(medians)

    def _frame(self, velocities: Array) -> Array:
        weights = filtered_template(self.observation, self.template, velocities)[0].astype(
            np.float32
        )
        frame = np.tensordot(weights, np.nan_to_num(self._median), 1)
        return np.where(np.isnan(self._median).all(axis=0), np.nan, frame)

    @cached_property
    def _own_frame(self) -> Array:
        return self._frame(self.velocities)

    def _snr(self, frame: Array) -> Array:
        return snr_map(frame, self.observation.fwhm, center=self.observation.center)

    @cached_property
    def map(self) -> Array:
        return self._snr(self._own_frame)

    def curve(self, x: float, y: float) -> Array:
        return self._own_frame[None, round(y), round(x)]

    def empty_map(self, index: int) -> Array:
        return self._snr(self._frame(self.distant_offset(index) + self.velocities))

    def with_planet(self, injector: Injector, x: float, y: float) -> Callable[[float], Array]:
        # A planet far below the noise of one sample moves the median as it moves the mean.
        response = np.nan_to_num(best_stcm(self.derotated_response(injector, x, y))[2][0])
        return lambda contrast: self._snr(self._own_frame + contrast * response)


class Adi(Detector):
    """Angular differential imaging in each channel, and the Mawet S/N of the channels' median."""

    name = "adi"
    label = "S/N"

    def __init__(
        self,
        observation: Observation,
        templates: Sequence[Template] = (),
        velocities: Any = None,
        components: int = 0,
    ) -> None:
        require_rotation(observation, self.name)
        if not 0 <= components < observation.shape[0] - 1:
            raise InputError(
                f"components must lie between 0 and {observation.shape[0] - 2}, not {components}"
            )
        self.observation, self.templates, self.components = observation, [], components
        self.velocities = np.empty(0)

    def settings(self) -> dict[str, Any]:
        return {"components": self.components}

    def on(self, observation: Observation) -> Self:
        return type(self)(observation, components=self.components)

    def empty_map(self, index: int) -> Array:
        angles = np.random.default_rng(index).permutation(self.observation.angles)
        return self.on(self.observation.replace(angles=angles)).map

    @single_blas_thread()
    def _subtract_star(self, slab: Array) -> None:
        """Remove each channel's median or leading components from `(time, channel, y, x)`."""
        if not self.components:
            slab -= median_frame(slab)
            return
        for channel in range(slab.shape[1]):
            frames = slab[:, channel].reshape(len(slab), -1).astype(np.float64)
            missing = ~np.isfinite(frames)
            filled = (
                np.where(missing, np.nan_to_num(median_frame(frames)), frames)
                if missing.any()
                else frames
            )
            leading = np.linalg.eigh(filled @ filled.T)[1][:, -self.components :]
            slab[:, channel] = (frames - leading @ (leading.T @ filled)).reshape(
                slab[:, channel].shape
            )

    @cached_property
    def map(self) -> Array:
        observation, channels = self.observation, np.flatnonzero(self.observation.unmasked)
        if not len(channels):
            raise InputError("every channel is masked")
        frames = []
        for part in _slabs(observation, len(channels), "Subtracting the star"):
            slab = np.empty(
                (observation.shape[0], len(channels[part]), *observation.shape[2:]), np.float32
            )
            with np.errstate(invalid="ignore", over="ignore"):
                for index in range(len(slab)):
                    slab[index] = observation.exposures[index][channels[part]]
                self._subtract_star(slab)
            frames.append(
                median_frame(
                    derotate(slab, observation.angles, "lanczos4", center=observation.center)
                )
            )
        return snr_map(
            median_frame(np.concatenate(frames)), observation.fwhm, center=observation.center
        )
