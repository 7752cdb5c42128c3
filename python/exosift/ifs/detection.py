"""`detect`, and its result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import astropy.units as u
import numpy as np
from astropy.table import QTable

from exosift._arrays import Array, floats
from exosift._errors import InputError
from exosift._files import PathLike, atomic, provenance
from exosift._fits import fits_text
from exosift._tables import write_ecsv
from exosift.ifs import plots, preparation
from exosift.ifs.detector import Candidate, Detector, Method, Templates, make_detector
from exosift.ifs.observation import Observation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
_KM_PER_S = u.km / u.s


def record(
    format_name: str, observation: Observation, templates: Sequence[Any], settings: dict[str, Any]
) -> dict[str, Any]:
    """The provenance of a result."""
    inputs = [*observation.inputs, *(template.path for template in templates if template.path)]
    return provenance(format_name, FORMAT_VERSION, inputs, settings | observation.settings())


@dataclass(frozen=True)
class Detection:
    """The result of `detect`.

    Attributes:
        map: The derotated `(y, x)` map. For "matched" it is in Gaussian sigmas, with the templates
            and velocities that were tried at each pixel counted.
        candidates: The peaks, best first. `x`, `y` and `separation` are in pixels, and `score` is
            the method's own statistic. `significance` and `false_alarm_probability` are NaN for a
            method that is not calibrated. "matched" lists the best peak, and every other one whose
            false-alarm probability is under 0.1.
        forced: The same measurements at the positions that `at` gave, or None.
        curves: The correlation against velocity of each candidate, then of each forced position.
        spectra: Their planet-to-star ratio by channel, less its continuum, with errors.
        contrast_limit: By separation, the contrast that is found half of the time at a false-alarm
            probability of 0.01, for a planet that matches the first template.
        detector: The method, with its intermediate results.
    """

    map: Array
    candidates: QTable
    forced: QTable | None
    curves: QTable | None
    spectra: QTable | None
    contrast_limit: QTable | None
    detector: Detector

    @property
    def provenance(self) -> dict[str, Any]:
        """The version, inputs and settings."""
        detector = self.detector
        settings = {"method": detector.name} | detector.settings()
        return record("exosift detection", detector.observation, detector.templates, settings)

    def plot(self) -> "Figure":
        """The map with its candidates, their correlation curves, and the contrast limit."""
        return plots.detection_figure(self)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page."""
        plots.detection_report(self).write(path)

    def save(self, folder: PathLike) -> None:
        """Write `map.fits`, `candidates.ecsv`, `report.html`, and any other tables."""
        from astropy.io import fits

        folder, meta, observation = Path(folder), self.provenance, self.detector.observation
        report = plots.detection_report(self)
        cards = {
            "EXOMAP": (FORMAT_VERSION, "version of exosift's map layout"),
            "CREATOR": f"exosift {meta['exosift_version']}",
            "METHOD": self.detector.name,
            "OBJECT": fits_text(observation.name),
        }
        image = fits.PrimaryHDU(self.map.astype(np.float32))
        image.header.update(cards | observation.sky.wcs(observation.center))
        text = fits.BinTableHDU(
            np.array([(json.dumps(meta),)], dtype=[("json", f"S{len(json.dumps(meta))}")]),
            name="PROVENANCE",
        )
        with atomic(folder / "map.fits") as draft:
            fits.HDUList([image, text]).writeto(draft)
        for name in ("candidates", "forced", "curves", "spectra", "contrast_limit"):
            if (table := getattr(self, name)) is None:
                _remove_stale(folder / f"{name}.ecsv")
            else:
                write_ecsv(table, folder / f"{name}.ecsv", meta)
        self.detector.save(folder)
        report.write(folder / "report.html")


def _remove_stale(path: Path) -> None:
    """An earlier run's table would pass for this run's. A file of the user's own is left alone."""
    if path.is_file() and b"exosift detection" in path.read_bytes():
        path.unlink()


