"""The figures of a model's diagnostics."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from exosift._report import new_figure
from exosift.irac.trees.coverage import cell_centers, occupied_cells
from exosift.irac.trees.diagnosis import Diagnosis

_WIDTH = 10.5
_FEWEST_IN_A_CELL = 5


def _panels(count: int, height: float, **options: Any) -> tuple[Figure, list[Any]]:
    """`count` panels in rows of up to five, each row this high."""
    columns = min(count, 5 if count > 9 else 3)
    rows = math.ceil(count / columns)
    figure = new_figure(_WIDTH, rows * height)
    figure.set_layout_engine("tight")
    panels = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for unused in panels[count:]:
        unused.remove()
    return figure, panels[:count]


def _gain(diagnosis: Diagnosis) -> Figure:
    features, x, y, measured = diagnosis.frames()
    predicted = diagnosis.corrector.forest.predict(features)
    cells, cell = occupied_cells(x, y)
    counts = np.bincount(cell)
    shown = counts >= min(_FEWEST_IN_A_CELL, counts.max())
    figure, panels = _panels(2, 4.3)
    maps = {"Predicted gain": (predicted, "viridis")}
    maps["Measured over predicted gain"] = (measured / predicted, "RdBu_r")
    reach = np.ptp(np.percentile(predicted, [1, 99])) / 2
    for axes, (title, (values, colours)) in zip(panels, maps.items(), strict=True):
        means = (np.bincount(cell, values) / counts)[shown]
        limits = {} if values is predicted else {"vmin": 1 - reach, "vmax": 1 + reach}
        axes.plot(*diagnosis.corrector.coverage.centers(), ".", color="#c9d0d9", ms=3, zorder=0)
        dots = axes.scatter(
            *cell_centers(cells[shown]), c=means, marker="s", cmap=colours, **limits
        )
        axes.set(title=title, xlabel="x (px)", ylabel="y (px)", aspect="equal")
        figure.colorbar(dots)
    return figure


def _importance(diagnosis: Diagnosis) -> Figure:
    names = diagnosis.corrector.features
    figure, panels = _panels(3, 1.2 + 0.22 * len(names), sharey=True)
    for axes, (kind, shares) in zip(panels, diagnosis.importance().items(), strict=True):
        axes.barh(names, shares)
        axes.set_xlabel(f"Share of the importance by {kind}")
    panels[0].invert_yaxis()
    return figure


def _permutation(diagnosis: Diagnosis) -> Figure:
    names, falls = diagnosis.corrector.features, diagnosis.permutation_importance()
    figure, (axes,) = _panels(1, 1.2 + 0.22 * len(names))
    order = np.argsort(falls.mean(axis=1))
    axes.barh(np.array(names)[order], falls.mean(axis=1)[order], xerr=falls.std(axis=1)[order])
    axes.set_xlabel("Fall in R² when the feature is shuffled")
    return figure


def _dependence(diagnosis: Diagnosis) -> Figure:
    names = diagnosis.corrector.features
    figure, panels = _panels(len(names), 2.4, sharey=True)
    for axes, name, grid, gain in zip(panels, names, *diagnosis.partial_dependence(), strict=True):
        axes.plot(grid, gain)
        axes.set(xlabel=name, ylabel="Mean gain" if axes.get_subplotspec().is_first_col() else "")
        axes.locator_params(nbins=3)
    return figure


def _correlation(diagnosis: Diagnosis) -> Figure:
    from scipy.cluster.hierarchy import dendrogram

    names, (matrix, linkage) = diagnosis.corrector.features, diagnosis.correlation()
    figure, (tree, grid) = _panels(2, 3 + 0.12 * len(names))
    order = [0]
    if len(linkage):
        order = dendrogram(linkage, labels=list(names), ax=tree, leaf_rotation=90)["leaves"]
    tree.set_ylabel("Ward distance")
    image = grid.imshow(matrix[np.ix_(order, order)], cmap="RdBu_r", vmin=-1, vmax=1)
    labels = [names[number] for number in order]
    grid.set_xticks(range(len(names)), labels, rotation=90)
    grid.set_yticks(range(len(names)), labels)
    figure.colorbar(image, label="Spearman correlation")
    return figure


def _histograms(diagnosis: Diagnosis) -> Figure:
    names = diagnosis.corrector.features
    figure, panels = _panels(len(names), 2.2)
    for axes, name, (edges, own, science) in zip(
        panels, names, diagnosis.histograms(), strict=True
    ):
        if diagnosis.corrector.sample.size:
            axes.stairs(own, edges, fill=True, color="#d98880", label="Calibration")
        if science is not None:
            axes.stairs(science, edges, color="C0", label="Science")
        axes.set(xlabel=name, yticks=[])
        axes.locator_params(axis="x", nbins=3)
    panels[0].legend(fontsize="small", frameon=False)
    return figure


PLOTS: dict[str, Callable[[Diagnosis], Figure]] = {
    "gain": _gain,
    "importance": _importance,
    "permutation": _permutation,
    "dependence": _dependence,
    "correlation": _correlation,
    "histograms": _histograms,
}
