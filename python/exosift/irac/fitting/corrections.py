"""Corrections of the intrapixel gain, each reduced to one form so that they can be compared.

Pointing jitter inside a bin of a few minutes shows how flux follows position, and holds nothing of
the eclipse. A correction learns from that first. What it still does not know becomes `modes` of the
binned series, which are then fitted together with the signal.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift.irac.fitting.bins import Bins
from exosift.irac.fitting.frames import Frames

_CHUNK = 4096

_POSITION_SCALE = 0.2
"""Pixels, about the width of the peak in gain."""
# Priors on coefficients. They are wide enough for the steepest gain of channel 1.
_PRIOR_BY_ORDER = {1: 0.02, 2: 0.02, 3: 0.015, 4: 0.015}
_NOISE_PIXEL_PRIOR = 0.1
_PIXEL_PRIOR = 0.3
_POWERS = [(order - j, j) for order in _PRIOR_BY_ORDER for j in range(order + 1)]

REGRESSIONS = {
    "quadratic": ("polynomial", ("quadratic",)),
    "quartic": ("polynomial", ("quadratic", "quartic")),
    "quadratic + noise pixels": ("polynomial", ("quadratic", "width")),
    "quartic + noise pixels": ("polynomial", ("quadratic", "quartic", "width")),
    "PLD 3×3": ("pld", ("3×3",)),
    "PLD 5×5": ("pld", ("5×5",)),
}
"""Each regression's method, and its groups of features."""


@dataclass(frozen=True)
class Reduction:
    """The binned flux under one correction."""

    method: str
    name: str
    bin_size: int
    """The frames averaged before the correction is learned."""
    flux: Array
    """Relative flux less 1, by bin and aperture."""
    modes: Array
    """By bin and mode: what the correction may have left, at 1σ."""
    gain: Callable[[int, Array, Array], Array]
    """Each frame's gain less 1, from the aperture, the modes' amplitudes and the frames' flux
    with signal and baseline removed."""
    denoised: bool = False
    """Whether the share of frame-to-frame noise was taken out of what the correction learned."""


def uncorrected(flux: Array, bins: Bins) -> Reduction:
    """No correction, for a flux that is already calibrated."""
    modes = np.empty((len(bins), 0))
    return Reduction("none", "none", 1, bins.mean(flux), modes, lambda _, __, frames: 0 * frames)


class Features:
    """Regressors in units of their prior. None changes when the star dims."""

    def __init__(self, frames: Frames, names: Sequence[str]) -> None:
        self._frames = frames
        self._groups = list(dict.fromkeys(g for name in names for g in REGRESSIONS[name][1]))
        self._centre = frames.x.mean(), frames.y.mean()
        self._typical_width = 1 if frames.noise_pixels is None else frames.noise_pixels.mean()
        sizes = [len(self._group(group, slice(1))) for group in self._groups]
        self._places = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])

    def places(self, name: str) -> Array:
        """The columns that one regression uses."""
        return np.concatenate([self._places[self._groups.index(g)] for g in REGRESSIONS[name][1]])

    def __call__(self, part: slice) -> Array:
        """By feature and frame."""
        return np.concatenate([self._group(group, part) for group in self._groups])

    def _group(self, group: str, part: slice) -> Array:
        frames = self._frames
        if group == "width":
            assert frames.noise_pixels is not None
            change = np.log(frames.noise_pixels[part] / self._typical_width)
            return _NOISE_PIXEL_PRIOR * np.stack([change, change * change])
        if group in ("3×3", "5×5"):
            assert frames.table_pixels is not None
            box = slice(1, 4) if group == "3×3" else slice(5)
            pixels = frames.table_pixels[frames.rows[part], box, box]
            pixels = pixels.reshape(len(pixels), -1).T.astype(float)
            return pixels * (_PIXEL_PRIOR / pixels.sum(axis=0))
        x, y = (
            np.vander((values[part] - centre) / _POSITION_SCALE, 5, increasing=True).T
            for values, centre in zip((frames.x, frames.y), self._centre, strict=True)
        )
        powers = _POWERS[:5] if group == "quadratic" else _POWERS[5:]
        return np.stack([_PRIOR_BY_ORDER[i + j] * x[i] * y[j] for i, j in powers])


def regression_names(frames: Frames, method: str) -> list[str]:
    """The regressions of a method, or all for `auto`, that the table has the columns for."""
    return [
        name
        for name, (family, groups) in REGRESSIONS.items()
        if method in ("auto", family)
        and (frames.noise_pixels is not None or "width" not in groups)
        and (frames.table_pixels is not None or family != "pld")
    ]


