"""NumPy `.npz` archives, as trained models are stored. Nothing in one is ever unpickled."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from exosift._arrays import Array
from exosift._errors import InputError
from exosift._files import PathLike, atomic


def write_arrays(path: PathLike, arrays: Mapping[str, Array]) -> None:
    """Write atomically, whatever the suffix."""
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: PathLike, most_bytes: int) -> dict[str, Array]:
    """The zip and NumPy readers raise many kinds of exception on a damaged file."""
    with Path(path).open("rb") as start:
        if start.read(1) == pickle.PROTO:
            raise pickle.UnpicklingError("it is a pickle, which could run any code")
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > most_bytes:
            raise InputError(f"it is larger than the limit of {most_bytes >> 20:,} MB")
        for name in archive.namelist():
            with archive.open(name) as file:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(file, False)
    return arrays
