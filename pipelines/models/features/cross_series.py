"""Other series as covariates: for each tick, their latest value that was available at its time."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.calendars.dates import MAX_TIME, get_first_day, get_month
from tickcast.pipelines.calendars.time_zones import load_zone_table, to_local, to_utc
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.durations import DAY, YEAR
from tickcast.pipelines.state.columns import Columns, define_record
from tickcast.pipelines.state.series_table import SeriesTable

_MIN_MONTH_DAYS = 27  # a period this long is counted in calendar months

_HISTORY_LENGTH = 256  # observations by which a covariate may arrive ahead of the series that reads it
_GAP_COUNT = 5  # latest gaps, whose minimum is the estimate of a series' period

_HISTORY = define_record(
    count=np.int64,
    times=(np.int64, (_HISTORY_LENGTH,)),
    known_at=(np.int64, (_HISTORY_LENGTH,)),
    values=(np.float64, (_HISTORY_LENGTH,)),
)


class CrossSeriesFeatures:
    def __init__(self, settings: Settings, table: SeriesTable) -> None:
        self._names = settings.inputs.series
        self._lag_dates = settings.inputs.lag_dates
        self._table = table
        self._zone = load_zone_table(settings.timezone)
        self.state = Columns(history=_HISTORY)

    def update(self, rows: Array, times: Array, values: Array, is_observed: Array) -> Array:
        """Return [tick, covariate], NaN if no value is available yet or the covariate is the series itself."""
        source_rows = np.array([self._table.row_by_name.get(name, -1) for name in self._names])
        covariates = np.full((len(rows), len(source_rows)), np.nan)
        _update_batch(
            rows, times, values, is_observed, source_rows, self._lag_dates, self._zone, self.state.history, covariates
        )
        return covariates


@kernel
def _compute_period_end(state: Record, time: int, zone: Array) -> int:
    """Return the end of the period dated `time`, or MAX_TIME until two dates have given its length."""
    period = MAX_TIME
    for t in range(max(state.count - _GAP_COUNT, 1), state.count):
        period = min(period, state.times[t % _HISTORY_LENGTH] - state.times[(t - 1) % _HISTORY_LENGTH])
    if period == MAX_TIME:
        return MAX_TIME
    local_time = to_local(zone, time)
    day = (local_time if local_time % DAY == 0 else time) // DAY
    if period < _MIN_MONTH_DAYS * DAY:
        return to_utc(zone, (day + (period + DAY // 2) // DAY) * DAY) if period > DAY // 2 else time
    month = get_month(day * DAY)
    return to_utc(zone, (get_first_day(month + round(period / (YEAR // 12))) + day - get_first_day(month)) * DAY)


@kernel
def _store_value(state: Record, time: int, value: float, lag_dates: bool, zone: Array) -> None:
    if state.count:  # a value is available no later than its successor
        state.known_at[(state.count - 1) % _HISTORY_LENGTH] = min(
            state.known_at[(state.count - 1) % _HISTORY_LENGTH], time
        )
    slot = state.count % _HISTORY_LENGTH
    state.times[slot] = time
    state.values[slot] = value
    state.count += 1
    is_date = time % DAY == 0 or to_local(zone, time) % DAY == 0
    state.known_at[slot] = _compute_period_end(state, time, zone) if is_date and lag_dates else time


@kernel
def _get_value_as_of(state: Record, time: int) -> float:
    for t in range(state.count - 1, max(state.count - _HISTORY_LENGTH, 0) - 1, -1):
        if state.known_at[t % _HISTORY_LENGTH] <= time:
            return state.values[t % _HISTORY_LENGTH]
    return math.nan


@kernel
def _update_batch(
    rows: Array,
    times: Array,
    values: Array,
    is_observed: Array,
    source_rows: Array,
    lag_dates: bool,
    zone: Array,
    histories: Array,
    covariates: Array,
) -> None:
    for i, row in enumerate(rows):
        for column, source_row in enumerate(source_rows):
            if source_row == row and is_observed[i]:
                _store_value(histories[row], times[i], values[i], lag_dates, zone)
            elif source_row != row and source_row >= 0:
                covariates[i, column] = _get_value_as_of(histories[source_row], times[i])
