"""The seasonal model's forecasts for one target: a bank of candidates, from which experts and the network choose."""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings.durations import DAY
from tickcast.pipelines.state.columns import define_record

from .calendar_effects import (
    HOLIDAY,
    IS_HOLIDAY,
    MONTH_CYCLE,
    SAME_DATE,
    SAME_WEEKDAY,
    YEAR_COUNT,
    YEARLY_SHAPE,
    predict_anomaly,
)
from .history import MAX_CYCLES, compute_baseline
from .profile import FAST, SLOW, find_slot
from .state import (
    FAST_LEVEL,
    FAST_PROFILE_LEVEL,
    FAST_SLOPE,
    LAST_LONG,
    LAST_SHORT,
    LATEST,
    LEVEL_RATES,
    MEAN_LONG,
    MEAN_SHORT,
    MEDIUM_LEVEL,
    RECENT,
    SLOW_LEVEL,
    SLOW_SLOPE,
    SUSTAINED,
    average_recent_days,
    compute_factor_and_shift,
    compute_long_baseline,
)

# The pretrained weights depend on the order of the candidates, sizes and flags.
SEASONAL_CANDIDATE_COUNT = 20
STEADY, GROWING, EARLIER_CYCLES, EARLIER_SHORT_CYCLES = 9, 8, 13, 6  # the candidates that are also experts
SEASONAL_SIZE_COUNT = 4
SEASONAL_FLAG_COUNT = 7
CYCLE_SHARE = 0  # the flag that holds the baseline's cycles over MAX_CYCLES; at 0 the rest of a forecast is undefined
_MAX_RATIO = 5.0  # of the recent level to a baseline's

SEASONAL_FORECAST = define_record(
    changes=(np.float32, (SEASONAL_CANDIDATE_COUNT,)),  # each candidate less the latest value
    sizes=(np.float32, (SEASONAL_SIZE_COUNT,)),  # evidence on the error's size, in the series' units
    flags=(np.float32, (SEASONAL_FLAG_COUNT,)),  # how much history the candidates rest on
)


@kernel
def _adjust_baseline(state: Record, value: float, baseline: int, speed: int) -> float:
    """Move a baseline's `value` by the series' recent deviation from that baseline, in proportion if possible."""
    mean, deviation = state.means[speed], state.deviations[baseline, speed]
    if not state.is_additive and 0 <= mean < _MAX_RATIO * (mean - deviation):
        return value * mean / (mean - deviation)
    return value + deviation


@kernel
def _apply_season(state: Record, level: float, index: float, anomaly: float) -> float:
    factor, shift = compute_factor_and_shift(state, index, anomaly)
    return level * factor + shift


