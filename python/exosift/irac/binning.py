"""Averaging the usable frames of a photometry table."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from exosift._arrays import Array, whole_number
from exosift._errors import InputError
from exosift.irac.flags import pointing_changes


def bin_means(columns: Mapping[str, Array], frames: int) -> dict[str, Array]:
    """The columns of `Photometry.binned`. A column of whole numbers keeps each bin's first."""
    frames = whole_number(frames, "frames", 1)
    usable = np.flatnonzero(columns["flags"] == 0)
    if not len(usable):
        raise InputError("every frame is flagged, so there is nothing to bin")
    edges = [0, *pointing_changes(columns, usable), len(usable)]
    starts = np.concatenate([np.arange(first, end, frames) for first, end in pairwise(edges)])
    counts = np.diff(starts, append=len(usable))
    means = {}
    for name, values in columns.items():
        if values.dtype.kind != "f":
            means[name] = values[usable[starts]]
            continue
        power = 2 if name.endswith("_error") else 1
        kept = values.take(usable, axis=0)
        sums = np.add.reduceat(kept if power == 1 else kept**2, starts, dtype=np.float64)
        means[name] = ((sums if power == 1 else np.sqrt(sums)).T / counts).T
    means["frames"] = (
        np.add.reduceat(columns["frames"][usable], starts) if "frames" in columns else counts
    )
    return means
