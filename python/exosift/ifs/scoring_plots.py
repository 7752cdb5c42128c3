"""Figures of mROC curves and contrast curves."""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from exosift._report import new_figure
from exosift.ifs.plots import draw_contrast, draw_map

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from exosift.ifs.contrast_curves import ContrastCurve
    from exosift.ifs.roc_curves import Mroc

_MOST_LABELLED = 4
"""The thresholds of more curves would be written over each other."""


def curves_figure(result: "Mroc", *, most_false: float = 1.0) -> "Figure":
    table = result.table
    contrasts = list(dict.fromkeys(table["contrast"].tolist()))
    annuli = sorted(
        set(zip(table["inner"].tolist(), table["outer"].tolist(), strict=True)), reverse=True
    )
    figure = new_figure(1.5 + 3.4 * len(annuli), 0.8 + 2.6 * len(contrasts))
    figure.set_layout_engine("constrained")
    grid = figure.subplots(len(contrasts), len(annuli), sharex=True, sharey=True, squeeze=False)
    for axes, (contrast, (inner, outer)) in zip(
        grid.flat, itertools.product(contrasts, annuli), strict=True
    ):
        for name in result.examples:
            chosen = (
                (table["contrast"] == contrast)
                & (table["inner"] == inner)
                & (table["outer"] == outer)
            )
            rows = table[chosen & (table["method"] == name)]
            false, found = rows["mean_false_positives"].data, rows["true_positive_rate"].data
            (line,) = axes.plot(false, found, marker=".", label=name)
            labelled = (most_false, 0) if len(result.examples) <= _MOST_LABELLED else ()
            for index in {int(np.argmax(false <= level)) for level in labelled}:
                axes.annotate(
                    f" {rows['threshold'][index]:.3g}",
                    (false[index], found[index]),
                    color=line.get_color(),
                    size=7,
                    va="top",
                )
        axes.set(
            title=f"{contrast:.2g}, {inner:g}–{outer:g} FWHM",
            xlim=(-0.04 * most_false, 1.12 * most_false),
            ylim=(-0.08, 1.05),
        )
    figure.supxlabel("False positives in a map")
    figure.supylabel("True positive rate")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def thresholds_figure(result: "Mroc") -> "Figure":
    from scipy.ndimage import label

    from exosift.ifs.maps import count_blobs

    settings = result.provenance["settings"]
    figure = new_figure(12.5, 2.6 * len(result.examples))
    figure.set_layout_engine("constrained")
    grid = figure.subplots(
        len(result.examples), 5, squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for row, (name, (map, place)) in zip(grid, result.examples.items(), strict=True):
        draw_map(row[0], map, settings["center"])
        row[0].set_title(name)
        levels = np.unique(result.table["threshold"][result.table["method"] == name])
        for axes, level in zip(row[1:], np.quantile(levels, [0, 0.2, 0.4, 0.7]), strict=True):
            blobs, count = label(map > level)
            colours = np.ones((count + 1, 3))
            for blob in range(1, count + 1):
                true, false = count_blobs(blobs == blob, 0.5, place, settings["fwhm"])
                colours[blob] = (
                    (0.1, 0.6, 0.2)
                    if true[0]
                    else (0.85, 0.1, 0.1)
                    if false[0]
                    else (0.8, 0.8, 0.8)
                )
            axes.imshow(colours[blobs], origin="lower", interpolation="nearest")
            axes.set_title(f"above {level:.4g}")
    return figure


def contrast_figure(result: "ContrastCurve") -> "Figure":
    figure, settings = new_figure(6.4, 4.4), result.provenance["settings"]
    figure.set_layout_engine("constrained")
    axes = figure.subplots()
    draw_contrast(axes, result.table[np.isfinite(result.table["contrast"])])
    axes.set_title(
        f"{settings['method']}: {settings['completeness']:.0%} found above {result.threshold:.3g}"
    )
    return figure
