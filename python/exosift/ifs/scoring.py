"""How deep any detector reaches, from injected planets (the paper's section 5)."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import QTable

from exosift._arrays import Array, floats, number
from exosift._errors import InputError
from exosift._files import PathLike
from exosift._progress import progress
from exosift._report import Report
from exosift.ifs import scoring_plots
from exosift.ifs.detection import contrast_table, ready, record, write_table
from exosift.ifs.detector import Detector, Method, Templates, make_detector
from exosift.ifs.injection import Companion, Injector
from exosift.ifs.maps import blob_counts
from exosift.ifs.observation import Observation
from exosift.ifs.plots import add_table
from exosift.ifs.rotation import distances
from exosift.ifs.template import Template

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POSITION_ANGLES = (60, 120, 180, 360)
_SEPARATIONS_IN_ANNULUS = 5
_CONTRAST_FACTORS = (0.75, 1.25)
_THRESHOLDS = 25
_CONTRAST_RANGE = (1e-9, 1.0)


def _injector(
    observation: Observation, template: Templates, planet: Template | None, velocity: Any
) -> Injector:
    first = template[0] if isinstance(template, Sequence) and template else template
    spectrum = planet or (first if isinstance(first, Template) else None)
    return Injector(observation, spectrum, number(velocity, "velocity", unit="km/s"))


def _on_map(
    observation: Observation, separation: float, angle: float
) -> tuple[float, float] | None:
    x, y = Companion(separation, angle, 0).position(observation)
    return (
        (x, y)
        if 0 <= x <= observation.shape[3] - 1 and 0 <= y <= observation.shape[2] - 1
        else None
    )


@dataclass(frozen=True)
class Mroc:
    """The result of `mroc`.

    Attributes:
        table: `true_positive_rate` and `mean_false_positives` for each `method`, `contrast`, annulus
            (`inner` and `outer`, in FWHM) and `threshold`.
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
        write_table(self.table, Path(folder, "mroc.ecsv"), self.provenance)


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

    As in the paper, the angles are reversed, and each contrast and annulus gets 40 planets, one at a
    time: five separations, four position angles, and contrasts a quarter above and below. A planet
    counts once, however many blobs lie on it.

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
    methods = (
        method.values()
        if isinstance(method, Mapping)
        else [method]
        if isinstance(method, str) or callable(method)
        else method
    )
    made = [make_detector(observation, template, each, velocities) for each in methods]
    detectors = dict(
        zip(method if isinstance(method, Mapping) else [d.name for d in made], made, strict=True)
    )
    injector = _injector(observation, template, planet, velocity)
    shares = (np.arange(_SEPARATIONS_IN_ANNULUS) + 0.5) / _SEPARATIONS_IN_ANNULUS
    places = []
    for ring, (inner, outer) in enumerate(rings):
        separations = (inner + shares * (outer - inner)) * observation.fwhm
        inside = [
            _on_map(observation, *at) for at in itertools.product(separations, _POSITION_ANGLES)
        ]
        if not any(inside):
            raise InputError(f"the annulus of {inner:g}–{outer:g} FWHM is outside the field")
        places += [(ring, place) for place in inside if place]
    if contrasts is None:
        middle = [place for ring, place in places if ring == len(rings) // 2][::3]
        limit = np.median(
            limiting_contrasts(made[0], injector, middle, _levels(made[0])[_THRESHOLDS // 2])
        )
        contrasts = [float(f"{factor * limit:.1g}") for factor in (3, 2, 1)]
    contrasts = floats(contrasts, "contrasts", ndim=(0, 1), finite=True).ravel()

    rows, examples = [], {}
    for name, detector in detectors.items():
        levels = (
            _levels(detector) if thresholds is None else floats(thresholds, "thresholds").ravel()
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


def _levels(detector: Detector) -> Array:
    """Thresholds from well inside the noise to well above its highest peak."""
    low, top = np.nanpercentile(detector.searched(detector.map), [97, 100])
    return np.minimum(np.linspace(low, 2 * top - low, _THRESHOLDS), detector.ceiling)


def _is_found(detector: Detector, map: Array, place: tuple[float, float], level: float) -> bool:
    fwhm = detector.observation.fwhm
    # A bright planet's blob outgrows the counting rules, so it is cut to its own disc.
    near = np.where(distances(map.shape, place) < fwhm, detector.searched(map), np.nan)
    return bool(blob_counts(near, level, place, fwhm)[2, 0])


def limiting_contrasts(
    detector: Detector, injector: Injector, places: Sequence[tuple[float, float]], threshold: float
) -> Array:
    """The least contrast at which a planet at each place is found, to 2%; inf if it never is."""
    limits, guess = [], 1e-4
    for place in places:
        map_with = detector.with_planet(injector, *place)

        def found(contrast: float, map_with: Any = map_with, place: Any = place) -> bool:
            return _is_found(detector, map_with(contrast), place, threshold)

        low = high = guess
        if found(guess):
            while (low := low / 2) > _CONTRAST_RANGE[0] and found(low):
                high = low
        else:
            while (high := high * 2) < _CONTRAST_RANGE[1] and not found(high):
                low = high
        for _ in range(4):
            middle = np.sqrt(low * high)
            low, high = (low, middle) if found(middle) else (middle, high)
        limits.append(np.sqrt(low * high) if high < _CONTRAST_RANGE[1] else np.inf)
        guess = float(np.clip(np.median(limits), 1e-7, 0.1))
    return np.array(limits)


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
        write_table(self.table, Path(folder, "contrast_curve.ecsv"), self.provenance)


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
            "completeness must lie between 0 and 1, and false_alarms and position_angles be positive"
        )
    observation = ready(obs, None).reversed()
    detector = make_detector(observation, template, method, velocities, components)
    injector = _injector(observation, template, planet, velocity)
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
        places = [place for angle in angles if (place := _on_map(observation, separation, angle))]
        # The smeared light of a real companion would find a planet of any contrast.
        places = [place for place in places if not _is_found(detector, detector.map, place, level)]
        if places:
            limits = np.minimum(limiting_contrasts(detector, injector, places, level), 1e9)
            contrast = np.quantile(limits, completeness, method="hazen")
            contrasts[index] = contrast if contrast < _CONTRAST_RANGE[1] else np.inf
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
