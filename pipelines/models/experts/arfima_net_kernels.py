"""The per-tick kernels of ARFIMA, with and without the correction by a recurrent net on its residuals."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators.winsorization import WINSORIZER_STATE, winsorize_change
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import define_record

from ..linear import arfima
from ..neural import residual_inference

FILTER = define_record(
    winsorizer=WINSORIZER_STATE,
    lags=arfima.FILTER_STATE,
    residual_variance=np.float64,
    correction=np.float64,  # the net's prediction of the next residual
    activations=residual_inference.ACTIVATIONS,
)

HYBRID = define_record(
    fitted=np.bool_,
    net_live=np.bool_,
    net_trained_at=np.int64,  # observations at the latest training; 0 before the first
    net_trainings=np.int64,
    max_scales=np.float64,  # of the winsorizer
    start=np.float64,  # the value at which the fit's winsorized level was 0
    filter=FILTER,
    parameters=arfima.PARAMETERS,
    net=residual_inference.WEIGHTS,
)

_RESIDUAL_WINDOW = 100  # residuals in the running variance
_MAX_RESIDUAL = 4.0  # standard deviations; keeps outliers from saturating the net


@kernel
def filter_value(state: Record, value: float, is_lstm: bool, gates: Array) -> float:
    """Advance the filter by `value`. Return the standardized residual."""
    filter_state = state.filter
    is_first = not filter_state.winsorizer.has_value
    change = winsorize_change(filter_state.winsorizer, value, state.max_scales)
    if is_first:
        filter_state.winsorizer.level = value - state.start
        if state.parameters.integrated:
            return 0.0
    residual = arfima.filter_value(
        state.parameters, filter_state.lags, change if state.parameters.integrated else filter_state.winsorizer.level
    )
    spread = math.sqrt(filter_state.residual_variance)
    standardized = min(max(residual / spread, -_MAX_RESIDUAL), _MAX_RESIDUAL) if spread > 0 else 0.0
    filter_state.residual_variance += (residual**2 - filter_state.residual_variance) / min(
        max(filter_state.winsorizer.change_count, 1), _RESIDUAL_WINDOW
    )
    if state.net_live:
        filter_state.correction = residual_inference.predict_residual(
            is_lstm, state.net, filter_state.activations, standardized, gates
        ) * math.sqrt(filter_state.residual_variance)
    return standardized


@kernel
def update_forecasts(
    observations: Array, states: Array, horizons: Array, is_lstm: bool, gates: Array, scratch: Array, out: Array
) -> None:
    for i in range(len(observations)):
        state = states[observations[i].row]
        if state.fitted and observations[i].is_observed:
            filter_value(state, observations[i].value, is_lstm, gates)
        origin = observations[i].value - (0.0 if state.parameters.integrated else state.filter.winsorizer.level)
        for with_net in range(len(out)):
            is_ready = state.net_live if with_net else state.fitted
            if is_ready:
                scratch[0] = state.filter.lags
                arfima.forecast_levels(
                    state.parameters, scratch[0], with_net * state.filter.correction, horizons, out[with_net, i]
                )
            for k in range(len(horizons)):
                out[with_net, i, k] = origin + out[with_net, i, k] if is_ready else math.nan
