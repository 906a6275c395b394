"""Estimation of d by its posterior mean, in a model that also has ARMA terms.

An AR root near 1 can imitate long memory, so the likelihood is a long ridge, often bimodal. Its maximum has a high
variance, and is biased downwards in d, since subtracting the sample mean removes low-frequency variation.
So the mean and the ARMA terms are integrated out, and d is averaged along the ridge.
"""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators.newton import diagonalize_system
from tickcast.pipelines.jit.compilation import compiled, kernel

from .estimation import Estimate, maximize_likelihood

_PRIOR_PRECISION = 1 / 0.5**2  # each term's prior is normal about 0, so it favours neither sign of d
_D_GRID = (np.arange(14) + 0.5) / 14 - 0.5  # fine enough for a posterior deviation of 0.03, as at n = 1,000
_TOLERANCE = 0.05  # in a log density on the grid


@kernel
def _compute_log_mean_variance(theta: Array, n: int) -> float:
    """Return the log variance of the mean's BLUE: Adenstedt's for fractional noise, times the ARMA long-run gain."""
    d, ar1, ar2, ma1, ma2 = theta
    noise = math.lgamma(n) - math.lgamma(n + 1 - 2 * d)
    noise += math.lgamma(1 - 2 * d) + math.lgamma(2 - 2 * d) - 2 * math.lgamma(1 - d)
    return noise + 2 * math.log((1 + ma1 + ma2 + 1 / n) / (1 - ar1 - ar2 + 1 / n))  # 1 / n bounds the gain


@compiled
def _compute_log_density(fit: Estimate) -> float:
    """Return the log posterior of the fixed d of `fit`, with the other terms integrated out by Laplace's method."""
    density = fit.log_likelihood + _compute_log_mean_variance(fit.theta, len(fit.residuals)) / 2
    pivots = fit.information.copy()
    diagonalize_system(pivots)
    for i in range(len(pivots)):
        density -= math.log(pivots[i, i]) / 2
    return density


@compiled
def refine_parameters(fit: Estimate, x: Array, table: Array, root_weights: Array) -> Array:
    """Return the terms to forecast with: the posterior mean of d, and the posterior mode of the ARMA terms at it.

    `fit` is the maximum likelihood estimate, which is returned unchanged unless it has both d and ARMA terms.
    """
    arma_mask = fit.free.copy()
    arma_mask[0] = False
    if not (fit.free[0] and arma_mask.any()):
        return fit.theta
    densities = np.empty(len(_D_GRID))
    for k, d in enumerate(_D_GRID):  # a warm start from the previous d is faster, but ends in local maxima
        densities[k] = _compute_log_density(
            maximize_likelihood(x, table, root_weights, d, arma_mask, _PRIOR_PRECISION, _TOLERANCE)
        )
    weights = np.exp(densities - densities.max())
    return maximize_likelihood(
        x, table, root_weights, (weights * _D_GRID).sum() / weights.sum(), arma_mask, _PRIOR_PRECISION, 0.0
    ).theta
