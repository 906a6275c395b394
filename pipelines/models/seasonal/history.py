"""A series' recent values by grid position, and baselines from the same position in earlier cycles."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import define_record

from .cycles import HISTORY_LENGTH

MAX_CYCLES = 5  # in a baseline

HISTORY = define_record(
    length=np.int64,  # the latest position plus 1
    anchor=np.float64,  # subtracted before storing, so that single precision resolves small changes of a large value
)


@kernel
def read_value(history: Record, ring: Array, position: int) -> float:
    return history.anchor + ring[np.uint64(position) % np.uint64(HISTORY_LENGTH)]


@kernel
def write_value(history: Record, ring: Array, position: int, value: float) -> None:
    ring[np.uint64(position) % np.uint64(HISTORY_LENGTH)] = value - history.anchor
    history.length = position + 1


@kernel
def impute_next_value(history: Record, ring: Array, cycle: float) -> float:
    """The value for a position without an observation: the latest one plus the change of one `cycle` earlier."""
    latest, lagged = read_value(history, ring, history.length - 1), history.length - int(cycle + 0.5)
    if lagged < 1:
        return latest
    return latest + read_value(history, ring, lagged) - read_value(history, ring, lagged - 1)


@kernel
def compute_baseline(
    history: Record, ring: Array, position: int, cycle: float, max_cycles: int
) -> tuple[float, float, float, int]:
    """Summarise the stored values a whole number of `cycle`s before `position`.

    Return the latest, the mean without the extremes, the range, and how many values there were.
    """
    first_lag = max(int((position - history.length + 0.5) / cycle), 0) + 1
    oldest = max(history.length - HISTORY_LENGTH, 0)
    latest, total, low, high, count = 0.0, 0.0, math.inf, -math.inf, 0
    while count < max_cycles:
        lagged = position - int((first_lag + count) * cycle + 0.5)
        if lagged < oldest:
            break
        value = read_value(history, ring, min(lagged, history.length - 1))
        latest = latest if count else value
        total, low, high, count = total + value, min(low, value), max(high, value), count + 1
    if count == 0:
        return 0.0, 0.0, 0.0, 0
    return latest, (total - low - high) / (count - 2) if count > 2 else total / count, high - low, count