def trainings(bins: Bins, size: int | None) -> list[tuple[int, bool]]:
    """The bin sizes to learn a regression at, each with whether to denoise it.

    They run from single frames, whose features are noisiest, to whole bins, which hide the jitter.
    """
    whole = int(bins.counts.max())
    if size:
        return [(size, False), (size, True)][: 1 + (size < whole)]
    sizes = [4**power for power in range(12) if 2 * 4**power < whole]
    plain = sorted({*sizes[-4:][:1], *sizes[-1:], whole})
    return [(size, False) for size in plain] + [(size, True) for size in sizes[-2:]]


def _chunks(bins: Bins) -> Iterator[tuple[slice, Bins]]:
    """Runs of whole bins that are short enough for their features to stay in the cache."""
    firsts = np.flatnonzero(np.diff(bins.starts // _CHUNK, prepend=-1))
    for first, end in zip(firsts, [*firsts[1:], len(bins)], strict=True):
        start, stop = bins.edges[first], bins.edges[end]
        yield slice(start, stop), Bins(bins.starts[first:end] - start, stop - start)


def _moments(
    features: Features, flux: Array, bins: Bins, sizes: list[int]
) -> tuple[Array, dict[int, tuple[Array, Array]]]:
    """The binned features and fluxes, and for each size their products inside the bins.

    Products come as measured, and less the share of frame-to-frame noise. That noise is in the
    features as well as the flux, and biases the coefficients; but fast jitter goes with it.
    """
    means, differences = [], 0
    white: Any = 0.0
    products: dict[int, Any] = dict.fromkeys(sizes, 0.0)
    freedom = dict.fromkeys(sizes, 0)
    for part, local in _chunks(bins):
        columns = np.column_stack([features(part).T, flux[part]])
        means.append(local.mean(columns))
        inside = [size for size in sizes if size < local.counts.max()]
        if not inside:
            continue
        columns -= local.spread(means[-1])
        steps = np.diff(columns, axis=0)
        steps[local.starts[1:] - 1] = 0
        white += steps.T @ steps
        differences += len(columns) - len(local)
        for size in inside:
            weighted = columns
            if size > 1:
                small, _ = local.split(size)
                weighted = small.mean(columns) * np.sqrt(small.counts)[:, None]
            products[size] += weighted.T @ weighted
            freedom[size] += len(weighted) - len(local)
    white = white / max(2 * differences, 1) + np.zeros((columns.shape[1],) * 2)
    moments = {
        size: (products[size] + 0 * white, products[size] - freedom[size] * white) for size in sizes
    }
    return np.concatenate(means), moments


def regressions(
    frames: Frames,
    flux: Array,
    bins: Bins,
    noise: float,
    names: list[str],
    ways: list[tuple[int, bool]],
) -> list[Reduction]:
    """Linear corrections, each learned in each of the `ways` of `trainings`.

    `noise` is that of one frame.
    """
    features, fluxes = Features(frames, names), slice(-flux.shape[1], None)
    means, moments = _moments(features, flux, bins, sorted({size for size, _ in ways}))
    centred = means - np.average(means, axis=0, weights=bins.counts)

    def gain(
        places: Array, learned: Array, spread: Array, aperture: int, fitted: Array, _: Any
    ) -> Array:
        coefficients = learned[:, aperture] + spread @ fitted
        return np.concatenate([coefficients @ features(part)[places] for part, _ in _chunks(bins)])

    reductions = []
    for name in names:
        places = features.places(name)
        binned, unit = centred[:, places], np.eye(len(places))
        for size, denoised in ways:
            measured, clean = moments[size][0], moments[size][denoised]
            # The clean products are the estimating equations, and the measured ones their variance.
            variance = measured[np.ix_(places, places)] / noise**2
            variance += (1e-3 + 1e-12 * variance.max()) * unit
            equations = np.linalg.solve(np.linalg.cholesky(variance), clean[places] / noise**2)
            design = equations[:, places]
            spread = np.linalg.inv(np.linalg.qr(np.vstack([design, unit]), mode="r"))
            learned = spread @ (design @ spread).T @ equations[:, fluxes]
            corrected = means[:, fluxes] - binned @ learned
            apply = partial(gain, places, learned, spread)
            reductions.append(
                Reduction(
                    REGRESSIONS[name][0], name, size, corrected, binned @ spread, apply, denoised
                )
            )
    return reductions
