"""The ARFIMA filter: (1 - ar(B)) (1 - B)^d (x - mean) = (1 + ma(B)) e, where x is the series or its changes."""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import define_record

from .fractional import BANK_SIZE, push_value, sum_lagged_terms

MAX_ORDER = 2

PARAMETERS = define_record(
    integrated=np.bool_,  # x is the first difference, so the total order of differencing is d + 1
    d=np.float64,
    mean=np.float64,
    ar=(np.float64, (MAX_ORDER,)),
    ma=(np.float64, (MAX_ORDER,)),
    weights=(np.float64, (BANK_SIZE,)),
)

FILTER_STATE = define_record(
    bank=(np.float64, (BANK_SIZE,)),
    differenced=(np.float64, (MAX_ORDER,)),  # latest first
    residuals=(np.float64, (MAX_ORDER,)),
)


@kernel
def _sum_arma_terms(parameters: Record, filter_state: Record) -> float:
    return (
        parameters.ar[0] * filter_state.differenced[0]
        + parameters.ar[1] * filter_state.differenced[1]
        + parameters.ma[0] * filter_state.residuals[0]
        + parameters.ma[1] * filter_state.residuals[1]
    )


@kernel
def _push_lags(filter_state: Record, centered: float, differenced: float, residual: float) -> None:
    push_value(filter_state.bank, centered)
    filter_state.differenced[1] = filter_state.differenced[0]
    filter_state.differenced[0] = differenced
    filter_state.residuals[1] = filter_state.residuals[0]
    filter_state.residuals[0] = residual


@kernel
def filter_value(parameters: Record, filter_state: Record, x: float) -> float:
    """Advance `filter_state` by `x`. Return the residual."""
    centered = x - parameters.mean
    differenced = centered + sum_lagged_terms(filter_state.bank, parameters.weights)
    residual = differenced - _sum_arma_terms(parameters, filter_state)
    _push_lags(filter_state, centered, differenced, residual)
    return residual


@kernel
def forecast_levels(parameters: Record, filter_state: Record, shock: float, horizons: Array, out: Array) -> None:
    """Advance `filter_state` into the future, with `shock` as the next residual and 0 afterwards.

    Write the level at each horizon to `out`, relative to the latest level if the model is integrated.
    """
    level, k = 0.0, 0
    for ahead in range(1, horizons[-1] + 1):
        differenced = _sum_arma_terms(parameters, filter_state) + shock
        centered = differenced - sum_lagged_terms(filter_state.bank, parameters.weights)
        level = parameters.mean + centered + (level if parameters.integrated else 0.0)
        if ahead == horizons[k]:
            out[k] = level
            k += 1
            if k == len(horizons):
                return
        _push_lags(filter_state, centered, differenced, shock)
        shock = 0.0
