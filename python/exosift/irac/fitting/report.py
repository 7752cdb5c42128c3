"""The HTML page of a fit."""

import math
from typing import TYPE_CHECKING

from exosift._arrays import Array
from exosift._files import PathLike
from exosift._report import Report
from exosift.irac.fitting.alternatives import leaders
from exosift.irac.fitting.quantities import QUANTITIES

if TYPE_CHECKING:
    from exosift.irac.fitting.result import Fit

_SYMBOLS = {"bjd": "BJD_TDB", "kelvin": "K"}


def findings(fit: "Fit") -> dict[str, str]:
    """The results in words, for the page and the terminal."""
    lines = {}
    for name, (label, unit, factor, digits) in QUANTITIES.items():
        if name in fit.parameters:
            unit = _SYMBOLS.get(unit, unit)
            value, error = (factor * number for number in fit.parameters[name])
            if not math.isnan(error):
                lines[label] = f"{value:.{digits}f} ± {error:.{digits}f} {unit}"
            elif name.endswith("_time"):
                lines[label] = f"{value:.{digits}f} {unit}, fixed by the ephemeris"
        if name == "depth" and name in fit.parameters and not fit.detected:
            lines["Not detected; 3σ upper limit"] = f"{1e6 * fit.upper_limit:.0f} ppm"
    best, ratio = fit.best, fit.photon_noise_ratio
    learned = f"{best['correction']}, {'denoised ' * best['denoised']}bins of {best['bin_size']}"
    steps = ["the model"] * best["calibrated"] + [learned] * (best["correction"] != "none")
    lines["Likeliest alternative"] = (
        f"{', then '.join(steps) or 'no correction'}, {best['baseline']} baseline"
    ) + (f", radius {best['radius']:g}" if best["radius"] > 0 else "")
    lines["Residual RMS of a frame"] = f"{1e6 * fit.residual_rms:.0f} ppm" + (
        f", {ratio:.2f} times the photon noise" if ratio > 0 else ""
    )
    return lines


def report(fit: "Fit", alternatives: dict[str, Array], path: PathLike) -> None:
    """Write the page."""
    page = Report(f"{fit.target or 'Light curve'}: {fit.headline().split(', ')[0]}")
    page.facts(findings(fit))
    if fit.notes:
        page.paragraph(" ".join(fit.notes))
    page.figure(fit.plot(), "Light curves, centroids, noise against bin size, and alternatives")
    page.heading("How much the choices matter")
    page.paragraph(
        f"The result averages {len(alternatives['weight'])} alternatives by weight. Each row "
        "gives the depth of the likeliest one with that choice, and the weight of all that have it."
    )
    page.table(
        ["Choice", "Alternative", "Depth (ppm)", "Weight"],
        (
            [choice, label, f"{1e6 * depth:.0f} ± {1e6 * error:.0f}", f"{weight:.1%}"]
            for choice, label, depth, error, weight in leaders(alternatives)
        ),
    )
    if others := [(n, *pair) for n, pair in fit.parameters.items() if n not in QUANTITIES]:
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
