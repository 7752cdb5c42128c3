"""Planets found against false positives, for any detector (the paper's section 5)."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import QTable

from exosift._arrays import Array, floats
from exosift._errors import InputError
from exosift._files import PathLike
from exosift._progress import progress
from exosift._report import Report
from exosift._tables import write_ecsv
from exosift.ifs import scoring_plots
from exosift.ifs.detection import ready, record
from exosift.ifs.detector import Method, Templates, make_detector
from exosift.ifs.maps import blob_counts
from exosift.ifs.observation import Observation
from exosift.ifs.scoring import injector_for, limiting_contrasts, on_map
from exosift.ifs.template import Template

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POSITION_ANGLES = (60, 120, 180, 360)
_SEPARATIONS_IN_ANNULUS = 5
_CONTRAST_FACTORS = (0.75, 1.25)


@dataclass(frozen=True)
class Mroc:
    """The result of `mroc`.

    Attributes:
        table: `true_positive_rate` and `mean_false_positives` for each `method`, `contrast`,
            annulus (`inner` and `outer`, in FWHM) and `threshold`.
        examples: For each method, one map with a planet, and the planet's `(x, y)`.
        provenance: The version, inputs and settings.
    """

    table: QTable
    examples: dict[str, tuple[Array, tuple[float, float]]]
    provenance: dict[str, Any]

    def plot(self) -> "Figure":
        """The curves, by contrast and annulus, as in the paper's Figure 5."""
        return scoring_plots.curves_figure(self)

    def plot_thresholds(self) -> "Figure":
        """Each example map and its blobs at four thresholds, as in the paper's Figure 4."""
        return scoring_plots.thresholds_figure(self)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page."""
        report = Report("Detection rate against false positives")
        report.figure(self.plot(), "mROC curves")
        report.heading("True (green) and false (red) positives in one map")
        report.figure(self.plot_thresholds(), "Thresholded maps")
        report.provenance(self.provenance)
        report.write(path)

    def save(self, folder: PathLike) -> None:
        """Write `mroc.ecsv` and `report.html`."""
        self.report(Path(folder, "report.html"))
        write_ecsv(self.table, Path(folder, "mroc.ecsv"), self.provenance)


def mroc(
    obs: Observation,
    template: Templates,
    method: Method | Sequence[Method] | Mapping[str, Method] = ("matched", "stcm"),
    velocities: Any = None,
    *,
    contrasts: Any = None,
    annuli: Any = ((1, 2), (2, 3), (3, 4)),
    planet: Template | None = None,
    velocity: Any = 0.0,
    thresholds: Any = None,
) -> Mroc:
    """The share of injected planets found, against the false positives in a map.

    As in the paper, the angles are reversed, and each contrast and annulus gets 40 planets, one at
    a time: five separations, four position angles, and contrasts a quarter above and below. A
    planet counts once, however many blobs lie on it.

    Args:
        obs: The data.
        template: What the detectors search for.
        method: One method, several, or several by the names that their curves should have.
        velocities: The detectors' velocities.
        contrasts: By default 3, 2 and 1 times the limit of the first method in the middle annulus.
            The paper's are 6e-4, 4e-4 and 2e-4.
        annuli: `(inner, outer)` radii in FWHM.
        planet: The injected spectrum. The default is the template, which flatters every detector.
        velocity: The injected planets', in km/s.
        thresholds: By default, 25 levels across the noise peaks of each method's empty map.
    """
    observation = ready(obs, None).reversed()
    rings = floats(annuli, "annuli", ndim=2, finite=True)
    if rings.shape[1] != 2 or not len(rings):
        raise InputError("annuli must be (inner, outer) pairs")
    methods = [method] if isinstance(method, str) or callable(method) else method
    made = [
        make_detector(observation, template, each, velocities)
        for each in (methods.values() if isinstance(methods, Mapping) else methods)
    ]
    labels = methods if isinstance(methods, Mapping) else [detector.name for detector in made]
    detectors = dict(zip(labels, made, strict=True))
    injector = injector_for(observation, template, planet, velocity)
    shares = (np.arange(_SEPARATIONS_IN_ANNULUS) + 0.5) / _SEPARATIONS_IN_ANNULUS
    places = []
    for ring, (inner, outer) in enumerate(rings):
        separations = (inner + shares * (outer - inner)) * observation.fwhm
        inside = [
            on_map(observation, *at) for at in itertools.product(separations, _POSITION_ANGLES)
        ]
        if not any(inside):
            raise InputError(f"the annulus of {inner:g}–{outer:g} FWHM is outside the field")
        places += [(ring, place) for place in inside if place]
    if contrasts is None:
        middle = [place for ring, place in places if ring == len(rings) // 2][::3]
        limit = np.median(
            limiting_contrasts(made[0], injector, middle, float(np.median(made[0].levels())))
        )
        contrasts = [float(f"{factor * limit:.1g}") for factor in (3, 2, 1)]
    contrasts = floats(contrasts, "contrasts", ndim=(0, 1), finite=True).ravel()

    rows, examples = [], {}
    for name, detector in detectors.items():
        levels = (
            detector.levels() if thresholds is None else floats(thresholds, "thresholds").ravel()
        )
        counts = np.zeros((len(contrasts), len(rings), 3, len(levels)))
        for ring, place in progress(places, f"Injecting for {name}"):
            map_with = detector.with_planet(injector, *place)
            for (row, contrast), factor in itertools.product(
                enumerate(contrasts), _CONTRAST_FACTORS
            ):
                map = detector.searched(map_with(contrast * factor))
                counts[row, ring] += blob_counts(map, levels, place, observation.fwhm)
                if row == 0 and ring <= len(rings) // 2:
                    examples[name] = map, place
        counts /= np.bincount([ring for ring, _ in places])[:, None, None] * len(_CONTRAST_FACTORS)
        for (row, contrast), (ring, radii) in itertools.product(
            enumerate(contrasts), enumerate(rings)
        ):
            _, false, found = counts[row, ring]
            rows += [
                (name, contrast, *radii, *values)
                for values in zip(levels, found, false, strict=True)
            ]
    names = (
        "method",
        "contrast",
        "inner",
        "outer",
        "threshold",
        "true_positive_rate",
        "mean_false_positives",
    )
    settings = {
        "methods": list(detectors),
        "planet": getattr(injector.template, "name", None),
        "velocity": injector.velocity,
    }
    provenance = record(
        "exosift mroc", observation, made[0].templates, settings | made[0].settings()
    )
    return Mroc(QTable(rows=rows, names=names), examples, provenance)
