"""The observation record that each stage receives, its seasonal phase and its pending forecast slots."""

import numpy as np

from ..batches import Array
from ..jit import prefetch  # imported as a module, so that the kernel cache's fingerprint covers it
from ..jit.compilation import Record, kernel
from .columns import define_record

WINDOW_LENGTH = 1024  # observations stored per series, for refits and revisions
MAX_SEASON_SLOTS = 64  # bounds per-series memory; in a longer season, adjacent observations share a slot
_DAYS_PER_WEEK = 7

OBSERVATION = define_record(
    row=np.int64,
    time=np.int64,  # microseconds
    value=np.float64,  # the series' latest observed value
    count=np.int64,  # observations so far, including this one
    is_observed=np.bool_,  # if False, stages forecast again without learning
    is_idle=np.bool_,  # the value has long been constant, so its zero change carries no information on volatility
    # SeasonalIndex sets the remaining fields.
    closed_weekdays=np.uint8,  # one bit per weekday on which a daily series has no observations, Monday first
    season_length=np.int32,  # slots in the season, at most MAX_SEASON_SLOTS; 0 without a season
    phase=np.float64,  # position in the season, in [0, 1)
    phase_step=np.float64,  # phase increment per observation
    interval=np.int64,  # typical microseconds between observations; 0 if unknown
)


def compute_pending_offsets(horizons: Array) -> Array:
    """Return the start index of each horizon's ring buffer of unscored forecasts, followed by their total length."""
    return np.concatenate([[0], np.cumsum(horizons)])


@kernel
def get_pending_slot(observation: Record, offsets: Array, k: int) -> int:
    """Return the slot that holds the k-th horizon's forecast of `observation`, and then the forecast made from it."""
    horizon = offsets[k + 1] - offsets[k]
    return offsets[k] if horizon == 1 else offsets[k] + observation.count % horizon


@kernel
def get_season_slot(observation: Record, phase: float) -> int:
    return min(int(phase * observation.season_length), max(observation.season_length - 1, 0))


@kernel
def advance_phase(observation: Record, phase: float) -> float:
    """Return the phase of the observation after the one at `phase`, skipping closed weekdays."""
    for _ in range(_DAYS_PER_WEEK):
        phase += observation.phase_step
        phase -= phase >= 1
        closed_weekdays = observation.closed_weekdays
        if not closed_weekdays or not closed_weekdays >> get_season_slot(observation, phase) & 1:
            break
    return phase


@kernel
def prefetch_pending(pending: Array, observations: Array, i: int, offsets: Array) -> None:
    """Prefetch the pending slots of observation `i`, if it exists. They are too scattered for hardware prefetching."""
    if i < len(observations):
        row_address = np.intp(pending.ctypes.data) + observations[i].row * pending.strides[0]
        slot_bytes = pending.strides[1]
        for k in range(len(offsets) - 1):
            address = row_address + get_pending_slot(observations[i], offsets, k) * slot_bytes
            for line in range(address // prefetch.LINE_BYTES, (address + slot_bytes - 1) // prefetch.LINE_BYTES + 1):
                prefetch.prefetch_line(line * prefetch.LINE_BYTES)
