"""A planet search, from files to files."""

from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from exosift._errors import InputError

if TYPE_CHECKING:
    from exosift.ifs import Detection, Observation, Template

SUMMARY_COLUMNS = (
    *("x", "y", "separation", "position_angle"),
    *("velocity", "score", "false_alarm_probability"),
)


@dataclass(frozen=True)
class Search:
    """The data and templates of a planet search.

    Args:
        inputs: One 4-D FITS cube, one file for each exposure, or a folder of those.
        template: A model spectrum or an ExoMol cross-section. Repeat it for a bank.
        line: The vacuum wavelength of an emission line to search for, in µm.
        template_medium: Whether the templates' wavelengths are in air or vacuum, if their files do
            not say.
        template_unit: The unit of the templates' wavelengths, if their files do not say.
        angles: A FITS or text list of derotation angles in degrees, with VIP's sign.
        wavelength: A FITS or text list of wavelengths, if the cube's header has none.
        fwhm: The PSF's width in pixels. It is measured by default.
        center: The star's x and y in pixels. It is measured by default.
        resolving_power: By default it is from the header, or two channels.
        velocities: The lowest, the highest and the step, in km/s.
        mask: The two ends of a range of wavelengths to leave out, in µm. It can be repeated.
        axes: The order of the cube's first two axes, where their lengths do not tell.
        tellurics: Whether the light came through the atmosphere. By default it is from the header.
        star_temperature: In K. It improves the contrasts and the weighting.
        star_model: The star's spectrum above the atmosphere, in place of its temperature.
        star_spectrum: The star's observed flux in each channel, if it is saturated or outside the
            field.
        psf: A FITS image of the PSF.
        pixel_scale: In mas.
        north: The position angle of the derotated map's +y axis, in degrees.
        parity: Where east is when y is up.
        prepare: Repair bad pixels, recentre, crop and correct the wavelengths. By default this is
            done if rows are doubled or the star moves.
        telluric: A transmission spectrum for that correction. It implies --prepare.
    """

    inputs: list[Path]
    _: KW_ONLY
    template: list[Path] = field(default_factory=list)
    line: list[float] = field(default_factory=list)
    template_medium: Literal["air", "vacuum"] | None = None
    template_unit: str | None = None
    angles: Path | None = None
    wavelength: Path | None = None
    fwhm: float | None = None
    center: tuple[float, float] | None = None
    resolving_power: float | None = None
    velocities: tuple[float, float, float] | None = None
    mask: list[tuple[float, float]] = field(default_factory=list)
    axes: Literal["time-channel", "channel-time"] | None = None
    tellurics: bool | None = None
    star_temperature: float | None = None
    star_model: Path | None = None
    star_spectrum: Path | None = None
    psf: Path | None = None
    pixel_scale: float | None = None
    north: float | None = None
    parity: Literal["east-left", "east-right"] | None = None
    prepare: bool | None = None
    telluric: Path | None = None

    def templates(self) -> "list[Template]":
        from exosift.ifs import Template

        spectra = [
            Template.read(path, medium=self.template_medium, unit=self.template_unit)
            for path in self.template
        ]
        return spectra + [Template.line(wavelength) for wavelength in self.line]

    def observation(self) -> "Observation":
        from exosift import ifs
        from exosift.ifs.detection import ready

        if self.star_model and self.star_temperature:
            raise InputError("give the star's temperature or its model, not both")
        observation = ifs.read(
            self.inputs,
            angles=self.angles,
            wavelength=self.wavelength,
            fwhm=self.fwhm,
            center=self.center,
            resolving_power=self.resolving_power,
            mask=self.mask,
            axes=self.axes,
            tellurics=self.tellurics,
            star_model=ifs.Template.read(self.star_model)
            if self.star_model
            else self.star_temperature,
            star_spectrum=self.star_spectrum,
            psf=self.psf,
            pixel_scale=self.pixel_scale,
            north=self.north,
            parity=self.parity,
        )
        if self.telluric:
            return ifs.prepare(observation, telluric=ifs.Template.read(self.telluric))
        return ready(observation, self.prepare)

    def velocity_grid(self) -> list[float] | None:
        if self.velocities is None:
            return None
        low, high, step = self.velocities
        if not (low <= high and step > 0 and (high - low) / step < 1e5):
            raise InputError("velocities must be the lowest, the highest and a positive step")
        return [low + index * step for index in range(int((high - low) / step + 1e-9) + 1)]


@dataclass(frozen=True, kw_only=True)
class DetectJob(Search):
    """A planet search.

    Args:
        method: matched, stcm, snr, adi, c3po or clando.
        components: For adi, the principal components to subtract in place of the median.
        at: The x and y of a known position to measure. It can be repeated.
        tensor: What c3po or clando looks at: the matched filter's S/N (the default), or the paper's
            correlation.
        bins: For clando, how many groups of exposures to sum; 4 by default.
        seed: Fixes the training of c3po or clando.
        network: The network.npz of an earlier run of c3po or clando, to use in place of training.
    """

    method: str = "matched"
    components: int | None = None
    at: list[tuple[float, float]] = field(default_factory=list)
    tensor: Literal["weighted", "paper"] | None = None
    bins: int | None = None
    seed: int | None = None
    network: Path | None = None

    def _method(self) -> Any:
        options: dict[str, Any] = {"tensor": self.tensor, "bins": self.bins, "seed": self.seed}
        if self.method not in ("c3po", "clando"):
            if self.network or any(value is not None for value in options.values()):
                raise InputError("tensor, bins, seed and network need the method c3po or clando")
            return self.method
        # Without TensorFlow, refuse before reading the data.
        import exosift.ifs.networks._tensorflow  # noqa: F401
        from exosift.ifs import Network
        from exosift.ifs.networks.detectors import DETECTORS

        network = Network.load(self.network) if self.network else None
        return partial(DETECTORS[self.method], network=network, **options)

    def search(self) -> "Detection":
        from exosift import ifs

        templates, method = self.templates(), self._method()
        return ifs.detect(
            self.observation(),
            templates,
            method,
            self.velocity_grid(),
            components=self.components,
            at=self.at,
        )

    def run(self, out: Path) -> dict[str, Any]:
        """Write the results into `out`, and return the best candidate."""
        found = self.search()
        found.save(out)
        best = found.candidates[:1]
        summary = {name: float(best[name].value[0]) for name in SUMMARY_COLUMNS if len(best)}
        return {"method": found.detector.name} | summary
