"""Inferring a series' frequency from its times: its step, day of the month, closed weekdays and opening hours."""

import numpy as np

from ..jit.compilation import Record, kernel
from ..settings.durations import DAY, HOUR, MINUTE, SECOND, WEEK
from ..state.columns import define_record
from .bar_grid import follows_wall_clock
from .dates import get_first_day, get_month, get_weekday

# Rules for the day that represents a month. Among equally long matches, the first rule wins.
_MONTH_END, _SAME_DAY, _LAST_WEEKDAY, _FIRST_WEEKDAY = range(4)

_GAP_COUNT = 16  # recent gaps from which the step is inferred
_MAX_GAPS_PER_MATCH = 3  # a series is regular if one gap in this many equals its step
_JITTER_DIVISOR = 20  # a gap within 5% of a unit from a multiple of that unit is rounded
_MIN_MONTH_GAP = 25 * DAY  # February, less a weekend and a holiday
_MAX_BUSINESS_DAY_SHIFT = 3  # days by which a business month's start or end differs from the calendar's
_MAX_HITS = 255  # the range of uint8
_MISSES_TO_CLOSE = 4  # consecutive weeks; holidays cause fewer
_UNSEEN_MISSES_TO_CLOSE = 2  # for a weekday that was never observed
_FRIDAY = 4
_WEEKEND_MASK = 0b1100000
_RECENT_DAY_COUNT = 3  # of opening hours, so that one short day does not change them

FREQUENCY_STATE = define_record(
    tick_count=np.int64,
    time=np.int64,
    local_time=np.int64,
    step=np.int64,  # the most frequent recent gap: microseconds, or months if negative
    is_regular=np.bool_,
    has_off_hours_ticks=np.bool_,  # outside the calendar's hours
    weekdays_seen=np.uint8,
    weekdays_closed=np.uint8,
    weekday_misses=(np.uint8, (7,)),  # consecutive
    day_rule_hits=(np.uint8, (4,)),  # consecutive
    day_count=np.int64,  # with observations
    opening_times=(np.int64, (_RECENT_DAY_COUNT,)),  # the time of day of each recent day's first observation
    closing_times=(np.int64, (_RECENT_DAY_COUNT,)),
    gaps=(np.int64, (_GAP_COUNT,)),
)


