"""Measure eclipse depths in Spitzer IRAC time series."""

from typing import TYPE_CHECKING

from exosift._lazy import lazy_exports

if TYPE_CHECKING:
    from exosift.irac.bcd_reader import read as read
    from exosift.irac.flags import Flag as Flag
    from exosift.irac.measurement import photometry as photometry
    from exosift.irac.planet import Planet as Planet
    from exosift.irac.simulation import XO_3B as XO_3B
    from exosift.irac.simulation import simulate as simulate
    from exosift.irac.simulation import simulate_calibration as simulate_calibration
    from exosift.irac.table import Photometry as Photometry
    from exosift.irac.table import read_photometry as read_photometry
    from exosift.irac.table import write_table as write_table
    from exosift.irac.visit import Visit as Visit

_HOMES = {
    "Flag": "flags",
    "Photometry": "table",
    "Planet": "planet",
    "Visit": "visit",
    "XO_3B": "simulation",
    "photometry": "measurement",
    "read": "bcd_reader",
    "read_photometry": "table",
    "simulate": "simulation",
    "simulate_calibration": "simulation",
    "write_table": "table",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
