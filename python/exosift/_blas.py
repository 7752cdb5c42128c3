"""Keeping BLAS on one thread.

Its idle threads spin for tens of milliseconds after a call, on the cores that the next kernel
needs, and on a busy machine they make small products a hundred times slower. They would also
change the last bits.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from exosift._arrays import Array
from exosift._core import threads

_ROWS = 512


@cache
def _libraries(_with_scipy: bool) -> list[Any]:
    """The search takes milliseconds, so it is repeated only when SciPy brings a BLAS of its own."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def single_blas_thread() -> Iterator[None]:
    usual = [(each, each.get_num_threads()) for each in _libraries("scipy.linalg" in sys.modules)]
    try:
        for library, _ in usual:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in usual:
            library.set_num_threads(count)


def tall_product(tall: Array, other: Array) -> Array:
    """`tall @ other`, on as many threads as the kernels use."""
    out = np.empty((len(tall), other.shape[1]), np.result_type(tall, other))
    parts = [slice(start, start + _ROWS) for start in range(0, len(tall), _ROWS)]
    with single_blas_thread(), ThreadPoolExecutor(threads()) as pool:
        list(pool.map(lambda part: np.matmul(tall[part], other, out=out[part]), parts))
    return out
