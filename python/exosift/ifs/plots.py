"""Figures and the report of a detection."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exosift._arrays import Array
from exosift._report import Report, new_figure

if TYPE_CHECKING:
    from astropy.table import QTable
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from exosift.ifs.detection import Detection

_MOST_DRAWN = 4
_SPECTRUM_BIN = 8
_PLACE = ("x", "y", "separation", "position_angle")


def draw_map(axes: "Axes", map: Array, center: tuple[float, float]) -> Any:
    finite = map[np.isfinite(map)] if np.isfinite(map).any() else np.zeros(1)
    low, middle, high = np.percentile(finite, [1, 50, 84])
    # A very bright companion would leave the rest of the map one colour.
    top = (
        min(finite.max(), middle + 15 * (high - middle))
        if high > middle + 1e-3 * np.ptp(finite)
        else finite.max()
    )
    image = axes.imshow(
        map, origin="lower", cmap="magma", vmin=low, vmax=top, interpolation="nearest"
    )
    axes.set_autoscale_on(False)
    axes.plot(*center, marker="*", color="white", markersize=9)
    return image


def draw_contrast(axes: "Axes", table: "QTable") -> None:
    axes.semilogy(table["separation"], table["contrast"], marker=".")
    axes.set(xlabel="Separation (px)", ylabel="Contrast")
    for set_format in (axes.yaxis.set_major_formatter, axes.yaxis.set_minor_formatter):
        set_format(lambda value, _: f"{value:.0e}" if f"{value:.0e}"[0] in "12357" else "")


def _sources(table: "QTable") -> list[tuple[str, "QTable"]]:
    names = list(dict.fromkeys(table["source"].tolist()))
    drawn = (
        names[:_MOST_DRAWN]
        + [name for name in names[_MOST_DRAWN:] if name.startswith("forced")][:_MOST_DRAWN]
    )
    return [(name, table[table["source"] == name]) for name in drawn]


def detection_figure(result: "Detection") -> "Figure":
    observation = result.detector.observation
    curves = result.curves if len(result.detector.velocities) > 1 else None
    panels = 1 + (curves is not None) + (result.contrast_limit is not None)
    figure = new_figure(5.6 + 4 * (panels - 1), 4.4)
    width = figure.get_figwidth()
    axes = figure.add_axes((0.7 / width, 0.13, 3.5 / width, 0.79))
    image = draw_map(axes, result.map, observation.center)
    figure.colorbar(
        image,
        figure.add_axes((4.35 / width, 0.13, 0.15 / width, 0.79)),
        label=result.detector.label,
    )
    axes.set(xlabel="x (px)", ylabel="y (px)", title=result.detector.name)
    turn = np.exp(1j * np.linspace(0, 2 * np.pi, 40)) * observation.fwhm
    for rank, row in enumerate(result.candidates[:_MOST_DRAWN], 1):
        axes.plot(row["x"] + turn.real, row["y"] + turn.imag, color="cyan", linewidth=0.8)
        axes.annotate(
            str(rank),
            (row["x"], row["y"]),
            (0, 3.5 * 72 * observation.fwhm / max(result.map.shape) + 3),
            textcoords="offset points",
            color="cyan",
            ha="center",
        )
    others = (figure.add_axes(((6.1 + 4.1 * i) / width, 0.13, 3.1 / width, 0.79)) for i in range(2))
    if curves is not None:
        axes = next(others)
        for name, rows in _sources(curves):
            axes.plot(rows["velocity"].value, rows["correlation"], label=name)
        axes.set(xlabel="Velocity (km/s)", title="Correlation")
        axes.legend(frameon=False, loc="upper left", fontsize="small")
    if result.contrast_limit is not None:
        axes = next(others)
        draw_contrast(axes, result.contrast_limit)
        axes.set_title("Contrast limit")
    return figure


def _spectra_figure(spectra: "QTable") -> "Figure":
    sources = _sources(spectra)
    figure = new_figure(13.6, 0.8 + 2.2 * len(sources))
    figure.subplots_adjust(
        left=0.07,
        right=0.98,
        bottom=0.55 / figure.get_figheight(),
        top=1 - 0.25 / figure.get_figheight(),
    )
    for axes, (name, rows) in zip(
        figure.subplots(len(sources), sharex=True, squeeze=False)[:, 0], sources, strict=True
    ):
        wavelength, weight = (
            rows["wavelength"].value,
            np.nan_to_num(rows["contrast_error"].data ** -2.0),
        )
        gaps = np.flatnonzero(np.diff(wavelength) > 5 * np.median(np.diff(wavelength))) + 1
        starts = np.union1d(np.arange(0, len(rows), _SPECTRUM_BIN), gaps)
        total = np.add.reduceat(weight, starts)
        total[total == 0] = np.nan
        at, measured, model, error = (
            np.insert(values, np.searchsorted(starts, gaps), np.nan)
            for values in [
                *(
                    np.add.reduceat(np.nan_to_num(v * weight), starts) / total
                    for v in (wavelength, rows["contrast"].data, rows["model"].data)
                ),
                total**-0.5,
            ]
        )
        axes.fill_between(at, measured - error, measured + error, color="0.85", linewidth=0)
        axes.plot(
            at,
            measured,
            color="0.25",
            linewidth=0.7,
            label=f"{name}, in bins of {_SPECTRUM_BIN} channels",
        )
        axes.plot(at, model, color="tab:red", linewidth=1, label="template")
        axes.set(ylabel="Planet / star")
        axes.legend(frameon=False, loc="upper right", ncols=2, fontsize="small")
    axes.set_xlabel("Wavelength (µm)")
    return figure


def _with_error(value: float, error: float) -> str:
    """Both to the error's second digit, joined so that a cell does not wrap."""
    digits = max(0, 1 - int(np.floor(np.log10(error)))) if 0 < error < np.inf else 0
    return f"{value:.{digits}f}\xa0±\xa0{error:.{digits}f}"


