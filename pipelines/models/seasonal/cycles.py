"""A series' cycles, and its position on a regular grid in which they have fixed lengths."""

import numpy as np

from tickcast.pipelines.calendars.dates import get_month
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings.durations import DAY, MINUTE, YEAR
from tickcast.pipelines.state.columns import define_record

MONTH = YEAR // 12
HISTORY_LENGTH = 848  # positions: five weeks of hours, or over two years of days
MAX_PROFILE_SLOTS = 168
_MIN_STRIDE = 15 * MINUTE  # finer steps share positions, so that a week fits in the history

BY_TIME, BY_MONTH, BY_COUNT = range(3)

CYCLES = define_record(
    interval=np.int64,  # microseconds between observations; 0 before it is known
    season=np.int64,  # the configured cycle in observations, where it is not a default one
    mode=np.int64,
    origin=np.int64,  # the local time, month or observation count of position 0
    stride=np.int64,  # microseconds, months or observations per position
    short=np.float64,  # positions in the day of intraday data, the week of daily data, or else the year; 0 for none
    long=np.float64,  # positions in the week of intraday data or the 52 weeks of daily data; 0 for none
    profile=np.float64,  # the cycle that the seasonal profile covers
)


@kernel
def find_custom_season(season: int, interval: int, weekdays_seen: int) -> int:
    """Return the configured `season`, or 0 if it names a cycle that is modelled by default."""
    span = season * interval
    if interval == DAY:
        open_day_count = 0
        for day in range(7):
            open_day_count += weekdays_seen >> day & 1
        is_default = season in (7, 364, 365) or season == open_day_count > 4
    else:
        is_default = span in (DAY, 7 * DAY) if interval < DAY else 363 * DAY < span <= YEAR
    return 0 if is_default else season


@kernel
def choose_cycles(cycles: Record, interval: int, season: int, local_time: int, count: int) -> None:
    """Lay the grid so that the observation numbered `count`, at `local_time`, has position 0."""
    cycles.interval = interval
    cycles.season = season
    cycles.mode = BY_TIME
    cycles.stride = interval
    cycles.origin = local_time // DAY * DAY if interval == DAY else local_time - interval // 2
    cycles.long = 0.0
    if interval % MONTH == 0:
        cycles.mode = BY_MONTH
        cycles.stride = interval // MONTH
        cycles.origin = get_month(local_time)
        cycles.short = season if season else YEAR / interval
    elif season and interval == DAY:  # a configured season counts open days
        cycles.mode = BY_COUNT
        cycles.stride = 1
        cycles.origin = count
        cycles.short = season
    elif season:
        cycles.short = season
    elif interval < DAY:
        cycles.stride = max(interval, _MIN_STRIDE)
        cycles.short = DAY / cycles.stride
        cycles.long = 7 * cycles.short
    elif interval == DAY:
        cycles.short = 7.0
        cycles.long = 364.0
    else:
        cycles.short = YEAR / interval
    if cycles.short > HISTORY_LENGTH // 2:
        coarsening = int(cycles.short) // MAX_PROFILE_SLOTS
        cycles.stride *= coarsening
        cycles.short /= coarsening
    if cycles.short < 2:
        cycles.short = 0.0
        cycles.long = 0.0
    cycles.profile = cycles.long if interval < DAY and cycles.long else cycles.short


@kernel
def compute_position(cycles: Record, local_time: int, count: int) -> int:
    index = local_time if cycles.mode == BY_TIME else count if cycles.mode == BY_COUNT else get_month(local_time)
    return (index - cycles.origin) // cycles.stride
