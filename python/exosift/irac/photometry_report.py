"""The plot and the report of a photometry table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exosift._arrays import robust_std
from exosift._files import PathLike
from exosift._report import Report, new_figure
from exosift.irac.flags import Flag

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from exosift.irac.table import Photometry

_MOST_POINTS = 5000
_BINS = 150


def plot(table: "Photometry") -> "Figure":
    figure = new_figure(10.5, 7)
    grid = figure.add_gridspec(5, 2, width_ratios=[2, 1], left=0.09, right=0.97, top=0.97)
    grid.update(bottom=0.07, hspace=0.12, wspace=0.22)
    usable = np.flatnonzero(np.asarray(table["flags"]) == 0)
    if not len(usable):
        figure.text(0.5, 0.5, "Every frame is flagged.", ha="center")
        return figure
    shown = table[usable[:: 1 + len(usable) // _MOST_POINTS]]
    binned = table.binned(1 + len(usable) // _BINS)
    start, level = table["time"][0], np.median(shown["flux"])
    labels = {"flux": "Relative flux", "x": "x (px)", "y": "y (px)"}
    labels |= {"noise_pixels": "Noise pixels", "sky": "Sky (e⁻/px)"}
    for row, (name, label) in enumerate(labels.items()):
        axes = figure.add_subplot(grid[row, 0], ylabel=label)
        for points, style in ((shown, {"color": "#b4bfcc", "ms": 1.5}), (binned, {"ms": 3})):
            scale = level if name == "flux" else 1
            axes.plot(24 * (points["time"] - start), points[name] / scale, ".", mew=0, **style)
        axes.tick_params(labelbottom=name == "sky")
    axes.set_xlabel(f"Hours from BJD_TDB {start:.5f}")

    axes = figure.add_subplot(grid[:3, 1], xlabel="x (px)", ylabel="y (px)")
    dots = axes.scatter(binned["x"], binned["y"], c=binned["flux"] / level, s=14)
    figure.colorbar(dots, label="Relative flux, in bins", location="top")
    axes.locator_params(nbins=4)
    axes = figure.add_subplot(grid[3:, 1].subgridspec(2, 1, height_ratios=[1, 6])[1])
    left, bottom = np.median(shown["stamp_x"]) - 2.5, np.median(shown["stamp_y"]) - 2.5
    star = np.sqrt(np.median(shown["pixels"], axis=0).clip(0))
    axes.imshow(star, origin="lower", cmap="gray", extent=(left, left + 5, bottom, bottom + 5))
    axes.set_xlabel("The median star (square root)")
    return figure


def summary(table: Any) -> dict[str, Any]:
    """The figures that describe a table, with the names that people are shown."""
    flags = np.asarray(table["flags"])
    facts: dict[str, Any] = {"Frames": len(flags), "Usable": int(np.sum(flags == 0))}
    for flag in Flag:
        if count := np.count_nonzero(flags & flag):
            facts[f"Flagged: {str(flag.name).lower().replace('_', ' ')}"] = int(count)
    if facts["Usable"] > 1:
        flux, error, x, y = (
            np.asarray(table[name])[flags == 0] for name in ("flux", "flux_error", "x", "y")
        )
        level = np.median(flux)
        facts["Position"] = f"({np.median(x):.3f}, {np.median(y):.3f})"
        facts["Flux"] = f"{level:,.0f} electrons"
        scatter = robust_std(np.diff(flux)) / 2**0.5
        facts["Scatter from frame to frame"] = f"{1e6 * scatter / level:,.0f} ppm"
        facts["Formal error"] = f"{1e6 * np.median(error) / level:,.0f} ppm"
    return facts


def report(table: "Photometry", path: PathLike) -> None:
    page = Report(f"Photometry of {table.meta['target'] or 'a star'}")
    page.facts({"Channel": table.meta["channel"], **summary(table)})
    page.figure(plot(table), "The flux, centroid, noise pixels and sky against time")
    page.provenance(table.meta)
    page.write(path)
