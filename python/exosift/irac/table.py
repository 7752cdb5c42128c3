"""The photometry table."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from astropy.table import QTable

from exosift._errors import InputError
from exosift._files import PathLike
from exosift.irac import table_file
from exosift.irac.binning import bin_means

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Photometry(QTable):  # type: ignore[misc]
    """An astropy table with a row for each frame, and plain numbers in its columns.

    Columns:
        time: Mid-exposure BJD_TDB.
        flux, flux_error: Electrons in the aperture, less the sky.
        x, y, x_error, y_error: The centroid, in pixels.
        x_fwhm, y_fwhm: Widths from the second moments, in pixels.
        noise_pixels: `(ΣI)² / ΣI²` in the centroid's box.
        background: The median of the centroid's outer ring, in electrons a pixel.
        sky, sky_scatter, sky_error: The annulus's clipped mean, its standard deviation, and the
            error of the mean, likewise.
        temperature: Of the detector, in kelvin.
        aor, frame: The observation's key, and the frame's index in its cube.
        flags: Zero for a usable frame; see `Flag`.
        pixels: 5 × 5 pixels `[y, x]` less `sky`, centred on the pixel `stamp_x`, `stamp_y`.
        flux_by_radius: The flux for each of `meta["radii"]`.
    """

    def binned(self, frames: int) -> "Photometry":
        """The means of each `frames` usable frames, with the errors of those means.

        No bin spans two pointings, so the last of each may be short; `frames` gives its size.
        """
        columns = {name: np.asarray(self[name]) for name in self.colnames}
        return Photometry(bin_means(columns, frames), meta=dict(self.meta), copy=False)

    def plot(self) -> "Figure":
        """The flux, centroid, noise pixels and sky against time, and the flux across the pixel."""
        from exosift.irac.photometry_report import plot

        return plot(self)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page with the plot, the flags and the settings."""
        from exosift.irac.photometry_report import report

        report(self, path)


def read_photometry(path: PathLike) -> Photometry:
    """Read a table that `write_table` wrote."""
    table_file.check_table_name(path)
    as_text = Path(path).suffix.lower() == ".ecsv"
    try:
        table = table_file.read_ecsv(path) if as_text else table_file.read_fits(path)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, Warning) as error:
        raise InputError(f"{path} cannot be read as a photometry table: {error}") from None
    if table.meta.get("format") != table_file.FORMAT:
        raise InputError(f"{path} is not a photometry table of exosift")
    table_file.require_known_version(table, path)
    return Photometry(table, meta=table.meta, copy=False)
