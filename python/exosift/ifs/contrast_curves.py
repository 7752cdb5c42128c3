"""How faint a planet any detector finds, by separation."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import QTable

from exosift._arrays import floats, number
from exosift._errors import InputError
from exosift._files import PathLike
from exosift._progress import progress
from exosift._report import Report
from exosift._tables import write_ecsv
from exosift.ifs import scoring_plots
from exosift.ifs.detection import contrast_table, ready, record
from exosift.ifs.detector import Method, Templates, make_detector
from exosift.ifs.observation import Observation
from exosift.ifs.plots import add_table
from exosift.ifs.rotation import distances
from exosift.ifs.scoring import CONTRAST_RANGE, injector_for, is_found, limiting_contrasts, on_map
from exosift.ifs.template import Template

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class ContrastCurve:
    """The result of `contrast_curve`.

    Attributes:
        table: `contrast` and `delta_mag` by `separation` in pixels; inf where nothing is found.
        threshold: The level on the map that a planet had to pass.
        provenance: The version, inputs and settings.
    """

    table: QTable
    threshold: float
    provenance: dict[str, Any]

    def plot(self) -> "Figure":
        """Contrast against separation."""
        return scoring_plots.contrast_figure(self)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page."""
        report = Report("Contrast curve")
        report.figure(self.plot(), "Contrast against separation")
        add_table(report, self.table)
        report.provenance(self.provenance)
        report.write(path)

    def save(self, folder: PathLike) -> None:
        """Write `contrast_curve.ecsv` and `report.html`."""
        self.report(Path(folder, "report.html"))
        write_ecsv(self.table, Path(folder, "contrast_curve.ecsv"), self.provenance)


def contrast_curve(
    obs: Observation,
    template: Templates,
    method: Method = "matched",
    velocities: Any = None,
    *,
    completeness: float = 0.5,
    false_alarms: float = 0.1,
    threshold: float | None = None,
    separations: Any = None,
    position_angles: int = 12,
    planet: Template | None = None,
    velocity: Any = 0.0,
    components: int | None = None,
) -> ContrastCurve:
    """The contrast at which a share of injected planets is found, at each separation.

    The angles are reversed, so that a real companion does not count.

    Args:
        obs: The data.
        template: What the detector searches for.
        method: As in `detect`.
        velocities: The detector's velocities.
        completeness: The share of planets that must be found.
        false_alarms: The mean number of false positives in a map, which sets the threshold.
            "matched" has it from its calibration. Other methods measure it on maps at distant
            velocities, or with shuffled angles for "adi".
        threshold: A level on the map to use instead.
        separations: In pixels. By default, one FWHM apart across the field, and at most twelve.
        position_angles: How many planets are injected at each separation.
        planet: The injected spectrum. The default is the template, which flatters every detector.
        velocity: The injected planets', in km/s.
        components: As in `detect`.
    """
    if not (0 < completeness <= 1 and false_alarms > 0 and position_angles > 0):
        raise InputError(
            "completeness must lie between 0 and 1, "
            "and false_alarms and position_angles be positive"
        )
    observation = ready(obs, None).reversed()
    detector = make_detector(observation, template, method, velocities, components)
    injector = injector_for(observation, template, planet, velocity)
    level = (
        detector.threshold(false_alarms) if threshold is None else number(threshold, "threshold")
    )
    if separations is None:
        radii = distances(detector.map.shape, observation.center)[np.isfinite(detector.map)]
        inner, outer = max(1.25 * observation.fwhm, radii.min()), np.percentile(radii, 70)
        separations = np.linspace(
            inner, outer, int(np.clip((outer - inner) / observation.fwhm + 1, 1, 12))
        )
    separations = floats(separations, "separations", ndim=(0, 1), unit="pix", finite=True).ravel()
    contrasts = np.full(len(separations), np.inf)
    for index, separation in enumerate(progress(separations, "Injecting")):
        angles = (np.arange(position_angles) + 0.38 * index) * 360 / position_angles
        places = [place for angle in angles if (place := on_map(observation, separation, angle))]
        # The smeared light of a real companion would find a planet of any contrast.
        places = [place for place in places if not is_found(detector, detector.map, place, level)]
        if places:
            limits = np.minimum(limiting_contrasts(detector, injector, places, level), 1e9)
            contrast = np.quantile(limits, completeness, method="hazen")
            contrasts[index] = contrast if contrast < CONTRAST_RANGE[1] else np.inf
    settings = {
        "method": detector.name,
        "completeness": completeness,
        "false_alarms": false_alarms if threshold is None else None,
        "threshold": level,
        "planet": getattr(injector.template, "name", None),
        "velocity": injector.velocity,
    }
    provenance = record(
        "exosift contrast curve", observation, detector.templates, settings | detector.settings()
    )
    return ContrastCurve(contrast_table(observation, separations, contrasts), level, provenance)
