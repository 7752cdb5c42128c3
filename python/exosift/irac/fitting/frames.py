"""The usable frames of a table, as plain arrays in time order."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exosift._arrays import Array, floats, plain
from exosift._core.irac import running_median
from exosift._errors import InputError
from exosift.irac.dates import days, reconcile

MINUTE = 1 / 1440
MIN_FRAMES = 20
MAX_FRAMES = 20_000_000

_CLIP_SIGMAS = 5.0
_LEAST_FRAMES_TO_CLIP = 30
"""In an event: twice the window of the running median."""
_MOST_MISSING = 0.02
_GAP_BETWEEN_VISITS = 180 * MINUTE
_GAP_BETWEEN_AORS = 1.5 * MINUTE
_POINTING_JUMP = 0.05
_LONGEST_PRELUDE = 45 * MINUTE


@dataclass(frozen=True)
class Aperture:
    """One version of the star's flux."""

    radius: float
    """NaN if the table does not say."""
    calibrated: bool = False
    """Whether a model of the gain has been divided out."""


@dataclass(frozen=True)
class Frames:
    """What the fit knows of each frame."""

    rows: Array
    """Each frame's row in the table."""
    time: Array
    fluxes: Array
    """A column for each of `apertures`, the table's own first."""
    apertures: tuple[Aperture, ...]
    x: Array
    y: Array
    noise_pixels: Array | None
    aor: Array
    table_pixels: Array | None
    """The 5 × 5 pixels of all the table's rows, which are too many to copy."""

    def __len__(self) -> int:
        return len(self.time)

    def select(self, keep: Array, why: str) -> "Frames":
        """The frames that the mask keeps; `why` words the refusal if they are too few."""
        if (count := np.count_nonzero(keep)) < MIN_FRAMES:
            raise InputError(f"only {count} frames are {why}; a fit needs {MIN_FRAMES}")
        if count == len(self):
            return self
        index = np.flatnonzero(keep)
        names = ("rows", "time", "fluxes", "x", "y", "noise_pixels", "aor")
        columns: dict[str, Any] = {name: getattr(self, name) for name in names}
        for name, values in columns.items():
            columns[name] = None if values is None else values.take(index, axis=0)
        return replace(self, **columns)

    @property
    def cadence(self) -> float:
        """The usual time between frames, over a few of them since times may be rounded."""
        sparse = self.time[:: 8 if len(self) > 200 else 1]
        return float(np.median(np.diff(sparse))) / (8 if len(self) > 200 else 1)

    def visit_starts(self) -> Array:
        """The first frame of each stretch that hours part from the one before."""
        gap = max(_GAP_BETWEEN_VISITS, 5 * self.cadence)
        return np.flatnonzero(np.diff(self.time, prepend=-np.inf) > gap)

    def pointing_starts(self) -> Array:
        """The first frame of each visit, of each AOR, and after each gap with a pointing jump."""
        starts = {*self.visit_starts(), *np.flatnonzero(np.diff(self.aor)) + 1}
        gaps = np.diff(self.time)
        for after in np.flatnonzero(gaps > max(_GAP_BETWEEN_AORS, 5 * self.cadence)) + 1:
            first, last = np.searchsorted(
                self.time, [self.time[after - 1] - 10 * MINUTE, self.time[after] + 10 * MINUTE]
            )
            moves = [v[after:last].mean() - v[first:after].mean() for v in (self.x, self.y)]
            if np.hypot(*moves) > _POINTING_JUMP:
                starts.add(after)
        return np.array(sorted(starts))


