"""Drift: a persistent change in the size or the bias of a series' one-step errors."""

import math
from collections.abc import Callable

import numpy as np

from ..batches import Array
from ..jit.call_plan import CallPlan
from ..jit.compilation import kernel
from ..state.columns import Columns, define_record
from .drift_detectors import DetectorColumns, DetectorPair, create_detector

_BLOCK_LENGTH = 8  # errors per input to ADWIN, which runs in Python outside the kernels
_WARM_UP_COUNT = 32  # errors ignored at the start, before the first fit
_COOLDOWN_COUNT = 128  # errors ignored after an event while the model adapts, so that one shift causes one event
_TYPICAL_SIZE_WINDOW = 100  # errors; the effective window of `typical_size`

# In multiples of `typical_size`. Clipping keeps a single outlier from causing an event.
_MAX_SIZE = 12
_MAX_BIAS = 3.0
_SIZE_OFFSET = 0.1  # keeps the logarithm of a block of zero errors finite

# ADWIN's bound has a constant term besides the variance, so these gains set its sensitivity.
_SIZE_GAIN = 2.0
_BIAS_GAIN = 5.0

_DRIFT = define_record(
    event_count=np.int64,
    error_count=np.int64,
    cooldown_end=np.int64,  # the `error_count` after which detection resumes
    size_sum=np.float64,  # over the open block
    bias_sum=np.float64,
    typical_size=np.float64,  # the running mean of the clipped absolute error
)
# `size` and `bias` have the precision in which DetectorPair stores them, so that a replay is exact.
_BLOCK = define_record(index=np.int64, row=np.int64, error_count=np.int64, size=np.float32, bias=np.float32)


class Drift:
    snapshot_key = "Drift"

    def __init__(self) -> None:
        self.state: Columns = DetectorColumns(drift=_DRIFT, detectors=object)
        create_detector()  # imports river now rather than during a batch

    def plan_calls(
        self, calls: CallPlan, observations: Array, errors: Array, residuals: Array
    ) -> Callable[[], list[int]]:
        """Return a function to call after `calls` has run, which returns the batch index of each drift event.

        `errors` are in stored units, and `residuals` in forecast widths.
        """
        blocks, block_count = np.empty(len(observations), _BLOCK), np.zeros(1, np.int64)
        calls.add(_summarize_blocks, observations, errors, residuals, self.state.drift, blocks, block_count)
        return lambda: self._detect_drift(blocks[: block_count[0]]) if block_count[0] else []

    def get_event_counts(self, rows: Array) -> Array:
        return self.state.drift["event_count"][rows]

    def _detect_drift(self, blocks: Array) -> list[int]:
        states, detectors = self.state.drift, self.state.detectors
        drift_indices: list[int] = []
        cooldown_ends: dict[int, int] = {}  # by row, for the events of this batch, which the kernel has not seen
        for index, row, error_count, size, bias in blocks.tolist():
            if error_count <= cooldown_ends.get(row, 0):
                continue
            pair = detectors[row]
            if not pair:
                pair = DetectorPair()
                detectors[row] = pair
            if pair.add_block(size, bias):
                drift_indices.append(index)
                detectors[row] = 0
                cooldown_ends[row] = error_count + _COOLDOWN_COUNT
                states["cooldown_end"][row] = cooldown_ends[row]
                states["event_count"][row] += 1
        return drift_indices


@kernel
def _summarize_blocks(
    observations: Array, errors: Array, residuals: Array, states: Array, blocks: Array, block_count: Array
) -> None:
    closed_count = 0
    for i, residual in enumerate(residuals):
        if math.isnan(residual + errors[i]):
            continue
        state = states[observations[i].row]
        state.error_count += 1
        size = min(abs(errors[i]), _MAX_SIZE * state.typical_size) if state.typical_size > 0 else abs(errors[i])
        state.typical_size += (size - state.typical_size) / min(state.error_count, _TYPICAL_SIZE_WINDOW)
        state.size_sum += size
        state.bias_sum += (
            min(max(errors[i] / state.typical_size, -_MAX_BIAS), _MAX_BIAS) if state.typical_size > 0 else 0.0
        )
        if state.error_count % _BLOCK_LENGTH == 0:
            if state.error_count > max(state.cooldown_end, _WARM_UP_COUNT) and state.typical_size > 0:
                block = blocks[closed_count]
                block.size = _SIZE_GAIN * math.log(state.size_sum / _BLOCK_LENGTH + _SIZE_OFFSET * state.typical_size)
                block.bias = _BIAS_GAIN * state.bias_sum / _BLOCK_LENGTH
                block.index = i
                block.row = observations[i].row
                block.error_count = state.error_count
                closed_count += 1
            state.size_sum = 0.0
            state.bias_sum = 0.0
    block_count[0] = closed_count