@kernel
def forecast_candidates(
    state: Record,
    tables: Record,
    day_table: Array,
    latest: float,
    position: int,
    day: int,
    trend_steps: Array,
    effects: Array,
    forecast: Record,
) -> None:
    """Fill `forecast` for the target at `position` and `day`. `trend_steps` are the damped steps of each slope."""
    cycles, history, ring, levels = state.cycles, state.history, tables.ring, state.levels
    last, mean, spread, cycle_count = compute_baseline(
        history, ring, position, cycles.short, max(state.cycle_counts[0], 1)
    )
    forecast.flags[CYCLE_SHARE] = cycle_count / MAX_CYCLES
    if cycle_count == 0:
        return
    changes, deviations = forecast.changes, state.deviations
    changes[0] = last - latest
    changes[1] = last + deviations[LAST_SHORT, LATEST] - latest
    changes[2] = _adjust_baseline(state, last, LAST_SHORT, RECENT) - latest
    changes[3] = mean - latest
    changes[4] = mean + deviations[MEAN_SHORT, LATEST] - latest
    changes[5] = _adjust_baseline(state, mean, MEAN_SHORT, RECENT) - latest
    changes[EARLIER_SHORT_CYCLES] = _adjust_baseline(state, mean, MEAN_SHORT, SUSTAINED) - latest

    anomaly = predict_anomaly(state.calendar, tables.events, tables.anomalies, day_table, day, cycles.interval, effects)
    slot = find_slot(cycles.profile, position)
    index, level = tables.indices[slot, SLOW], levels[MEDIUM_LEVEL]
    lag = 1 / LEVEL_RATES[FAST_LEVEL] - 1  # steps by which an exponential average trails a trend
    fast_trend = state.slopes[FAST_SLOPE] * trend_steps[FAST_SLOPE]
    slow_trend = state.slopes[SLOW_SLOPE] * trend_steps[SLOW_SLOPE]
    steady = _apply_season(state, level, index, anomaly)
    changes[7] = _apply_season(state, state.latest_level + slow_trend, index, anomaly) - latest
    changes[GROWING] = (
        _apply_season(state, levels[FAST_LEVEL] + state.slopes[FAST_SLOPE] * lag + fast_trend, index, anomaly) - latest
    )
    changes[STEADY] = steady - latest
    changes[10] = _apply_season(state, levels[SLOW_LEVEL], index, anomaly) - latest
    changes[11] = (
        _apply_season(state, levels[FAST_PROFILE_LEVEL] + slow_trend, tables.indices[slot, FAST], anomaly) - latest
    )

    long_last, long_mean, long_spread, long_count = compute_long_baseline(
        state, ring, position, max(state.cycle_counts[1], 1)
    )
    if long_count == 0:
        changes[12], changes[EARLIER_CYCLES], changes[14] = changes[1], changes[EARLIER_SHORT_CYCLES], changes[4]
    else:
        changes[12] = _adjust_baseline(state, long_last, LAST_LONG, LATEST) - latest
        changes[EARLIER_CYCLES] = _adjust_baseline(state, long_mean, MEAN_LONG, SUSTAINED) - latest
        changes[14] = _adjust_baseline(state, long_mean, MEAN_LONG, LATEST) - latest

    plain = _apply_season(state, level, index, 0.0)
    changes[18] = (
        _apply_season(state, level, index, effects[MONTH_CYCLE] + effects[HOLIDAY] + effects[YEARLY_SHAPE]) - latest
    )
    changes[19] = plain - latest
    if cycles.interval < DAY and cycles.long:
        # The latest day's value at this time, moved by the usual difference between the two weekdays.
        days_back = int((position - history.length + 0.5) / cycles.short) + 1
        earlier_slot = find_slot(cycles.profile, position - int(days_back * cycles.short + 0.5))
        changes[15] = (
            last + steady - _apply_season(state, level, tables.indices[earlier_slot, SLOW], state.day_anomaly) - latest
        )
        changes[16] = changes[15] + deviations[LAST_SHORT, LATEST] - deviations[LAST_SHORT, SUSTAINED]
        changes[17] = long_last - latest if long_count else changes[0]
        changes[18] = average_recent_days(state, tables, position) - latest
        changes[19] = changes[18] + state.daily_deviation
    elif cycles.interval == DAY:
        changes[15] = _apply_season(state, levels[FAST_LEVEL], index, anomaly) - latest
        changes[16] = _apply_season(state, level, index, effects[SAME_DATE]) - latest
        changes[17] = _apply_season(state, level, index, effects[SAME_WEEKDAY]) - latest
    else:
        before, after = find_slot(cycles.profile, position - 1), find_slot(cycles.profile, position + 1)
        smoothed = (tables.indices[before, SLOW] + index + tables.indices[after, SLOW]) / 3
        changes[15] = _apply_season(state, levels[FAST_LEVEL] + slow_trend, index, anomaly) - latest
        changes[16] = _apply_season(state, level, smoothed, anomaly) - latest
        changes[17] = (
            _apply_season(state, state.latest_level + fast_trend, tables.indices[slot, FAST], anomaly) - latest
        )

    forecast.sizes[0] = spread
    forecast.sizes[1] = long_spread
    forecast.sizes[2] = abs(steady - plain)
    forecast.sizes[3] = abs(changes[16] - changes[17])
    forecast.flags[1] = long_count / MAX_CYCLES
    forecast.flags[2] = effects[YEAR_COUNT]
    forecast.flags[3] = effects[IS_HOLIDAY]
    cycles_ahead = (position - history.length + 1) / cycles.short
    forecast.flags[4] = 2 * abs(cycles_ahead - int(cycles_ahead + 0.5))
    forecast.flags[5] = 0.0 if state.is_additive else min(max(index, -1.0), 2.0)
    forecast.flags[6] = 2 * state.profile.reliability - 1
