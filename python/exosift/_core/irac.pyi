from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "LARGEST_RADIUS",
    "QUANTITIES",
    "measure",
    "measure_records",
    "read_frames",
    "read_headers",
    "render_frames",
    "running_median",
    "scale_light",
    "sum_frames",
    "sum_trees",
]

LARGEST_RADIUS: float
QUANTITIES: list[str]

def read_headers(
    paths: Sequence[str], numbers: Sequence[str], texts: Sequence[str]
) -> tuple[NDArray[np.float64], list[list[str]]]: ...
def read_frames(
    parts: Sequence[tuple[str, str | None, int, int, float]],
    corner: tuple[int, int],
    bad_bits: int,
    out: NDArray[np.float32],
) -> None: ...
def measure(
    frames: NDArray[np.float32],
    positions: NDArray[np.float64],
    settings: tuple[Sequence[float], int, Sequence[float] | None, float, bool],
    values: NDArray[np.float64],
    fluxes: NDArray[np.float64],
    stamps: NDArray[np.float32],
) -> None: ...
def measure_records(
    frames: NDArray[np.float32],
    positions: NDArray[np.float64],
    radius: float,
    annulus: Sequence[float] | None,
    read_noise: float,
    recenter: bool,
) -> NDArray[np.float64]: ...
def scale_light(
    frames: NDArray[np.float32],
    positions: NDArray[np.float64],
    factors: NDArray[np.float64],
    out: NDArray[np.float32],
) -> None: ...
def running_median(values: NDArray[np.float64]) -> NDArray[np.float64]: ...
def render_frames(
    stars: NDArray[np.float64],
    psf: NDArray[np.float64],
    sky: float,
    read_noise: float,
    seed: int,
    first: int,
    out: NDArray[np.float32],
) -> None: ...
def sum_frames(
    frames: NDArray[np.float32], firsts: Sequence[int], count: int, out: NDArray[np.float32]
) -> None: ...
def sum_trees(
    nodes: NDArray[np.int32],
    values: NDArray[np.float32],
    starts: NDArray[np.int64],
    columns: NDArray[np.float32],
) -> NDArray[np.float64]: ...
