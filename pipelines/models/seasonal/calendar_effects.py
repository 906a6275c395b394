"""What the date adds to a seasonal profile: the day of the month, holidays, and anomalies of earlier years.

An anomaly is a period's departure from its level and profile, relative to their size. Each of four effects predicts
it, and an online ridge regression learns how much of each comes true. Intraday data has one anomaly a day.
"""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.calendars.day_table import (
    ANY_HOLIDAY,
    EASTER_SUNDAY,
    FIRST_NAMED_HOLIDAY,
    HOLIDAY_SLOTS,
    get_day_info,
)
from tickcast.pipelines.estimators import ridge
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings.durations import DAY, WEEK
from tickcast.pipelines.state.columns import define_record

from .cycles import MONTH

# The first four are the regression's features.
MONTH_CYCLE, HOLIDAY, YEARLY_SPIKE, YEARLY_SHAPE, SAME_DATE, SAME_WEEKDAY, YEAR_COUNT, IS_HOLIDAY = range(8)
EFFECT_COUNT = 8
_FEATURE_COUNT = 4
_PRIOR_COEFFICIENTS = np.array([0.3, 0.8, 0.9, 0.9])
_PENALTIES = np.array([8.0, 8.0, 8.0, 8.0])
_DECAY = 0.999

_MAX_YEARS = 3
_ANOMALY_DAYS = 1104
_ANOMALY_GAIN = 8000.0  # stored anomalies are signed square roots times this, plus 1, in 16 bits
_MAX_ANOMALY = 15.0
_MISSING = 0
_CYCLE_SLOTS = 31
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday
_LEAP_DAY_SLOT = 7  # of monthly data, after one slot for each weekday
_MIN_CYCLE_RATE, _MIN_HOLIDAY_RATE = 0.04, 0.3
_MONTHLY_PRIOR_COUNT = 8.0  # three slots share each month's evidence
_VARIANCE_RATE = 0.02
_MAX_VARIANCE_RATIO = 9  # of one squared error to the variance; bounds what an outlier adds
_MAX_SURPRISE = 4  # standard deviations by which one period can surprise a cycle slot
_ERROR_DISCOUNT = 16  # divides the part of a sample's variance that down-weights large effects and errors
_NOISE_MARGIN = 6  # variances that a yearly spike must exceed to be half trusted
_SINGLE_YEAR_TRUST = 0.5
_MIN_YEARLY_PERIODS = 200  # with fewer, no anomaly of a year earlier is stored, even for working days alone
_WEEKDAY_YEAR = 364  # days to the same weekday a year earlier
_UNNAMED_HOLIDAY_FLAG = 0.3  # IS_HOLIDAY of the days around Easter and around a named holiday

ANOMALIES = (np.int16, (_ANOMALY_DAYS,))
CALENDAR = define_record(
    period_count=np.int64,
    latest_day=np.int64,  # with a stored anomaly
    variance=np.float64,  # of what the effects leave unexplained
    ridge=ridge.make_ridge_dtype(_FEATURE_COUNT),
)
EVENT_TABLE = (np.float32, (_CYCLE_SLOTS + HOLIDAY_SLOTS, 2))
_MEAN, _VISIT_COUNT = range(2)  # columns of an event slot


@kernel
def _find_event_slots(day_table: Array, day: int, interval: int) -> tuple[int, int, int]:
    """Return a period's first cycle slot, its number of cycle slots, and its holiday slot."""
    info = get_day_info(day_table, day)
    if interval <= DAY:
        return info.day_of_month, 1, info.holiday
    if interval == WEEK:  # the stamp may begin or end its week, so weeks on both sides of Easter have a slot
        weeks_since_easter = (info.days_since_easter + 14) // 7
        return info.day_of_month // 4, 1, EASTER_SUNDAY + weeks_since_easter if 0 <= weeks_since_easter < 4 else 0
    if interval != MONTH:
        return 0, 0, 0
    first_day = day - min(info.day_of_month, info.days_in_month - 1)
    since_easter = get_day_info(day_table, first_day).days_since_easter
    # The Good Friday of an early Easter takes sales from April to March.
    holiday = EASTER_SUNDAY if info.days_in_month == 31 and -33 < since_easter <= 0 else 0
    holiday = EASTER_SUNDAY + 1 if info.days_in_month == 30 and -2 < since_easter < 15 else holiday
    if info.days_in_month == 29:
        return _LEAP_DAY_SLOT, 1, holiday
    return (first_day + _EPOCH_WEEKDAY) % 7, info.days_in_month - 28, holiday  # the weekdays that occur five times


@kernel
def _wrap_slot(first_slot: int, offset: int) -> int:
    return (first_slot + offset) % 7 if offset else first_slot


