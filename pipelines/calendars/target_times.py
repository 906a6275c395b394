"""Target times of forecasts: a number of steps ahead, counted while the market is open."""

from ..batches import NAT, Array
from ..jit.compilation import Record, kernel
from ..settings.durations import DAY, HOUR, YEAR
from .bar_grid import follows_wall_clock
from .dates import get_weekday
from .exchanges import OPEN, UNKNOWN, find_next_session, get_day_status
from .frequency import add_months, get_opening_hours
from .time_zones import to_local, to_utc

_MIN_OVERNIGHT_GAP = 2 * HOUR  # a shorter gap around midnight is no closing time
_MAX_TARGET_TIME = 8000 * YEAR  # a later year may need five digits


@kernel
def _find_next_open_day(state: Record, days: Array, local_time: int) -> int:
    while True:
        local_time += DAY
        status = get_day_status(days, local_time)
        if status == OPEN or (status == UNKNOWN and not state.weekdays_closed >> get_weekday(local_time) & 1):
            return local_time


@kernel
def _advance_in_sessions(state: Record, hours: Array, time: int, step_count: int) -> int:
    """Return the time `step_count` steps after `time` in the calendar's sessions, or NAT past its range."""
    while step_count > 0:
        session = find_next_session(hours, time + state.step)
        if session < 0:
            return NAT
        time += max((hours[0, session] - time) // state.step, 1) * state.step
        session_step_count = min((hours[1, session] - 1 - time) // state.step, step_count - 1)
        time, step_count = time + session_step_count * state.step, step_count - 1 - session_step_count
    return time


@kernel
def _advance_in_opening_hours(state: Record, zone: Array, days: Array, time: int, step_count: int) -> int:
    """Return the time `step_count` steps after `time` in the series' own opening hours, on open days."""
    opening_time, closing_time = get_opening_hours(state)
    closes_overnight = DAY - (closing_time - opening_time) > state.step + max(state.step // 2, _MIN_OVERNIGHT_GAP)
    uses_wall_clock = follows_wall_clock(state.step)
    while step_count > 0:
        local_time = state.local_time if time == state.time else to_local(zone, time)
        midnight = local_time // DAY * DAY
        end = midnight + (closing_time + state.step // 2 if closes_overnight else DAY - 1)
        steps_left_today = (
            max(end - local_time if uses_wall_clock else to_utc(zone, end + 1) - 1 - time, 0) // state.step
        )
        if step_count <= steps_left_today:
            return (
                to_utc(zone, local_time + step_count * state.step)
                if uses_wall_clock
                else time + step_count * state.step
            )
        step_count -= steps_left_today + 1
        next_day = _find_next_open_day(state, days, midnight)
        if closes_overnight or uses_wall_clock:
            time = to_utc(zone, next_day + (opening_time if closes_overnight else local_time % state.step))
        else:
            start = to_utc(zone, next_day)
            time = start + (time - start) % state.step
    return time


@kernel
def compute_target_times(
    state: Record, zone: Array, days: Array, hours: Array, horizons: Array, targets: Array
) -> None:
    time, local_time, previous_horizon = state.time, state.local_time, 0
    for k, horizon in enumerate(horizons):
        if not state.is_regular or horizon > (_MAX_TARGET_TIME - state.time) // max(
            state.step, max(-state.step, 0) * 31 * DAY, 1
        ):
            time = NAT
        elif state.step < 0:
            time = to_utc(zone, add_months(state, -state.step * horizon))
        elif state.step == DAY:
            for _ in range(horizon - previous_horizon):
                local_time = _find_next_open_day(state, days, local_time)
            time = to_utc(zone, local_time)
        elif state.step > DAY:
            offset = horizon * state.step
            time = to_utc(zone, state.local_time + offset) if follows_wall_clock(state.step) else state.time + offset
        else:
            session_time = (
                NAT
                if state.has_off_hours_ticks
                else _advance_in_sessions(state, hours, time, horizon - previous_horizon)
            )
            time = (
                _advance_in_opening_hours(state, zone, days, time, horizon - previous_horizon)
                if session_time == NAT
                else session_time
            )
        targets[k], previous_horizon = time, horizon
