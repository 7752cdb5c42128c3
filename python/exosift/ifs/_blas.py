"""Keeping BLAS on one thread.

Its idle threads spin for tens of milliseconds after a call, on the cores that the next kernel
needs, and on a busy machine they make small products a hundred times slower.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from exosift._arrays import Array
from exosift._core import threads

_controller = cache(ThreadpoolController)
_ROWS = 512


@contextmanager
def single_blas_thread() -> Iterator[None]:
    with _controller().limit(limits=1, user_api="blas"):
        yield


def tall_product(tall: Array, other: Array) -> Array:
    """`tall @ other`, on as many threads as the kernels use."""
    out = np.empty((len(tall), other.shape[1]), np.result_type(tall, other))
    parts = [slice(start, start + _ROWS) for start in range(0, len(tall), _ROWS)]
    with single_blas_thread(), ThreadPoolExecutor(threads()) as pool:
        list(pool.map(lambda part: np.matmul(tall[part], other, out=out[part]), parts))
    return out
