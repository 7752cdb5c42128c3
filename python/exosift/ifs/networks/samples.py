"""Labelled patches, made as they are needed from decoy noise and planets' responses (section 4)."""

from collections.abc import Sequence

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._progress import progress
from exosift.ifs.injection import Injector, before_derotation
from exosift.ifs.networks.tensors import Tensor
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import distances, move

SECTOR_WIDTH = 30
TEST_ANGLES = (0, 60, 120, 180)
VALIDATION_ANGLES = (270,)
TRAINING_ANGLES = (30, 90, 150, 210, 240, 300, 330)

FAINT = (4.5, 9.0)
"""The S/N of most planets. Those near the limit of detection teach the most."""
_BRIGHT = (9.0, 1000.0)
_BRIGHT_SHARE = 0.12
_HALO = (1.0, 3.0)
"""In FWHM: patches this far from a bright planet are examples of no planet."""
_PLANET_BYTES = 1 << 28
_PLANET_VELOCITIES = 16
_FEWEST_PIXELS = 5


def sectors(observation: Observation, searched: Array, angles: Sequence[int]) -> Array:
    """The searched pixels in the sectors around some position angles."""
    y, x = np.indices(searched.shape)
    around = observation.sky.position_angle(x - observation.center[0], y - observation.center[1])
    inside = searched & np.isin(np.rint(around / SECTOR_WIDTH) * SECTOR_WIDTH % 360, angles)
    if inside.sum() < _FEWEST_PIXELS:
        raise InputError(
            "the networks train and test on sectors all around the star, and the field lacks "
            "some; use 'matched'"
        )
    return inside


def patches(frames: Array, side: int) -> Array:
    """A `(y, x, bin, side, side, velocity)` view of the patch around each pixel of a tensor."""
    reach = (side // 2,) * 2
    padded = np.pad(frames, ((0, 0), reach, reach, (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), axis=(1, 2))
    return windows.transpose(1, 2, 0, 4, 5, 3)


class Planets:
    """Injects planets with the template's spectrum into one tensor."""

    def __init__(self, tensor: Tensor, side: int, random: np.random.Generator) -> None:
        self.tensor, self.side, self.random = tensor, side, random
        self.margin = int(np.ceil(_HALO[1] * tensor.observation.fwhm))
        self._injector = Injector(tensor.observation, tensor.template)

    def responses(self, places: Array) -> Array:
        """Patches with a margin, for a contrast of 1, at velocities across the tensor's grid."""
        tensor, wide = self.tensor, self.side + 2 * self.margin
        shape = (len(tensor.values), wide, wide, len(tensor.velocities))
        places = places[: max(_PLANET_VELOCITIES, _PLANET_BYTES // (4 * int(np.prod(shape))))]
        responses = np.empty((len(places), *shape), np.float32)
        shares = np.array_split(np.arange(len(places)), _PLANET_VELOCITIES)
        velocities = np.quantile(
            tensor.velocities, (np.arange(_PLANET_VELOCITIES) + 0.5) / _PLANET_VELOCITIES
        )
        for share, velocity in zip(shares, progress(velocities, "Injecting"), strict=True):
            injector = self._injector.at_velocity(float(velocity))
            for index in share:
                (x, y), (dx, dy) = places[index], self.random.uniform(-0.5, 0.5, 2)
                responses[index] = patches(tensor.response(injector, x + dx, y + dy), wide)[y, x]
        return responses


class Samples:
    """An endless supply of patches from the pixels `inside`, half of them centred on a planet."""

    def __init__(self, planets: Planets, decoys: Array, inside: Array, count: int) -> None:
        self._observation, self._decoys = planets.tensor.observation, decoys
        self._side, self._margin, self._random = planets.side, planets.margin, planets.random
        self._places = np.argwhere(inside)[:, ::-1]
        radii = distances(inside.shape, self._observation.center)[inside]
        self._chances = 1 / radii / np.sum(1 / radii)  # Every separation counts alike.
        self._planets = planets.responses(self._pick(count))
        middle = slice(self._margin, self._margin + self._side)
        signals = self._planets[:, :, middle, middle].reshape(len(self._planets), -1).astype(float)
        products = np.concatenate([self._noise(32).reshape(32, -1) @ signals.T for _ in range(16)])
        self.unit_contrasts = products.std(axis=0) / np.sum(signals**2, axis=1)
        """For each planet, the contrast that has an S/N of 1."""
        self._planets *= self.unit_contrasts[:, None, None, None, None]

    def _pick(self, count: int) -> Array:
        return self._random.choice(self._places, count, p=self._chances)

    def _augmented(self) -> tuple[Array, float]:
        """The sum of two decoys, perhaps turned or shifted; and the angle of its turn."""
        random, center = self._random, np.array(self._observation.center)
        first, second = random.choice(len(self._decoys), 2, replace=False)
        # Weights on the unit circle keep the variance, and leave no peak to be learned by heart.
        mix, kind = np.float32(random.uniform(0, 2 * np.pi)), random.integers(3)
        frames = np.cos(mix) * self._decoys[first] + np.sin(mix) * self._decoys[second]
        if kind == 0:
            return frames, 0.0
        angle = random.uniform(0, 360) if kind == 1 else 0.0
        shift = random.uniform(-0.5, 0.5, 2) if kind == 2 else 0.0
        moved = move(np.moveaxis(frames, 3, 1), angle, center, center + shift)
        return np.moveaxis(np.nan_to_num(moved, copy=False), 1, 3), angle

    def _noise(self, count: int) -> Array:
        random, center = self._random, self._observation.center
        bins, height, width, velocities = self._decoys.shape[1:]
        noise = np.empty((count, bins, self._side, self._side, velocities), np.float32)
        slots, each = random.permutation(count), max(32, 4 * len(self._places) // self._side**2)
        while len(slots):
            frames, angle = self._augmented()
            offsets = self._pick(each) - center
            turned = offsets @ [before_derotation(dx, dy, -angle) for dx, dy in np.eye(2)]
            x, y = np.rint(turned + center).astype(int).T
            kept = np.flatnonzero((x >= 0) & (x < width) & (y >= 0) & (y < height))[: len(slots)]
            noise[slots[: len(kept)]] = patches(frames, self._side)[y[kept], x[kept]]
            slots = slots[len(kept) :]
        return noise

    def draw(self, count: int) -> tuple[Array, Array]:
        """`(count, bin, y, x, velocity)` patches, and 1 for each with a planet at its centre."""
        random, samples = self._random, self._noise(count)
        labels = np.arange(count) % 2
        bright = random.random(count) < _BRIGHT_SHARE
        strengths = np.exp(random.uniform(*np.log(np.where(bright[:, None], _BRIGHT, FAINT)).T))
        away = random.uniform(*_HALO, count) * self._observation.fwhm * (1 - labels)
        turn = random.uniform(0, 2 * np.pi, count)
        corners = self._margin + np.rint(away * [np.sin(turn), np.cos(turn)]).astype(int).T
        planets, turns = random.integers([[len(self._planets)], [4]], size=(2, count))
        for index in np.flatnonzero(labels | bright):
            y, x = corners[index]
            planet = self._planets[planets[index], :, y : y + self._side, x : x + self._side]
            planet = np.rot90(planet, turns[index], (1, 2))
            samples[index] += np.float32(strengths[index]) * planet * (samples[index] != 0)
        return samples, labels[:, None].astype(np.float32)
