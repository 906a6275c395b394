"""An exchange's trading days and hours, as tables that kernels can read."""

from datetime import date, datetime
from functools import cache
from typing import NamedTuple

import numpy as np

from ..batches import TIME, Array
from ..jit.compilation import kernel
from ..settings.durations import DAY
from .dates import bisect_right

UNKNOWN, OPEN, CLOSED = range(3)

# Fixed, because the library's own range moves with today's date.
_MIN_DATE, _MAX_DATE = datetime(1990, 1, 1), datetime(2060, 12, 31)
_EPOCH = date(1970, 1, 1)
_BOUNDARY_COLUMNS = ("open", "break_start", "break_end", "close")


class Calendar(NamedTuple):
    days: Array  # UNKNOWN, OPEN or CLOSED, for each date from 1970 on
    hours: Array  # two rows: the start times and the end times of sessions


@cache
def load_calendar(name: str | None) -> Calendar:
    """Return the calendar `name`, or for None one in which every day is UNKNOWN."""
    if name is None:
        return Calendar(np.zeros(0, np.uint8), np.zeros((2, 0), np.int64))
    import exchange_calendars  # slow, as it loads pandas

    exchange = exchange_calendars.get_calendar(name)
    first_date = max(_MIN_DATE, exchange.bound_min() or _MIN_DATE).date()
    last_date = min(_MAX_DATE, exchange.bound_max() or _MAX_DATE).date()
    schedule = exchange_calendars.get_calendar(name, start=str(first_date), end=str(last_date)).schedule
    days = np.full((last_date - _EPOCH).days + 1, UNKNOWN, np.uint8)
    days[(first_date - _EPOCH).days :] = CLOSED
    days[schedule.index.to_numpy("datetime64[D]").view(np.int64)] = OPEN
    boundaries = np.column_stack([schedule[column].to_numpy(TIME) for column in _BOUNDARY_COLUMNS])
    return Calendar(days, boundaries[~np.isnat(boundaries)].view(np.int64).reshape(-1, 2).T.copy())


@kernel
def get_day_status(days: Array, local_time: int) -> int:
    return days[local_time // DAY] if 0 <= local_time // DAY < len(days) else UNKNOWN


@kernel
def find_next_session(hours: Array, time: int) -> int:
    """Return the index of the session at or after `time`, or -1 outside the calendar's range."""
    session = bisect_right(hours[1], time)
    return session if session < hours.shape[1] and time >= hours[0, 0] else -1
