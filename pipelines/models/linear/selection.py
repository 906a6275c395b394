"""ARFIMA model selection: levels or changes, with or without long memory, and the ARMA orders."""

import math
from itertools import compress, product

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators import information_criteria
from tickcast.pipelines.jit.compilation import Record, compiled

from . import posterior
from .estimation import TERMS, Estimate, compute_standard_errors, estimate_parameters
from .fractional import fill_weights
from .innovations import tabulate_innovations

_LINEAR_TOLERANCE = 1e-18  # variance over squared drift, below which the changes differ only by rounding
_VARIANCE_FLOOR = 0.1  # bounds the weight of a calm period
_MAX_SQUARED_Z = 9  # a weighted change is at most 3 local standard deviations
_VARIANCE_WINDOW = 20  # changes in the local variance

_ORDERS = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 1), (1, 2), (2, 2))


@compiled
def _standardize_levels(levels: Array) -> tuple[Array, Array, float, float, float]:
    """Return the changes and the levels after the first, centered and scaled; then both centers and the scale.

    The scale is 0 for a constant or exactly linear series, which leaves nothing to fit.
    """
    n = len(levels) - 1
    changes, centered = np.empty(n), np.empty(n)
    mean, drift = levels[1:].sum() / n, (levels[n] - levels[0]) / n
    variance = 0.0
    for t in range(n):
        variance += (levels[t + 1] - levels[t] - drift) ** 2 / n
    if variance <= _LINEAR_TOLERANCE * drift**2:
        return changes, centered, drift, mean, 0.0
    # Shrink the drift to 0 unless it is significant against a random walk.
    drift *= max(0.0, 1 - math.log(n) * variance / (n * drift**2))
    scale = math.sqrt(variance)
    for t in range(n):
        changes[t] = (levels[t + 1] - levels[t] - drift) / scale
        centered[t] = (levels[t + 1] - mean) / scale
    return changes, centered, drift, mean, scale


@compiled
def _is_significant(fit: Estimate, critical_value: float) -> bool:
    if critical_value > 0:
        for i, error in enumerate(compute_standard_errors(fit)):
            if not information_criteria.is_term_significant(fit.theta[i], error, critical_value):
                return False
    return True


@compiled
def _select_orders(
    x: Array, table: Array, root_weights: Array, has_mean: bool, rule: information_criteria.SelectionRule
) -> tuple[Estimate, float]:
    """Return the best fit and its score. A higher order is tried only if the one below it improved the score."""
    # Assigned before the loop, since numba rejects a name that may be unbound.
    best = estimate_parameters(x, table, root_weights, False, 0, 0)
    best_score = information_criteria.compute_score(rule.criterion, best.log_likelihood, has_mean, len(x))
    best_order = 0
    for p, q in _ORDERS:
        if p + q > max(best_order + 1, 2):
            break
        for fractional in (False, True):
            term_count = p + q + fractional
            if term_count > 0:
                fit = estimate_parameters(x, table, root_weights, fractional, p, q)
                score = information_criteria.compute_score(
                    rule.criterion, fit.log_likelihood, term_count + has_mean, len(x)
                )
                if score < best_score and _is_significant(fit, rule.critical_value):
                    best, best_score, best_order = fit, score, p + q
    return best, best_score


@compiled
def _compute_root_weights(changes: Array) -> Array:
    """Return inverse local standard deviations, so that a short volatile period does not dominate the fit."""
    root_weights = np.empty(len(changes))
    local_variance = 1.0
    for t, change in enumerate(changes):
        root_weights[t] = 1 / math.sqrt(_VARIANCE_FLOOR + max(local_variance, change**2 / _MAX_SQUARED_Z))
        local_variance += (change**2 - local_variance) / _VARIANCE_WINDOW
    return root_weights


@compiled
def select_model(levels: Array, parameters: Record, rule: information_criteria.SelectionRule) -> None:
    """Select and fit a model. Write it to `parameters`, a zeroed record of `arfima.PARAMETERS`."""
    changes, centered, drift, mean, scale = _standardize_levels(levels)
    parameters.integrated = True
    parameters.mean = drift
    if scale == 0:
        return
    root_weights = _compute_root_weights(changes)
    integrated, score = _select_orders(changes, tabulate_innovations(changes), root_weights, drift != 0, rule)
    table = tabulate_innovations(centered)
    stationary, stationary_score = _select_orders(centered, table, root_weights, True, rule)
    theta = integrated.theta  # not refined: overdifferenced changes have a d below the posterior's grid
    if stationary_score < score:
        theta = posterior.refine_parameters(stationary, centered, table, root_weights)
        parameters.integrated = False
        parameters.mean = mean
    parameters.d, parameters.ar[0], parameters.ar[1], parameters.ma[0], parameters.ma[1] = theta
    fill_weights(parameters.d, parameters.weights)


def build_order_table(
    levels: Array, rule: information_criteria.SelectionRule
) -> tuple[list[information_criteria.Candidate], Array]:
    """Return all candidates of `select_model` by unweighted likelihood, best first, and the best's residuals."""
    changes, centered, drift, _, scale = _standardize_levels(levels)
    n, candidates, residuals = len(changes), [], {}
    if scale == 0:
        return [], np.zeros(n)
    for integrated, x, has_mean in ((1, changes, drift != 0), (0, centered, True)):
        table = tabulate_innovations(x)
        for (p, q), fractional in product(_ORDERS, (False, True)):
            fit = estimate_parameters(x, table, np.ones(n), fractional, p, q)
            name = f"ARFIMA({p},{integrated + fit.theta[0]:.3f},{q})" if fractional else f"ARIMA({p},{integrated},{q})"
            terms, errors = (
                dict(compress(zip(TERMS, column.tolist(), strict=True), fit.free))
                for column in (fit.theta, compute_standard_errors(fit))
            )
            log_likelihood = fit.log_likelihood - n * math.log(scale)
            candidates.append(
                information_criteria.Candidate(name, terms, errors, log_likelihood, len(terms) + has_mean, n)
            )
            residuals[name] = fit.residuals * scale
    ranked = information_criteria.rank_candidates(candidates, rule)
    return ranked, residuals[ranked[0].name]
