"""The star's position and width, by Gaussian fits."""

from typing import NamedTuple

import numpy as np

from exosift._arrays import FWHM_PER_SIGMA, Array, median_frame
from exosift.ifs.exposures import Exposures


class Star(NamedTuple):
    x: float
    y: float
    fwhm: float


def white_image(cube: Array) -> Array:
    """The median of a few channels across the spectrum."""
    return median_frame(cube[np.unique(np.linspace(0, len(cube) - 1, 31).astype(int))])


def fit_gaussians(images: Array, guess: Star) -> Array:
    """The x, y, FWHM and explained share of variance of a circular Gaussian on a constant.

    All of `(n, y, x)` images are fitted at once, near `guess`. A failed fit is NaN.
    """
    reach = max(2, round(guess.fwhm))
    rows, columns = (
        slice(max(round(at) - reach, 0), round(at) + reach + 1) for at in (guess.y, guess.x)
    )
    window = images[:, rows, columns].astype(np.float64)
    y, x = (
        axis.ravel()
        for axis in np.indices(window.shape[1:])
        + np.array([rows.start, columns.start])[:, None, None]
    )
    present = np.isfinite(window).reshape(len(images), -1)
    data = np.where(present, window.reshape(len(images), -1), 0)
    data /= np.abs(data).max(axis=1, keepdims=True) + 1e-300
    fit = np.tile([1.0, guess.x, guess.y, guess.fwhm / FWHM_PER_SIGMA, 0.0], (len(images), 1))
    for _ in range(15):
        height, x0, y0, sigma, level = fit.T[:, :, None]
        dx, dy = (x - x0) / sigma, (y - y0) / sigma
        shape = np.exp(-0.5 * (dx**2 + dy**2)) * present
        residual = data - height * shape - level * present
        slope = height * shape / sigma
        jacobian = np.stack(
            [shape, slope * dx, slope * dy, slope * (dx**2 + dy**2), present], axis=1
        )
        normal = jacobian @ jacobian.swapaxes(1, 2) + 1e-9 * np.eye(5)
        step = np.linalg.solve(normal, jacobian @ residual[:, :, None])[:, :, 0]
        fit += np.clip(step, -0.5, 0.5)
        fit[:, 3] = np.maximum(fit[:, 3], 0.2)
        if np.abs(step).max() < 1e-4:
            break
    mean = data.sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    explained = 1 - (residual**2).sum(axis=1) / (
        ((data - mean * present) ** 2).sum(axis=1) + 1e-300
    )
    result = np.column_stack([fit[:, 1], fit[:, 2], fit[:, 3] * FWHM_PER_SIGMA, explained])
    near = np.hypot(fit[:, 1] - guess.x, fit[:, 2] - guess.y) < reach
    result[~(near & (fit[:, 0] > 0) & (present.sum(axis=1) > 8))] = np.nan
    return result


def find_star(image: Array) -> Star | None:
    """The point source that outshines the rest of the image, if there is one."""
    padded = np.pad(image, 1, mode="edge")
    neighbours = np.lib.stride_tricks.sliding_window_view(padded, image.shape).reshape(
        9, *image.shape
    )
    smooth = median_frame(neighbours).astype(np.float64)
    if not np.isfinite(smooth).any():
        return None
    smooth = np.nan_to_num(smooth - np.nanpercentile(smooth, 25))
    y, x = np.unravel_index(smooth.argmax(), smooth.shape)
    peak = smooth[y, x]
    star = Star(float(x), float(y), max(1.5, 2 * np.sqrt(np.sum(smooth > peak / 2) / np.pi)))
    for _ in range(2):
        *values, explained = fit_gaussians(image[None], star)[0]
        if not (explained > 0.6 and 0.5 < values[2] < min(image.shape)):
            return None
        star = Star(*map(float, values))
    rows, columns = np.indices(image.shape)
    others = smooth[np.hypot(columns - star.x, rows - star.y) > 2 * star.fwhm]
    return star if explained > 0.8 and peak > 1.5 * others.max(initial=0) else None


def sample_stars(exposures: Exposures) -> Array:
    indices = np.unique(np.linspace(0, len(exposures) - 1, 5).astype(int))
    stars = [find_star(white_image(exposures[index])) for index in indices]
    return np.array([star for star in stars if star is not None]).reshape(-1, 3)


def speckle_width(exposures: Exposures) -> float | None:
    """The PSF's FWHM from the size of changing speckles, which works behind a coronagraph."""
    indices = np.unique(np.linspace(0, len(exposures) - 1, 30).astype(int))
    changes = np.nan_to_num(
        np.diff([exposures[i][0].astype(float) for i in indices], axis=0), posinf=0, neginf=0
    )
    if min(changes.shape) < 1 or min(changes.shape[1:]) < 8:
        return None
    # Lag 0 holds the white noise, so the width comes from the fall between lags 1 and 2.
    near, far = (
        np.sum(changes[:, lag:] * changes[:, :-lag])
        + np.sum(changes[:, :, lag:] * changes[:, :, :-lag])
        for lag in (1, 2)
    )
    if not (near > far > 0 and near > 0.1 * np.sum(changes**2)):
        return None
    return float(FWHM_PER_SIGMA * np.sqrt(3 / (4 * np.log(near / far))))
