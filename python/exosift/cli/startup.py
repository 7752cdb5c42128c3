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
    _stand_in("batman.openmp", detect=lambda: False)
    # matplotlib would import its three-dimensional axes, which it can do without.
    _stand_in("mpl_toolkits.mplot3d", Axes3D=None)


def _stand_in(name: str, **contents: object) -> None:
    vars(module := ModuleType(name)).update(contents)
    sys.modules.setdefault(name, module)


def spare_scipy_f2py() -> None:
    """SciPy copies every name of NumPy's, and so would import its Fortran wrapper generator."""
    vars(import_module("numpy")).setdefault("f2py", None)


def import_xgboost_alone() -> None:
    """XGBoost imports scikit-learn if it can, which takes longer than most training."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import_module("xgboost")
        finally:
            del sys.modules["sklearn"]
