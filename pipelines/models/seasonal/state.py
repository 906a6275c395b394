"""The seasonal model's state for one series, and how an observation updates it."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.calendars.dates import get_weekday
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings.durations import DAY
from tickcast.pipelines.state.columns import define_record

from .calendar_effects import ANOMALIES, CALENDAR, EFFECT_COUNT, EVENT_TABLE, learn_anomaly, predict_anomaly
from .cycles import CYCLES, HISTORY_LENGTH, choose_cycles, compute_position, find_custom_season
from .history import HISTORY, MAX_CYCLES, compute_baseline, impute_next_value, read_value, write_value
from .profile import FAST, PROFILE, PROFILE_INDICES, SLOW, find_slot, update_profile

# Deseasonalised levels. Anomalies are measured against the reference level, so it must not follow a peak.
FAST_LEVEL, MEDIUM_LEVEL, SLOW_LEVEL, FAST_PROFILE_LEVEL, REFERENCE_LEVEL = range(5)
LEVEL_RATES = np.array([0.4, 0.12, 0.03, 0.6, 0.04])
FAST_SLOPE, SLOW_SLOPE = range(2)
SLOPE_RATES = np.array([0.12, 0.025])

# Baselines, and the speeds at which the series' deviation from each is averaged.
LAST_SHORT, MEAN_SHORT, LAST_LONG, MEAN_LONG = range(4)
LATEST, RECENT, SUSTAINED = range(3)
_DEVIATION_RATES = np.array([1.0, 0.3, 0.08])
_CYCLES_WITHOUT_LONG = 2  # short cycles in the second baseline, where there is no long cycle

_CLOSED_SLOT_SHARE = 0.1  # of the level, added to an anomaly's unit so that a slot that is always 0 has one
_ADDITIVE_UNIT = 10.0  # mean errors in an additive anomaly's unit
# In mean errors. It doubles for each consecutive outlier on one side, so that a level shift is followed.
_OUTLIER_LIMIT = 5.0
_MAX_DOUBLINGS = 40  # keeps the bit shift within 64 bits
_MAX_OUTLIER_RUN = 2  # a longer run is a level shift
_WARM_UP_COUNT = 10  # observations before the error size is reliable enough to clip by
_REFERENCE_LIMIT = 2  # mean errors by which a value can differ from the reference level's forecast
_MAX_SURPRISE_GAIN = 4  # times the seasonal factor; a nearly closed period says little about the level
_ERROR_RATE = 0.04
_LONGEST_PEAK_DAYS = 14
_MAX_RECORD_FACTOR = 8.0  # over the largest earlier value; bounds a bad print that would return a cycle later
_DAY_DECAY = 0.7
_MIN_FACTOR = 0.4  # where recent seasonal factors average less, the previous level makes up the evidence

# A price must show a cycle before any is modelled: its changes must agree in sign with those one cycle earlier.
_EVIDENCE_DECAY = 0.998
_EVIDENCE_ON, _EVIDENCE_OFF = 4.0, 2.0  # standard errors

SEASONAL_STATE = define_record(
    cycles=CYCLES,
    history=HISTORY,
    weekdays_seen=np.uint8,
    is_additive=np.bool_,  # the series has been negative
    has_cycle=np.bool_,
    sign_agreement=np.float64,
    sign_variance=np.float64,
    profile=PROFILE,
    count=np.int64,  # observations in the levels
    outlier_run=np.int64,  # signed
    error_size=np.float64,
    departure_days=np.float64,  # signed: how long the series has been above the reference level
    level_sums=(np.float64, (len(LEVEL_RATES), 2)),  # averages of the values, and of their seasonal factors
    levels=(np.float64, (len(LEVEL_RATES),)),
    daily_deviation=np.float64,  # of the latest intraday value from `average_recent_days`
    max_magnitude=np.float64,  # of the stored values
    latest_level=np.float64,  # of the latest observation alone
    slopes=(np.float64, (len(SLOPE_RATES),)),
    means=(np.float64, (len(_DEVIATION_RATES),)),
    deviations=(np.float64, (4, len(_DEVIATION_RATES))),
    deviation_counts=(np.int64, (2,)),  # short, long
    cycle_counts=(np.int64, (2,)),  # in the latest baselines
    day=np.int64,  # of the period whose anomaly is being summed
    day_anomaly=np.float64,  # predicted
    day_effects=(np.float64, (EFFECT_COUNT,)),
    day_excess=np.float64,
    day_unit=np.float64,
    calendar=CALENDAR,
)
SEASONAL_TABLES = define_record(
    ring=(np.float32, (HISTORY_LENGTH,)), indices=PROFILE_INDICES, events=EVENT_TABLE, anomalies=ANOMALIES
)


@kernel
def compute_factor_and_shift(state: Record, index: float, anomaly: float) -> tuple[float, float]:
    """The expected value at a seasonal `index` and calendar `anomaly` is the level times the factor, plus the shift."""
    index *= state.profile.reliability
    if state.is_additive:
        return 1.0, index + anomaly * _ADDITIVE_UNIT * state.error_size
    return max(1 + index + anomaly * (1 + index + _CLOSED_SLOT_SHARE), 0.0), 0.0


@kernel
def compute_long_baseline(
    state: Record, ring: Array, position: int, max_cycles: int
) -> tuple[float, float, float, int]:
    if state.cycles.long:
        return compute_baseline(state.history, ring, position, state.cycles.long, max_cycles)
    return compute_baseline(state.history, ring, position, state.cycles.short, min(max_cycles, _CYCLES_WITHOUT_LONG))


@kernel
def average_recent_days(state: Record, tables: Record, position: int) -> float:
    """An intraday forecast: the values at this time on recent days, moved by the usual difference between weekdays."""
    cycles, history = state.cycles, state.history
    first_lag = max(int((position - history.length + 0.5) / cycles.short), 0) + 1
    total, weight_sum, weight = 0.0, 0.0, 1.0
    for lag in range(first_lag, first_lag + 7):
        earlier = position - int(lag * cycles.short + 0.5)
        if not 0 <= earlier < history.length:
            break
        factor, shift = compute_factor_and_shift(state, tables.indices[find_slot(cycles.profile, earlier), SLOW], 0.0)
        total += weight * (read_value(history, tables.ring, earlier) - shift)
        weight_sum += weight * factor
        weight *= _DAY_DECAY
    factor, shift = compute_factor_and_shift(state, tables.indices[find_slot(cycles.profile, position), SLOW], 0.0)
    return (total / weight_sum if weight_sum > _MIN_FACTOR else state.levels[MEDIUM_LEVEL]) * factor + shift


@kernel
def _restart(states: Array, all_tables: Array, row: int, blank_state: Array, blank_tables: Array) -> None:
    weekdays_seen, is_additive = states[row].weekdays_seen, states[row].is_additive
    if states[row].history.length:
        states[row] = blank_state[0]
        all_tables[row] = blank_tables[0]
    states[row].weekdays_seen = weekdays_seen
    states[row].is_additive = is_additive


@kernel
def _weigh_cycle_evidence(state: Record, ring: Array) -> None:
    history = state.history
    latest = history.length - 1
    lagged = latest - int(state.cycles.short + 0.5)
    if lagged >= 1:
        change = read_value(history, ring, latest) - read_value(history, ring, latest - 1)
        agreement = np.sign(change * (read_value(history, ring, lagged) - read_value(history, ring, lagged - 1)))
        state.sign_agreement = _EVIDENCE_DECAY * state.sign_agreement + agreement
        state.sign_variance = _EVIDENCE_DECAY**2 * state.sign_variance + abs(agreement)
        threshold = _EVIDENCE_OFF if state.has_cycle else _EVIDENCE_ON
        state.has_cycle = state.sign_agreement > threshold * math.sqrt(state.sign_variance)


@kernel
def _update_deviations(state: Record, ring: Array, position: int, value: float) -> None:
    for speed, rate in enumerate(_DEVIATION_RATES):
        state.means[speed] += max(rate, 1 / state.count) * (value - state.means[speed])
    for is_long in range(2):
        if is_long:
            last, mean, _, cycle_count = compute_long_baseline(state, ring, position, MAX_CYCLES)
        else:
            last, mean, _, cycle_count = compute_baseline(state.history, ring, position, state.cycles.short, MAX_CYCLES)
        state.cycle_counts[is_long] = cycle_count
        if cycle_count:
            state.deviation_counts[is_long] += 1
            for speed, min_rate in enumerate(_DEVIATION_RATES):
                rate = max(min_rate, 1 / state.deviation_counts[is_long])
                for baseline, baseline_value in enumerate((last, mean)):
                    deviations = state.deviations[2 * is_long + baseline]
                    deviations[speed] += rate * (value - baseline_value - deviations[speed])


@kernel
def _begin_period(state: Record, tables: Record, day_table: Array, day: int) -> None:
    calendar, interval = state.calendar, state.cycles.interval
    if state.day_unit > 0:
        anomaly = state.day_excess / state.day_unit
        learn_anomaly(
            calendar, tables.events, tables.anomalies, day_table, state.day, interval, state.day_effects, anomaly
        )
    state.day = day
    state.day_excess = 0.0
    state.day_unit = 0.0
    state.day_anomaly = predict_anomaly(
        calendar, tables.events, tables.anomalies, day_table, day, interval, state.day_effects
    )


@kernel
def _clip_outlier(state: Record, value: float, expected: float, factor: float) -> float:
    error, limit = value - expected, math.inf
    if state.count > _WARM_UP_COUNT and state.error_size > 0:
        limit = _OUTLIER_LIMIT * state.error_size * max(factor, 1.0)
        limit *= 1 << min(abs(state.outlier_run), _MAX_DOUBLINGS) if state.outlier_run * error > 0 else 1
    side = int(np.sign(error)) if abs(error) > _OUTLIER_LIMIT * state.error_size else 0
    state.outlier_run = state.outlier_run + side if state.outlier_run * side > 0 else side
    error = min(max(error, -limit), limit)
    if state.count > 1:
        state.error_size += max(_ERROR_RATE, 1 / (state.count - 1)) * (abs(error) - state.error_size)
    return expected + error


@kernel
def _update_level(state: Record, level_index: int, rate: float, value: float, factor: float, shift: float) -> None:
    """A level is a ratio of averages, so a period with a factor of 0 leaves it unchanged."""
    sums, rate = state.level_sums[level_index], max(rate, 1 / state.count)
    sums[0] += rate * (value - shift - sums[0])
    sums[1] += rate * (factor - sums[1])
    shortfall = max(_MIN_FACTOR - sums[1], 0.0)
    state.levels[level_index] = (sums[0] + shortfall * state.levels[level_index]) / (sums[1] + shortfall)


@kernel
def _clip_for_reference(state: Record, value: float, factor: float, shift: float) -> float:
    """Clip tightly, unless the series has stayed on one side of the reference for longer than a peak lasts."""
    expected = state.levels[REFERENCE_LEVEL] * factor + shift
    days = np.sign(value - expected) * state.cycles.interval / DAY
    state.departure_days = state.departure_days + days if state.departure_days * days > 0 else days
    if state.count <= _WARM_UP_COUNT or abs(state.departure_days) > _LONGEST_PEAK_DAYS:
        return value
    limit = _REFERENCE_LIMIT * state.error_size
    return min(max(value, expected - limit), expected + limit)


@kernel
def _update_levels(state: Record, indices: Array, value: float) -> None:
    levels, interval = state.levels, state.cycles.interval
    plain_factor, plain_shift = compute_factor_and_shift(state, indices[SLOW], 0.0)
    factor, shift = compute_factor_and_shift(state, indices[SLOW], state.day_anomaly)
    fast_factor, fast_shift = compute_factor_and_shift(state, indices[FAST], state.day_anomaly)
    previous_level = levels[FAST_LEVEL]
    if state.profile.is_ready and state.count > 2:
        # Between weeks and months a level moves too far for a slow reference.
        reference = (
            levels[REFERENCE_LEVEL]
            if interval <= DAY
            else previous_level + state.slopes[FAST_SLOPE] / LEVEL_RATES[FAST_LEVEL]
        )
        unit = (
            _ADDITIVE_UNIT * state.error_size if state.is_additive else reference * (plain_factor + _CLOSED_SLOT_SHARE)
        )
        state.day_excess += value - reference * plain_factor - plain_shift
        state.day_unit += unit
    clipped = _clip_outlier(state, value, previous_level * factor + shift, factor)
    for level_index in range(FAST_PROFILE_LEVEL):
        _update_level(state, level_index, LEVEL_RATES[level_index], clipped, factor, shift)
    _update_level(state, FAST_PROFILE_LEVEL, LEVEL_RATES[FAST_PROFILE_LEVEL], clipped, fast_factor, fast_shift)
    reference_rate = LEVEL_RATES[REFERENCE_LEVEL] * min(interval / DAY, 1.0)
    _update_level(
        state, REFERENCE_LEVEL, reference_rate, _clip_for_reference(state, clipped, factor, shift), factor, shift
    )
    surprise = value - levels[FAST_LEVEL] * factor - shift
    state.latest_level = (
        levels[FAST_LEVEL] + surprise * min(1 / factor, _MAX_SURPRISE_GAIN * factor)
        if factor > 0
        else levels[FAST_LEVEL]
    )
    if state.count > 1:
        for speed, rate in enumerate(SLOPE_RATES):
            change = levels[FAST_LEVEL] - previous_level
            state.slopes[speed] += max(rate, 1 / (state.count + 2)) * (change - state.slopes[speed])


@kernel
def _switch_to_additive(state: Record) -> None:
    state.is_additive = True
    state.profile.is_ready = False
    state.count = 0


@kernel
def observe_value(
    states: Array,
    all_tables: Array,
    observation: Record,
    local_time: int,
    rules: Record,
    day_table: Array,
    blanks: tuple[Array, Array],
) -> None:
    state, tables, value = states[observation.row], all_tables[observation.row], observation.value
    cycles, history = state.cycles, state.history
    state.weekdays_seen |= 1 << get_weekday(local_time)
    interval = observation.interval or cycles.interval
    if not interval:
        state.is_additive |= value < 0
        return
    season = find_custom_season(rules.season, interval, state.weekdays_seen) if rules.season else 0
    position = compute_position(cycles, local_time, observation.count) if cycles.interval else 0
    if interval != cycles.interval or season != cycles.season or position - history.length > HISTORY_LENGTH:
        _restart(states, all_tables, observation.row, blanks[0], blanks[1])
        choose_cycles(cycles, interval, season, local_time, observation.count)
        history.anchor = 0.0 if rules.is_demand else value
        state.has_cycle = not (rules.needs_evidence and interval <= DAY)
        position = 0
    if not cycles.short:
        return
    if value < 0 and not state.is_additive:
        _switch_to_additive(state)
        for slot in range(len(tables.indices)):
            tables.indices[slot, SLOW] = tables.indices[slot, FAST] = 0.0
    position = max(position, history.length - 1)  # the clocks may go back
    if state.has_cycle:
        state.count += 1
        _update_deviations(state, tables.ring, position, value)
        if interval < DAY and cycles.long:
            state.daily_deviation = value - average_recent_days(state, tables, position)
        if local_time // DAY != state.day:
            _begin_period(state, tables, day_table, local_time // DAY)
        _update_levels(state, tables.indices[find_slot(cycles.profile, position)], value)

    is_new_position = position >= history.length
    while history.length < position:
        imputed = impute_next_value(history, tables.ring, cycles.short)
        write_value(history, tables.ring, history.length, imputed if state.is_additive else max(imputed, 0.0))
        if state.has_cycle:
            update_profile(state.profile, tables.indices, history, tables.ring, cycles.profile, state.is_additive)
    if is_new_position:
        if state.count > _WARM_UP_COUNT and state.max_magnitude > 0:
            limit = _MAX_RECORD_FACTOR * state.max_magnitude
            value = min(max(value, -limit), limit)
        if state.outlier_run == 0 or abs(state.outlier_run) > _MAX_OUTLIER_RUN:
            state.max_magnitude = max(state.max_magnitude, abs(value))
        write_value(history, tables.ring, position, value)
        if state.has_cycle:
            update_profile(state.profile, tables.indices, history, tables.ring, cycles.profile, state.is_additive)
        if rules.needs_evidence and interval <= DAY:
            _weigh_cycle_evidence(state, tables.ring)
            if not state.has_cycle:
                state.profile.is_ready = False
                state.count = 0
