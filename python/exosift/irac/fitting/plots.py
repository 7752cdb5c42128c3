"""The figure of a fit."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exosift._arrays import Array
from exosift._report import new_figure
from exosift.irac.fitting import curve
from exosift.irac.fitting.alternatives import Leader, leaders
from exosift.irac.fitting.frames import Frames

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from exosift.irac.fitting.result import Fit

_DATA, _MODEL, _OTHER = "#2b5c8a", "#d1495b", "#8a94a3"
_POINTS = {"marker": ".", "markersize": 4, "linestyle": "none", "color": _DATA}
_LONGEST_GAP = 3
"""Hours; the plot closes longer ones."""


def plot(
    fit: "Fit", light_curve: dict[str, Array], frames: Frames, alternatives: dict[str, Array]
) -> "Figure":
    """Time series on the left; on the right, the noise and how much the choices matter."""
    figure = new_figure(11, 8.5)
    left = figure.add_gridspec(
        4, 1, left=0.075, right=0.58, top=0.96, bottom=0.06, hspace=0.1, height_ratios=[3, 4, 2, 2]
    )
    right = figure.add_gridspec(2, 1, left=0.75, right=0.985, top=0.96, bottom=0.06, hspace=0.2)
    _series([figure.add_subplot(left[row]) for row in range(4)], fit, light_curve, frames)
    _noise(
        figure.add_subplot(right[0]),
        fit,
        curve.rms_by_bin_size(light_curve["residual"], frames.cadence),
    )
    _alternatives(figure.add_subplot(right[1]), fit, leaders(alternatives))
    return figure


def _series(axes: list[Any], fit: "Fit", light_curve: dict[str, Array], frames: Frames) -> None:
    raw, corrected, residuals, centroids = axes
    binned = curve.binned(light_curve, frames, 300 if "phase_amplitude" in fit.parameters else 120)
    fine = curve.binned(light_curve, frames, 1000)
    start = fine["time"][0]
    steps = np.diff(24 * fine["time"], prepend=24 * start)
    closed = np.where(steps > _LONGEST_GAP, 1, steps).cumsum()
    hours = np.interp(binned["time"], fine["time"], closed)

    raw.plot(hours, binned["raw_flux"], **_POINTS, label="data")
    raw.plot(hours, binned["systematics"] * binned["model"], c=_MODEL, lw=0.8, label="full model")
    raw.set_ylabel("Raw flux")
    raw.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.97))
    corrected.plot(hours, 1e6 * (binned["flux"] - 1), **_POINTS)
    corrected.plot(closed, 1e6 * (fine["model"] - 1), c=_MODEL, lw=1.5)
    corrected.set_ylabel("Corrected flux − 1 (ppm)")
    noise = 1e6 * np.median(binned["flux_err"])
    if fit.detected and fit.transit_depth > 3 * fit.depth and "transit_time" in fit.parameters:
        # The transit would flatten everything else, and the raw panel shows it.
        corrected.set_ylim(
            -0.3e6 * fit.depth - 3 * noise, 1e6 * (fine["model"].max() - 1) + 4 * noise
        )
    residuals.axhspan(-noise, noise, color=_OTHER, alpha=0.25, lw=0)
    residuals.plot(hours, 1e6 * binned["residual"], **_POINTS)
    residuals.set_ylabel("Residual (ppm)")
    for name, colour in (("x", _DATA), ("y", _MODEL)):
        middle = np.median(fine[name])
        centroids.plot(
            closed, fine[name] - middle, c=colour, lw=0.6, label=f"{name} − {middle:.2f}"
        )
    centroids.legend(frameon=False, ncols=2, loc="upper right", borderpad=0)
    centroids.margins(y=0.25)
    centroids.set_ylabel("Centroid (px)")
    gaps = ", with gaps between visits closed" if steps.max() > _LONGEST_GAP else ""
    centroids.set_xlabel(f"Hours from BJD {start:.4f}{gaps}")
    for panel in axes:
        panel.set_xlim(-0.01 * closed[-1], 1.01 * closed[-1])
        panel.locator_params(axis="y", nbins=5)
        panel.ticklabel_format(axis="y", useOffset=False)
        if panel is not centroids:
            panel.set_xticks([])


def _noise(panel: Any, fit: "Fit", table: dict[str, Array]) -> None:
    seconds = table["seconds"]
    rms, error, white = (1e6 * table[name] + 1e-6 for name in ("rms", "rms_error", "white"))
    panel.fill_between(seconds, rms - error, rms + error, color=_DATA, alpha=0.25, lw=0)
    panel.plot(seconds, rms, c=_DATA, label="residuals ± 1σ")
    panel.plot(seconds, white, c=_MODEL, lw=1, label="if white")
    if fit.photon_noise_ratio > 0:
        panel.plot(seconds, white / fit.photon_noise_ratio, "--", c=_OTHER, label="photon noise")
    panel.set(xscale="log", yscale="log", xlabel="Bin length (s)", ylabel="RMS (ppm)")
    # Plain labels, since the default ones load a typesetter that takes longer than the plot.
    for axis in panel.xaxis, panel.yaxis:
        axis.set_major_formatter("{x:g}")
    panel.minorticks_off()
    panel.legend(frameon=False, loc="lower left")


def _alternatives(panel: Any, fit: "Fit", leading: list[Leader]) -> None:
    _, labels, *figures = zip(*leading, strict=True)
    depths, errors, weights = np.array(figures) * [[1e6], [1e6], [1]]
    kind = "depth" if "depth" in fit.parameters else "transit_depth"
    centre, error = 1e6 * np.array(fit.parameters[kind])
    places = -np.arange(len(labels))
    panel.axvspan(centre - error, centre + error, color=_MODEL, alpha=0.15, lw=0)
    panel.axvline(centre, c=_MODEL, lw=1)
    panel.hlines(places, depths - errors, depths + errors, color=_OTHER, lw=1)
    panel.scatter(depths, places, s=6 + 50 * weights, c=_DATA, zorder=3)
    # As text, since a tick for each would take a tenth of the plot's time.
    panel.set_yticks([])
    beside = {"transform": panel.get_yaxis_transform(), "ha": "right", "va": "center", "size": 8}
    for place, label in zip(places, labels, strict=True):
        panel.text(-0.025, place, label, **beside)
    panel.set_xlim(centre - 6 * error, centre + 6 * error)
    panel.locator_params(axis="x", nbins=4)
    panel.set_xlabel(f"{'Eclipse' if kind == 'depth' else 'Transit'} depth (ppm); area is weight")
