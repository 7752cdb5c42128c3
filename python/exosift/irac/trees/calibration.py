"""Pooling tables of constant stars into one training set, and splitting it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift.irac.trees import dimming
from exosift.irac.trees.coverage import Coverage, distinct
from exosift.irac.trees.features import Pixel, measure_features, stamp_centers
from exosift.irac.trees.levels import relative_gain
from exosift.irac.trees.rows import Rows, Table

FEWEST_FRAMES = 500
MOST_FRAMES = 20_000_000

_FEWEST_BLOCKS = 40
_FEWEST_FRAMES_FOR_A_LEVEL = 50
_PLANET_RADII = (0.03, 0.1)


@dataclass(frozen=True)
class Calibration:
    """Frames of constant stars. The frame is the last axis of every array.

    Attributes:
        features: `(feature, frame)`.
        gain: The flux over the star's brightness.
        block: Numbers the observations, or their stretches of time, that a split keeps whole.
        transit: The light that is left in a transit across the middle half of each block.
        dimmed: The features with that transit in the pixels.
    """

    features: Array
    gain: Array
    x: Array
    y: Array
    block: Array
    transit: Array
    dimmed: Array

    def __len__(self) -> int:
        return len(self.gain)

    def select(self, which: Array) -> "Calibration":
        index = np.flatnonzero(which)
        return replace(
            self, **{f.name: getattr(self, f.name).take(index, -1) for f in fields(self)}
        )

    def places(self, by_block: bool, random: np.random.Generator) -> Array:
        """Spreads the frames evenly from 0 to 1 in a random order; any range of that is a split."""
        if not by_block:
            return random.permutation(len(self)) / len(self)
        sizes = np.bincount(self.block)
        order = random.permutation(len(sizes))
        middles = np.empty(len(sizes))
        middles[order] = np.cumsum(sizes[order]) - sizes[order] / 2
        return middles[self.block] / len(self)


def common_setup(tables: Sequence[Table]) -> dict[str, Any]:
    """The channel and aperture that the tables state, which must agree."""
    setup = tables[0].setup()
    for table in tables[1:]:
        for name, value in table.setup().items():
            if None not in (value, setup[name]) and value != setup[name]:
                raise InputError(f"the tables differ in their {name}: {setup[name]} and {value}")
            setup[name] = setup[name] if value is None else value
    return setup


def pool(
    tables: Sequence[Table], names: Sequence[str], by_observation: bool, random: np.random.Generator
) -> tuple[Calibration, Pixel]:
    """The tables' usable frames, and the pixel around which their pixel features are taken.

    Each observation has its own brightness if `by_observation`, and otherwise each table.
    """
    parts = [Rows.of(table) for table in tables]
    parts = [rows.select(rows.usable & (rows["flux"] > 0)) for rows in parts]
    total = _enough(sum(map(len, parts)), "unflagged, with a position and a positive flux")
    parts = [rows for rows in parts if len(rows)]
    middle_x, middle_y = np.median(np.hstack([stamp_centers(rows) for rows in parts]), axis=1)
    center = round(middle_x), round(middle_y)

    pieces, groups, blocks_so_far, groups_so_far = [], [], 0, 0
    for rows in parts:
        block, transit = _blocks(rows.observation, total // _FEWEST_BLOCKS, random)
        features = measure_features(rows, names, center)
        dimmed = measure_features(dimming.dimmed(rows, transit), names, center)
        pieces.append(
            (features, rows["flux"], rows["x"], rows["y"], block + blocks_so_far, transit, dimmed)
        )
        long_enough = len(rows) / (rows.observation[-1] + 1) >= _FEWEST_FRAMES_FOR_A_LEVEL
        groups.append(groups_so_far + rows.observation * (by_observation and long_enough))
        blocks_so_far, groups_so_far = blocks_so_far + block[-1] + 1, groups[-1][-1] + 1
    frames = Calibration(*(np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True)))

    known = np.isfinite(frames.features).all(axis=0) & np.isfinite(frames.dimmed).all(axis=0)
    if not known.any():
        worst = names[int(np.argmin(np.isfinite(frames.dimmed).sum(axis=1)))]
        raise InputError(f"the feature {worst} is missing in the tables")
    kept = known & Coverage.of(frames.x[known], frames.y[known]).holds(frames.x, frames.y)
    _enough(int(kept.sum()), "near others on the pixel, with every feature")
    if not np.ptp(frames.gain[kept]):
        raise InputError("the flux is the same in every frame, so there is no gain to learn")
    group = distinct(np.concatenate(groups)[kept])[1]
    gain = np.full(len(frames), np.nan)
    gain[kept] = relative_gain(frames.gain[kept], frames.x[kept], frames.y[kept], group)
    return replace(frames, gain=gain).select(np.isfinite(gain)), center


def _enough(count: int, which: str) -> int:
    if not FEWEST_FRAMES <= count <= MOST_FRAMES:
        raise InputError(
            f"{count} frames are {which}; training takes {FEWEST_FRAMES} to {MOST_FRAMES:,}"
        )
    return count


def _blocks(observation: Array, longest: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Cuts observations into blocks of about `longest` frames at most, each with a transit."""
    sizes = np.bincount(observation)
    cuts = np.maximum(1, np.round(sizes / longest)).astype(int)
    along = (np.arange(len(observation)) - (np.cumsum(sizes) - sizes)[observation] + 0.5) * (
        cuts / sizes
    )[observation]
    block = (np.cumsum(cuts) - cuts)[observation] + along.astype(int)
    depth = random.uniform(*_PLANET_RADII, cuts.sum()) ** 2
    return block, 1 - depth[block] * (np.abs(along % 1 - 0.5) < 0.25)
