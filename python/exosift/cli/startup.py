"""Short cuts at start-up that are safe only because a command has its process to itself."""

import atexit
import gc
import os
import sys
from importlib import import_module
from types import ModuleType


def take_short_cuts() -> None:
    # Imports make many objects and no garbage, and sweeping them takes a tenth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # exosift keeps BLAS on one thread, and the others would spin on the kernels' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # batman would import a compiler's interface, only to see whether it could use threads.
    probe = ModuleType("batman.openmp")
    vars(probe)["detect"] = lambda: False
    sys.modules.setdefault(probe.__name__, probe)


def import_xgboost_alone() -> None:
    """XGBoost imports scikit-learn if it can, which takes longer than most training."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import_module("xgboost")
        finally:
            del sys.modules["sklearn"]
