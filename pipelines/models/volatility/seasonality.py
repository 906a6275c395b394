"""The seasonality of absolute errors: over the day for intraday series, otherwise over the season."""

import numpy as np

from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import define_record

_PRIOR_CYCLES = 3  # weights of the prior factor of 1
_PRIOR_ERRORS = 30
_MAX_CYCLES = 255  # the range of uint8

SLOTS = 48  # half hours
_EFFECTIVE_CYCLES = 20  # cycles

PROFILE = define_record(
    slot=np.int64,  # of the latest error
    count=np.float64,
    mean=np.float64,
    means=(np.float32, (SLOTS,)),
    counts=(np.float32, (SLOTS,)),
    cycles=(np.uint8, (SLOTS,)),
)


@kernel
def update_profile(state: Record, slot: int, size: float, cycle_length: float, slot_count: int) -> None:
    if slot != state.slot:
        state.slot = slot
        state.cycles[slot] = min(state.cycles[slot] + 1, _MAX_CYCLES)
    state.counts[slot] = min(state.counts[slot] + 1, _EFFECTIVE_CYCLES * max(cycle_length / slot_count, 1))
    state.count = min(state.count + 1, _EFFECTIVE_CYCLES * cycle_length)
    state.means[slot] += (size - state.means[slot]) / state.counts[slot]
    state.mean += (size - state.mean) / state.count


@kernel
def compute_factor(state: Record, slot: int) -> float:
    """Return the mean error of `slot` over the overall mean, shrunk towards 1 while errors or cycles are few."""
    if state.mean == 0 or state.cycles[slot] <= 1:
        return 1.0
    weight = min(
        (state.cycles[slot] - 1) / (state.cycles[slot] + _PRIOR_CYCLES),
        state.counts[slot] / (state.counts[slot] + _PRIOR_ERRORS),
    )
    return 1 + weight * (state.means[slot] / state.mean - 1)