@kernel
def _get_day_in_month(day_rule: int, month: int, reference_time: int) -> int:
    """Return the day that represents `month` under `day_rule`. _SAME_DAY copies that of `reference_time`."""
    first, last = get_first_day(month), get_first_day(month + 1) - 1
    if day_rule == _SAME_DAY:
        return min(first + reference_time // DAY - get_first_day(get_month(reference_time)), last)
    if day_rule == _LAST_WEEKDAY:
        return last - max(get_weekday(last * DAY) - _FRIDAY, 0)
    if day_rule == _FIRST_WEEKDAY:
        return first + 7 - get_weekday(first * DAY) if get_weekday(first * DAY) > _FRIDAY else first
    return last


@kernel
def add_months(state: Record, month_count: int) -> int:
    day_rule = 0
    for candidate in range(len(state.day_rule_hits)):
        if state.day_rule_hits[candidate] > state.day_rule_hits[day_rule]:
            day_rule = candidate
    return (
        _get_day_in_month(day_rule, get_month(state.local_time) + month_count, state.local_time) * DAY
        + state.local_time % DAY
    )


@kernel
def get_opening_hours(state: Record) -> tuple[int, int]:
    """Return the earliest and latest time of day on recent days, or the whole day before the second day."""
    if state.day_count < 2:
        return 0, DAY
    first, last = DAY, 0
    for j in range(min(state.day_count, _RECENT_DAY_COUNT)):
        first, last = min(first, state.opening_times[j]), max(last, state.closing_times[j])
    return first, last


@kernel
def _count_days_to_month_end(time: int) -> int:
    return get_first_day(get_month(time) + 1) - 1 - time // DAY


@kernel
def _round_gap(before: int, after: int) -> int:
    """Return `after - before` without jitter: whole months (negative), days, hours, minutes or seconds."""
    gap = after - before
    if gap >= _MIN_MONTH_GAP:
        month_before, month_after = get_month(before), get_month(after)
        day_before, day_after = before // DAY - get_first_day(month_before), after // DAY - get_first_day(month_after)
        are_month_ends = (
            max(_count_days_to_month_end(before), _count_days_to_month_end(after)) <= _MAX_BUSINESS_DAY_SHIFT
        )
        are_month_starts = max(day_before, day_after) <= _MAX_BUSINESS_DAY_SHIFT
        if month_after > month_before and (day_before == day_after or are_month_starts or are_month_ends):
            return month_before - month_after
    for unit in (DAY, HOUR, MINUTE, SECOND):
        rounded = (gap + unit // 2) // unit * unit
        if rounded > 0 and abs(gap - rounded) <= unit // _JITTER_DIVISOR:
            return rounded
    return gap


@kernel
def _update_step(state: Record, time: int, local_time: int) -> None:
    gap = time - state.time
    if gap != state.step:
        uses_wall_clock = follows_wall_clock(state.step) and local_time > state.local_time
        gap = _round_gap(state.local_time, local_time if uses_wall_clock else state.local_time + gap)
    state.gaps[(state.tick_count - 1) % _GAP_COUNT] = gap
    if gap == state.step and state.is_regular:
        return
    gap_count, gap_matches, step_matches = min(state.tick_count, _GAP_COUNT), 0, 0
    for j in range(gap_count):
        gap_matches += state.gaps[j] == gap
        step_matches += state.gaps[j] == state.step
    if gap_matches > step_matches or (gap_matches == step_matches and abs(gap) < abs(state.step)):
        state.step = gap
    state.is_regular = state.step != 0 and _MAX_GAPS_PER_MATCH * max(gap_matches, step_matches) >= gap_count


@kernel
def _update_day_rules(state: Record, local_time: int) -> None:
    for day_rule in range(len(state.day_rule_hits)):
        is_hit = (
            _get_day_in_month(day_rule, get_month(local_time), state.local_time if state.tick_count else local_time)
            == local_time // DAY
        )
        state.day_rule_hits[day_rule] = min(state.day_rule_hits[day_rule] + 1, _MAX_HITS) if is_hit else 0
    state.day_rule_hits[_SAME_DAY] = max(state.day_rule_hits[_SAME_DAY], 1)


@kernel
def _update_weekdays(state: Record, local_time: int) -> None:
    """Mark a weekday closed after enough consecutive misses. A weekend day is closed until observed."""
    if state.tick_count > 0 and local_time - state.local_time < WEEK:
        for skipped_day in range(state.local_time // DAY + 1, local_time // DAY):
            weekday = get_weekday(skipped_day * DAY)
            state.weekday_misses[weekday] = min(state.weekday_misses[weekday] + 1, _MISSES_TO_CLOSE)
    state.weekday_misses[get_weekday(local_time)] = 0
    state.weekdays_seen |= 1 << get_weekday(local_time)
    closed_mask = _WEEKEND_MASK & ~state.weekdays_seen
    for day in range(7):
        if state.weekday_misses[day] >= (
            _MISSES_TO_CLOSE if state.weekdays_seen >> day & 1 else _UNSEEN_MISSES_TO_CLOSE
        ):
            closed_mask |= 1 << day
    state.weekdays_closed = closed_mask


@kernel
def update_frequency(state: Record, time: int, local_time: int, bar_step: int) -> None:
    if bar_step != 0:
        state.step = bar_step
        state.is_regular = True
    elif state.tick_count > 0:
        _update_step(state, time, local_time)
    if state.tick_count == 0 or local_time // DAY > state.local_time // DAY:
        if state.tick_count == 0 or state.step < 0:
            _update_day_rules(state, local_time)
        _update_weekdays(state, local_time)
        state.opening_times[state.day_count % _RECENT_DAY_COUNT] = local_time % DAY
        state.day_count += 1
    state.closing_times[(state.day_count - 1) % _RECENT_DAY_COUNT] = local_time % DAY
    state.tick_count += 1
    state.time = time
    state.local_time = local_time
