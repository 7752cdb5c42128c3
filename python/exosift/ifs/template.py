"""Model spectra, and their appearance in an instrument."""

import logging
from pathlib import Path
from typing import Any, Literal

import numpy as np

from exosift._arrays import FWHM_PER_SIGMA, SPEED_OF_LIGHT, Array, floats, number
from exosift._core import ifs as kernels
from exosift._errors import InputError
from exosift._files import PathLike
from exosift.ifs.wavelengths import MICROMETRES_IN, resample, to_micrometres, to_vacuum

log = logging.getLogger(__name__)

_SAMPLES_PER_ELEMENT = 16
# Averaging over each sample has already broadened the spectrum by a variance of 1/12.
_KERNEL = np.exp(
    -0.5 * np.arange(-40, 41) ** 2 / ((_SAMPLES_PER_ELEMENT / FWHM_PER_SIGMA) ** 2 - 1 / 12)
)
_KERNEL /= _KERNEL.sum()
_FEWEST_SAMPLES_PER_ELEMENT = 1.5
_LONGEST_GAP = 30
"""In resolution elements."""


class Template:
    """A spectrum to search for, at rest, as flux per unit wavelength on any scale.

    `wavelength` is a quantity or micrometres, in any order. Samples that are not finite are
    dropped, and repeated wavelengths are averaged. `medium` is "vacuum" or "air".

    >>> line = Template.line(0.65646, width=100)
    >>> line.sample([0.6564, 0.6565, 0.6566], 3000, velocities=[0, 60]).argmax(axis=1)
    array([1, 2])
    """

    wavelength: Array
    """Vacuum micrometres, rising. If a file gave no unit, these are still the file's numbers."""
    flux: Array
    name: str
    path: PathLike | None = None
    _kind: Literal["flux", "cross-section", "line"] = "flux"
    _medium_if_unit_unknown: str | None = None

    def __init__(
        self, wavelength: Any, flux: Any, *, medium: str = "vacuum", name: str = "template"
    ) -> None:
        wavelength = floats(wavelength, f"{name}: wavelength", ndim=1, unit="um")
        per_frequency = getattr(flux, "unit", None) is not None and flux.unit.is_equivalent("Jy")
        flux = floats(flux, f"{name}: flux", ndim=1)
        if len(wavelength) != len(flux):
            raise InputError(f"{name} has {len(wavelength)} wavelengths but {len(flux)} fluxes")
        keep = np.isfinite(wavelength) & np.isfinite(flux) & (wavelength > 0)
        distinct, index = np.unique(wavelength[keep], return_inverse=True)
        if len(distinct) < 4:
            raise InputError(f"{name} has fewer than 4 usable samples")
        self.name = name
        self.wavelength = to_vacuum(distinct, medium)
        self.flux = np.bincount(index, flux[keep]) / np.bincount(index)
        if per_frequency:
            self.flux /= self.wavelength**2

    @classmethod
    def read(
        cls, path: PathLike, *, medium: str | None = None, unit: str | None = None
    ) -> "Template":
        """Read a FITS table, VOTable, netCDF or text spectrum, or an ExoMol cross-section.

        `medium` and `unit` overrule the file. If nothing gives the medium it is vacuum, and if
        nothing gives the unit it is the one that covers the data.
        """
        from exosift.ifs.template_files import read_spectrum

        found = read_spectrum(Path(path), unit)
        medium, name = medium or found.medium, Path(path).name
        if found.unit is None:
            template = cls(found.wavelength, found.flux, name=name)
            to_vacuum(template.wavelength[:1], medium)
            template._medium_if_unit_unknown = medium
        else:
            template = cls(
                to_micrometres(found.wavelength, found.unit), found.flux, medium=medium, name=name
            )
        if found.per_frequency:
            template.flux /= template.wavelength**2
        template._kind = "cross-section" if found.cross_section else "flux"
        template.path = path
        return template

    @classmethod
    def from_cross_section(
        cls, wavelength: Any, cross_section: Any, *, name: str = "molecule"
    ) -> "Template":
        """One molecule in absorption, with an optical depth of 1 in its strongest lines."""
        template = cls(wavelength, cross_section, name=name)
        template._kind = "cross-section"
        return template

    @classmethod
    def line(cls, wavelength: Any, *, width: Any = 100.0, medium: str = "vacuum") -> "Template":
        """A Gaussian emission line with a FWHM of `width` km/s. Hα is at 0.65646 µm in vacuum."""
        center = number(wavelength, "the line's wavelength", unit="um", positive=True)
        sigma = number(width, "width", unit="km/s", positive=True) / FWHM_PER_SIGMA
        offsets = np.linspace(-7, 7, 141)
        template = cls(
            center * np.exp(offsets * sigma / SPEED_OF_LIGHT),
            np.exp(-0.5 * offsets**2) - np.exp(-0.5 * 7**2),
            medium=medium,
            name=f"line at {center:g} µm",
        )
        template._kind = "line"
        return template

    @property
    def is_molecule(self) -> bool:
        """Whether it was made from a cross-section."""
        return self._kind == "cross-section"

    def sample(self, wavelength: Any, resolving_power: Any, velocities: Any = (0.0,)) -> Array:
        """The `(velocity, channel)` spectrum at rising vacuum wavelengths.

        It is broadened by a Gaussian whose FWHM is the wavelength over `resolving_power`, which is
        one number or one for each channel. Positive velocities recede.
        """
        wavelength = floats(wavelength, "wavelength", ndim=1, unit="um", finite=True)
        shifts = np.log1p(floats(velocities, "velocities", ndim=1, unit="km/s") / SPEED_OF_LIGHT)
        power = np.broadcast_to(floats(resolving_power, "resolving_power"), wavelength.shape)
        logarithm = np.log(wavelength)
        if len(wavelength) > 2:
            # No instrument resolves more than the width of a channel.
            steps = np.diff(logarithm)
            steps = np.concatenate([steps[:1], steps, steps[-1:]])
            power = np.minimum(power, 1.5 / np.minimum(steps[:-1], steps[1:]))
        own = self._in_micrometres(wavelength)
        self._check(own, wavelength, power)

        # On a grid that is even in resolution elements, one kernel broadens every wavelength.
        margin = 3 / power.min()
        ends = (
            logarithm[0] - max(shifts.max(), 0) - margin,
            logarithm[-1] - min(shifts.min(), 0) + margin,
        )
        knots = np.concatenate([ends[:1], logarithm, ends[1:]])
        samples = np.zeros(len(knots))
        np.cumsum(
            np.diff(knots) * np.append(power, power[-1]) * _SAMPLES_PER_ELEMENT, out=samples[1:]
        )
        edges = np.interp(np.arange(samples[-1]), samples, knots)
        smooth = kernels.smooth(self._means(own, np.exp(edges)), _KERNEL)
        return resample(smooth, np.interp(logarithm - shifts[:, None], knots, samples - 0.5))

    def on_grid(self, wavelength: Array) -> Array:
        """The mean flux around each of a fine grid of wavelengths, with no broadening."""
        edges = np.interp(
            np.arange(len(wavelength) + 1) - 0.5, np.arange(len(wavelength)), wavelength
        )
        return self._means(self._in_micrometres(wavelength), edges)

    def _means(self, own: Array, edges: Array) -> Array:
        """The mean of the piecewise linear spectrum between each pair of edges."""
        first, last = np.searchsorted(own, edges[[0, -1]])
        near = slice(max(first - 1, 0), last + 1)
        own, flux = own[near], self.flux[near]
        if self._kind == "cross-section":
            strong = np.percentile(flux, 99.5) or flux.max() or 1.0
            flux = np.exp(-np.maximum(flux, 0) / strong)
        return kernels.mean_between(own, flux, edges)

    def _in_micrometres(self, data: Array) -> Array:
        if self._medium_if_unit_unknown is not None:
            low, high = self.wavelength[[0, -1]]
            scales = {unit: MICROMETRES_IN[unit] for unit in ("um", "nm", "Angstrom", "m")}
            units = [u for u, s in scales.items() if low * s < data[-1] and high * s > data[0]]
            if len(units) != 1:
                cause = f"{' and '.join(units)} would all" if units else "no unit would make them"
                raise InputError(
                    f"{self.name} gives no unit for its wavelengths ({low:g} to {high:g}), and "
                    f"{cause} overlap the data; give the template's unit"
                )
            log.info(
                "%s gives no wavelength unit; using %s, which overlaps the data",
                self.name,
                units[0],
            )
            self.wavelength = to_vacuum(
                self.wavelength * scales[units[0]], self._medium_if_unit_unknown
            )
            self._medium_if_unit_unknown = None
        return self.wavelength

    def _check(self, own: Array, data: Array, power: Array) -> None:
        if self._kind == "line":
            if not data[0] < np.median(own) < data[-1]:
                raise InputError(
                    f"the {self.name} is outside the data's {data[0]:.4g}–{data[-1]:.4g} µm"
                )
            return
        elements = data / power
        above = 1 + np.searchsorted(own[1:-1], data)
        steps = own[above] - own[above - 1]
        outside = (data < own[0] - elements) | (data > own[-1] + elements)
        each = (elements / steps)[~outside]
        if (each < _FEWEST_SAMPLES_PER_ELEMENT).any() and (
            samples := np.median(each)
        ) < _FEWEST_SAMPLES_PER_ELEMENT:
            raise InputError(
                f"{self.name} is sampled too coarsely for R = {np.median(power):.0f}: it has "
                f"{samples:.2g} samples in a resolution element, "
                f"and needs {_FEWEST_SAMPLES_PER_ELEMENT}"
            )
        missing = np.flatnonzero(outside | (steps > _LONGEST_GAP * elements))
        if len(missing):
            runs = np.split(data[missing], np.flatnonzero(np.diff(missing) > 1) + 1)
            ranges = " and ".join(f"{run[0]:.4g}–{run[-1]:.4g}" for run in runs[:3])
            raise InputError(
                f"{self.name} does not cover {ranges} µm of the data; use another template, "
                "or mask that range"
            )
