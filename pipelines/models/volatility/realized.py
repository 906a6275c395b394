"""Correcting a price's spread by the variance within its bars, which is less noisy than one squared error per bar.

The bars' standard deviation is forecast by three moving averages, as in Corsi's (2009) HAR model.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import Columns, define_record

from .bar_variance import compute_log_return, estimate_bar_variance

BAR_INPUTS = ("open", "high", "low", "realized_variance")
_OPEN, _HIGH, _LOW, _REALIZED_VARIANCE = range(len(BAR_INPUTS))
PRICE_INPUTS = slice(_REALIZED_VARIANCE)  # those in the units of the value

_RATES = (0.5, 0.12, 0.02)
_COEFFICIENTS = (0.5, 0.25, 0.25)
_GAP_WEIGHT = 0.3  # of the squared return from the previous close to the open, which is mostly noise
_MAX_SIZE_RATIO = 6.0  # limits the influence of one bar, in expected sizes
_WARM_UP_COUNT = 8  # bars before the spread is corrected
_MIN_SCALE_RATE = 0.005
_MAX_RATIO = 3.0  # between the two forecasts of the standard deviation
_PRIOR_WEIGHT = 0.7  # of the bars' forecast
_WEIGHT_RATE = 0.02
_MAX_SQUARED_Z = 9.0
_HALF_WEIGHT_HORIZON = 30  # further steps at which the correction has halved

_STATE = define_record(
    bar_count=np.int64,
    sizes=(np.float64, (len(_RATES),)),  # moving averages of the bars' normalized standard deviation
    scale=np.float64,  # converts their forecast to the standard deviation of an error
    weight_shift=np.float64,  # the weight minus its prior
    # Of the latest tick that had a bar:
    observation_count=np.int64,
    close=np.float64,
    deviation=np.float64,  # the forecast from errors alone
    excess=np.float64,  # the bars' forecast over that, minus 1
)


class RealizedVolatility:
    """A tick without a valid bar changes neither this state nor its spread, so a batch without bars skips the stage."""

    snapshot_key = "RealizedVolatility"

    def __init__(self, horizons: Array) -> None:
        self._horizon_weights = 1 / (1 + (horizons - 1) / _HALF_WEIGHT_HORIZON)
        self.state = Columns(realized=_STATE)

    def plan_calls(
        self, calls: CallPlan, observations: Array, errors: Array, step_scales: Array, spread: Array
    ) -> Array:
        """Correct `spread` in place. Return the array [tick, BAR_INPUTS] to fill, in stored units, before each run."""
        bars = np.empty((len(observations), len(BAR_INPUTS)))
        calls.add(
            _update_batch, observations, bars, errors, step_scales, self._horizon_weights, self.state.realized, spread
        )
        return bars


def collect_bars(inputs: Mapping[str, ArrayLike], tick_count: int) -> Array | None:
    """Return [tick, BAR_INPUTS] with NaN for absent inputs, or None if there is no range and no realized variance."""
    if not (("high" in inputs and "low" in inputs) or "realized_variance" in inputs):
        return None
    bars = np.full((tick_count, len(BAR_INPUTS)), np.nan)
    for column, name in enumerate(BAR_INPUTS):
        if name in inputs:
            values = np.asarray(inputs[name], np.float64)
            if values.shape != (tick_count,):
                raise ValueError(f"inputs: {name!r} must have one value for each of the {tick_count} ticks")
            bars[:, column] = values
    return bars


@kernel
def _measure_deviation(bar: Array, previous_close: float, close: float) -> float:
    """Return the standard deviation of the price over the bar and the gap before it, or NaN if `bar` is invalid."""
    open_price = bar[_OPEN] if 0 < bar[_OPEN] < math.inf else previous_close
    gap_variance = _GAP_WEIGHT * compute_log_return(previous_close, open_price) ** 2
    realized_variance = bar[_REALIZED_VARIANCE] if bar[_REALIZED_VARIANCE] > 0 else math.nan
    total, count = 0.0, 0
    for variance in (estimate_bar_variance(open_price, bar[_HIGH], bar[_LOW], close), realized_variance):
        if 0 <= variance < math.inf:
            total += math.sqrt(variance + gap_variance)
            count += 1
    return previous_close * total / count if count and close > 0 else math.nan


@kernel
def _update_weight(state: Record, error: float) -> None:
    """Take a gradient step on the QLIKE loss, so that uninformative bars, such as 24-hour ranges, lose their weight."""
    factor = 1 + (_PRIOR_WEIGHT + state.weight_shift) * state.excess
    squared_z = min((error / (factor * state.deviation)) ** 2, _MAX_SQUARED_Z)
    shift = state.weight_shift + _WEIGHT_RATE * (squared_z - 1) * state.excess / factor
    state.weight_shift = min(max(shift, -_PRIOR_WEIGHT), 1 - _PRIOR_WEIGHT)


@kernel
def _observe_size(state: Record, size: float) -> None:
    state.bar_count += 1
    if state.bar_count > _WARM_UP_COUNT:
        size = min(size, _MAX_SIZE_RATIO * max(state.sizes[2], state.deviation))
    for j, rate in enumerate(_RATES):
        state.sizes[j] += max(rate, 1 / state.bar_count) * (size - state.sizes[j])


@kernel
def _forecast_excess(state: Record, deviation: float) -> float:
    """Return the bars' forecast over `deviation`, minus 1, and adjust `state.scale` so that its mean is 0."""
    size = 0.0
    for j, coefficient in enumerate(_COEFFICIENTS):
        size += coefficient * state.sizes[j]
    if size == 0 or deviation == 0 or state.bar_count < _WARM_UP_COUNT:
        return 0.0
    if state.scale == 0:
        state.scale = deviation / size
    excess = min(max(state.scale * size / deviation, 1 / _MAX_RATIO), _MAX_RATIO) - 1
    state.scale /= 1 + max(_MIN_SCALE_RATE, 1 / state.bar_count) * excess
    return excess


@kernel
def _update_batch(
    observations: Array,
    bars: Array,
    errors: Array,
    step_scales: Array,
    horizon_weights: Array,
    states: Array,
    spread: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        state = states[observation.row]
        is_consecutive = state.close > 0 and observation.count == state.observation_count + 1
        previous_close = state.close
        if not is_consecutive:
            previous_close = bars[i, _OPEN] if 0 < bars[i, _OPEN] < math.inf else observation.value
        size = _measure_deviation(bars[i], previous_close, observation.value)
        if math.isnan(size) or not observation.is_observed:
            continue
        if observation.count > 1 and not math.isnan(errors[i]):  # NaN across a session break or while idle
            if is_consecutive and state.excess != 0:
                _update_weight(state, errors[i])
            _observe_size(state, size / step_scales[i].divisor)
        state.observation_count = observation.count
        state.close = observation.value
        state.deviation = step_scales[i].deviation
        state.excess = _forecast_excess(state, state.deviation)
        for k, horizon_weight in enumerate(horizon_weights):
            spread[i, k] *= 1 + horizon_weight * (_PRIOR_WEIGHT + state.weight_shift) * state.excess
