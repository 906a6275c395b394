"""The exact one-step errors of fractional noise, for any d at little cost.

They are smooth in d. So they are computed once at a few Chebyshev nodes, and a search over d only interpolates.
"""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import compiled, kernel

from .fractional import BANK_SIZE, fill_weights, push_and_sum

_NODE_COUNT = 12  # enough for an interpolation error under 1e-3
_D_INCREMENT = 1e-6  # of the finite difference
_ANGLES = (np.arange(_NODE_COUNT) + 0.5) * np.pi / _NODE_COUNT
_NODES = np.cos(_ANGLES) / 2
_BARYCENTRIC = (-1.0) ** np.arange(_NODE_COUNT) * np.sin(_ANGLES)
_WEIGHTS = np.empty((_NODE_COUNT, BANK_SIZE))
for _node, _weights in zip(_NODES, _WEIGHTS, strict=True):
    fill_weights.py_func(_node, _weights)  # type: ignore[attr-defined]


@kernel
def _compute_first_variance(d: float) -> float:
    return math.gamma(1 - 2 * d) / math.gamma(1 - d) ** 2


@compiled
def tabulate_innovations(x: Array) -> Array:
    """Return one row per node: the innovations of `x` at equal variance, followed by their log-determinant.

    Hosking's predictor from t values has the infinite filter's weights times g(t - k) / g(t), where
    g(t) = gamma(t + 1 - d) / t!. So filtering g x and dividing by g gives it exactly.
    The first error's variance has a pole at d = 0.5, so it is left for `interpolate_innovations` to apply.
    """
    table = np.empty((_NODE_COUNT, len(x) + 1))
    for k, d in enumerate(_NODES):
        bank, weights = np.zeros(BANK_SIZE), _WEIGHTS[k].copy()
        g, variance, determinant = 1.0, _compute_first_variance(d), 1.0
        table[k, 0] = x[0]
        for t in range(1, len(x)):
            lagged_sum = push_and_sum(bank, weights, g * x[t - 1])
            g *= 1 - d / t
            variance *= 1 - (d / (t - d)) ** 2
            determinant *= variance
            table[k, t] = (x[t] + lagged_sum / g) / math.sqrt(variance)
        table[k, -1] = math.log(determinant)
    return table


@kernel
def _compute_node_weights(table: Array, d: float, node_weights: Array) -> None:
    total = log_determinant = 0.0
    for k in range(_NODE_COUNT):
        node_weights[k] = _BARYCENTRIC[k] / ((d - _NODES[k]) or 1e-100)
        total += node_weights[k]
        log_determinant += node_weights[k] * table[k, -1]
    log_determinant = log_determinant / total + math.log(_compute_first_variance(d))
    factor = math.exp(log_determinant / (2 * (table.shape[1] - 1))) / total
    for k in range(_NODE_COUNT):
        node_weights[k] *= factor


@compiled
def interpolate_innovations(table: Array, d: float, errors: Array, derivatives: Array) -> None:
    """Write the `errors` at `d`, scaled so that least squares is maximum likelihood, and their `derivatives`."""
    weights, shifted_weights = np.empty(_NODE_COUNT), np.empty(_NODE_COUNT)
    _compute_node_weights(table, d, weights)
    _compute_node_weights(table, d + _D_INCREMENT, shifted_weights)
    for t in range(len(errors)):
        error = shifted_error = 0.0
        for k in range(_NODE_COUNT):
            error += weights[k] * table[k, t]
            shifted_error += shifted_weights[k] * table[k, t]
        errors[t], derivatives[t] = error, (shifted_error - error) / _D_INCREMENT
    shifted_error = (errors[0] + _D_INCREMENT * derivatives[0]) / math.sqrt(_compute_first_variance(d + _D_INCREMENT))
    errors[0] /= math.sqrt(_compute_first_variance(d))
    derivatives[0] = (shifted_error - errors[0]) / _D_INCREMENT