@kernel
def _read_anomaly(calendar: Record, anomalies: Array, day: int) -> float:
    if not 0 <= calendar.latest_day - day < _ANOMALY_DAYS:
        return math.nan
    stored = anomalies[day % _ANOMALY_DAYS]
    return math.nan if stored == _MISSING else math.copysign(((abs(stored) - 1) / _ANOMALY_GAIN) ** 2, stored)


@kernel
def _store_anomaly(calendar: Record, anomalies: Array, day: int, anomaly: float) -> None:
    if calendar.period_count:
        for skipped_day in range(max(calendar.latest_day + 1, day - _ANOMALY_DAYS), day):
            anomalies[skipped_day % _ANOMALY_DAYS] = _MISSING
    anomalies[day % _ANOMALY_DAYS] = math.copysign(
        int(math.sqrt(min(abs(anomaly), _MAX_ANOMALY)) * _ANOMALY_GAIN) + 1, anomaly
    )
    calendar.latest_day = day


@kernel
def _summarise_years(first: float, second: float, third: float, noise: float) -> tuple[float, float, int]:
    """Of the anomalies that are not NaN: the part that they agree on, their mean, and their number."""
    total, low, high, count = 0.0, math.inf, -math.inf, 0
    for anomaly in (first, second, third):
        if not math.isnan(anomaly):
            total, low, high, count = total + anomaly, min(low, anomaly), max(high, anomaly), count + 1
    if count == 0:
        return 0.0, 0.0, 0
    consensus = total - low - high if count == 3 else max(low, 0.0) + min(high, 0.0)
    # Shrink what noise could explain or the years dispute. One year cannot tell a date from a weekday or an accident.
    trust = consensus**2 / (consensus**2 + _NOISE_MARGIN * noise / count**2 + (high - low) ** 2) if consensus else 0.0
    return consensus * trust * (_SINGLE_YEAR_TRUST if count == 1 else 1.0), total / count, count


@kernel
def _compute_yearly_shape(calendar: Record, anomalies: Array, same_dates: tuple[int, int, int]) -> float:
    """The mean anomaly of the weeks around `same_dates`, shrunk as far as the years disagree."""
    total, square_total, year_count = 0.0, 0.0, 0
    for centre in same_dates:
        week_total, day_count = 0.0, 0
        for day in range(centre - 3, centre + 4):
            anomaly = _read_anomaly(calendar, anomalies, day)
            if not math.isnan(anomaly):
                week_total, day_count = week_total + anomaly, day_count + 1
        if day_count > 2:
            week_mean = week_total / day_count
            total, square_total, year_count = total + week_mean, square_total + week_mean**2, year_count + 1
    if total == 0:
        return 0.0
    mean = total / year_count
    disagreement = square_total / year_count - mean**2 if year_count > 1 else mean**2 / 4
    return mean**3 / (mean**2 + (2 * disagreement + calendar.variance / 4) / year_count)


@kernel
def _compute_yearly_effects(calendar: Record, anomalies: Array, day_table: Array, day: int, effects: Array) -> None:
    first = day - get_day_info(day_table, day).year_lag
    second = first - get_day_info(day_table, first).year_lag
    third = second - get_day_info(day_table, second).year_lag
    effects[YEARLY_SHAPE] = shape = _compute_yearly_shape(calendar, anomalies, (first, second, third))
    by_date, date_mean, year_count = _summarise_years(
        _read_anomaly(calendar, anomalies, first) - shape,
        _read_anomaly(calendar, anomalies, second) - shape,
        _read_anomaly(calendar, anomalies, third) - shape,
        calendar.variance,
    )
    by_weekday, weekday_mean, _ = _summarise_years(
        _read_anomaly(calendar, anomalies, day - _WEEKDAY_YEAR) - shape,
        _read_anomaly(calendar, anomalies, day - 2 * _WEEKDAY_YEAR) - shape,
        _read_anomaly(calendar, anomalies, day - 3 * _WEEKDAY_YEAR) - shape,
        calendar.variance,
    )
    effects[YEARLY_SPIKE] = by_date if abs(by_date) > abs(by_weekday) else by_weekday
    effects[SAME_DATE] = shape + date_mean
    effects[SAME_WEEKDAY] = shape + weekday_mean
    effects[YEAR_COUNT] = year_count / _MAX_YEARS


