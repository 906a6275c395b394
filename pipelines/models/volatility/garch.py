"""The variance recursions of the GARCH families, in arch's notation, on errors whose mean square was 1 when fitted."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import define_record

from ..linear.fractional import BANK_SIZE, push_value, sum_lagged_terms

# Plain GARCH is GJR with gamma = 0. Families from FIGARCH on have more state than the variance.
GJR, EGARCH, FIGARCH, SECOND_ORDER = range(4)

PARAMETERS = define_record(
    scale=np.float64,  # the divisor of the errors; 0 without a fit
    family=np.int64,
    omega=np.float64,
    alpha=np.float64,  # FIGARCH: phi
    gamma=np.float64,  # FIGARCH: d
    beta=np.float64,
    nu=np.float64,
    alpha2=np.float64,
    beta2=np.float64,
    weights=(np.float64, (BANK_SIZE,)),  # FIGARCH only, like `bank`
)
FILTER_STATE = define_record(
    variance=np.float64,
    second_lags=np.float64,  # the alpha2 and beta2 terms of the next variance
    bank=(np.float64, (BANK_SIZE,)),
)

_MEAN_ABSOLUTE = math.sqrt(2 / math.pi)
_MAX_VARIANCE = 1e6  # EGARCH can diverge


@kernel
def _advance_figarch(parameters: Record, filter_state: Record, square: float) -> float:
    differenced = square + sum_lagged_terms(filter_state.bank, parameters.weights)
    push_value(filter_state.bank, square)
    return (
        parameters.omega
        + parameters.beta * (filter_state.variance - square)
        + parameters.alpha * differenced
        - sum_lagged_terms(filter_state.bank, parameters.weights)
    )


@kernel
def _advance_second_order(parameters: Record, filter_state: Record, square: float) -> float:
    variance = (
        parameters.omega
        + parameters.alpha * square
        + parameters.beta * filter_state.variance
        + filter_state.second_lags
    )
    filter_state.second_lags = parameters.alpha2 * square + parameters.beta2 * filter_state.variance
    return variance


@kernel
def update_variance(parameters: Record, filter_state: Record, error: float) -> None:
    """Advance the variance one step, given the latest `error`."""
    if parameters.family == GJR:
        variance = (
            parameters.omega
            + (parameters.alpha + parameters.gamma * (error < 0)) * error**2
            + parameters.beta * filter_state.variance
        )
    elif parameters.family == EGARCH:
        z = error / math.sqrt(filter_state.variance)
        variance = math.exp(
            parameters.omega
            + parameters.alpha * (abs(z) - _MEAN_ABSOLUTE)
            + parameters.gamma * z
            + parameters.beta * math.log(filter_state.variance)
        )
    elif parameters.family == FIGARCH:
        variance = _advance_figarch(parameters, filter_state, error**2)
    else:
        variance = _advance_second_order(parameters, filter_state, error**2)
    filter_state.variance = min(max(variance, 1 / _MAX_VARIANCE), _MAX_VARIANCE)


@kernel
def project_variance(parameters: Record, filter_state: Record) -> None:
    """Advance the variance one step, with the squared error replaced by its expectation."""
    if parameters.family == GJR:
        filter_state.variance = (
            parameters.omega + (parameters.alpha + parameters.gamma / 2 + parameters.beta) * filter_state.variance
        )
    elif parameters.family == EGARCH:
        filter_state.variance = min(
            math.exp(parameters.omega + parameters.beta * math.log(filter_state.variance)), _MAX_VARIANCE
        )
    elif parameters.family == FIGARCH:
        filter_state.variance = max(
            _advance_figarch(parameters, filter_state, filter_state.variance), 1 / _MAX_VARIANCE
        )
    else:
        filter_state.variance = _advance_second_order(parameters, filter_state, filter_state.variance)


@kernel
def refilter_errors(parameters: Record, filter_state: Record, errors: Array) -> None:
    filter_state.variance = 1.0
    filter_state.second_lags = parameters.alpha2 + parameters.beta2
    for j in range(BANK_SIZE):
        filter_state.bank[j] = 0.0
    for error in errors:
        update_variance(parameters, filter_state, error / parameters.scale)
