"""The photometry table and its file."""

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import QTable

from exosift._errors import InputError
from exosift._files import PathLike, atomic
from exosift._fits import refuse_absurd_counts
from exosift.irac.binning import bin_means

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT, VERSION = "exosift-photometry", 1

_SUFFIXES = (".fits", ".ecsv")
_METADATA = "METADATA"
_CARDS = (
    *("format", "format_version", "channel", "radius", "radii", "annulus"),
    *("gain", "read_noise", "exposure_time", "frame_time"),
)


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


def check_table_name(path: PathLike) -> None:
    """Refuse a name whose format cannot hold a photometry table."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: a photometry table's name must end in .fits or .ecsv")


def write_table(table: Any, path: PathLike) -> None:
    """Write a photometry table atomically: as FITS, or as ECSV, which is far larger and slower."""
    check_table_name(path)
    table = QTable(table, copy=False)
    with atomic(path) as draft:
        if draft.suffix.lower() == ".ecsv":
            table.write(draft, format="ascii.ecsv")
            return
        from astropy.io import fits

        rows = fits.BinTableHDU(table.as_array(), name="PHOTOMETRY")
        # Other programs read these cards; astropy takes a repeated one for a list.
        for name in _CARDS:
            for value in [] if table.meta.get(name) is None else np.ravel(table.meta[name]):
                rows.header.append((name if len(name) <= 8 else f"HIERARCH {name}", value))
        rows.header["TARGET"] = ascii(table.meta.get("target", ""))[1:-1][:68]
        # Cards cannot hold nested settings or letters outside ASCII, so the whole record is JSON.
        text = json.dumps(dict(table.meta), default=lambda value: np.asarray(value).tolist())
        metadata = fits.ImageHDU(np.frombuffer(text.encode(), np.uint8), name=_METADATA)
        fits.HDUList([fits.PrimaryHDU(), rows, metadata]).writeto(draft)


def read_photometry(path: PathLike) -> Photometry:
    """Read a table that `write_table` wrote."""
    check_table_name(path)
    refuse_absurd_counts(path)
    try:
        table = _read_ecsv(path) if Path(path).suffix.lower() == ".ecsv" else _read_fits(path)
    except (OSError, ValueError, TypeError, KeyError, Warning) as error:
        raise InputError(f"{path} cannot be read as a photometry table: {error}") from None
    if table.meta.get("format") != FORMAT:
        raise InputError(f"{path} is not a photometry table of exosift")
    if (version := table.meta.get("format_version")) != VERSION:
        raise InputError(f"{path} has format version {version}; this exosift reads {VERSION}")
    return table


def _read_ecsv(path: PathLike) -> Photometry:
    table = Photometry.read(path, format="ascii.ecsv")
    table.meta = dict(table.meta)
    return table


def _read_fits(path: PathLike) -> Photometry:
    from astropy.io import fits

    # astropy only warns of a truncated file.
    with (
        warnings.catch_warnings(action="error"),
        Path(path).open("rb") as file,
        fits.open(file) as hdus,
    ):
        meta = json.loads(hdus[_METADATA].data.tobytes())
        rows = np.asarray(hdus["PHOTOMETRY"].data)
        columns = {
            name: rows[name].astype(rows[name].dtype.newbyteorder("="))
            for name in rows.dtype.names or ()
        }
    return Photometry(columns, meta=meta, copy=False)
