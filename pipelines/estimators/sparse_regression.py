"""Online regression with a spike-and-slab prior, which leaves a feature without evidence at a coefficient of 0.

Each example is followed by one sweep of the coordinate updates of variational Bayes. The prior is relative to each
feature's own sum of squares, so neither the features nor the response need to be standardised.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batches import Array
from ..jit.compilation import Record, kernel
from ..state.columns import define_record

_PRIOR_LOG_ODDS = -2.0  # that a feature has an effect
_SLAB_VARIANCE = 0.5  # of a feature's contribution, over the mean square of the response
_MIN_INCLUSION = 0.2  # a feature with a lower posterior probability has a coefficient of exactly 0
_PRIOR_EXAMPLE_COUNT = 3.0  # imaginary examples that no feature explains, which keep an early exact fit from counting
_MAX_AUTOCORRELATION = 0.95

REGRESSION_SUMS = define_record(
    example_count=np.float64,  # this and all sums decay
    response_squares=np.float64,
    residual_variance=np.float64,
    previous_residual=np.float64,
    residual_squares=np.float64,
    residual_products=np.float64,  # of consecutive residuals
)
_PREVIOUS, _LAG_PRODUCTS, _MOMENTS, COEFFICIENTS = range(-4, 0)  # the rows of `matrix` after the Gram matrix


class Regression(NamedTuple):
    sums: Record
    matrix: Array  # not in the record, whose size would then depend on the settings


def get_matrix_shape(feature_count: int) -> tuple[int, int]:
    return feature_count - _PREVIOUS, feature_count


@kernel
def predict_response(regression: Regression, features: Array) -> float:
    total = 0.0
    for j in range(len(features)):
        total += regression.matrix[COEFFICIENTS, j] * features[j]
    return total


@kernel
def _update_residual_statistics(regression: Regression, residual: float, decay: float) -> None:
    state, matrix = regression
    unexplained, coefficients = state.response_squares, matrix[COEFFICIENTS]
    for j in range(len(coefficients)):
        if coefficients[j]:
            unexplained += coefficients[j] * (predict_response(regression, matrix[j]) - 2 * matrix[_MOMENTS, j])
    prior_squares = _PRIOR_EXAMPLE_COUNT * state.response_squares / state.example_count
    state.residual_variance = (max(unexplained, 0.0) + prior_squares) / (state.example_count + _PRIOR_EXAMPLE_COUNT)
    state.residual_squares = decay * state.residual_squares + residual**2
    state.residual_products = decay * state.residual_products + residual * state.previous_residual
    state.previous_residual = residual


@kernel
def _estimate_coefficient(regression: Regression, j: int, min_persistence: float) -> float:
    """Return the posterior mean of coefficient `j` given the others. Its own entry must be 0."""
    state, matrix = regression
    noise = state.residual_variance
    if state.residual_products > 0:
        # Consecutive examples repeat their evidence if both the residuals and the feature are autocorrelated.
        persistence = max(matrix[_LAG_PRODUCTS, j] / matrix[j, j], min_persistence)
        autocorrelation = min(persistence * state.residual_products / state.residual_squares, _MAX_AUTOCORRELATION)
        noise *= (1 + autocorrelation) / (1 - autocorrelation)
    signal_to_noise = _SLAB_VARIANCE * state.response_squares / noise
    moment = matrix[_MOMENTS, j] - predict_response(regression, matrix[j])
    slope = signal_to_noise / (1 + signal_to_noise) * moment / matrix[j, j]
    log_odds = _PRIOR_LOG_ODDS + (slope * moment / noise - math.log1p(signal_to_noise)) / 2
    inclusion = 1 / (1 + math.exp(-log_odds))
    return slope * (inclusion - _MIN_INCLUSION) / (1 - _MIN_INCLUSION) if inclusion > _MIN_INCLUSION else 0.0


@kernel
def learn_example(
    regression: Regression, features: Array, response: float, weight: float, decay: float, min_persistence: float
) -> None:
    """Add one example, after multiplying the weight of the earlier ones by `decay`.

    Each feature is assumed to have an autocorrelation of at least `min_persistence`, from 0 to 1.
    """
    state, matrix = regression
    root_weight = math.sqrt(weight)
    state.example_count = decay * state.example_count + 1
    state.response_squares = decay * state.response_squares + weight * response**2
    for j, feature in enumerate(features):
        matrix[_MOMENTS, j] = decay * matrix[_MOMENTS, j] + weight * feature * response
        matrix[_LAG_PRODUCTS, j] = decay * matrix[_LAG_PRODUCTS, j] + root_weight * feature * matrix[_PREVIOUS, j]
        matrix[_PREVIOUS, j] = root_weight * feature
        for other in range(len(features)):
            matrix[j, other] = decay * matrix[j, other] + weight * feature * features[other]
    _update_residual_statistics(regression, root_weight * (response - predict_response(regression, features)), decay)
    for j in range(len(features)):
        matrix[COEFFICIENTS, j] = 0.0
        if matrix[j, j] > 0 and state.residual_variance > 0:
            matrix[COEFFICIENTS, j] = _estimate_coefficient(regression, j, min_persistence)
