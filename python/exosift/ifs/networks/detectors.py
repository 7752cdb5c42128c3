"""C3PO and C-LANDO as detectors that train themselves on the observation."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, ndtri

from exosift._arrays import FWHM_PER_SIGMA, Array, whole_number
from exosift._errors import InputError
from exosift.ifs import peaks
from exosift.ifs.detector import MOST_CANDIDATES, Candidate, Detector
from exosift.ifs.injection import Injector
from exosift.ifs.networks import samples
from exosift.ifs.networks.false_alarms import HeldOutNoise
from exosift.ifs.networks.network import Layout, Network
from exosift.ifs.networks.tensors import TENSORS, Tensor
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import distances
from exosift.ifs.template import Template

log = logging.getLogger(__name__)

_HIGHEST_LEVEL = 0.9999
"""The paper's highest threshold."""
_TRAINING_DECOYS = 64
_FEWEST_DECOYS = 8
_DECOY_BYTES = 768 << 20
_SMEARED_AT = 3.0
_MOST_UNSMEARED = 0.55
"""What reversing the angles may leave of a companion at `_SMEARED_AT` FWHM: a rotation of 20°."""


class NetworkDetector(Detector):
    """A network's probability of a planet at each pixel.

    It trains on planets injected into the observation with its angles reversed, and then maps the
    true sky. To pass options through `detect`, `mroc` or `contrast_curve`, give a
    `functools.partial` of the class as the `method`.

    Args:
        observation: The data.
        templates: A list of one template. It is also the spectrum of the training planets.
        velocities: Barycentric km/s; by default ±100, or those of `network`. One velocity gives
            the variant of the paper's section 6.2.
        tensor: "weighted" (the default), the matched filter's S/N; or "paper", the correlation
            of `cross_correlate`.
        bins: For C-LANDO, how many groups of consecutive exposures are summed: from 4, which is
            the default, to the number of exposures.
        seed: Fixes the first weights and the training samples; 0 by default.
        epochs: The most to train for. Training stops sooner when validation stalls.
        noise_maps: How many whole maps' worth of held-out noise measure the false alarms. No
            false-alarm probability is below about its inverse.
        network: A trained `Network` to use, in place of training one.

    Attributes:
        network: The trained network, which can be saved or applied to other data.
    """

    label = "Probability"
    _default_bins: ClassVar[int]

    def __init__(
        self,
        observation: Observation,
        templates: Sequence[Template],
        velocities: Any = None,
        *,
        tensor: str | None = None,
        bins: int | None = None,
        seed: int | None = None,
        epochs: int = 30,
        noise_maps: int = 120,
        network: Network | None = None,
    ) -> None:
        import_module("exosift.ifs.networks._tensorflow")  # Without it, refuse before any work.
        if network is not None and velocities is None:
            velocities = network.layout.velocities
        super().__init__(observation, templates, velocities)
        self.noise_maps = whole_number(noise_maps, "noise_maps", 1, 100_000)
        if network is None:
            self.layout = Layout(
                self.name,
                "weighted" if tensor is None else tensor,
                self._default_bins if bins is None else bins,
                self.velocities,
                observation.fwhm,
                observation.resolution,
            )
            _require_smearing(observation, self.name)
        elif (tensor, bins, seed) != (None, None, None):
            raise InputError("a trained network takes no options for training")
        else:
            self.layout = network.layout
            self.layout.require_match(self.name, observation, self.velocities)
        self._require_room()
        observation.spectra(self.template, self.velocities[:1])
        self.network = network or self._train(
            whole_number(seed or 0, "seed", 0, 10_000_000), whole_number(epochs, "epochs", 1, 1000)
        )

    def _require_room(self) -> None:
        (times, _, height, width), bins = self.observation.shape, self.layout.bins
        if times < bins:
            raise InputError(f"{self.name} needs {bins} exposures for its bins, but has {times}")
        room = _DECOY_BYTES // (4 * bins * height * width * len(self.velocities))
        if room < _FEWEST_DECOYS:
            raise InputError(
                f"a network takes at most {_DECOY_BYTES // (4 * _FEWEST_DECOYS):,} values of bin, "
                "pixel and velocity; crop the field, or use fewer bins or velocities"
            )
        self._training_decoys = min(_TRAINING_DECOYS, room // 3)
        # The test sectors are a third of a map, and each decoy also serves with its sign changed.
        self._decoy_count = min(self._training_decoys + math.ceil(1.5 * self.noise_maps), room)

    def _tensor_of(self, observation: Observation, decoys: int) -> Tensor:
        make = TENSORS[self.layout.tensor]
        return make(observation, self.template, self.velocities, self.layout.bins, decoys)

    @cached_property
    def tensor(self) -> Tensor:
        """The network's input."""
        return self._tensor_of(self.observation, 0)

    @cached_property
    def _noise(self) -> Tensor:
        """The source of decoys and training planets.

        A real companion hardly enters these even if the caller has reversed the angles already, as
        `mroc` does.
        """
        return self._tensor_of(self.observation.reversed(), self._decoy_count)

    def _open_sky(self, tensor: Tensor) -> Array:
        return np.isfinite(self.searched(np.where(tensor.covered, 0.0, np.nan)))

    def _sectors(self, angles: Sequence[int]) -> Array:
        return samples.sectors(self.observation, self._open_sky(self._noise), angles)

    def _train(self, seed: int, epochs: int) -> Network:
        from exosift.ifs.networks.architectures import build
        from exosift.ifs.networks.fitting import fit

        noise, random = self._noise, np.random.default_rng(seed)
        self._sectors(samples.TEST_ANGLES)  # Refuse a field without them now, not after training.
        decoys = noise.decoys[: self._training_decoys]
        planets = samples.Planets(noise, self.layout.side, random)
        training, validation = (
            samples.Samples(planets, decoys, self._sectors(angles), count)
            for angles, count in ((samples.TRAINING_ANGLES, 128), (samples.VALIDATION_ANGLES, 32))
        )
        contrasts = (np.median(training.unit_contrasts) * np.array(samples.FAINT)).tolist()
        log.info(
            "Training %s on planets with contrasts of about %.1e to %.1e", self.name, *contrasts
        )
        model = build(self.name, self.layout.shape, seed)
        record = {"seed": seed, "contrasts": contrasts} | fit(model, training, validation, epochs)
        record |= {"template": self.template.name, "target": self.observation.name}
        return Network(self.layout, model.get_weights(), record)

    @cached_property
    def held_out(self) -> HeldOutNoise:
        """The noise that sets the false-alarm rates. A loaded network measures it on these data."""
        noise = HeldOutNoise(
            self.network.log_odds,
            self._noise.decoys[self._training_decoys :],
            self._sectors(samples.TEST_ANGLES),
            self._open_sky(self._noise),
            self.observation.fwhm,
        )
        if noise.maps < 0.8 * self.noise_maps:
            log.warning(
                "The held-out noise fills only %.0f maps, so no false-alarm probability can be "
                "below %.2g",
                noise.maps,
                1 / noise.maps,
            )
        return noise

    @cached_property
    def log_odds(self) -> Array:
        """The map before the sigmoid, which tells bright peaks apart."""
        return self.network.log_odds(self.tensor.values, self.tensor.covered)

    @cached_property
    def map(self) -> Array:
        """The probability at each pixel, for a prior of one planet in a hundred pixels."""
        return expit(self.log_odds)

    def settings(self) -> dict[str, Any]:
        own = {"tensor": self.layout.tensor, "bins": self.layout.bins, "patch": self.layout.side}
        if "held_out" in vars(self):
            own["noise_maps"] = round(self.held_out.maps, 1)
        return super().settings() | own | {"training": self.network.training}

    def save(self, folder: Path) -> None:
        """Write the trained network as `network.npz`."""
        self.network.save(folder / "network.npz")

    def on(self, observation: Observation) -> Self:
        """The same trained network, applied to other data."""
        return type(self)(
            observation, self.templates, noise_maps=self.noise_maps, network=self.network
        )

    def _changed_by(self, added: Array, x: float, y: float) -> Array:
        """The pixels to map again when a planet at `(x, y)` adds so much to the tensor."""
        return self.tensor.covered

    def with_planet(self, injector: Injector, x: float, y: float) -> Callable[[float], Array]:
        response = self.tensor.response(injector, x, y)

        def map_with(contrast: float) -> Array:
            added = np.float32(contrast) * response
            changed = self._changed_by(added, x, y)
            odds = self.network.log_odds(self.tensor.values + added, changed)
            return np.where(changed, expit(odds), self.map)

        return map_with

    def levels(self) -> Array:
        return np.minimum(expit(self._levels_of(self.log_odds)), _HIGHEST_LEVEL)

    def threshold(self, false_alarms: float) -> float:
        return float(expit(self.held_out.score_for(false_alarms)))

    @cached_property
    def _snr(self) -> Array:
        return self.tensor.point_source(self.tensor.values)

    def curve(self, x: float, y: float) -> Array:
        return peaks.value_at(self._snr, x, y)

    def _candidate(self, x: float, y: float, odds: float) -> Candidate:
        candidate = super().measure(x, y)
        candidate.score, candidate.columns = float(expit(odds)), {"log_odds": odds}
        candidate.significance = float(-ndtri(self.held_out.tail(odds)))
        return candidate

    def measure(self, x: float, y: float) -> Candidate:
        odds = float(self.log_odds[round(y), round(x)])
        if np.isnan(odds):
            raise InputError(f"no exposure covers ({x:g}, {y:g})")
        candidate = self._candidate(x, y, odds)
        candidate.false_alarm_probability = self.held_out.tail(odds)
        return candidate

    def candidates(self) -> list[Candidate]:
        fwhm, best, found = self.observation.fwhm, self._snr.max(axis=2), []
        for place in peaks.local_maxima(self.searched(self.log_odds), 1.5 * fwhm, MOST_CANDIDATES):
            odds = float(self.log_odds[place[::-1]])
            # A network's peak is flat on a bright planet, so the correlation gives the position.
            near = np.where(distances(best.shape, place) <= 0.7 * fwhm, best, -np.inf)
            row, column = divmod(int(near.argmax()), best.shape[1])
            candidate = self._candidate(*peaks.refine(best, column, row), odds)
            candidate.false_alarm_probability = float(-np.expm1(-self.held_out.false_alarms(odds)))
            found.append(candidate)
        return found


class C3po(NetworkDetector):
    """The paper's convolutional network, on the sum of all exposures.

    This is the method "c3po". It takes the arguments of `NetworkDetector`.
    """

    name = "c3po"
    _default_bins = 1


class Clando(NetworkDetector):
    """The paper's convolutional LSTM, on a sequence of binned exposures.

    This is the method "clando". It takes the arguments of `NetworkDetector`.
    """

    name = "clando"
    _default_bins = 4

    def _changed_by(self, added: Array, x: float, y: float) -> Array:
        # A whole map for each contrast of each planet would take hours, so changes under 1σ
        # away from the planet are left out.
        near = distances(self.map.shape, (x, y)) < self.observation.fwhm
        return self.tensor.covered & (near | (self.tensor.point_source(added).max(axis=2) > 1))


DETECTORS: dict[str, type[NetworkDetector]] = {"c3po": C3po, "clando": Clando}


def _require_smearing(observation: Observation, name: str) -> None:
    """Refuse angles that, when reversed, would still stack a real companion into a point."""
    places = _SMEARED_AT * np.exp(2j * np.radians(observation.angles))
    tried = places[:: -(-len(places) // 200), None]
    overlap = np.exp(-0.5 * (np.abs(tried - places) * FWHM_PER_SIGMA) ** 2).mean(axis=1)
    if overlap.max() > _MOST_UNSMEARED:
        raise InputError(
            f"the method {name!r} trains with the angles reversed, which needs exposures spread "
            f"evenly over 20° or more; these span {observation.rotation:.3g}°. Use 'matched', or a "
            "network trained on other data"
        )
