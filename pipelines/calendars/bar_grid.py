"""Mapping times to bars. Bars are numbered consecutively and dated by their start time."""

import numpy as np

from ..batches import Array
from ..jit.compilation import compiled, kernel
from ..settings.durations import DAY, HOUR, YEAR
from ..settings.time import TimeSettings
from .dates import get_first_day, get_month
from .exchanges import CLOSED, find_next_session, get_day_status, load_calendar
from .time_zones import get_utc_offset, load_zone_table, to_local, to_utc

_FIRST_MONDAY = 4 * DAY
_ALIGNMENT_TIME = 50 * YEAR  # the zone's offset at this time aligns fixed-length bars


class BarGrid:
    def __init__(self, settings: TimeSettings, step: int = 0) -> None:
        """A nonzero `step` overrides the bar length of `settings`."""
        self._step = step or settings.bar_step
        self._zone = load_zone_table(settings.timezone)
        self._calendar = load_calendar(settings.calendar)

    def find_bars(self, times: Array) -> Array:
        return _find_bars(self._step, self._zone, times)

    def find_bar(self, time: int) -> int:
        return int(self.find_bars(np.array([time]))[0])

    def get_start_times(self, bars: Array) -> Array:
        return _get_start_times(self._step, self._zone, bars)

    def filter_trading_bars(self, bars: Array) -> Array:
        """Return `bars` without those in which the exchange is closed throughout."""
        return bars[_mark_trading_bars(self._step, self._zone, *self._calendar, bars)]


@kernel
def follows_wall_clock(step: int) -> bool:
    """Return whether `step` keeps its local time of day across a clock change."""
    return step < 0 or (step > HOUR and (DAY % step == 0 or step % DAY == 0))


@kernel
def _get_start_time(step: int, zone: Array, bar: int) -> int:
    if step < 0:
        return to_utc(zone, get_first_day(bar * -step) * DAY)
    if follows_wall_clock(step):
        return to_utc(zone, _FIRST_MONDAY + bar * step)
    return bar * step - get_utc_offset(zone, _ALIGNMENT_TIME)


@kernel
def _find_bar(step: int, zone: Array, time: int) -> int:
    if not follows_wall_clock(step):
        return (time + get_utc_offset(zone, _ALIGNMENT_TIME)) // step
    local_time = to_local(zone, time)
    bar = get_month(local_time) // -step if step < 0 else (local_time - _FIRST_MONDAY) // step
    # A clock change may have repeated or skipped the boundary.
    return bar + (_get_start_time(step, zone, bar + 1) <= time) - (_get_start_time(step, zone, bar) > time)


@compiled
def _find_bars(step: int, zone: Array, times: Array) -> Array:
    bars = np.empty(len(times), np.int64)
    bar = start = end = 0
    for i, time in enumerate(times):
        if not start <= time < end:
            bar = _find_bar(step, zone, time)
            start, end = _get_start_time(step, zone, bar), _get_start_time(step, zone, bar + 1)
        bars[i] = bar
    return bars


@compiled
def _get_start_times(step: int, zone: Array, bars: Array) -> Array:
    starts = np.empty(len(bars), np.int64)
    for i, bar in enumerate(bars):
        starts[i] = starts[i - 1] if i > 0 and bar == bars[i - 1] else _get_start_time(step, zone, bar)
    return starts


@compiled
def _mark_trading_bars(step: int, zone: Array, days: Array, hours: Array, bars: Array) -> Array:
    is_trading = np.zeros(len(bars), np.bool_)
    for i, bar in enumerate(bars):
        start, end = _get_start_time(step, zone, bar), _get_start_time(step, zone, bar + 1)
        if 0 < step < DAY:
            session = find_next_session(hours, start)
            is_trading[i] = session < 0 or hours[0, session] < end
        else:
            for noon in range(to_local(zone, start) + DAY // 2, to_local(zone, end), DAY):
                is_trading[i] |= get_day_status(days, noon) != CLOSED
    return is_trading