@kernel
def predict_anomaly(
    calendar: Record, events: Array, anomalies: Array, day_table: Array, day: int, interval: int, effects: Array
) -> float:
    """Return the anomaly expected of the period stamped `day`, and write its parts to `effects`."""
    for j in range(EFFECT_COUNT):
        effects[j] = 0.0
    first_slot, slot_count, holiday = _find_event_slots(day_table, day, interval)
    for offset in range(slot_count):
        effects[MONTH_CYCLE] += events[_wrap_slot(first_slot, offset), _MEAN]
    if holiday:
        mean, visit_count = events[_CYCLE_SLOTS + holiday, _MEAN], events[_CYCLE_SLOTS + holiday, _VISIT_COUNT]
        if holiday >= FIRST_NAMED_HOLIDAY:
            effects[HOLIDAY] = mean if visit_count else events[_CYCLE_SLOTS + ANY_HOLIDAY, _MEAN]
            effects[IS_HOLIDAY] = 1.0
        elif mean:  # these slots may mean nothing where the series comes from, so noise is shrunk away
            effects[HOLIDAY] = mean**3 / (mean**2 + 2 * calendar.variance / visit_count)
            effects[IS_HOLIDAY] = _UNNAMED_HOLIDAY_FLAG
    if interval <= DAY and calendar.period_count > _MIN_YEARLY_PERIODS:
        _compute_yearly_effects(calendar, anomalies, day_table, day, effects)
        if effects[IS_HOLIDAY] == 1:
            effects[YEARLY_SPIKE] = 0.0
    anomaly = 0.0
    for j in range(_FEATURE_COUNT):
        anomaly += (_PRIOR_COEFFICIENTS[j] + calendar.ridge.shift[j]) * effects[j]
    return anomaly


@kernel
def _update_event(event: Array, surprise: float, prior_count: float, min_rate: float) -> None:
    event[_VISIT_COUNT] += 1
    event[_MEAN] += max(min_rate, 1 / (event[_VISIT_COUNT] + prior_count)) * surprise


@kernel
def learn_anomaly(
    calendar: Record,
    events: Array,
    anomalies: Array,
    day_table: Array,
    day: int,
    interval: int,
    effects: Array,
    anomaly: float,
) -> None:
    """Learn the `anomaly` of a finished period, for which `predict_anomaly` gave `effects`."""
    anomaly = min(max(anomaly, -_MAX_ANOMALY), _MAX_ANOMALY)
    unexplained, learned, feature_norm = anomaly, 0.0, 0.0
    for j in range(_FEATURE_COUNT):
        unexplained -= _PRIOR_COEFFICIENTS[j] * effects[j]
        learned += calendar.ridge.shift[j] * effects[j]
        feature_norm += effects[j] ** 2
    squared_error = (unexplained - learned) ** 2
    capped = min(squared_error, _MAX_VARIANCE_RATIO * calendar.variance) if calendar.variance > 0 else squared_error
    calendar.variance += max(_VARIANCE_RATE, 1 / (calendar.period_count + 1)) * (capped - calendar.variance)
    if calendar.variance > 0:
        weight = 1 / (calendar.variance + (feature_norm + squared_error) / _ERROR_DISCOUNT)
        ridge.update_coefficients(calendar.ridge, effects, unexplained, weight, _DECAY, _PENALTIES)
        for j in range(_FEATURE_COUNT):  # an effect that is shrunk for lack of history must not be overstated later
            calendar.ridge.shift[j] = min(calendar.ridge.shift[j], 1 - _PRIOR_COEFFICIENTS[j])

    first_slot, slot_count, holiday = _find_event_slots(day_table, day, interval)
    cycle_effect = (_PRIOR_COEFFICIENTS[MONTH_CYCLE] + calendar.ridge.shift[MONTH_CYCLE]) * effects[MONTH_CYCLE]
    remainder = anomaly - cycle_effect
    if holiday:
        holiday_effect, event = remainder - effects[YEARLY_SHAPE], events[_CYCLE_SLOTS + holiday]
        _update_event(event, holiday_effect - event[_MEAN], 0.0, _MIN_HOLIDAY_RATE)
        if holiday >= FIRST_NAMED_HOLIDAY:
            pooled = events[_CYCLE_SLOTS + ANY_HOLIDAY]
            _update_event(pooled, holiday_effect - pooled[_MEAN], 0.0, _MIN_CYCLE_RATE)
        if holiday >= EASTER_SUNDAY:  # a moving holiday must not recur on its date
            remainder = effects[YEARLY_SHAPE]
    if holiday < EASTER_SUNDAY or interval > DAY:
        surprise = anomaly - effects[MONTH_CYCLE] - effects[HOLIDAY] - effects[YEARLY_SPIKE] - effects[YEARLY_SHAPE]
        for offset in range(slot_count):
            event = events[_wrap_slot(first_slot, offset)]
            limit = (
                _MAX_SURPRISE * math.sqrt(calendar.variance) + abs(event[_MEAN])
                if event[_VISIT_COUNT] > 1
                else math.inf
            )
            prior_count = _MONTHLY_PRIOR_COUNT if slot_count > 1 else 0.0
            _update_event(event, min(max(surprise, -limit), limit), prior_count, _MIN_CYCLE_RATE)
    if interval <= DAY:
        _store_anomaly(calendar, anomalies, day, remainder)
    calendar.period_count += 1
