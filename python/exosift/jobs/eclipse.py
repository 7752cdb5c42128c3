"""One IRAC visit, from frames or a light curve to a depth and a report."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from exosift._errors import InputError

if TYPE_CHECKING:
    from exosift.irac import Fit

_RESULTS = ("fit.json", "lightcurve.ecsv", "alternatives.ecsv", "samples.ecsv", "report.html")


@dataclass(frozen=True)
class EclipseJob:
    """Measure the eclipse, transit or phase curve of an IRAC visit.

    Args:
        inputs: BCD files or folders, or light-curve tables with time, flux, x and y.
        planet: A TOML file with period, t0, rp, a and inc.
        method: The correction. auto averages them all; model uses --model or --gain-map alone.
        baseline: The trend in time. quadratic is the fit of Krick et al. (2020).
        event: What to fit; by default, whatever the visit covers.
        fit_time: Free or fix the event's time; by default it is free if the event is clear.
        mask: A start and an end time to leave out. Repeat it for more.
        trim: Minutes to drop from the start; by default, as long as settling lasts.
        radius: One aperture, in pixels; by default auto weighs several, and other methods use 2.25.
        bin_size: The frames to average before a correction is learned.
        exposure_time: In seconds; by default, the time between frames.
        channel: Needed if the BCDs have the target in several, or for a table's temperature.
        position: The target's x and y in the BCDs, from 0; by default it comes from the headers.
        ra: The target's right ascension, in degrees.
        dec: The target's declination, in degrees.
        frame_time: In seconds; needed only if the BCDs have several.
        model: A corrector from `exosift train`.
        gain_map: A pmap FITS file of the Spitzer Science Center, or its folder.
        extrapolate: Use frames outside the coverage of the model or map.
        insist: Use a model that leaks signal, or a gain map of another channel.
        samples: Also write this many posterior samples to samples.ecsv.
    """

    inputs: list[Path]
    _: KW_ONLY
    planet: Path
    method: Literal["auto", "pld", "bliss", "kernel", "polynomial", "model"] = "auto"
    baseline: Literal["auto", "constant", "linear", "quadratic", "exponential"] = "auto"
    event: Literal["auto", "eclipse", "transit", "phase_curve"] = "auto"
    fit_time: bool | None = None
    mask: list[tuple[float, float]] = field(default_factory=list)
    trim: float | None = None
    radius: float | None = None
    bin_size: int | None = None
    exposure_time: float | None = None
    channel: int | None = None
    position: tuple[float, float] | None = None
    ra: float | None = None
    dec: float | None = None
    frame_time: float | None = None
    model: Path | None = None
    gain_map: Path | None = None
    extrapolate: bool = False
    insist: bool = False
    samples: int = 0

    def run(self, out: Path) -> dict[str, Any]:
        """Write the results into the folder `out`, and return their summary."""
        return self.fit(out).summary()

    def fit(self, out: Path) -> "Fit":
        """As `run`, but return the whole result."""
        from exosift import irac

        if clash := {path.resolve() for path in self.inputs} & {
            (out / n).resolve() for n in _RESULTS
        }:
            raise InputError(f"the results would overwrite {clash.pop()}; choose another folder")
        planet, model = irac.Planet.read(self.planet), self._model()
        found = irac.fit(
            self._table(getattr(model, "radius", None)),
            planet,
            self.method,
            baseline=self.baseline,
            event=self.event,
            fit_time=self.fit_time,
            mask=self.mask,
            trim=self.trim,
            radius=self.radius,
            bin_size=self.bin_size,
            exposure_time=self.exposure_time,
            channel=self.channel,
            model=model,
            extrapolate=self.extrapolate,
            insist=self.insist,
        )
        found.provenance["inputs"] += [
            str(f) for f in (self.planet, self.model, self.gain_map) if f
        ]
        found.provenance["settings"] |= self._target()
        if self.samples:
            irac.write_table(found.sample(self.samples), out / "samples.ecsv")
        else:
            (out / "samples.ecsv").unlink(missing_ok=True)
        found.save(out)
        return found

    def _target(self) -> dict[str, Any]:
        names = ("position", "ra", "dec", "frame_time")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _model(self) -> Any:
        from exosift import irac

        if self.model and self.gain_map:
            raise InputError("give a model or a gain map, not both")
        if self.gain_map:
            return irac.GainMap.read(self.gain_map)
        return irac.Corrector.load(self.model) if self.model else None

    def _table(self, model_radius: float | None) -> Any:
        from exosift import irac
        from exosift.irac.apertures import RADIUS
        from exosift.irac.lightcurve import are_tables, read_columns
        from exosift.irac.measurement import measure_visit

        if are_tables(self.inputs):
            if unused := self._target():
                raise InputError(f"{' and '.join(unused)} can be given only for BCDs, not a table")
            return read_columns(self.inputs)
        visit = irac.read(self.inputs, channel=self.channel, **self._target())
        return measure_visit(visit, self.radius or model_radius or RADIUS)
