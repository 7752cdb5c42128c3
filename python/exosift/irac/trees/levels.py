"""Telling the brightness of each observation's star apart from the gain where it lay."""

import numpy as np
from numpy.polynomial import legendre

from exosift._arrays import Array, robust_std
from exosift.irac.trees.coverage import distinct, occupied_cells

_DEGREE = 5
# Priors, each as a number of frames: a cell departs from the surface by a tenth of a frame's
# noise, and a term of the surface is held back only where the positions leave it undetermined.
_CELL_PRIOR, _TERM_PRIOR = 100.0, 0.3
_OUTLIER_SIGMAS = 6


def relative_gain(flux: Array, x: Array, y: Array, group: Array) -> Array:
    """`flux` over the brightness of its group's star, with a mean of 1; NaN for outliers.

    A group's median flux would not do, since it also holds the gain at that group's positions. So
    the logarithm of the flux is fitted with a level for each group, a polynomial surface, and an
    offset for each small cell, which ties groups together wherever they overlap.
    """
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    groups = group.max() + 1
    cell = occupied_cells(x, y)[1]
    pairs, pair = distinct(cell * groups + group)
    u, v = ((2 * p - p.min() - p.max()) / max(np.ptp(p), 0.1) for p in (x, y))
    counts = np.bincount(pair)
    u, v = (np.bincount(pair, p) / counts for p in (u, v))
    terms = legendre.legvander2d(u, v, [_DEGREE, _DEGREE])
    terms = terms[:, 1:][:, np.add.outer(*[np.arange(_DEGREE + 1)] * 2).ravel()[1:] <= _DEGREE]
    indicators = (
        sparse.csr_array((np.ones(len(pairs)), (np.arange(len(pairs)), which)))
        for which in (pairs % groups, pairs // groups)
    )
    design = sparse.hstack([*indicators, sparse.csr_array(terms)], format="csr")
    priors = np.repeat([1e-9, _CELL_PRIOR, _TERM_PRIOR], [groups, cell.max() + 1, terms.shape[1]])

    log_flux, kept = np.log(flux), np.ones(len(flux), bool)
    for _ in range(2):
        normal = design.T @ sparse.diags_array(np.bincount(pair, kept)) @ design
        sums = design.T @ np.bincount(pair, log_flux * kept)
        solution = spsolve((normal + sparse.diags_array(priors)).tocsc(), sums)
        residual = log_flux - (design @ solution)[pair]
        spread = robust_std(residual[:: 1 + len(residual) // 50_000])
        kept = np.abs(residual) <= _OUTLIER_SIGMAS * max(spread, 1e-4)
    gain = np.where(kept, np.exp(log_flux - solution[group]), np.nan)
    return gain / gain[kept].mean()
