"""The eclipse fits as they are usually written, in plain NumPy, SciPy and batman."""

import batman
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial import KDTree


def _parameters(planet):
    values = batman.TransitParams()
    values.t0, values.per, values.rp, values.a = planet.t0, planet.period, planet.rp, planet.a
    values.inc, values.ecc, values.w = planet.inc, planet.ecc, planet.w
    values.u = list(planet.limb_darkening)
    values.limb_dark = {2: "quadratic", 4: "nonlinear"}[len(values.u)]
    return values


def eclipse_curve(planet, time, depth, shift=0.0):
    """An eclipse that is `shift` days late."""
    values = _parameters(planet)
    predicted = batman.TransitModel(values, time[:1], fac=1).get_t_secondary(values)
    values.fp, values.t_secondary = depth, predicted + shift
    return batman.TransitModel(values, time, fac=1, transittype="secondary").light_curve(values)


def batman_curve(planet, time, depth):
    """Transits and eclipses."""
    values = _parameters(planet)
    transit = batman.TransitModel(values, time, max_err=0.1).light_curve(values)
    return transit + eclipse_curve(planet, time, depth) - 1


def covariance(time, white, variance, timescale):
    return np.diag(white) + variance * np.exp(-np.abs(time - time[:, None]) / timescale)


def gaussian_fit(flux, columns, noise):
    """With unit priors on the columns: the log determinant, χ², mean and covariance."""
    total = noise + columns @ columns.T
    weights = np.linalg.solve(total, columns).T
    squares = flux @ np.linalg.solve(total, flux)
    spread = np.eye(columns.shape[1]) - weights @ columns
    return np.linalg.slogdet(total)[1], squares, weights @ flux, spread


def kernel_smoother(position, count):
    found = KDTree(position).query(position, count + 1)[1]
    distance = position[found] - position[:, None]
    weights = np.exp(-(distance**2 / (2 * distance.var(axis=1, keepdims=True))).sum(axis=2))[:, 1:]
    weights /= weights.sum(axis=1, keepdims=True)
    return lambda values: (values[found[:, 1:]] * weights).sum(axis=1)


def bliss_smoother(position, spacing):
    grid = (position - position.min(axis=0)) / spacing
    shape = tuple(grid.max(axis=0).astype(int) + 2)
    nearest = np.ravel_multi_index(np.rint(grid).astype(int).T, shape)
    counts = np.bincount(nearest, minlength=np.prod(shape))
    corners = [np.floor(grid).astype(int) + step for step in ([0, 0], [0, 1], [1, 0], [1, 1])]
    knots = np.array([np.ravel_multi_index(corner.T, shape) for corner in corners])
    weights = np.array([(1 - np.abs(c - grid)).prod(axis=1) for c in corners]) * (counts[knots] > 0)

    def smooth(values):
        means = np.bincount(nearest, values, len(counts)) / counts.clip(1)
        return (means[knots] * weights).sum(axis=0) / weights.sum(axis=0)

    return smooth


def _projector(design):
    orthogonal = np.linalg.qr(design)[0]
    return lambda values: orthogonal @ (orthogonal.T @ values)


def fit_depth(table, planet, method, *, order=1, fit_time=True):
    """One Levenberg–Marquardt fit to single frames: the depth, with its formal error."""
    table = table[table["flags"] == 0]
    time, flux, x, y = (np.asarray(table[name], float) for name in ("time", "flux", "x", "y"))
    flux, x, y = flux / np.median(flux), x - x.mean(), y - y.mean()
    if method == "pld":
        pixels = np.asarray(table["pixels"], float)[:, 1:4, 1:4].reshape(-1, 9)
        gain = _projector(pixels / pixels.sum(axis=1, keepdims=True))
    elif method == "polynomial":
        gain = _projector(np.column_stack([x**0, x, y, x * x, x * y, y * y]))
    elif method == "bliss":
        gain = bliss_smoother(np.column_stack([x, y]), 0.01)
    else:
        gain = kernel_smoother(np.column_stack([x, y, np.sqrt(table["noise_pixels"])]), 50)
    across = (time - time.mean()) / np.ptp(time)

    def residuals(values):
        signal = eclipse_curve(planet, time, values[0], values[-1] if fit_time else 0)
        signal *= np.polynomial.polynomial.polyval(across, [1, *values[1 : 1 + order]])
        return flux - signal * gain(flux / signal)

    start = [1e-3] + [1e-3] * (order + fit_time)
    found = least_squares(residuals, start, method="lm", x_scale="jac", diff_step=1e-3)
    return found.x[0], found.fun.std() * np.linalg.inv(found.jac.T @ found.jac)[0, 0] ** 0.5
