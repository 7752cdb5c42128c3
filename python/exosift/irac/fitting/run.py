"""`irac.fit`: from a table and a planet to a result."""

import logging
import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  # Its BLAS must be loaded before it can be limited.

from exosift._arrays import Array, floats, number, require_one_of, whole_number
from exosift._blas import single_blas_thread
from exosift._errors import InputError
from exosift._files import provenance
from exosift.irac.columns import columns_of
from exosift.irac.dates import days
from exosift.irac.fitting import frames as selection
from exosift.irac.fitting.baselines import BASELINES
from exosift.irac.fitting.events import SIGNALS, covered_events, during
from exosift.irac.fitting.frames import MINUTE, Aperture, Frames
from exosift.irac.fitting.quantities import WAVELENGTHS
from exosift.irac.fitting.result import FORMAT, VERSION, Fit
from exosift.irac.fitting.solve import Settings, Solution, solve
from exosift.irac.lightcurve import read_columns
from exosift.irac.planet import Planet
from exosift.irac.signal import DAY

METHODS = ("auto", "pld", "bliss", "kernel", "polynomial", "model")

_LEAST_CALIBRATED = 0.9
"""The share of the frames that a model must cover before `auto` gives up the rest for it."""

log = logging.getLogger(__name__)


def fit(
    table: Any,
    planet: Planet,
    method: Any = "auto",
    *,
    baseline: str = "auto",
    event: str = "auto",
    fit_time: bool | None = None,
    mask: Any = (),
    trim: Any = None,
    radius: float | None = None,
    bin_size: int | None = None,
    exposure_time: Any = None,
    channel: int | None = None,
    model: Any = None,
    extrapolate: bool = False,
    insist: bool = False,
) -> Fit:
    """Fit a light curve's signal together with the instrument's systematics.

    Whatever is left on `auto` is averaged over its alternatives, by weights that do not change with
    the depth. The errors include that choice and correlated noise.

    Args:
        table: Columns `time`, `flux` (in any unit), `x` and `y`, or the path of a file with them.
            `noise_pixels`, `pixels`, `flux_by_radius`, `flux_error`, `aor` and `flags` are used if
            they are there. Frames with NaN or a flag are left out.
        planet: The orbit, with any priors.
        method: `pld`, `bliss`, `kernel`, `polynomial`, or `auto` for all of them at every aperture.
            A trained corrector or a `GainMap` is used alone, as `method="model"` uses `model`.
        baseline: The trend in time: `constant`, `linear`, `exponential`, or `quadratic`, which is
            the fit of Krick et al. (2020): a fixed orbit and least squares, with no trimming.
        event: `eclipse`, `transit` or `phase_curve`; a visit that lacks it is refused. By default
            a phase curve is fitted if the visit covers half of the orbit, or both events.
        fit_time: Whether each event's time is free. By default it is if the event is seen at 4.5σ.
        mask: `(start, end)` pairs of times to leave out.
        trim: Minutes to drop from the start. By default the fit finds how long settling lasts.
        radius: The one aperture to use, from the table's `radii`.
        bin_size: The frames to average before a correction is learned.
        exposure_time: In seconds. By default it is the time between frames.
        channel: The IRAC channel, where the table does not say. Temperatures need it.
        model: A trained corrector or a `GainMap`. It goes before a named method, and `auto` weighs
            the flux with it against the flux without.
        extrapolate: Use frames outside what the model was calibrated on.
        insist: Use a model that leaks signal, or a gain map of another channel.

    Raises:
        InputError: If the visit covers no event, or lacks the columns that the method needs.
    """
    if not isinstance(method, str):
        if model is not None:
            raise InputError("give a corrector as method or as model, not as both")
        method, model = "model", method
    _check(planet, method, baseline, event, model, extrapolate or insist)
    if isinstance(table, str | os.PathLike):
        table = read_columns(table)
    meta = dict(getattr(table, "meta", None) or {})
    if None not in (channel, meta.get("channel")) and channel != meta["channel"]:
        raise InputError(f"channel is {channel}, but the table is of channel {meta['channel']}")
    options: dict[str, Any] = {
        "method": method,
        "baseline": baseline,
        "event": event,
        "fit_time": fit_time,
        "mask": days(mask, "mask").tolist(),
        "trim": _optional(trim, "trim", "min"),
        "radius": _optional(radius, "radius", "pix"),
        "bin_size": None if bin_size is None else whole_number(bin_size, "bin_size", 1),
        "exposure_time": _optional(exposure_time, "exposure_time", "s"),
        "channel": None if (channel := channel or meta.get("channel")) is None else int(channel),
        "model": None if model is None else type(model).__name__,
        "extrapolate": extrapolate,
        "insist": insist,
    }
    given = {name: value for name, value in asdict(planet).items() if value not in (None, "")}
    record = provenance(FORMAT, VERSION, meta.get("inputs", ()), options | {"planet": given})

    notes: list[str] = []
    columns = columns_of(table)
    frames, t0 = selection.usable_frames(columns, meta, planet.t0, notes)
    planet = replace(planet, t0=t0)
    if method == "pld" and frames.table_pixels is None:
        raise InputError(" ".join(["pld needs the table's 5 × 5 pixels; try auto.", *notes]))
    frames = selection.without_masked(frames, mask, t0)
    events, _ = covered_events(planet.orbit, frames, event)
    gain = None if model is None else model.calibrate(table, extrapolate=extrapolate, insist=insist)
    frames = _apertures(
        frames, method, options["radius"], gain, getattr(model, "radius", None), notes
    )
    frames = selection.without_outliers(frames, min(map(planet.duration, events)), notes)

    if planet.star_temperature and options["channel"] not in WAVELENGTHS:
        notes.append("A brightness temperature needs the channel, which is not given.")

    as_published = baseline == "quadratic"
    exposure = None if exposure_time is None else options["exposure_time"] / DAY
    if exposure and exposure > 2 * frames.cadence:
        raise InputError(f"exposure_time exceeds the {frames.cadence * DAY:.3g} s between frames")
    if as_published and fit_time is None:
        fit_time = False
    settings = Settings(method, baseline, event, fit_time, options["bin_size"], exposure)
    with single_blas_thread():
        if trim is None and not as_published:
            solution = _solve_settled(frames, planet, settings, notes)
        else:
            solution = solve(_trimmed(frames, (options["trim"] or 0) * MINUTE), planet, settings)
        result = Fit(solution, columns, meta, record, notes, least_squares=as_published)
    for note in result.notes:
        log.info(note)
    return result


