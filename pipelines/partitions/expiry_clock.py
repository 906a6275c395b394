"""The event time by which idle series expire. It ignores one series' wrong times, and short runs of a wrong year."""

import zlib

import numpy as np

from ..batches import NAT, Array, Ticks
from ..event_time.wrong_times import TIME_COUNT, YEAR_JUMP
from ..jit.compilation import Record, compiled
from ..state.columns import define_record

_STATE = define_record(
    time=np.int64,
    last_time=np.int64,  # of the previous tick
    last_series_hash=np.int64,
    run_length=np.int64,  # consecutive ascending times that are over `max_jump` from `time`
    run_time=np.int64,  # the last of them
)


class ExpiryClock:
    def __init__(self, expire_after_us: int) -> None:
        self._max_jump = max(YEAR_JUMP, expire_after_us)
        self._state = np.zeros(1, _STATE)
        self._state["time"] = NAT
        self._state["last_time"] = NAT

    def advance_time(self, ticks: Ticks) -> Array:
        """Return the clock's time before `ticks`, and after each one."""
        hashes = np.array([zlib.crc32(str(name).encode()) for name in ticks.series.tolist()], np.int64)
        return _advance_time(self._state, hashes, ticks.time.view(np.int64).copy(), self._max_jump)

    def export_state(self) -> Array:
        return self._state.view(np.int64).copy()

    def restore_state(self, array: Array) -> None:
        self._state.view(np.int64)[:] = array


@compiled
def _advance_time(states: Array, series_hashes: Array, times: Array, max_jump: int) -> Array:
    state: Record = states[0]
    clock_times = np.full(len(times) + 1, state.time)
    for i, time in enumerate(times):
        # Adjacent ticks of two series must both have reached a time.
        agreed_time = min(time, state.last_time) if series_hashes[i] != state.last_series_hash else NAT
        state.last_time = time
        state.last_series_hash = series_hashes[i]
        if agreed_time == NAT:
            pass
        elif state.time == NAT or abs(agreed_time - state.time) <= max_jump:
            state.time = max(state.time, agreed_time)
            state.run_length = 0
        elif state.run_length == 0 or agreed_time < state.run_time - max_jump:
            state.run_length = 1
            state.run_time = agreed_time
        elif agreed_time > state.run_time:
            state.run_length += 1
            state.run_time = agreed_time
            if state.run_length >= TIME_COUNT:
                state.time = agreed_time
                state.run_length = 0
        clock_times[i + 1] = state.time
    return clock_times
