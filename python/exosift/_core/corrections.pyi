import numpy as np
from numpy.typing import NDArray

__all__ = ["whiten"]

def whiten(
    times: NDArray[np.float64],
    white: NDArray[np.float64],
    models: NDArray[np.float64],
    columns: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
