from collections.abc import Sequence
from os import PathLike
from typing import Any, Self, final

from numpy.typing import NDArray

__all__ = [
    "BLOCK",
    "Residuals",
    "add_source",
    "aperture",
    "correlate",
    "count_blobs",
    "decode",
    "expose",
    "filter_stack",
    "high_pass",
    "high_pass_transposed",
    "map_file",
    "mean_between",
    "resample",
    "smooth",
    "snr_map",
    "star_spectra",
    "stim",
    "votable_cells",
    "warp",
]

_Array = NDArray[Any]
_Aperture = list[tuple[int, int, float]]

BLOCK: int

@final
class Residuals:
    def __new__(cls, channels: Sequence[int], band: int) -> Self: ...
    def fit(
        self,
        cubes: Sequence[_Array],
        scale: float,
        star: _Array,
        analysis: _Array,
        synthesis: _Array,
    ) -> None: ...
    def image(self) -> _Array: ...
    def outliers(self) -> tuple[_Array, _Array, _Array]: ...
    def add_to(
        self, stack: _Array, angle: float, center: tuple[float, float]
    ) -> tuple[_Array, _Array]: ...

def add_source(cube: _Array, images: _Array, places: _Array, spectra: _Array) -> None: ...
def aperture(x: float, y: float, radius: float, shape: tuple[int, int]) -> _Aperture: ...
def correlate(
    cubes: Sequence[_Array],
    channels: _Array,
    segment_ends: Sequence[int],
    factors: tuple[_Array, _Array],
    aperture: _Aperture,
    star: _Array | None,
    out: _Array,
) -> None: ...
def count_blobs(
    map: _Array, thresholds: _Array, injections: _Array, rules: tuple[float, int, float, float]
) -> _Array: ...
def decode(cube: _Array, out: _Array) -> None: ...
def expose(cube: _Array, flat: _Array, read_noise: float, seed: int) -> None: ...
def filter_stack(
    stack: _Array,
    bands: Sequence[int],
    kernels: _Array,
    probes: _Array,
    ghosts: _Array,
    out: _Array,
) -> None: ...
def high_pass(
    cubes: Sequence[_Array],
    channels: _Array,
    stars: _Array,
    first: int,
    windows: _Array,
    out: _Array,
) -> None: ...
def high_pass_transposed(windows: _Array, spectra: _Array) -> _Array: ...
def mean_between(knots: _Array, flux: _Array, edges: _Array) -> _Array: ...
def resample(values: _Array, places: _Array, out: _Array) -> None: ...
def map_file(path: str | PathLike[str]) -> _Array: ...
def smooth(values: _Array, kernel: _Array) -> _Array: ...
def snr_map(frame: _Array, fwhm: float, center: tuple[float, float], sources: _Array) -> _Array: ...
def star_spectra(
    cubes: Sequence[_Array], channels: _Array, aperture: _Aperture, clip: float
) -> _Array: ...
def stim(cube: _Array, out: _Array) -> None: ...
def votable_cells(body: str) -> _Array: ...
def warp(
    cubes: Sequence[_Array],
    angles: Sequence[float],
    starts: Sequence[Sequence[float]],
    ends: Sequence[Sequence[float]],
    method: str,
    out: _Array,
) -> None: ...
