"""A candidate's position, velocity, contrast and spectrum, with their errors."""

import math
from typing import TYPE_CHECKING

import astropy.units as u
import numpy as np

from exosift._arrays import Array
from exosift.ifs import peaks
from exosift.ifs.bright_sources import BrightSource
from exosift.ifs.detector import Candidate
from exosift.ifs.template import Template

if TYPE_CHECKING:
    from exosift.ifs.matched import MatchedFilter

_STAR_TEMPERATURES = (6000.0, 12_000.0)
"""The 1σ range that is assumed for a star with no model."""
_STAR_LINES_ERROR = 0.04
"""What the error of an A star's fitted hydrogen lines does to a contrast."""
_PSF_ERROR = 0.015
"""The share of a planet's flux that sampling the PSF on pixels and bands leaves uncertain."""


def characterise(
    search: "MatchedFilter",
    bank: int,
    scores: Array,
    source: BrightSource | None,
    x: float,
    y: float,
    *,
    fixed: bool,
) -> Candidate:
    """Measure the source near `(x, y)`, or exactly there if `fixed`, with one template.

    `scores` are that template's `(y, x, velocity)` S/N, with any bright `source` put back. The
    errors are those of maximum likelihood, from the curvature of a noiseless planet's peak.
    """
    stack, template, grid = search.stack, search.templates[bank], search.velocities
    scatter = search.scatter(bank, source)
    column, row = round(x), round(y)
    nearest = int(peaks.value_at(scores, x, y).argmax())
    if not fixed:
        # The calibration's own slope would pull the peak, so the position is from formal scores.
        x, y = peaks.refine(scores[:, :, nearest] * scatter[:, :, nearest], column, row)
        x, y = search.outside_core(x, y)
    curve = peaks.value_at(scores, x, y)
    velocity = peaks.vertex(grid, curve)

    step = 0.1 * search.observation.resolution
    spectra = search.contrast_spectra(template, velocity + np.array([0, -step, step]))
    filters, spectrum = search.whitener.filters(spectra), search.whitener.visible(spectra[:1])[0]
    noise, scale = stack.noise(filters[:1])[:, :, 0], float(peaks.value_at(scatter, x, y)[nearest])
    sums = peaks.value_at(stack.scores, x, y)
    response = stack.response(stack.source(x, y))
    model = stack.signal(spectrum, response, filters[:1])[:, :, 0] / noise
    score = float(sums @ filters[0] / peaks.value_at(noise, x, y)) / scale
    unit_score = max(float(peaks.value_at(model, x, y)), 1e-300) / scale
    contrast = score / unit_score
    gain = stack.gain(response, x, y)
    systematic = _systematic_error(search, template, velocity, filters[0] * gain)
    contrast_error = float(np.hypot(1 / unit_score, systematic * contrast))

    if source and source.contrast and contrast > 0:
        gain *= contrast / source.contrast[0]
        contrast, contrast_error = source.contrast
    gain = np.where(gain > 0, gain, np.nan)
    variance = (
        stack.channel_weight
        * np.abs(peaks.value_at(np.moveaxis(stack.variance, 0, -1), x, y))[stack.band]
    )
    extracted = [
        search.observation.used_wavelength,
        sums / gain,
        scale * np.sqrt(variance) / gain,
        contrast * spectrum,
    ]

    errors = np.full(3, np.nan)
    if score > 0 and not fixed:
        top = peaks.refine(model, column, row)
        errors[:2] = np.sqrt(search.roughness) / (score * _bends(model, *top))
        # The star's glare and the field's edge skew even a noiseless peak.
        skew = np.clip(np.subtract(top, (x, y)), -0.5, 0.5)
        x, y = x - skew[0], y - skew[1]
    if score > 0 and grid.min() < velocity < grid.max():
        vectors = search.whitener.unit_vectors(filters)
        errors[2] = 2 * step / (score * np.linalg.norm(vectors[2] - vectors[1]) + 1e-300)
    columns = {
        "x_error": errors[0],
        "y_error": errors[1],
        "velocity_error": errors[2] * u.km / u.s,
        "contrast": contrast,
        "contrast_error": contrast_error,
        "delta_mag": (-2.5 * np.log10(contrast) if contrast > 0 else np.nan) * u.mag,
        "delta_mag_error": (
            2.5 / np.log(10) * contrast_error / contrast if contrast > 0 else np.nan
        )
        * u.mag,
        "template": template.name,
    }
    return Candidate(
        x,
        y,
        score,
        velocity,
        columns=columns,
        curve=curve.astype(float),
        spectrum=np.array(extracted),
    )


def _systematic_error(
    search: "MatchedFilter", template: Template, velocity: float, weights: Array
) -> float:
    """A contrast's relative error from what is not known of the PSF and the star."""
    stack, observation = search.stack, search.observation
    # The star's colour sets how much of the planet's flux lies where its lines are.
    tilted = [
        stack.fitter.contrast_spectra(template, np.array([velocity]), stack.star, temperature)[0]
        for temperature in _STAR_TEMPERATURES
    ]
    cool, hot = search.whitener.visible(np.array(tilted)) @ weights
    lines_unknown = observation.tellurics and not isinstance(observation.star_model, Template)
    colour = (cool - hot) / (abs(cool + hot) + 1e-300)
    return math.hypot(_PSF_ERROR, colour, _STAR_LINES_ERROR * lines_unknown)


def _bends(image: Array, x: float, y: float) -> Array:
    """A peak's downward curvature along x and y, as a share of its height; NaN if it has none."""
    step, top = 0.25, peaks.value_at(image, x, y)
    sides = [
        peaks.value_at(image, x - dx, y - dy) + peaks.value_at(image, x + dx, y + dy)
        for dx, dy in step * np.eye(2)
    ]
    bends = (2 * top - np.array(sides)) / (step**2 * top + 1e-300)
    return np.where(bends > 0, bends, np.nan)
