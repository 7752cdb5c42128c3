import numpy as np
from numpy.typing import NDArray

__all__ = ["format_rows", "parse_rows", "whiten"]

def format_rows(numbers: NDArray[np.float64]) -> bytes: ...
def parse_rows(
    text: NDArray[np.uint8], delimiter: int, width: int, spared: int
) -> tuple[NDArray[np.float64], list[int], bytes]: ...
def whiten(
    times: NDArray[np.float64],
    white: NDArray[np.float64],
    models: NDArray[np.float64],
    columns: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
