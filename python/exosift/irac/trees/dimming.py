"""What photometry would give if the star, and not the sky, had dimmed in the pixels."""

from dataclasses import dataclass

import numpy as np

from exosift._arrays import FWHM_PER_SIGMA, Array
from exosift.irac.trees.rows import Rows


def dimmed(rows: Rows, factor: Array) -> Rows:
    """`rows` with the star's light in each frame multiplied by `factor`."""
    return _DimmedRows(rows.table, rows.index, rows, factor)


@dataclass(frozen=True)
class _DimmedRows(Rows):
    before: Rows
    factor: Array

    @property
    def undimmed(self) -> Rows:
        return self.before

    def _read(self, name: str) -> Array:
        before, factor = self.before, self.factor
        values = before[name]
        match name:
            case "flux" | "pixels":
                return (values.T * factor).T
            case "sky" if "background" in self.table:
                # The annulus holds some of the star's light.
                return values + (factor - 1) * (values - before["background"])
            case "sky_scatter":
                read_noise = self.table.meta.get("read_noise") or 0
                structure = (values**2 - read_noise**2 - np.abs(before["sky"])).clip(0)
                return np.sqrt(values**2 + (factor**2 - 1) * structure)
            case "sky_error":
                return values * self["sky_scatter"] / before["sky_scatter"]
            case "flux_error" if "sky_scatter" in self.table:
                from_sky = (values**2 - before["flux"]).clip(0)
                change = (self["sky_scatter"] / before["sky_scatter"]) ** 2
                return np.sqrt(values**2 + (change - 1) * from_sky + (factor - 1) * before["flux"])
            case "flux_error":
                return values * np.sqrt(factor)
            case "x_error" | "y_error":
                from_star = (before[f"{name[0]}_fwhm"] / FWHM_PER_SIGMA) ** 2 / before["flux"]
                return np.sqrt(values**2 + (factor - 1) * np.fmin(from_star, values**2)) / factor
        # Centroids and widths are ratios of the star's pixels, so they do not change.
        return values
