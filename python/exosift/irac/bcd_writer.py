"""Writing a visit as BCD files."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from exosift._core import __version__
from exosift._errors import InputError
from exosift._files import PathLike, atomic
from exosift._fits import fits_text
from exosift._progress import progress
from exosift.irac.dates import MJD_ZERO
from exosift.irac.fits_writing import Card, header, padding
from exosift.irac.signal import DAY
from exosift.irac.visit import Visit

# Any values would do for these, since readers take them from the header.
_FLUX_CONVERSION = 0.1447
_TDB_LESS_UTC = 67.184
_MJD_OF_J2000 = 51_544.5


def write_bcds(visit: Visit, folder: PathLike) -> None:
    """Write one file for each cube, or for each frame that belongs to none."""
    if not (visit.channel and visit.gain and visit.exposure_time and visit.frame_time):
        raise InputError("only a visit that was read or simulated has what a BCD header needs")
    shared: list[Card] = [
        ("CREATOR", f"exosift {__version__}"),
        ("INSTRUME", "IRAC"),
        ("CHNLNUM", visit.channel),
        ("OBJECT", fits_text(visit.target)),
        ("BUNIT", "MJy/sr"),
        ("GAIN", visit.gain),
        ("FLUXCONV", _FLUX_CONVERSION),
        ("RONOISE", visit.read_noise),
        ("EXPTIME", visit.exposure_time),
        ("FRAMTIME", visit.frame_time),
    ]
    to_surface_brightness = np.float32(_FLUX_CONVERSION / (visit.gain * visit.exposure_time))
    cubes = list(pairwise([*np.flatnonzero(visit.frame <= 0).tolist(), len(visit)]))
    for number, (start, stop) in enumerate(progress(cubes, "Writing BCD files")):
        count, aor = stop - start, int(visit.aor[start])
        span = (visit.time[stop - 1] - visit.time[start]) * DAY
        period = span / (count - 1) if count > 1 else visit.frame_time
        mjd = visit.time[start] - MJD_ZERO - (period / 2 + _TDB_LESS_UTC) / DAY
        seconds = round((mjd - _MJD_OF_J2000) * DAY, 3)
        sizes = (*visit.shape[::-1], count)[: 2 if count == 1 else 3]
        numbers: dict[str, float] = {"BITPIX": -32, "NAXIS": len(sizes)}
        numbers |= {f"NAXIS{axis}": size for axis, size in enumerate(sizes, 1)}
        numbers |= {"AORKEY": aor, "EXPID": number, "AINTBEG": 0, "ATIMEEND": count * period}
        numbers |= {"BMJD_OBS": mjd, "UTCS_OBS": seconds, "ET_OBS": seconds + _TDB_LESS_UTC}
        numbers |= {"AFPAT2B": visit.temperature[start], "AFPAT2E": visit.temperature[stop - 1]}
        pixels = np.empty((count, *visit.shape), ">f4")
        np.multiply(visit.frames(start, stop), to_surface_brightness, out=pixels)
        name = f"SPITZER_I{visit.channel}_{aor}_{number:04d}_0000_1_bcd.fits"
        with atomic(Path(folder, name)) as draft, draft.open("wb") as file:
            file.write(header([("SIMPLE", True), *numbers.items(), *shared]))
            file.writelines([pixels.data, padding(pixels.nbytes)])
