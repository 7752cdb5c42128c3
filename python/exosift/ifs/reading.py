"""Cubes, as instruments' pipelines write them."""

import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._files import Paths, list_files
from exosift.ifs import headers as header_facts
from exosift.ifs import side_files
from exosift.ifs.exposures import Exposures, leading_axes
from exosift.ifs.fits_files import SUFFIXES, Image, open_fits
from exosift.ifs.headers import Headers
from exosift.ifs.observation import Observation

log = logging.getLogger(__name__)

CUBE_FORMAT = 1
_VARIANCES = ("STAT", "VAR", "VARIANCE")
_ERRORS = ("ERR", "ERROR", "ERRS", "NOISE")
_QUALITIES = ("DQ", "DQI", "QUAL", "QUALITY")


@dataclass
class _File:
    headers: Headers
    data: Image
    error: Image | None
    error_is_variance: bool
    quality: Image | None
    wavelength: Array | None
    spectral_axis: int | None
    """Of the array, from 0."""
    angles: Array | None


def read(paths: Paths, **keywords: Any) -> Observation:
    """Open one 4-D FITS file, or one file for each exposure (a list or a folder).

    Files are mapped, not loaded. `keywords` are `Observation`'s and overrule the headers;
    `angles`, `wavelength`, `psf` and `star_spectrum` may also be files. A folder's exposures are
    put in order of time, or else of name, and a list keeps its order.
    """
    named = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    from_folder = any(Path(path).is_dir() for path in named)
    files = _open_all(list_files(named, SUFFIXES), from_folder)
    first = files[0]
    keywords = {key: value for key, value in keywords.items() if value is not None}
    readers = {
        "angles": side_files.read_angles,
        "wavelength": side_files.read_wavelengths,
        "psf": side_files.read_image,
        "star_spectrum": side_files.read_star,
    }
    for key, reader in readers.items():
        if isinstance(keywords.get(key), str | os.PathLike):
            keywords[key] = reader(keywords[key])
    stated = header_facts.orientation([file.headers for file in files])
    if first.angles is not None and len(files) == 1:
        stated["angles"] = first.angles
    if "angles" in keywords and np.any(keywords["angles"] != 0):
        stated.pop("north", None)
    elif np.ptp(stated.get("angles", 0)) > 0:
        log.info(
            "Angles are from the headers, and span %.1f°",
            np.ptp(np.unwrap(stated["angles"], period=360)),
        )
    center = first.headers.number("STAR_X"), first.headers.number("STAR_Y")
    stated |= {
        "wavelength": None if "wavelength" in keywords else _common_wavelength(files),
        "fwhm": first.headers.number("PSF_FWHM"),
        "center": None if None in center else center,
        "resolving_power": first.headers.number("SPEC_RES") or None,
        "barycentric_velocity": [header_facts.barycentric_velocity(file.headers) for file in files],
        "tellurics": not first.headers.in_space,
        "name": first.headers.text("OBJECT")
        or first.headers.text("TARGNAME")
        or Path(named[0]).name,
    }
    keywords = stated | keywords
    arrange = _arrangement(files, keywords)
    cube = _exposures(
        files, arrange, _samples, all(f.data.in_place and f.quality is None for f in files)
    )
    if all(file.error is not None for file in files):
        keywords.setdefault("variance", _exposures(files, arrange, _variance, False))
    observation = Observation(cube, **keywords)
    observation.inputs = [file.data.path for file in files]
    return observation


def _open_all(paths: list[Path], from_folder: bool) -> list[_File]:
    opened = [_open(path) for path in paths]
    files = [file for file in opened if file is not None]
    for path, file in zip(paths, opened, strict=True):
        if file is None and not (from_folder and files):
            raise InputError(f"{path} holds no image with 3 or 4 axes")
        if file is None:
            log.info("Skipping %s, which holds no cube", path)
    if from_folder:
        dated = all(file.headers.number("MJD-OBS") is not None for file in files)

        def order(file: _File) -> tuple[float | None, str]:
            name = re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(file.data.path))
            return file.headers.number("MJD-OBS") if dated else 0, name

        files.sort(key=order)
    for file in files:
        if file.data.shape != files[0].data.shape:
            raise InputError(
                f"{file.data.path} has the shape {file.data.shape}, "
                f"but {files[0].data.path} has {files[0].data.shape}"
            )
    return files


