"""Choosing one visit's BCD files out of whatever the archive delivered, and checking them."""

import logging
import os
import re
from dataclasses import dataclass

import numpy as np

from exosift._arrays import Array
from exosift._core import irac as kernels
from exosift._errors import InputError
from exosift._files import Paths, list_files
from exosift.irac.locate import WCS_KEYWORDS

log = logging.getLogger(__name__)

_POSITIVE = ["CHNLNUM", "GAIN", "EXPTIME", "FRAMTIME", "FLUXCONV", "BMJD_OBS"]
_REQUIRED = [*_POSITIVE, "ET_OBS", "UTCS_OBS"]
_OPTIONAL = ["AORKEY", "RONOISE", "AINTBEG", "ATIMEEND", "AFPAT2B", "AFPAT2E", "RA_REF", "DEC_REF"]
_NUMBERS = [*_REQUIRED, *_OPTIONAL, *WCS_KEYWORDS]
_TEXTS = ["OBJECT", "BUNIT"]
_UNITS = ("mjy/sr", "mjysr-1", "")
_LARGEST_SIDE = 1024
_LARGEST_VALUE = 1e15

_IMAGE = re.compile(r"(?P<stem>.*_)(?P<kind>c?bcd)(?P<suffix>\.fits?)", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(r"(SPITZER_I\d_\d+_\d+_\d+)_(\d+)_(\w+)\.fits?", re.IGNORECASE)
_BY_PRODUCT = re.compile(
    r".*_(c?bunc|b[idr]msk|dce|(sub|unc|cov|msk)2d|m(aic|unc|cov|msk)m?)\.fits?", re.IGNORECASE
)


@dataclass(frozen=True)
class Files:
    """BCD files, with one array for each keyword, and `frames`, `rows`, `columns` and `path`."""

    columns: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["path"])

    def select(self, which: Array) -> "Files":
        if which.dtype == bool and which.all():
            return self
        return Files({name: values[which] for name, values in self.columns.items()})

    def refuse(self, wrong: Array, cause: str) -> None:
        """Refuse the first file that is `wrong`, if any is."""
        if np.count_nonzero(wrong):
            raise InputError(f"{self['path'][np.argmax(wrong)]}: {cause}")


def find_bcds(paths: Paths) -> Files:
    """Every exposure among `paths` once, in time order."""
    names = _one_file_for_each_exposure(list(map(str, list_files(paths, (".fits", ".fit")))))
    if not names:
        raise InputError("none of the files is a BCD; their names end in _bcd.fits or _cbcd.fits")
    numbers, texts = kernels.read_headers(names, _NUMBERS, _TEXTS)
    columns = dict(zip(["frames", "rows", "columns", *_NUMBERS], numbers.T, strict=True))
    columns |= dict(zip(_TEXTS, np.array(texts).T, strict=True))
    columns["largest"] = np.fmax.reduce(np.abs(numbers), axis=1)
    files = Files(columns | {"path": np.array(names, dtype=object)})

    foreign = np.isnan(files["CHNLNUM"]) | (files["frames"] == 0)
    foreign[foreign] = [not _IMAGE.fullmatch(name) for name in files["path"][foreign]]
    if foreign.any() and not foreign.all():
        log.info("Left out %s, which is no IRAC image", ", ".join(files["path"][foreign][:3]))
        files = files.select(~foreign)
    files.refuse(files["frames"] == 0, "it does not start with an image of 2 or 3 axes")
    too_large = np.maximum(files["rows"], files["columns"]) > _LARGEST_SIDE
    files.refuse(too_large, f"its frames are over {_LARGEST_SIDE} pixels across, unlike a BCD's")
    for name in _REQUIRED:
        files.refuse(np.isnan(files[name]), f"it has no {name}, so it is not a current IRAC BCD")
    for name in _POSITIVE:
        files.refuse(files[name] < 1 / _LARGEST_VALUE, f"its {name} is not positive")
    files.refuse(
        files["largest"] > _LARGEST_VALUE, f"its header holds a number beyond {_LARGEST_VALUE:g}"
    )
    units = [unit.replace(" ", "").lower() for unit in files["BUNIT"].tolist()]
    files.refuse(np.array([unit not in _UNITS for unit in units]), "its BUNIT is not MJy/sr")
    # A copy under another name has the same start time.
    starts = files["BMJD_OBS"] + 1j * files["CHNLNUM"]
    return files.select(np.unique(starts, return_index=True)[1])


def _one_file_for_each_exposure(paths: list[str]) -> list[str]:
    """Without by-products; of several versions, the newest `bcd`, or else the newest `cbcd`."""
    best: dict[str, tuple[tuple[bool, int], str]] = {}
    for path in paths:
        name = path.rpartition(os.sep)[2]
        archived = _ARCHIVE_NAME.fullmatch(name)
        if _BY_PRODUCT.fullmatch(name) or (archived and not _IMAGE.fullmatch(name)):
            continue
        exposure = archived[1] if archived else path
        rank = (
            not name.lower().endswith(("cbcd.fits", "cbcd.fit")),
            int(archived[2]) if archived else 0,
        )
        if exposure not in best or rank > best[exposure][0]:
            best[exposure] = rank, path
    return [path for _, path in sorted(best.values(), key=lambda entry: entry[0], reverse=True)]


def find_masks(files: Files) -> list[str | None]:
    """The `bimsk` file beside each image, where there is one."""

    def beside(path: str) -> str | None:
        match = _IMAGE.fullmatch(path)
        if match is None:
            return None
        mask = match["stem"] + ("BIMSK" if match["kind"].isupper() else "bimsk") + match["suffix"]
        return mask if os.access(mask, os.F_OK) else None

    masks = [beside(path) for path in files["path"]]
    if not any(masks):
        return masks
    masked = files.select(np.array([mask is not None for mask in masks]))
    shapes, _ = kernels.read_headers([mask for mask in masks if mask], [], [])
    expected = np.column_stack([masked["frames"], masked["rows"], masked["columns"]])
    masked.refuse(np.any(shapes != expected, axis=1), "its bimsk file has another shape")
    return masks
