"""Measure eclipse depths in Spitzer IRAC time series."""

from typing import TYPE_CHECKING

from exosift._lazy import lazy_exports

if TYPE_CHECKING:
    from exosift.irac.planet import Planet as Planet

_HOMES = {
    "Planet": "planet",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
