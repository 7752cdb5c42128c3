"""The HTML page of a fit."""

import math
from typing import TYPE_CHECKING

from exosift._files import PathLike
from exosift._report import Report
from exosift.irac.fitting.frames import MINUTE

if TYPE_CHECKING:
    from exosift.irac.fitting.result import Fit

_LINES = {
    "depth": ("Eclipse depth", 1e6, 0, "ppm"),
    "eclipse_time": ("Mid-eclipse", 1, 5, "BJD_TDB"),
    "eclipse_delay": ("Eclipse later than predicted by", 1 / MINUTE, 1, "minutes"),
    "transit_depth": ("Transit depth, (Rp/R★)²", 1e6, 0, "ppm"),
    "transit_time": ("Mid-transit", 1, 5, "BJD_TDB"),
    "transit_delay": ("Transit later than predicted by", 1 / MINUTE, 1, "minutes"),
    "phase_amplitude": ("Phase amplitude (half the range)", 1e6, 0, "ppm"),
    "phase_offset": ("Phase offset (east)", 1, 1, "degrees"),
    "nightside_flux": ("Nightside flux", 1e6, 0, "ppm"),
    "brightness_temperature": ("Dayside brightness temperature", 1, 0, "K"),
}


def findings(fit: "Fit") -> dict[str, str]:
    """The results in words, for the page and the terminal."""
    lines = {}
    for name, (label, factor, digits, unit) in _LINES.items():
        if name in fit.parameters:
            value, error = (factor * number for number in fit.parameters[name])
            if not math.isnan(error):
                lines[label] = f"{value:.{digits}f} ± {error:.{digits}f} {unit}"
            elif name.endswith("_time"):
                lines[label] = f"{value:.{digits}f} {unit}, fixed by the ephemeris"
        if name == "depth" and name in fit.parameters and not fit.detected:
            lines["Not detected; 3σ upper limit"] = f"{1e6 * fit.upper_limit:.0f} ppm"
    best, ratio = fit.best, fit.photon_noise_ratio
    lines["Likeliest alternative"] = (
        f"{'the model, then ' * best['calibrated']}{best['correction']}, "
        f"{'denoised ' * best['denoised']}bins of {best['bin_size']}, {best['baseline']} baseline"
    ) + (f", radius {best['radius']:g}" if best["radius"] > 0 else "")
    lines["Residual RMS of a frame"] = f"{1e6 * fit.residual_rms:.0f} ppm" + (
        f", {ratio:.2f} times the photon noise" if ratio > 0 else ""
    )
    return lines


def report(fit: "Fit", path: PathLike) -> None:
    """Write the page."""
    page = Report(f"{fit.target or 'Light curve'}: {fit.headline().split(', ')[0]}")
    page.facts(findings(fit))
    if fit.notes:
        page.paragraph(" ".join(fit.notes))
    page.figure(fit.plot(), "Light curves, centroids, noise against bin size, and alternatives")
    page.heading("How much the choices matter")
    page.paragraph(
        f"The result averages {len(fit.alternatives)} alternatives by weight. Each row gives the "
        "depth of the likeliest one with that choice, and the weight of all that have it."
    )
    page.table(
        ["Choice", "Alternative", "Depth (ppm)", "Weight"],
        (
            [
                choice,
                row["label"],
                f"{1e6 * row['depth']:.0f} ± {1e6 * row['depth_error']:.0f}",
                f"{row['weight']:.1%}",
            ]
            for choice, rows in fit.leaders().items()
            for row in rows
        ),
    )
    if others := [(name, *pair) for name, pair in fit.parameters.items() if name not in _LINES]:
        page.heading("Other fitted parameters")
        page.table(
            ["Name", "Value", "Error"],
            ([n, f"{v:.10g}" if v > 1e4 else v, e] for n, v, e in others),
        )
    settings = dict(fit.provenance["settings"])
    planet = ", ".join(f"{name} = {value}" for name, value in settings["planet"].items() if value)
    used = {name: value for name, value in settings.items() if value not in (None, [])}
    page.provenance(fit.provenance | {"settings": used | {"planet": planet}})
    page.write(path)
