"""Observations as FITS files that `read` opens."""

from pathlib import Path
from typing import Any

import numpy as np

from exosift._files import PathLike, atomic
from exosift._fits import fits_text
from exosift.ifs.observation import Observation
from exosift.ifs.reading import CUBE_FORMAT


def write_cubes(observation: Observation, path: PathLike, *, with_star: bool) -> None:
    """Write one 4-D file if `path` ends in `.fits`, and otherwise a folder of ESO-style cubes.

    `with_star` puts the star's position and FWHM in the headers. The wavelengths must be even.
    """
    from astropy.io import fits

    wavelength, angles = observation.wavelength, observation.angles
    assert wavelength is not None
    cards: dict[str, Any] = {
        "EXOCUBE": (CUBE_FORMAT, "version of exosift's cube layout"),
        "OBJECT": fits_text(observation.name),
        "CTYPE3": "WAVE",
        "CUNIT3": "um",
        "CRPIX3": 1.0,
        "CRVAL3": wavelength[0],
        "CDELT3": np.diff(wavelength).mean(),
        "SPEC_RES": float(np.mean(observation.resolving_power)),
    }
    if with_star:
        cards |= {
            "PSF_FWHM": observation.fwhm,
            "STAR_X": observation.center[0],
            "STAR_Y": observation.center[1],
        }
    if Path(path).suffix != ".fits":
        for index, angle in enumerate(angles):
            hdu = fits.PrimaryHDU(observation.exposures[index])
            hdu.header.update(
                cards | {f"HIERARCH ESO TEL PARANG {end}": angle for end in ("START", "END")}
            )
            with atomic(Path(path, f"exposure_{index:04}.fits")) as draft:
                hdu.writeto(draft)
        return
    header = fits.PrimaryHDU(np.broadcast_to(np.float32(0), observation.shape)).header
    header.update(cards)
    with atomic(path) as draft:
        with fits.StreamingHDU(str(draft), header) as stream:
            for index in range(len(angles)):
                stream.write(observation.exposures[index])
        fits.append(draft, angles, fits.Header({"EXTNAME": "ANGLES", "BUNIT": "deg"}), verify=False)