def _check(planet: Any, method: str, baseline: str, event: str, model: Any, forced: bool) -> None:
    if not isinstance(planet, Planet):
        raise InputError(f"planet must be an irac.Planet, not a {type(planet).__name__}")
    require_one_of(method, "method", METHODS)
    require_one_of(baseline, "baseline", ("auto", *BASELINES))
    require_one_of(event, "event", SIGNALS)
    if model is None and (method == "model" or forced):
        raise InputError("method model, extrapolate and insist all need a model or a gain map")
    if model is not None and not hasattr(model, "calibrate"):
        raise InputError(f"a model must be a corrector or a gain map, not a {type(model).__name__}")


def _optional(value: Any, name: str, unit: str) -> float | None:
    if value is not None and (value := number(value, name, unit=unit)) < 0:
        raise InputError(f"{name} cannot be negative")
    return value


def _apertures(
    frames: Frames,
    method: str,
    radius: float | None,
    gain: Array | None,
    model_radius: float | None,
    notes: list[str],
) -> Frames:
    """The versions of the flux that compete, which may include one that a model has calibrated."""
    radii = [aperture.radius for aperture in frames.apertures]
    if radius is not None and radius not in radii:
        known = ", ".join(f"{r:g}" for r in sorted(radii) if r > 0) or "none"
        raise InputError(f"the table has no flux for a radius of {radius:g}; its radii are {known}")
    own = radii.index(radius) if radius else 0
    kept = list(range(len(radii))) if method == "auto" and radius is None else [own]
    chosen = replace(
        frames, fluxes=frames.fluxes[:, kept], apertures=tuple(frames.apertures[k] for k in kept)
    )
    if gain is None:
        return chosen
    if model_radius in radii:
        if radius not in (None, model_radius):
            raise InputError(f"the model is for a radius of {model_radius:g}, not {radius:g}")
        own = radii.index(model_radius)
    gain = floats(gain, "the model's gain", ndim=1)[frames.rows]
    covered = np.isfinite(gain) & (gain > 0)
    if method == "auto" and covered.mean() < _LEAST_CALIBRATED:
        notes.append(f"The model covers only {covered.mean():.0%} of the frames, and is not used.")
        return chosen
    if not covered.all():
        notes.append(
            f"{np.count_nonzero(~covered)} frames outside the model's coverage are left out."
        )
    others = slice(None if method == "auto" else 0)
    calibrated = frames.fluxes[:, own] / np.where(covered, gain, 1)
    return replace(
        chosen,
        fluxes=np.column_stack([calibrated, chosen.fluxes[:, others]]),
        apertures=(Aperture(radii[own], calibrated=True), *chosen.apertures[others]),
    ).select(covered, "inside the model's coverage (extrapolate uses the rest)")


def _trimmed(frames: Frames, length: float) -> Frames:
    return frames.select(frames.time >= frames.time[0] + length, "left after trimming")


def _solve_settled(
    frames: Frames, planet: Planet, settings: Settings, notes: list[str]
) -> Solution:
    start = frames.time[0]
    if prelude := selection.prelude_length(frames):
        # The lead-in to an event is worth more than a settled detector.
        lead_in = frames.time[: 2 * prelude]
        if not any(during(planet.orbit, event, lead_in).any() for event in ("eclipse", "transit")):
            frames = _trimmed(frames, frames.time[prelude] - start)
    solution = solve(frames, planet, settings)
    if settling := solution.settling():
        frames = _trimmed(frames, settling)
        solution = solve(frames, planet, settings)
    if trimmed := frames.time[0] - start:
        notes.append(f"The first {trimmed / MINUTE:.0f} minutes are trimmed as settling.")
    return solution
