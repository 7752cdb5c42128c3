"""Why a frame is left out of fits."""

from collections.abc import Mapping
from enum import IntFlag

import numpy as np

from exosift._arrays import Array
from exosift._core import irac as kernels

_LEAST_SIGNAL_TO_NOISE = 3
_SHORTEST_SERIES = 8
# An observation stares if this share of its frames lies within this distance of their median.
_STARING_SHARE, _STARING_PIXELS = 0.9, 0.9
# Four fifths of normal deviates lie within this many sigma. A median would be noisier.
_FOUR_FIFTHS = 1.2816


class Flag(IntFlag):
    """The bits of a photometry table's `flags`. A frame with none is usable."""

    NO_STAR = 1
    """The centroid failed, or the flux is under three times its error."""
    MISSING_PIXEL = 2
    """The aperture touches a masked or non-finite pixel, or the frame's edge."""
    NO_SKY = 4
    """The annulus has fewer than two valid pixels."""
    FIRST_FRAME = 8
    """The first frame of a subarray cube, which is up to 1% faint."""
    OUTLIER = 16
    """The flux or the centroid is far from that of the neighbouring frames."""
    OFF_POINTING = 32
    """The telescope was elsewhere, as in a slew, during an observation that otherwise stares."""


def flag_frames(columns: Mapping[str, Array], outlier_sigmas: float | None) -> Array:
    """The `flags` of a photometry table's other columns."""
    lost = np.isnan(columns["x"])
    no_sky = np.isnan(columns["sky"]) & ~lost
    faint = columns["flux"] <= _LEAST_SIGNAL_TO_NOISE * columns["flux_error"]
    flags = np.zeros(len(lost), np.int16)
    flags[lost | faint] |= Flag.NO_STAR
    flags[no_sky] |= Flag.NO_SKY
    flags[~np.isfinite(columns["flux"]) & ~lost & ~no_sky] |= Flag.MISSING_PIXEL
    flags[columns["frame"] == 0] |= Flag.FIRST_FRAME
    if outlier_sigmas is not None:
        usable = np.flatnonzero(flags == 0)
        for rows in np.split(usable, 1 + np.flatnonzero(np.diff(columns["aor"][usable]))):
            if len(rows) >= _SHORTEST_SERIES:
                flags[rows[_strays(columns, rows)]] |= Flag.OFF_POINTING
        usable = np.flatnonzero(flags == 0)
        for rows in np.split(usable, pointing_changes(columns, usable)):
            if len(rows) >= _SHORTEST_SERIES:
                for name in ("flux", "x", "y"):
                    values, errors = columns[name][rows], columns[f"{name}_error"][rows]
                    flags[rows[_outliers(values, errors, outlier_sigmas)]] |= Flag.OUTLIER
    return flags


def pointing_changes(columns: Mapping[str, Array], rows: Array) -> Array:
    """The places in `rows` at which a new observation or dither starts."""
    changed = [np.diff(columns[name][rows]) != 0 for name in ("aor", "stamp_x", "stamp_y")]
    return 1 + np.flatnonzero(np.any(changed, axis=0))


def _strays(columns: Mapping[str, Array], rows: Array) -> Array:
    away = np.zeros(len(rows), bool)
    for name in ("x", "y", "stamp_x", "stamp_y"):
        values = columns[name][rows]
        if values.max() - values.min() > _STARING_PIXELS:
            away |= np.abs(values - _quantile(values)) > _STARING_PIXELS
    return away & (away.mean() < 1 - _STARING_SHARE)


def _quantile(values: Array, share: float = 0.5) -> float:
    rank = int(share * len(values))
    return np.partition(values, rank)[rank]


def _outliers(values: Array, errors: Array, sigmas: float) -> Array:
    deviation = np.abs(values - kernels.running_median(values))
    # A smooth series equals its running median, so the formal error is a floor.
    return deviation > sigmas * np.fmax(_quantile(deviation, 0.8) / _FOUR_FIFTHS, _quantile(errors))
