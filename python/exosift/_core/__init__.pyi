import numpy as np
from numpy.typing import NDArray

from . import corrections, ifs, irac

__all__ = ["__version__", "column_medians", "corrections", "ifs", "irac", "set_threads", "threads"]

__version__: str

def column_medians(values: NDArray[np.float32]) -> NDArray[np.float32]: ...
def threads() -> int: ...
def set_threads(count: int) -> None: ...
