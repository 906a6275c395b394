"""Seasonal indices from a centred moving average, as in classical decomposition.

An index is learned half a cycle late, when its average is complete. In return a trend does not bias it.
"""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import define_record

from .cycles import MAX_PROFILE_SLOTS
from .history import read_value

SLOW, FAST = range(2)
PROFILE_INDICES = (np.float32, (MAX_PROFILE_SLOTS, 2))  # relative to the level if multiplicative, else in its units
PROFILE = define_record(
    cycle_sum=np.float64,  # of the latest cycle's values
    surprise_size=np.float64,  # mean absolute distance of an observed index from the slow one
    # A regression of each new value's index on the stored one. Its slope shrinks indices that are mostly noise.
    cross_sum=np.float64,
    square_sum=np.float64,
    reliability=np.float64,
    is_ready=np.bool_,
)

_FAST_RATE = 0.4  # per cycle
_SLOW_RATE_WEEKLY_CYCLE = 0.04
_SLOW_RATE = 0.13  # longer cycles recur less often, so their shape changes more between visits
_MAX_SURPRISE = 4.0  # mean surprises; bounds what one outlier can do
_SURPRISE_RATE = 0.03
_PRIOR_RELIABILITY = 0.6
_RELIABILITY_MEMORY = 60  # positions, beyond two cycles
_PRIOR_COUNT = 4  # positions that the prior reliability counts for
_RELIABILITY_GAIN = 1.05  # steady indices are realised in full, and sampling error must not shrink them
_MAX_INDEX_RATIO = 5  # of an observed index to the stored one; bounds an outlier's leverage on the reliability
_MIN_LEVEL_RATIO = 1e-6  # of the history's anchor; a smaller level is single-precision rounding error


@kernel
def find_slot(cycle: float, position: int) -> int:
    cycles_elapsed = (position + 0.5) / cycle
    return int((cycles_elapsed - int(cycles_elapsed)) * min(int(cycle + 0.5), MAX_PROFILE_SLOTS))


@kernel
def _compute_index(value: float, level: float, is_additive: bool) -> float:
    return value - level if is_additive else value / level - 1


@kernel
def _learn_reliability(profile: Record, stored: float, observed: float, count: int, cycle_length: int) -> None:
    decay = 1 - 1 / (_RELIABILITY_MEMORY + 2 * cycle_length)
    limit = _MAX_INDEX_RATIO * abs(stored)
    profile.cross_sum = decay * profile.cross_sum + stored * min(max(observed, -limit), limit)
    profile.square_sum = decay * profile.square_sum + stored**2
    if profile.square_sum > 0:
        slope = min(max(profile.cross_sum / profile.square_sum, 0.0), 1.0)
        prior_share = _PRIOR_COUNT / (count + _PRIOR_COUNT)
        profile.reliability = min(prior_share * _PRIOR_RELIABILITY + (1 - prior_share) * slope * _RELIABILITY_GAIN, 1.0)


@kernel
def update_profile(
    profile: Record, indices: Array, history: Record, ring: Array, cycle: float, is_additive: bool
) -> None:
    """Learn from the latest position of `history`, which must be complete."""
    position, length = history.length - 1, int(cycle + 0.5)
    if position < length - 1:
        return
    if not profile.is_ready or position % length == 0:  # summing afresh drops the rounding error of a past outlier
        profile.cycle_sum = 0.0
        for earlier in range(position - length + 1, position + 1):
            profile.cycle_sum += read_value(history, ring, earlier)
    else:
        profile.cycle_sum += read_value(history, ring, position) - read_value(history, ring, position - length)
    level = profile.cycle_sum / length
    if not profile.is_ready:
        for earlier in range(position - length + 1, position + 1):
            value, slot = read_value(history, ring, earlier), find_slot(cycle, earlier)
            first_index = _compute_index(value, level, is_additive) if is_additive or level > 0 else 0.0
            indices[slot, SLOW] = indices[slot, FAST] = first_index
        profile.is_ready = True
        profile.surprise_size = 0.0
        profile.cross_sum = 0.0
        profile.square_sum = 0.0
        profile.reliability = _PRIOR_RELIABILITY
    elif is_additive or level > _MIN_LEVEL_RATIO * abs(history.anchor):
        latest = _compute_index(read_value(history, ring, position), level, is_additive)
        _learn_reliability(profile, indices[find_slot(cycle, position), SLOW], latest, position - length + 1, length)
        centre = position - length // 2
        observed = _compute_index(read_value(history, ring, centre), level, is_additive)
        slot_indices, visit_count = indices[find_slot(cycle, centre)], (position - length // 2) // length + 1
        surprise = observed - slot_indices[SLOW]
        if visit_count > 2 and profile.surprise_size > 0:
            surprise = min(max(surprise, -_MAX_SURPRISE * profile.surprise_size), _MAX_SURPRISE * profile.surprise_size)
        rate = max(_SURPRISE_RATE, 1 / (position - length + 2))
        profile.surprise_size += rate * (abs(surprise) - profile.surprise_size)
        share = min(MAX_PROFILE_SLOTS / length, 1.0)  # of a slot that one position makes up
        slow_rate = _SLOW_RATE_WEEKLY_CYCLE if length == 7 else _SLOW_RATE
        slot_indices[FAST] += (
            share * max(_FAST_RATE, 1 / visit_count) * (slot_indices[SLOW] + surprise - slot_indices[FAST])
        )
        slot_indices[SLOW] += share * max(slow_rate, 1 / visit_count) * surprise
