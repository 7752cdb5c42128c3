"""Find planets in integral-field spectroscopy cubes."""

from typing import TYPE_CHECKING

from exosift._lazy import lazy_exports

if TYPE_CHECKING:
    from exosift.ifs.bad_pixels import repair as repair
    from exosift.ifs.contrast_curves import ContrastCurve as ContrastCurve
    from exosift.ifs.contrast_curves import contrast_curve as contrast_curve
    from exosift.ifs.correlation import cross_correlate as cross_correlate
    from exosift.ifs.detection import Detection as Detection
    from exosift.ifs.detection import detect as detect
    from exosift.ifs.injection import Companion as Companion
    from exosift.ifs.injection import inject as inject
    from exosift.ifs.maps import count_blobs as count_blobs
    from exosift.ifs.maps import inverse_stim_map as inverse_stim_map
    from exosift.ifs.maps import normalized_stim_map as normalized_stim_map
    from exosift.ifs.maps import snr_map as snr_map
    from exosift.ifs.maps import stcm_map as stcm_map
    from exosift.ifs.maps import stim_map as stim_map
    from exosift.ifs.networks.detectors import C3po as C3po
    from exosift.ifs.networks.detectors import Clando as Clando
    from exosift.ifs.networks.detectors import NetworkDetector as NetworkDetector
    from exosift.ifs.networks.network import Network as Network
    from exosift.ifs.observation import Observation as Observation
    from exosift.ifs.preparation import measure_star as measure_star
    from exosift.ifs.preparation import prepare as prepare
    from exosift.ifs.reading import read as read
    from exosift.ifs.roc_curves import Mroc as Mroc
    from exosift.ifs.roc_curves import mroc as mroc
    from exosift.ifs.rotation import derotate as derotate
    from exosift.ifs.simulation import Simulation as Simulation
    from exosift.ifs.simulation import simulate as simulate
    from exosift.ifs.template import Template as Template

_HOMES = {
    "C3po": "networks.detectors",
    "Clando": "networks.detectors",
    "Companion": "injection",
    "ContrastCurve": "contrast_curves",
    "Detection": "detection",
    "Mroc": "roc_curves",
    "Network": "networks.network",
    "NetworkDetector": "networks.detectors",
    "Observation": "observation",
    "Simulation": "simulation",
    "Template": "template",
    "contrast_curve": "contrast_curves",
    "count_blobs": "maps",
    "cross_correlate": "correlation",
    "derotate": "rotation",
    "detect": "detection",
    "inject": "injection",
    "inverse_stim_map": "maps",
    "measure_star": "preparation",
    "mroc": "roc_curves",
    "normalized_stim_map": "maps",
    "prepare": "preparation",
    "read": "reading",
    "repair": "bad_pixels",
    "simulate": "simulation",
    "snr_map": "maps",
    "stcm_map": "maps",
    "stim_map": "maps",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