def _open(path: Path) -> _File | None:
    with open_fits(path) as hdus:
        cubes = [
            i
            for i, hdu in enumerate(hdus)
            if hdu.is_image and len(hdu.shape) in (3, 4) and all(hdu.shape)
        ]
        if not cubes:
            return None
        index = next((i for i in cubes if hdus[i].name in ("SCI", "DATA", "FLUX")), cubes[0])
        headers, shape = Headers(hdus[index].header, hdus[0].header), hdus[index].shape
        if (headers.number("EXOCUBE") or 0) > CUBE_FORMAT:
            raise InputError(f"{path} was written by a newer exosift; upgrade to read it")
        others = [i for i in cubes if i != index and hdus[i].shape == shape]
        axis = header_facts.spectral_axis(headers, len(shape))
        error = next((i for i in others if hdus[i].name in _VARIANCES + _ERRORS), None)
        quality = next((i for i in others if hdus[i].name in _QUALITIES), None)
        if axis == 1 and others == [1, 2]:  # OSIRIS does not name its extensions.
            error, quality = others
        vectors = {hdu.name: hdu for hdu in hdus if hdu.name in ("WAVELENGTH", "WAVE", "ANGLES")}
        wavelength = None
        if listed := vectors.get("WAVELENGTH", vectors.get("WAVE")):
            wavelength = header_facts.in_micrometres(*side_files.vector(listed, path), str(path))
        elif axis is not None and "-TAB" not in headers.text(f"CTYPE{axis}"):
            wavelength = header_facts.wavelengths(headers, axis, shape[-axis], str(path))
        return _File(
            headers,
            Image.of(path, hdus, index),
            None if error is None else Image.of(path, hdus, error),
            error is not None and hdus[error].name in _VARIANCES,
            None if quality is None else Image.of(path, hdus, quality),
            wavelength,
            None if axis is None else len(shape) - axis,
            side_files.degrees(*side_files.vector(vectors["ANGLES"], path))
            if "ANGLES" in vectors
            else None,
        )


def _common_wavelength(files: list[_File]) -> Array | None:
    first = files[0].wavelength
    for file in files[1:]:
        own = file.wavelength
        if first is None or own is None or own.shape != first.shape:
            raise InputError(
                f"{file.data.path} and {files[0].data.path} do not both give their wavelengths"
            )
        if len(first) > 1 and np.any(np.abs(own - first) > 0.1 * np.abs(np.gradient(first))):
            raise InputError(f"{file.data.path} has other wavelengths than {files[0].data.path}")
    return first


def _arrangement(files: list[_File], keywords: dict[str, Any]) -> Callable[[Array], Array]:
    """The function that views a file's array as `(time, channel, y, x)`."""
    shape, axis = files[0].data.shape, files[0].spectral_axis
    wavelength, axes = keywords["wavelength"], keywords.pop("axes", None)
    if axis is not None and wavelength is not None and axes is None:
        return lambda array: np.moveaxis(array, axis, -3).reshape(
            -1, shape[axis], *np.delete(shape, axis)[-2:]
        )
    channels, times = (
        None if v is None or np.ndim(v) == 0 else np.size(v)
        for v in (wavelength, keywords.get("angles"))
    )
    return leading_axes(shape, channels, times if len(files) == 1 else None, axes)


_Part = Callable[[Image], Array]


def _exposures(
    files: list[_File],
    arrange: Callable[[Array], Array],
    make: Callable[[_File, _Part], Array],
    in_place: bool,
) -> Exposures:
    each, channels, height, width = arrange(np.broadcast_to(0, files[0].data.shape)).shape

    def load(index: int) -> Array:
        return make(
            files[index // each],
            lambda image: image.physical(arrange(image.stored())[index % each]),
        )

    return Exposures((len(files) * each, channels, height, width), load, in_place)


def _samples(file: _File, part: _Part) -> Array:
    if file.quality is None:
        return part(file.data)
    flags = part(file.quality).astype(np.int64)
    if file.spectral_axis == len(file.data.shape) - 1:
        bad = flags & 1 == 0  # OSIRIS sets its lowest bit for a good sample.
    else:
        bad = flags & 1 != 0 if file.headers.in_space else flags != 0
    return np.where(bad, np.float32(np.nan), part(file.data))


def _variance(file: _File, part: _Part) -> Array:
    assert file.error is not None
    values = part(file.error).astype(np.float64)
    values = values if file.error_is_variance else values * values
    # Only the pattern is used, and physical units can be too small for single precision.
    usual = values.ravel()[:: max(1, values.size // 10_007)]
    usual = usual[np.isfinite(usual) & (usual > 0)]
    return values / np.median(usual) if len(usual) else np.ones(values.shape, np.float32)
