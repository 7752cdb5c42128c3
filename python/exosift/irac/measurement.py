"""Aperture photometry of one star in every frame of a visit."""

import logging
import math
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exosift import _arrays
from exosift._core import irac as kernels
from exosift._errors import InputError
from exosift._files import provenance
from exosift._progress import progress
from exosift.irac.apertures import ANNULUS, RADIUS, checked_annulus
from exosift.irac.columns import Columns
from exosift.irac.flags import Flag, flag_frames
from exosift.irac.table_file import FORMAT, VERSION
from exosift.irac.visit import Visit, checked_position

if TYPE_CHECKING:
    from exosift.irac.table import Photometry

log = logging.getLogger(__name__)

RADII = (2.0, 2.25, 2.5, 2.75, 3.0, 3.5, 4.0)

_MOST_RADII = 64
_OUTLIER_SIGMAS = 5.0
# Each of the centroid's two passes can move this far, with its rounding.
_CENTROID_TRAVEL = 7


def photometry(
    visit: Visit | Any,
    radius: Any = RADIUS,
    annulus: Any = ANNULUS,
    *,
    radii: Any = RADII,
    position: Any = None,
    recenter: bool = True,
    outlier_sigmas: float | None = _OUTLIER_SIGMAS,
) -> "Photometry":
    """Measure the star's centroid, width, sky and flux in every frame.

    The centroid is the first moment in a 7 × 7 box. The flux is `Σ w·p − πr²·sky`, where `w` is
    the exact overlap of pixel `p` with the aperture, and the sky is the clipped mean of the pixels
    whose centres lie in the annulus. A missing pixel makes NaN of only what it touches.

    Args:
        visit: A `Visit`, or an `(n, y, x)` array in electrons, as `Visit.from_array` takes it.
        radius: Of the aperture that gives `flux`, in pixels.
        annulus: The sky's inner and outer radius in pixels, or `None` to subtract no sky.
        radii: The apertures of `flux_by_radius`, to which `radius` is added.
        position: The star's `(x, y)` to within two pixels, in place of the visit's own.
        recenter: With `False`, apertures stay on the position and do not follow the centroid.
        outlier_sigmas: How far the flux or the centroid may lie from its running median; `None` for
            any distance.

    Returns:
        A table with a row for every frame. Rows with `flags == 0` are usable.

    >>> table = photometry(np.ones((11, 11)), 2, None, position=(5, 5), recenter=False)
    >>> round(float(table["flux"][0]) / np.pi, 9)
    4.0
    """
    if isinstance(visit, str | os.PathLike):
        raise InputError(f"frames in files are measured as photometry(read({os.fspath(visit)!r}))")
    if not isinstance(visit, Visit):
        visit = Visit.from_array(visit, position=position)
    elif position is not None:
        given = np.full((len(visit), 2), checked_position(position, visit.shape))
        visit = replace(visit, positions=given)
    from exosift.irac.table import Photometry

    table = measure_visit(visit, radius, annulus, radii, recenter, outlier_sigmas)
    return Photometry(table, meta=table.meta, copy=False)


def measure_visit(
    visit: Visit,
    radius: Any = RADIUS,
    annulus: Any = ANNULUS,
    radii: Any = RADII,
    recenter: bool = True,
    outlier_sigmas: float | None = _OUTLIER_SIGMAS,
) -> Columns:
    """As `photometry`, with no table around the columns."""
    radius = _arrays.number(radius, "radius", unit="pix", positive=True)
    others = _arrays.floats(radii, "radii", ndim=1, unit="pix", finite=True)
    radii = sorted({radius, *others.tolist()})
    if len(radii) > _MOST_RADII:
        raise InputError(f"there are {len(radii)} radii; the limit is {_MOST_RADII}")
    annulus = annulus if annulus is None else list(checked_annulus(annulus))
    widest = max(radii + (annulus or []))
    if radii[0] <= 0 or widest > kernels.LARGEST_RADIUS:
        raise InputError(f"a radius must be above 0 and at most {kernels.LARGEST_RADIUS:g} pixels")
    if outlier_sigmas is not None:
        outlier_sigmas = _arrays.number(outlier_sigmas, "outlier_sigmas", positive=True)

    values = np.empty((len(kernels.QUANTITIES), len(visit)))
    fluxes = np.empty((len(visit), len(radii)))
    pixels = np.empty((len(visit), 5, 5), np.float32)
    measured = dict(zip(kernels.QUANTITIES, values, strict=True))
    settings = radii, radii.index(radius), annulus, visit.read_noise, recenter
    pieces, rows, columns = visit.blocks(math.ceil(widest) + _CENTROID_TRAVEL)
    corner = np.array([columns.start, rows.start])
    for piece in progress(pieces, "Measuring frames"):
        frames = visit.source(piece.start, piece.stop, rows, columns)
        outputs = values[:, piece], fluxes[piece], pixels[piece]
        kernels.measure(frames, visit.positions[piece] - corner, settings, *outputs)
    measured["x"] += corner[0]
    measured["y"] += corner[1]

    stamp_x, stamp_y = np.floor(visit.positions.T + 0.5).astype(np.int32, order="C")
    table = {"time": visit.time.copy(), **measured, "temperature": visit.temperature.copy()}
    table |= {"aor": visit.aor.copy(), "frame": visit.frame.copy()}
    table |= {"stamp_x": stamp_x, "stamp_y": stamp_y}
    table |= {"flags": flag_frames(table, outlier_sigmas)}
    if table["flags"].all():
        causes = Flag(int(np.bitwise_or.reduce(table["flags"]))).name
        log.warning(
            "No frame is usable (%s); is the target at (%g, %g)?", causes, *visit.positions[0]
        )
    table |= {"pixels": pixels, "flux_by_radius": fluxes}
    apertures = {"radius": radius, "radii": radii, "annulus": annulus}
    chosen = {**apertures, "recenter": recenter, "outlier_sigmas": outlier_sigmas}
    known = ("target", "channel", "gain", "read_noise", "exposure_time", "frame_time")
    meta = {name: getattr(visit, name) for name in known} | apertures
    meta |= provenance(FORMAT, VERSION, visit.inputs, chosen)
    return Columns(table, meta)