def add_table(report: Report, table: "QTable") -> None:
    """Add a table, with each error beside its value and without empty columns."""

    def plain(name: str) -> list[Any]:
        return np.asarray(getattr(table[name], "value", table[name])).tolist()

    headings, columns = [], []
    for name in table.colnames:
        values, error = (
            plain(name),
            name.removesuffix("_mas") + "_error" + "_mas" * name.endswith("_mas"),
        )
        if "_error" in name or all(value != value for value in values):
            continue
        if name == "false_alarm_probability":
            values = [f"{value:.2g}".replace("-", "−") for value in values]
        elif error in table.colnames:
            values = [
                _with_error(v, e) if e == e else v
                for v, e in zip(values, plain(error), strict=True)
            ]
        unit = table[name].unit or ("px" if name in ("x", "y", "separation") else None)
        headings.append(
            name.removesuffix("_mas").replace("_", " ") + (f" ({unit})" if unit else "")
        )
        columns.append(values)
    report.table(["", *headings], zip(range(1, len(table) + 1), *columns, strict=True))


def verdict(result: "Detection") -> str:
    """One sentence on what was found."""
    chances = np.asarray(result.candidates["false_alarm_probability"])
    if not len(chances):
        return "The map has no peak."
    if np.isnan(chances).all():
        return "This method's scores are not calibrated: the highest peaks may be noise."
    if count := int(np.sum(chances < 0.01)):
        subject = "candidates have" if count > 1 else "candidate has"
        return f"{count} {subject} a false-alarm probability under 0.01."
    limit = result.contrast_limit
    reach = (
        ""
        if limit is None or not len(limit)
        else f" The median contrast limit is {np.median(limit['contrast']):.2g}."
    )
    return f"No candidate has a false-alarm probability under 0.01.{reach}"


def detection_report(result: "Detection") -> Report:
    name = result.detector.observation.name
    report = Report(f"Planet search: {name}" if name else "Planet search")
    report.paragraph(verdict(result))
    report.figure(result.plot(), "The detection map")
    for title, table in (("Candidates", result.candidates), ("Forced positions", result.forced)):
        if table is not None and len(table):
            report.heading(title)
            place = [name for name in table.colnames if name.startswith(_PLACE)]
            add_table(report, table[place])
            add_table(report, table[[name for name in table.colnames if name not in place]])
    if result.spectra is not None:
        report.heading("Spectra")
        report.paragraph("The continuum goes with the starlight, so only the lines are measured.")
        report.figure(_spectra_figure(result.spectra), "Extracted spectra")
    report.provenance(result.provenance)
    return report
