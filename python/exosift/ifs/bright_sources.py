"""Subtracting bright companions, whose halos would pass for noise or for other planets."""

from dataclasses import dataclass

import numpy as np

from exosift._arrays import Array
from exosift.ifs import peaks
from exosift.ifs.rotation import distances
from exosift.ifs.stack import Stack

_MODEL_ERROR = (0.03, 0.002)
"""What may remain of a subtracted source: shares of its local response, and of its peak."""
_GLARING = 0.02
"""Above this contrast a source's own lines swamp the noise that weights them, which biases their
depth. Its continuum is then the better measure."""
_CONTINUUM_ERROR = 0.04


@dataclass
class BrightSource:
    """A source that has been subtracted from a stack."""

    x: float
    y: float
    spectrum: Array
    response: Array
    error: Array
    """`(y, x)`: what the subtraction may have left, in formal sigmas."""
    contrast: tuple[float, float] | None
    """From the continuum, with its error, if the source is bright enough."""


def glaring_contrast(stack: Stack, x: float, y: float) -> tuple[float, float] | None:
    """The contrast and error of a source whose continuum stands far above the speckles."""
    contrast, speckles = stack.continuum(x, y)
    if contrast < max(_GLARING, 8 * speckles):
        return None
    return contrast, float(np.hypot(speckles, _CONTINUUM_ERROR * contrast))


def subtract(stack: Stack, filter: Array, column: int, row: int) -> BrightSource:
    """Remove the source that `filter` shows at a pixel.

    Its own measured spectrum is subtracted, so that no error of the template is left.
    """
    noise, scores = stack.noise(filter)[:, :, 0], stack.formal_scores(filter)[:, :, 0]
    x, y = peaks.refine(scores, column, row)
    fwhm = stack.observation.fwhm
    apart = distances(stack.shape, (x, y))

    def extracted(response: Array) -> Array:
        sums, gain = peaks.value_at(stack.scores, x, y), stack.gain(response, x, y)
        return np.divide(sums, gain, out=np.zeros_like(gain), where=gain > 0)

    def scores_of(spectrum: Array, response: Array) -> Array:
        return stack.signal(spectrum, response, filter)[:, :, 0] / noise

    contrast = glaring_contrast(stack, x, y)
    stack.remove_from_psf(x, y)
    source = stack.source(x, y)
    spectrum = extracted(stack.response(source))
    # Small errors in the PSF matter at high S/N: its centre, width, halo and background.
    down, across = np.gradient(source, axis=(1, 2))
    bend = np.gradient(down, axis=1) + np.gradient(across, axis=2)
    shapes = (source, across, down, bend, source * (apart > 2 * fwhm), np.ones_like(source))
    responses = np.array([stack.response(shape) for shape in shapes])
    design = np.array([scores_of(spectrum, response) for response in responses])
    weights = np.linalg.lstsq(design[:, stack.covered].T, scores[stack.covered])[0]
    # At low S/N the corrections are mostly noise, and would eat into a neighbour.
    weights[1:] /= 1 + (30 / scores[row, column]) ** 2
    response = np.tensordot(weights, responses, 1)
    spectrum = extracted(response)
    stack.add(-spectrum, response)

    model = scores_of(spectrum, response)
    around = np.maximum(np.abs(model), model.max() / (1 + (apart / fwhm) ** 2))
    error = np.hypot(_MODEL_ERROR[0] * around, _MODEL_ERROR[1] * model.max())
    return BrightSource(x, y, spectrum, response, error, contrast)
