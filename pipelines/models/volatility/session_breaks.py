"""The session breaks of an intraday series, across which its price jumps.

They are learned from the ticks' timestamps, so they need no exchange calendar.
"""

import math

import numpy as np

from tickcast.pipelines.calendars.dates import get_weekday
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings.durations import DAY, HOUR, MINUTE
from tickcast.pipelines.state.columns import define_record

_TIME_TOLERANCE = 15 * MINUTE  # day-to-day variation of a session's first and last tick
_MAX_INTRADAY_GAP = 3 * HOUR  # a series with a longer mean gap has too few ticks per day for a profile
_BREAK_GAPS = 30  # mean gaps without a tick that count as a break
_LONG_BREAK = 6 * HOUR  # from this duration, fewer gaps suffice
_LONG_BREAK_GAPS = 4
_OVERDUE_GAPS = 3  # mean gaps after an expected close, from which the break has not occurred
_CLOSED_VARIANCE_DIVISOR = 3  # prior ratio of the variance rates while open and while closed
_SIZE_RATE = 0.1  # smoothing rate of a break's size
_MAX_SIZE_RATIO = 5  # limits the influence of one jump
_GAP_RATE = 0.01  # smoothing rate of the mean gap

_MAX_BREAKS = 3  # overnight, midday and one spare
_MIN_BREAK = 45 * MINUTE

_BREAK = define_record(
    count=np.int32,  # 0 marks a free entry
    weekdays=np.int32,  # a bit for each day on which it is expected
    close_time=np.int64,  # time of day of the last tick before it
    open_time=np.int64,
    size=np.float64,  # the mean absolute error across it, relative to that of an ordinary step
)

TRADING_DAY = define_record(
    time=np.int64,
    ticks=np.int64,
    gap=np.float64,  # the mean time between ticks, excluding breaks
    shift=np.int64,  # added to times, to cancel the exchange's daylight saving changes
    breaks=(_BREAK, (_MAX_BREAKS,)),
)


@kernel
def is_intraday(state: Record) -> bool:
    return 0 < state.gap < _MAX_INTRADAY_GAP


@kernel
def is_break(state: Record, time: int) -> bool:
    return is_intraday(state) and time - state.time >= max(
        _MIN_BREAK, min(_BREAK_GAPS * state.gap, max(_LONG_BREAK_GAPS * state.gap, _LONG_BREAK))
    )


@kernel
def compute_day_phase(state: Record, time: float) -> float:
    """Return the elapsed fraction of the day at `time`, in exchange time."""
    return (int(time) + state.shift - 1) % DAY / DAY


@kernel
def _subtract_times_of_day(a: int, b: int) -> int:
    """Return the signed shortest difference from time of day `a` to time of day `b`."""
    return (b - a + DAY // 2) % DAY - DAY // 2


@kernel
def compute_break_variance(state: Record, step_count: int) -> float:
    """Return the variance that breaks within `step_count` steps add, in variances of an ordinary step."""
    total, tolerance = 0.0, 2 * state.gap + MINUTE  # the time of a session's last tick varies
    for j in range(_MAX_BREAKS):
        session_break = state.breaks[j]
        time_to_close = (session_break.close_time + int(tolerance) - state.time - state.shift) % DAY
        if session_break.count and time_to_close <= 2 * tolerance + (step_count - 1) * state.gap:
            total += session_break.size**2 * (
                session_break.weekdays >> get_weekday(state.time + state.shift + time_to_close - int(tolerance) - HOUR)
                & 1
            )
    return total


@kernel
def _learn_break(state: Record, time: int, size: float) -> None:
    close_time = (state.time + state.shift) % DAY
    open_time = (time + state.shift) % DAY
    tolerance = _TIME_TOLERANCE + state.gap
    match, rarest = -1, 0
    for j in range(_MAX_BREAKS):
        if state.breaks[j].count and abs(_subtract_times_of_day(state.breaks[j].close_time, close_time)) <= tolerance:
            match = j
        if state.breaks[j].count < state.breaks[rarest].count:
            rarest = j
    session_break = state.breaks[match if match >= 0 else rarest]
    if match < 0:
        # One jump is too noisy an estimate, so start from a random walk with reduced variance while closed.
        session_break.count = 0
        session_break.weekdays = 0b1111111
        session_break.size = math.sqrt(min(time - state.time, DAY) / state.gap / _CLOSED_VARIANCE_DIVISOR)
        session_break.close_time = close_time
        session_break.open_time = open_time
    session_break.count += 1
    session_break.weekdays |= 1 << get_weekday(state.time + state.shift - HOUR)
    session_break.close_time = (
        session_break.close_time + _subtract_times_of_day(session_break.close_time, close_time) // 2
    ) % DAY
    if not math.isnan(size):
        session_break.size += max(_SIZE_RATE, 1 / (session_break.count + 2)) * (
            min(size, _MAX_SIZE_RATIO * session_break.size) - session_break.size
        )
    open_delay = _subtract_times_of_day(session_break.open_time, open_time)
    if abs(abs(open_delay) - HOUR) <= _TIME_TOLERANCE:
        state.shift -= HOUR if open_delay > 0 else -HOUR


@kernel
def _expire_missed_breaks(state: Record, time: int) -> None:
    for j in range(_MAX_BREAKS):
        session_break = state.breaks[j]
        overdue = session_break.close_time + _TIME_TOLERANCE + _OVERDUE_GAPS * int(state.gap)
        if session_break.count and (overdue - state.time - state.shift) % DAY < time - state.time:
            session_break.weekdays &= ~(
                1 << get_weekday(time + state.shift - (overdue - session_break.close_time) - HOUR)
            )
            if not session_break.weekdays:
                session_break.count = 0


@kernel
def observe_tick(state: Record, time: int, size: float) -> None:
    """Update the breaks with a tick's `time` and its absolute error `size`, relative to the mean."""
    if is_break(state, time):
        _learn_break(state, time, size)
    elif state.ticks > 0:
        state.gap += max(_GAP_RATE, 1 / state.ticks) * (time - state.time - state.gap)
        if is_intraday(state):
            _expire_missed_breaks(state, time)
    state.ticks += 1
    state.time = time
