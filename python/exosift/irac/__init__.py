"""Measure eclipse depths in Spitzer IRAC time series."""

from typing import TYPE_CHECKING

from exosift._lazy import lazy_exports

if TYPE_CHECKING:
    from exosift.irac.apertures import measure as measure
    from exosift.irac.bcd_reader import read as read
    from exosift.irac.comparison import Comparison as Comparison
    from exosift.irac.comparison import compare as compare
    from exosift.irac.fitting.result import Fit as Fit
    from exosift.irac.fitting.run import fit as fit
    from exosift.irac.flags import Flag as Flag
    from exosift.irac.gain_map import GainMap as GainMap
    from exosift.irac.lightcurve import read_light_curve as read_light_curve
    from exosift.irac.measurement import photometry as photometry
    from exosift.irac.planet import Planet as Planet
    from exosift.irac.simulation import XO_3B as XO_3B
    from exosift.irac.simulation import simulate as simulate
    from exosift.irac.simulation import simulate_calibration as simulate_calibration
    from exosift.irac.table import Photometry as Photometry
    from exosift.irac.table import read_photometry as read_photometry
    from exosift.irac.table_file import write_table as write_table
    from exosift.irac.trees.corrector import Corrector as Corrector
    from exosift.irac.trees.diagnosis import Diagnosis as Diagnosis
    from exosift.irac.trees.published import convert_published as convert_published
    from exosift.irac.trees.training import train as train
    from exosift.irac.visit import Visit as Visit

_HOMES = {
    "Comparison": "comparison",
    "Corrector": "trees.corrector",
    "Diagnosis": "trees.diagnosis",
    "Fit": "fitting.result",
    "Flag": "flags",
    "GainMap": "gain_map",
    "Photometry": "table",
    "Planet": "planet",
    "Visit": "visit",
    "XO_3B": "simulation",
    "compare": "comparison",
    "convert_published": "trees.published",
    "fit": "fitting.run",
    "measure": "apertures",
    "photometry": "measurement",
    "read": "bcd_reader",
    "read_light_curve": "lightcurve",
    "read_photometry": "table",
    "simulate": "simulation",
    "simulate_calibration": "simulation",
    "train": "trees.training",
    "write_table": "table_file",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