def usable_frames(
    columns: dict[str, Any], meta: dict[str, Any], t0: float, notes: list[str]
) -> tuple[Frames, float]:
    """The unflagged, finite frames, each once, and `t0` in their count of days."""
    time = days(columns["time"], "time")
    if time.ndim != 1 or time.size > MAX_FRAMES:
        raise InputError(f"time must be one column of at most {MAX_FRAMES:,} rows")
    time, t0 = reconcile(time, t0)

    def column(name: str) -> Array:
        values = floats(columns[name], name, ndim=1)
        if len(values) != len(time):
            raise InputError(f"{name} has {len(values)} rows, but time has {len(time)}")
        return values

    flux, x, y = column("flux"), column("x"), column("y")
    good = np.isfinite(time) & np.isfinite(flux) & (np.abs(x) < 1e6) & (np.abs(y) < 1e6)
    if "flags" in columns:
        good &= column("flags") == 0
    if (count := np.count_nonzero(good)) < MIN_FRAMES:
        raise InputError(
            f"only {count} frames are unflagged with a finite time, flux, x and y; "
            f"a fit needs {MIN_FRAMES}"
        )
    if np.median(flux[good]) <= 0:
        raise InputError("flux must be the star's positive flux, not a residual or a magnitude")

    def mostly(known: Array, name: str) -> bool:
        """Whether a column is worth the frames in which it is missing, which then go."""
        if np.count_nonzero(good & ~known) > _MOST_MISSING * count:
            notes.append(f"{name} is missing in too many frames, and is not used.")
            return False
        good[~known] = False
        return True

    noise_pixels = column("noise_pixels") if "noise_pixels" in columns else None
    if noise_pixels is not None and not mostly(
        (noise_pixels > 0) & (noise_pixels < np.inf), "noise_pixels"
    ):
        noise_pixels = None
    pixels = None
    if "pixels" in columns:
        pixels = plain(columns["pixels"], "pixels")
        if pixels.shape not in ((len(time), 5, 5), (len(time), 25)):
            raise InputError(f"pixels must be 5 × 5 in each row, but its shape is {pixels.shape}")
        pixels = pixels.reshape(-1, 5, 5)
        with np.errstate(invalid="ignore", over="ignore"):
            total, core = pixels.sum(axis=(1, 2)), pixels[:, 1:4, 1:4].sum(axis=(1, 2))
        if not mostly(np.isfinite(total) & (total > 0) & (core > 0), "pixels"):
            pixels = None
        elif any(np.ptp(column(name)[good]) for name in ("stamp_x", "stamp_y") if name in columns):
            notes.append("The star is on different pixels in different frames, so PLD is not used.")
            pixels = None
    fluxes, apertures = [flux], [Aperture(float(meta.get("radius", np.nan)))]
    for radius, other in _other_apertures(columns, meta, flux, good, notes):
        if mostly(np.isfinite(other), f"The flux at radius {radius:g}"):
            fluxes.append(other)
            apertures.append(Aperture(radius))

    rows = np.flatnonzero(good)
    if (np.diff(time[rows]) <= 0).any():
        rows = rows[np.lexsort((flux[rows], time[rows]))]
        repeated = np.all([np.diff(v[rows], prepend=np.nan) == 0 for v in (time, flux, x, y)], 0)
        if repeated.any():
            notes.append(f"{np.count_nonzero(repeated)} repeated rows are used once.")
            rows = rows[~repeated]
    aor = np.zeros(len(rows), int)
    if "aor" in columns:
        aor = np.unique(np.asarray(columns["aor"])[rows], return_inverse=True)[1]
    frames = Frames(
        rows,
        time[rows],
        np.stack([values[rows] for values in fluxes], axis=1),
        tuple(apertures),
        x[rows],
        y[rows],
        None if noise_pixels is None else noise_pixels[rows],
        aor,
        pixels,
    ).select(np.ones(len(rows), bool), "distinct")
    if not frames.cadence > 0:
        raise InputError("most frames share one time; were the times saved with too few digits?")
    return frames, t0


def _other_apertures(
    columns: dict[str, Any], meta: dict[str, Any], flux: Array, good: Array, notes: list[str]
) -> list[tuple[float, Array]]:
    if "flux_by_radius" not in columns or "radii" not in meta:
        return []
    radii = floats(meta["radii"], "radii", unit="pix").ravel()
    by_radius = plain(columns["flux_by_radius"], "flux_by_radius")
    if by_radius.size != len(flux) * len(radii):
        raise InputError(f"flux_by_radius must have a value for each of {len(radii)} radii")
    by_radius = by_radius.reshape(len(flux), -1)
    own = np.isclose(radii, meta.get("radius", np.nan))
    if own.any():
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = by_radius[good, own.argmax()] / flux[good]
            # A user who has corrected `flux` means it, and the other apertures lack that change.
            if not np.abs(ratio / ratio[0] - 1).max() < 1e-6:
                notes.append("flux has been changed since photometry, so only it is used.")
                return []
    return [(float(radii[k]), by_radius[:, k]) for k in np.flatnonzero(~own)]


def without_outliers(frames: Frames, event_duration: float, notes: list[str]) -> Frames:
    """Drop frames whose flux, shape or position strays from a running median.

    A median follows the edges of any event that is longer than its window.
    """
    if event_duration < _LEAST_FRAMES_TO_CLIP * frames.cadence:
        return frames
    flux = frames.fluxes[:, 0]
    series = [flux, frames.x, frames.y]
    if frames.noise_pixels is not None:
        series.append(frames.noise_pixels)
    if len(frames.apertures) > 1:
        series.append(frames.fluxes[:, np.argmax([a.radius for a in frames.apertures])] - flux)
    keep = np.ones(len(frames), bool)
    for values in series:
        distance = np.abs(values - running_median(np.ascontiguousarray(values)))
        # A high quantile, since many frames are their own median where the noise is low.
        sigma = np.quantile(distance[:: max(1, len(distance) // 4000)], 0.9) / 1.645
        keep &= distance <= _CLIP_SIGMAS * max(sigma, 1e-5 * abs(values[len(values) // 2]))
    if dropped := np.count_nonzero(~keep):
        notes.append(f"{dropped} outlying frames are left out.")
    return frames.select(keep, "not outliers")


def without_masked(frames: Frames, mask: Any, t0: float) -> Frames:
    """Drop the frames inside any `(start, end)` of `mask`."""
    spans = days(mask, "mask")
    if not spans.size:
        return frames
    if spans.shape[-1:] != (2,) or not (spans[..., 0] < spans[..., 1]).all():
        raise InputError("mask must hold (start, end) pairs of times, with each start first")
    keep = np.ones(len(frames), bool)
    for start, end in reconcile(spans.reshape(-1, 2), t0)[0]:
        keep &= (frames.time < start) | (frames.time > end)
    if keep.all():
        raise InputError(
            f"the mask covers no frame; they run from {frames.time[0]:.5f} to {frames.time[-1]:.5f}"
        )
    return frames.select(keep, "outside the mask")


def prelude_length(frames: Frames) -> int:
    """The frames of a short first AOR, which observers add to let the telescope settle."""
    starts = frames.pointing_starts()
    if len(starts) < 2:
        return 0
    length = frames.time[starts[1] - 1] - frames.time[0]
    short = length < _LONGEST_PRELUDE and 4 * starts[1] < len(frames)
    return int(starts[1]) if short else 0
