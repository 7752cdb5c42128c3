"""Posterior samples from emcee, with the signal no longer taken as linear."""

import logging

import numpy as np

from exosift._arrays import Array
from exosift._progress import progress
from exosift.irac.fitting.average import Mixture

_ALTERNATIVES = 24
_BURN_IN = 150
_THINNING = 10

log = logging.getLogger(__name__)


def sample(mixture: Mixture, count: int, seed: int) -> Array:
    """By sample and parameter, in units of the priors.

    The likelihood is a mixture of alternatives that are drawn by weight, with their corrections
    and baselines integrated out.
    """
    import emcee

    problem, random = mixture.problem, np.random.default_rng(seed)
    evenly = (np.arange(_ALTERNATIVES) + random.uniform()) / _ALTERNATIVES
    drawn, repeats = np.unique(np.searchsorted(mixture.weight.cumsum(), evenly), return_counts=True)
    parts = []
    for index, repeat in zip(drawn, repeats, strict=True):
        reduction, baseline, noise, aperture = map(
            int, np.unravel_index(index, mixture.weight.shape)
        )
        choice = reduction, baseline, noise, aperture
        likelihood, scale, centre = (
            mixture.likelihood(choice),
            mixture.scale[choice],
            mixture.means[choice],
        )
        least = (
            np.sum(likelihood.residuals(problem.signal(problem.values(centre))) ** 2)
            + centre @ centre
        )
        volume = np.linalg.slogdet(scale * mixture.unscaled[choice[:3]])[1]
        parts.append((likelihood, scale, np.log(repeat) + (least / scale - volume) / 2))

    def log_posterior(walkers: Array) -> Array:
        signals = np.stack([problem.signal(problem.values(z)) for z in walkers], axis=1)
        prior = (walkers**2).sum(axis=1)
        return np.logaddexp.reduce(
            [
                offset
                - ((part.project(part.flux[:, None] - signals) ** 2).sum(axis=0) + prior)
                / (2 * scale)
                for part, scale, offset in parts
            ]
        )

    size = len(mixture.mean)
    walkers = max(16, 4 * size)
    spread = np.linalg.cholesky(mixture.covariance)
    start = emcee.State(
        mixture.mean + random.standard_normal((walkers, size)) @ spread.T,
        random_state=np.random.MT19937(seed).state,
    )
    sampler = emcee.EnsembleSampler(
        walkers, size, log_posterior, vectorize=True, moves=emcee.moves.DEMove()
    )
    # In place of emcee's wrapper, which prints a traceback and the walkers on Ctrl-C.
    sampler.log_prob_fn = log_posterior
    steps = _BURN_IN + _THINNING * -(-count // walkers)
    for _ in progress(sampler.sample(start, iterations=steps), "Sampling", steps):
        pass
    # A walker that never moved has no autocorrelation time.
    with np.errstate(invalid="ignore"):
        memory = np.nan_to_num(sampler.get_autocorr_time(tol=0), nan=steps).max()
    log.info("About %d of the samples are independent.", min(count, count * _THINNING / memory))
    return sampler.get_chain(discard=_BURN_IN, thin=_THINNING, flat=True)[:count]
