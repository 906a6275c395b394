"""The expected absolute error, as an online regression on four moving averages of it and a leverage term.

It needs no fit, so it works from the first tick, and it adapts to a regime that a fitted GARCH has not seen.
"""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators import ridge
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import define_record

_MEDIUM_FLOOR = 0.3  # the forecast is at least these fractions of the slower averages
_SLOW_FLOOR = 0.1
_MIN_EXPECTED_SIZE = 1e-100  # keeps the regression weight finite
_MAX_ERROR_RATIO = 12  # limits the influence of one outlier, in expected sizes

FEATURES = 5
_RATES = (0.3, 0.06, 0.012, 0.002)
_LEVERAGE = 4  # index of the moving average of the negated errors
_LEVERAGE_RATE = 0.17
_PRIOR = np.array([0.24, 0.34, 0.24, 0.18, 0.0])
# The floors make a series with a calm history still react to a shock.
_MIN_SHIFTS = np.array([0.15, 0.1, 0.0, 0.0, -np.inf]) - _PRIOR
_PENALTY = 50.0
_EFFECTIVE_WINDOW = 2000
_WARM_UP_COUNT = 20  # errors before the coefficients are updated
_EARLY_COUNT = 128  # errors up to a first GARCH fit, during which the penalty keeps the coefficients near the prior

COMPONENTS = define_record(
    count=np.int64,
    sizes=(np.float64, (FEATURES,)),
    coefficients=(np.float64, (FEATURES,)),
    ridge=ridge.make_ridge_dtype(FEATURES),
)


@kernel
def get_baseline_size(state: Record) -> float:
    """Return the largest of the slower averages, so that a calm period does not make the next error an outlier."""
    return max(state.sizes[1], state.sizes[2], state.sizes[3])


@kernel
def forecast_size(state: Record, sizes: Array) -> float:
    return max(ridge.dot(state.coefficients, sizes), _MEDIUM_FLOOR * sizes[1], _SLOW_FLOOR * sizes[2])


@kernel
def observe_error(state: Record, error: float) -> None:
    state.count += 1
    expected = forecast_size(state, state.sizes)
    if state.count > _WARM_UP_COUNT and expected > _MIN_EXPECTED_SIZE:
        prior_residual = min(abs(error), _MAX_ERROR_RATIO * expected) - ridge.dot(_PRIOR, state.sizes)
        ridge.add_example(state.ridge, state.sizes, prior_residual, 1 / expected**2, 1 - 1 / _EFFECTIVE_WINDOW)
        for j in range(FEATURES):
            shift = ridge.solve_coordinate(state.ridge, j, _PENALTY)
            # Without a floor inside the sweep, later coefficients offset an infeasible one, and can diverge.
            state.ridge.shift[j] = max(shift, _MIN_SHIFTS[j]) if state.count > _EARLY_COUNT else shift
    for j, rate in enumerate(_RATES):
        state.ridge.shift[j] = max(state.ridge.shift[j], _MIN_SHIFTS[j])
        state.coefficients[j] = _PRIOR[j] + state.ridge.shift[j]
        state.sizes[j] += max(rate, 1 / state.count) * (abs(error) - state.sizes[j])
    state.coefficients[_LEVERAGE] = state.ridge.shift[_LEVERAGE]
    state.sizes[_LEVERAGE] += _LEVERAGE_RATE * (-error - state.sizes[_LEVERAGE])


@kernel
def project_sizes(state: Record, sizes: Array, expected: float) -> None:
    """Advance `sizes` one step on the `expected` size, normalized since coefficients summing over 1 would diverge."""
    expected /= max(state.coefficients[0] + state.coefficients[1] + state.coefficients[2] + state.coefficients[3], 1.0)
    for j, rate in enumerate(_RATES):
        sizes[j] += rate * (expected - sizes[j])
    sizes[_LEVERAGE] *= 1 - _LEVERAGE_RATE
