"""Estimating an ARFIMA of given orders.

The likelihood follows Haslett and Raftery (1989): exact for the fractional part, and conditional for
the ARMA part, which is fitted to the fractional part's innovations.
"""

import math
from typing import NamedTuple

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators.newton import compute_bounded_direction, take_bounded_step
from tickcast.pipelines.jit.compilation import compiled, kernel

from .innovations import interpolate_innovations

_MAX_PASSES = 41  # the first only evaluates the starting point
_MAX_HALVINGS = 10  # of the step, in the line search
_MIN_IMPROVEMENT = 1e-3  # of the log-likelihood per pass
_MIN_VARIANCE = 1e-12  # keeps the logarithm finite on an exact fit

TERMS = ("d", "ar1", "ar2", "ma1", "ma2")
_TERM_COUNT = len(TERMS)
_UPPER_BOUNDS = np.array([0.499, 2.0, 1.0, 2.0, 1.0])
_LOWER_BOUNDS = -_UPPER_BOUNDS
_MAX_ROOT = 0.995  # keeps the AR part stationary and the MA part invertible


class Estimate(NamedTuple):
    theta: Array  # in the order of TERMS
    free: Array  # mask of the estimated terms
    log_likelihood: float  # with the prior's exponent, if there is a prior
    information: Array
    residuals: Array


@kernel
def _is_stable(a1: float, a2: float) -> bool:
    return abs(a2) < _MAX_ROOT and abs(a1) <= _MAX_ROOT * (1 - a2)


@kernel
def _filter_arma(inputs: Array, input_derivatives: Array, root_weights: Array, theta: Array, out: Array) -> None:
    """Write the negated derivatives of the ARMA residuals by each term, then the residuals, times `root_weights`."""
    _, ar1, ar2, ma1, ma2 = theta
    u1 = u2 = e1 = e2 = v1 = v2 = d1 = d2 = a1 = a2 = m1 = m2 = 0.0
    for t in range(len(inputs)):
        u, v, root = inputs[t], input_derivatives[t], root_weights[t]
        e = u - ar1 * u1 - ar2 * u2 - ma2 * e2 - ma1 * e1
        d = ar1 * v1 + ar2 * v2 - v - ma2 * d2 - ma1 * d1
        a = u1 - ma2 * a2 - ma1 * a1
        m = e1 - ma2 * m2 - ma1 * m1
        out[0, t], out[1, t], out[2, t] = root * d, root * a, root * a1
        out[3, t], out[4, t], out[5, t] = root * m, root * m1, root * e
        u1, u2, e1, e2, v1, v2, d1, d2, a1, a2, m1, m2 = u, u1, e, e1, v, v1, d, d1, a, a1, m, m1


@kernel
def _dot_rows(rows: Array, i: int, j: int) -> float:
    total = 0.0
    for t in range(rows.shape[1]):
        total += rows[i, t] * rows[j, t]
    return total


@kernel
def _build_normal_equations(filtered: Array, free: Array, variance: float, gradient: Array, information: Array) -> None:
    for i in range(_TERM_COUNT):
        gradient[i] = _dot_rows(filtered, i, _TERM_COUNT) / variance if free[i] else 0.0
        for j in range(i + 1):
            information[i, j] = information[j, i] = _dot_rows(filtered, i, j) / variance if free[i] and free[j] else 0.0


@compiled
def maximize_likelihood(
    x: Array, table: Array, root_weights: Array, d: float, free: Array, precision: float, tolerance: float
) -> Estimate:
    """Run Gauss-Newton on the `free` terms, from `d` and zero ARMA terms, to `tolerance`.

    The objective is the likelihood times a zero-mean normal prior of this `precision` on each term. `x` is centered,
    `table` is `tabulate_innovations(x)`, and `root_weights` are the square roots of the observations' weights.
    """
    n = len(x)
    theta = np.array([d, 0.0, 0.0, 0.0, 0.0])
    direction = np.zeros(_TERM_COUNT)
    gradient = np.zeros(_TERM_COUNT)
    inputs = x.copy()
    input_derivatives = np.zeros(n)
    information = np.zeros((_TERM_COUNT, _TERM_COUNT))
    filtered = np.empty((_TERM_COUNT + 1, n))
    trial_filtered = np.empty((_TERM_COUNT + 1, n))
    low, high, objective = _LOWER_BOUNDS.copy(), _UPPER_BOUNDS.copy(), -math.inf
    for _ in range(_MAX_PASSES):
        previous_objective = objective
        for halvings in range(_MAX_HALVINGS):
            trial = take_bounded_step(theta, direction, 0.5**halvings, low, high)
            if not (_is_stable(trial[1], trial[2]) and _is_stable(-trial[3], -trial[4])):
                continue
            if free[0] or trial[0] != 0:
                interpolate_innovations(table, trial[0], inputs, input_derivatives)
            _filter_arma(inputs, input_derivatives, root_weights, trial, trial_filtered)
            variance = _dot_rows(trial_filtered, _TERM_COUNT, _TERM_COUNT) / n + _MIN_VARIANCE
            trial_objective = -n / 2 * (math.log(2 * math.pi * variance) + 1)
            for term in trial:
                trial_objective -= precision / 2 * term**2
            if trial_objective > objective:
                theta, objective, filtered, trial_filtered = trial, trial_objective, trial_filtered, filtered
                _build_normal_equations(filtered, free, variance, gradient, information)
                for i in range(_TERM_COUNT):
                    gradient[i] -= precision * theta[i] * free[i]
                    information[i, i] += precision
                break
        direction = compute_bounded_direction(theta, gradient, information, low, high)
        if not (objective - previous_objective > _MIN_IMPROVEMENT and (gradient * direction).sum() / 2 > tolerance):
            break
    return Estimate(theta, free, objective, information, filtered[_TERM_COUNT])


@compiled
def estimate_parameters(x: Array, table: Array, root_weights: Array, fractional: bool, p: int, q: int) -> Estimate:
    """Return the maximum likelihood estimate of the given orders, starting from 0."""
    return maximize_likelihood(
        x, table, root_weights, 0.0, np.array([fractional, p > 0, p > 1, q > 0, q > 1]), 0.0, 0.0
    )


@compiled
def compute_standard_errors(fit: Estimate) -> Array:
    """Return the standard error of each term, or 0 for a term that was not estimated."""
    errors, bounds = np.zeros(_TERM_COUNT), 1.0 * fit.free
    for i in range(_TERM_COUNT):
        if fit.free[i]:
            unit_vector = np.zeros(_TERM_COUNT)
            unit_vector[i] = 1.0
            errors[i] = math.sqrt(
                compute_bounded_direction(np.zeros(_TERM_COUNT), unit_vector, fit.information, -bounds, bounds)[i]
            )
    return errors
