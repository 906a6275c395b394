"""Three estimates of the mean deviation of a series' changes in each seasonal slot: exact, smoothed and recent."""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import kernel
from tickcast.pipelines.state.columns import define_record

PROFILE_COUNT = 3
_EXACT, _SMOOTH, _RECENT = range(PROFILE_COUNT)
_MIN_SMOOTHED_LENGTH = 26  # season length from which adjacent slots are interpolated and smoothed

SLOT = define_record(profiles=(np.float32, (PROFILE_COUNT,)), visits=np.float32, smooth_visits=np.float32)


@kernel
def read_profiles(slots: Array, season_length: int, phase: float, out: Array, offset: int) -> None:
    """Write the profiles at `phase` to `out[offset:]`. Long seasons interpolate, since weeks drift across slots."""
    position = (
        phase * season_length - 0.5 + season_length
        if season_length >= _MIN_SMOOTHED_LENGTH
        else float(int(phase * season_length))
    )
    slot_index, fraction = int(position), position - int(position)
    slot_index -= season_length * (slot_index >= season_length)
    before = slots[slot_index]
    after = slots[slot_index + 1 if slot_index + 1 < season_length else 0]
    for j in range(PROFILE_COUNT):
        out[offset + j] = before.profiles[j] + fraction * (after.profiles[j] - before.profiles[j])


@kernel
def update_profiles(
    slots: Array, season_length: int, slot_index: int, deviation: float, expected: float, rates: Array
) -> None:
    slot = slots[slot_index]
    slot.visits += 1
    slot.profiles[_EXACT] += max(rates[_EXACT], 1 / slot.visits) * (deviation - slot.profiles[_EXACT])
    slot.profiles[_RECENT] += rates[_RECENT] * (deviation - expected - slot.profiles[_RECENT])
    radius = season_length // _MIN_SMOOTHED_LENGTH
    for distance in range(-radius, radius + 1):
        neighbor = slots[(slot_index + distance + season_length) % season_length]
        weight = (1 - abs(distance) / (radius + 1)) / (radius + 1)
        neighbor.smooth_visits += weight
        neighbor.profiles[_SMOOTH] += (
            weight * max(rates[_SMOOTH], 1 / neighbor.smooth_visits) * (deviation - neighbor.profiles[_SMOOTH])
        )


@kernel
def clear_profiles(slots: Array) -> None:
    for j in range(len(slots)):
        slot = slots[j]
        slot.profiles[0] = slot.profiles[1] = slot.profiles[2] = slot.visits = slot.smooth_visits = 0.0
