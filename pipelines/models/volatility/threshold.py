"""The volatility-threshold filter of Wang, Tang and Li (2021): only large returns are observations."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators import rolling_quantile
from tickcast.pipelines.jit.compilation import kernel
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.state.columns import Columns, define_record

QUANTILE_WINDOW = 250  # a year of trading days

_PREVIOUS = define_record(ticks=np.int64, value=np.float64)


class ThresholdFilter:
    snapshot_key = "ThresholdFilter"

    def __init__(self, settings: Settings) -> None:
        self._threshold = settings.threshold or 0.0
        self._quantile = settings.threshold_quantile or 0.0
        self.state = Columns(previous=_PREVIOUS, returns=(np.float64, (2, QUANTILE_WINDOW if self._quantile else 1)))

    def update(self, rows: Array, values: Array) -> Array:
        """Return a mask of the ticks that pass. A series' first tick always does, so that it has a forecast."""
        passed = np.empty(len(rows), np.bool_)
        _update_batch(rows, values, self.state.previous, self.state.returns, self._threshold, self._quantile, passed)
        return passed


@kernel
def _compute_absolute_return(previous: float, current: float) -> float:
    if previous > 0 and current > 0:
        return abs(math.log(current / previous))
    return 0.0 if current == previous else abs(current - previous) / ((abs(previous) + abs(current)) / 2)


@kernel
def _update_batch(
    rows: Array, values: Array, states: Array, returns: Array, threshold: float, quantile: float, passed: Array
) -> None:
    for i, row in enumerate(rows):
        state = states[row]
        passed[i] = state.ticks == 0
        if state.ticks > 0:
            absolute_return = _compute_absolute_return(state.value, values[i])
            if quantile > 0:
                ring_buffer = returns[row, 0]
                sorted_returns = returns[row, 1]
                return_count = state.ticks - 1
                threshold = (
                    rolling_quantile.compute_quantile(sorted_returns, return_count, quantile) if return_count else 0.0
                )
                rolling_quantile.insert_value(ring_buffer, sorted_returns, return_count, absolute_return)
            passed[i] = absolute_return >= threshold and absolute_return > 0
        state.ticks += 1
        state.value = values[i]