def _table(found: Sequence[Candidate], observation: Observation) -> QTable:
    def column(name: str) -> Array:
        return np.array([getattr(candidate, name) for candidate in found], dtype=float)

    dx, dy = column("x") - observation.center[0], column("y") - observation.center[1]
    separation = np.hypot(dx, dy)
    table = QTable({"x": column("x"), "y": column("y"), "separation": separation})
    table["position_angle"] = observation.sky.position_angle(dx, dy) * u.deg
    table["velocity"] = column("velocity") * _KM_PER_S
    for name in ("score", "significance", "false_alarm_probability"):
        table[name] = column(name)
    for name in found[0].columns if found else ():
        values = [candidate.columns[name] for candidate in found]
        table[name] = u.Quantity(values) if isinstance(values[0], u.Quantity) else np.array(values)
    if "x_error" in table.colnames:
        x_error, y_error, lever = (
            table["x_error"].data,
            table["y_error"].data,
            np.maximum(separation, 1e-9),
        )
        table["separation_error"] = np.hypot(dx * x_error, dy * y_error) / lever
        table["position_angle_error"] = (
            np.degrees(np.hypot(dy * x_error, dx * y_error) / lever**2) * u.deg
        )
    if observation.sky.pixel_scale is not None:
        for name in {"separation", "separation_error"} & set(table.colnames):
            table[f"{name}_mas"] = table[name].data * observation.sky.pixel_scale * u.mas
    return table[
        sorted(
            table.colnames, key=lambda name: (name.endswith("_mas"), name.endswith("_error_mas"))
        )
    ]


def _long_table(columns: dict[str, Any], rows: dict[str, Array]) -> QTable | None:
    """One table of the `(column, n)` arrays of several sources."""
    if not rows:
        return None
    table = QTable({"source": np.repeat(list(rows), [values.shape[1] for values in rows.values()])})
    for (name, unit), values in zip(
        columns.items(), np.concatenate(list(rows.values()), axis=1), strict=True
    ):
        table[name] = values * unit
    return table


def ready(observation: Observation, prepare: bool | None) -> Observation:
    """The observation, prepared if that is asked for or needed."""
    if not isinstance(observation, Observation):
        raise InputError(f"obs must be an ifs.Observation, not {type(observation).__name__}")
    if prepare or (prepare is None and preparation.needs_preparation(observation)):
        return preparation.prepare(observation)
    return observation if prepare is None else observation.replace(may_prepare=False)


def detect(
    obs: Observation,
    template: Templates = None,
    method: Method = "matched",
    velocities: Any = None,
    *,
    components: int | None = None,
    at: Any = None,
    prepare: bool | None = None,
) -> Detection:
    """Search an observation for companions.

    Args:
        obs: The data.
        template: The spectrum to search for. "matched" also takes a list, and "adi" needs none.
        method: "matched", "stcm", "snr", "adi", "c3po" or "clando".
        velocities: Barycentric km/s. By default ±150 for "matched", 0 for "snr", and otherwise
            ±100.
        components: For "adi", the principal components to subtract in place of the median.
        at: `(x, y)` positions on the map at which to measure, whether or not there is a peak.
        prepare: Whether to call `prepare` first. By default it is called if rows are doubled, or if
            the star moves and no centre was given; otherwise only bad pixels are repaired. With
            False, the paper's methods take the data just as they are.

    >>> from exosift import ifs
    >>> scene = ifs.simulate([ifs.Companion(10, 90, 5e-3)], exposures=2, size=41)
    >>> best = ifs.detect(scene.observation, scene.template).candidates[0]
    >>> round(best["x"]), round(best["y"]), bool(best["false_alarm_probability"] < 1e-6)
    (10, 20, True)
    """
    observation = ready(obs, prepare)
    places = floats(() if at is None else at, "at", unit="pix", finite=True)
    if places.size and (
        places.shape[-1:] != (2,)
        or np.any((places < -0.5) | (places >= np.array(observation.shape[:1:-1]) - 0.5))
    ):
        raise InputError("at must be (x, y) positions on the map")
    detector = make_detector(observation, template, method, velocities, components)
    found, forced = (
        detector.candidates(),
        [detector.measure(x, y) for x, y in places.reshape(-1, 2).tolist()],
    )
    named = {f"candidate {i}": c for i, c in enumerate(found, 1)} | {
        f"forced {i}": c for i, c in enumerate(forced, 1)
    }
    curves = {
        name: np.array([detector.velocities, c.curve])
        for name, c in named.items()
        if c.curve is not None
    }
    spectra = {name: c.spectrum for name, c in named.items() if c.spectrum is not None}
    limit = detector.contrast_limit()
    return Detection(
        detector.map,
        _table(found, observation),
        _table(forced, observation) if forced else None,
        _long_table({"velocity": _KM_PER_S, "correlation": 1}, curves),
        _long_table({"wavelength": u.um, "contrast": 1, "contrast_error": 1, "model": 1}, spectra),
        None if limit is None else contrast_table(observation, *limit),
        detector,
    )


def contrast_table(observation: Observation, separations: Array, contrasts: Array) -> QTable:
    table = QTable(
        {
            "separation": separations,
            "contrast": contrasts,
            "delta_mag": -2.5 * np.log10(contrasts) * u.mag,
        }
    )
    if observation.sky.pixel_scale is not None:
        table["separation_mas"] = separations * observation.sky.pixel_scale * u.mas
    return table
