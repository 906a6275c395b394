"""Incremental technical indicators. Each exponential average is seeded with the mean of its first values."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import define_record

_CLOSE_COUNT = 20  # the longest moving average
_RANGE_LENGTH = 9  # bars in the stochastic oscillator's range

NAMES = ("sma5", "sma20", "k9", "d9", "rsi6", "rsi12", "macd")
COUNT = len(NAMES)

_AVERAGE = define_record(count=np.int64, mean=np.float64)

INDICATORS = define_record(
    count=np.int64,
    closes=(np.float64, (_CLOSE_COUNT,)),
    highs=(np.float64, (_RANGE_LENGTH,)),
    lows=(np.float64, (_RANGE_LENGTH,)),
    k=_AVERAGE,
    d=_AVERAGE,
    rise6=_AVERAGE,
    move6=_AVERAGE,
    rise12=_AVERAGE,
    move12=_AVERAGE,
    fast=_AVERAGE,
    slow=_AVERAGE,
)


@kernel
def _update_average(state: Record, value: float, length: int, gain: float) -> float:
    if math.isnan(value):
        return math.nan
    state.count += 1
    state.mean += (value - state.mean) * (1 / state.count if state.count <= length else gain)
    return state.mean if state.count >= length else math.nan


@kernel
def _compute_moving_average(state: Record, length: int) -> float:
    total = 0.0
    for lag in range(1, length + 1):
        total += state.closes[(state.count - lag) % _CLOSE_COUNT]
    return total / length if state.count >= length else math.nan


@kernel
def _update_rsi(gains: Record, absolute_changes: Record, change: float, length: int) -> float:
    mean_gain = _update_average(gains, (abs(change) + change) / 2, length, 1 / length)
    mean_absolute_change = _update_average(absolute_changes, abs(change), length, 1 / length)
    return 50.0 if mean_absolute_change == 0 else 100 * mean_gain / mean_absolute_change


@kernel
def update_indicators(state: Record, close: float, high: float, low: float, out: Array) -> None:
    """Write the indicators in the order of NAMES, NaN until defined. Stochastics are in [0, 1], RSI in [0, 100]."""
    change = close - state.closes[(state.count - 1) % _CLOSE_COUNT] if state.count else math.nan
    state.closes[state.count % _CLOSE_COUNT] = close
    state.highs[state.count % _RANGE_LENGTH] = high
    state.lows[state.count % _RANGE_LENGTH] = low
    state.count += 1
    out[0] = _compute_moving_average(state, 5)
    out[1] = _compute_moving_average(state, 20)
    for j in range(_RANGE_LENGTH):
        high, low = max(high, state.highs[j]), min(low, state.lows[j])
    position = math.nan if state.count < _RANGE_LENGTH else (close - low) / (high - low) if high > low else 0.5
    out[2] = _update_average(state.k, position, 3, 1 / 3)
    out[3] = _update_average(state.d, out[2], 3, 1 / 3)
    out[4] = _update_rsi(state.rise6, state.move6, change, 6)
    out[5] = _update_rsi(state.rise12, state.move12, change, 12)
    out[6] = _update_average(state.fast, close, 12, 2 / 13) - _update_average(state.slow, close, 26, 2 / 27)
