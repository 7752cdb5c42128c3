"""The one interface of every detector, so that scoring, reports and the CLI treat them alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from exosift._arrays import Array, require_one_of
from exosift._errors import InputError
from exosift._progress import progress
from exosift.ifs import peaks
from exosift.ifs.correlation import velocity_grid
from exosift.ifs.injection import Injector
from exosift.ifs.maps import blob_counts
from exosift.ifs.observation import Observation
from exosift.ifs.rotation import distances
from exosift.ifs.template import Template

METHODS = {
    "matched": "matched.MatchedFilter",
    "stcm": "classic.Stcm",
    "snr": "classic.CorrelationSnr",
    "adi": "classic.Adi",
    "c3po": "networks.detectors.C3po",
    "clando": "networks.detectors.Clando",
}
MOST_CANDIDATES = 10
_INNER_MASK = 3.5 / 4.8
"""In FWHM: the paper masks the central 3.5 px."""
_MOST_EMPTY_MAPS = 200
_LEVELS = 25


@dataclass
class Candidate:
    """One peak. `columns` holds what else the method measures, with units where they apply."""

    x: float
    y: float
    score: float
    velocity: float = np.nan
    significance: float = np.nan
    false_alarm_probability: float = np.nan
    columns: dict[str, Any] = field(default_factory=dict)
    curve: Array | None = None
    """The correlation at each of the detector's velocities."""
    spectrum: Array | None = None
    """Rows of wavelength, contrast, its error, and the template's contrast."""


class Detector(ABC):
    """One method, applied to one observation."""

    name: ClassVar[str]
    label: ClassVar[str]
    """What the map's values are."""
    velocity_limit: ClassVar[float] = 100.0

    def __init__(
        self, observation: Observation, templates: Sequence[Template], velocities: Any = None
    ) -> None:
        if not templates:
            raise InputError(f"the method {self.name!r} needs a template")
        self.observation, self.templates = observation, list(templates)
        self.velocities = velocity_grid(observation, velocities, self.velocity_limit)

    @property
    def template(self) -> Template:
        if len(self.templates) != 1:
            raise InputError(
                f"the method {self.name!r} takes one template; 'matched' searches a bank"
            )
        return self.templates[0]

    @property
    @abstractmethod
    def map(self) -> Array:
        """The derotated `(y, x)` detection map."""

    def settings(self) -> dict[str, Any]:
        """What made the map, as plain values."""
        return {
            "templates": [template.name for template in self.templates],
            "velocities": self.velocities.tolist(),
        }

    def save(self, folder: Path) -> None:  # noqa: B027
        """Write what the method has learned from the data, if anything."""

    def on(self, observation: Observation) -> Self:
        """The same method and settings, applied to other data."""
        return type(self)(observation, self.templates, self.velocities)

    def with_planet(self, injector: Injector, x: float, y: float) -> Callable[[float], Array]:
        """The map, as a function of the contrast of a planet at `(x, y)`."""
        return lambda contrast: self.on(injector.into(self.observation, x, y, contrast)).map

    def distant_offset(self, index: int) -> float:
        """One of many velocity offsets at which the template matches no planet."""
        return (
            float(np.ptp(self.velocities) + 3 * self.observation.resolution)
            * (index // 2 + 2)
            * (-1) ** index
        )

    def empty_map(self, index: int) -> Array:
        """One of many maps with this noise and no planet."""
        velocity = self.observation.barycentric_velocity + self.distant_offset(index)
        return self.on(self.observation.replace(barycentric_velocity=velocity)).map

    def searched(self, map: Array) -> Array:
        """`map` without the star's own core."""
        inner = distances(map.shape, self.observation.center) < _INNER_MASK * self.observation.fwhm
        return np.where(inner, np.nan, map)

    def outside_core(self, x: float, y: float) -> tuple[float, float]:
        """The nearest position that is searched."""
        center, least = self.observation.center, _INNER_MASK * self.observation.fwhm
        stretch = max(1.0, least / (float(np.hypot(x - center[0], y - center[1])) or least))
        return center[0] + (x - center[0]) * stretch, center[1] + (y - center[1]) * stretch

    def levels(self) -> Array:
        """Thresholds from well inside the noise to well above its highest peak."""
        return self._levels_of(self.map)

    def _levels_of(self, map: Array) -> Array:
        low, top = np.nanpercentile(self.searched(map), [97, 100])
        return np.linspace(low, 2 * top - low, _LEVELS)

    def threshold(self, false_alarms: float) -> float:
        """The level that noise exceeds `false_alarms` times a map, on average."""
        count = int(np.ceil(max(4 / false_alarms, 4)))
        if count > _MOST_EMPTY_MAPS:
            raise InputError(
                f"the method {self.name!r} cannot measure so low a false-alarm rate; "
                "give a threshold"
            )
        maps = [self.empty_map(index) for index in progress(range(count), "Mapping the noise")]
        return self.threshold_from(maps, false_alarms)

    def threshold_from(self, empty_maps: Sequence[Array], false_alarms: float) -> float:
        """The lowest level above which these maps have at most `false_alarms` blobs each."""
        maps = [self.searched(map) for map in empty_maps]
        values = np.concatenate([map[np.isfinite(map)] for map in maps])
        levels = np.sort(values)[::-1][: max(2000, int(100 * false_alarms * len(maps)))]
        false = np.mean(
            [blob_counts(map, levels, (), self.observation.fwhm)[1] for map in maps], axis=0
        )
        return float(levels[np.maximum.accumulate(false) <= false_alarms][-1])

    def curve(self, x: float, y: float) -> Array | None:
        """The correlation at each velocity, at a place on the map."""
        return None

    def measure(self, x: float, y: float) -> Candidate:
        """What the method measures at a known position."""
        candidate = Candidate(x, y, float(self.map[round(y), round(x)]), curve=self.curve(x, y))
        if candidate.curve is not None and np.isfinite(candidate.curve).all():
            candidate.velocity = peaks.vertex(self.velocities, candidate.curve)
        return candidate

    def candidates(self) -> list[Candidate]:
        """The highest peaks, best first."""
        found = []
        for column, row in peaks.local_maxima(
            self.searched(self.map), self.observation.fwhm, MOST_CANDIDATES
        ):
            x, y = np.clip(
                peaks.refine(self.map, column, row),
                (column - 0.49, row - 0.49),
                (column + 0.49, row + 0.49),
            )
            found.append(self.measure(float(x), float(y)))
        return found

    def contrast_limit(self) -> tuple[Array, Array] | None:
        """Separations, and the contrast that would be a detection there, if the method knows it."""
        return None


Method = str | Callable[[Observation, Sequence[Template], Any], Detector]
Templates = Template | Sequence[Template] | None


def make_detector(
    observation: Observation,
    template: Templates,
    method: Method,
    velocities: Any,
    components: int | None = None,
) -> Detector:
    if not isinstance(template, Sequence) or isinstance(template, str):
        template = [] if template is None else [template]
    if components is not None and method != "adi":
        raise InputError("components is an option of the method 'adi'")
    make: Any = method
    if isinstance(method, str):
        require_one_of(method, "method", METHODS)
        module, name = METHODS[method].rsplit(".", 1)
        make = getattr(import_module(f"exosift.ifs.{module}"), name)
    options = {} if components is None else {"components": components}
    return make(observation, list(template), velocities, **options)
