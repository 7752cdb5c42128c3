"""Keeping BLAS on one thread around small products.

Its idle threads spin for tens of milliseconds after a call, on the cores that the next kernel needs.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def single_blas_thread() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1, user_api="blas")
