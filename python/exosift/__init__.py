"""Pull faint exoplanet signals out of instrument systematics.

`exosift.ifs` finds planets in integral-field cubes, and `exosift.irac` measures eclipse depths in
Spitzer IRAC time series.
"""

from typing import TYPE_CHECKING

from exosift._core import __version__, set_threads, threads
from exosift._errors import InputError
from exosift._lazy import lazy_exports

if TYPE_CHECKING:
    from exosift.batch.runner import run_batch

__all__ = ["InputError", "__version__", "run_batch", "set_threads", "threads"]

__getattr__ = lazy_exports(__name__, {"ifs": "ifs", "irac": "irac", "run_batch": "batch.runner"})
