"""The alarms that an observation can raise: drift, a value outside its interval, and high volatility.

Among thousands of healthy series, some unlikely value occurs at every step, so one is only `info`. A warning needs
evidence that heavy tails and volatility clusters produce less than once in 10,000 observations.
"""

import math

import numpy as np

from ..batches import Array
from ..jit.compilation import Record, kernel
from ..settings.event_rules import DRIFT, INFO, NONE, OUTSIDE, WARNING, EventRules
from ..state.columns import Columns, define_record
from ..state.protocols import ForecastBatchView
from .alarms import ALARM, NOTICE, debounce_severity, fill_notice, set_severity

WARM_UP_COUNT = 32  # observations that raise no alarm

_OUTLIER_WIDTHS = 12.0  # fuzzy widths
_OUTLIER_ERROR_RATIO = 1.5  # times the largest recent error, so that a routine jump is no outlier
_MISS_EVIDENCE_LIMIT = 10.0  # log likelihood ratio; three misses of a 99% interval among five values
_RECENT_WINDOW = 32  # effective windows of the running means, in observations
_BASELINE_WINDOW = 400
_BIAS_WINDOW = 16
_DETECTION_LIFETIME = 64  # observations for which a detection stays valid
# Limits for a drift warning. They are lower while the drift detector agrees.
_GROWTH_LIMIT = math.log(2.1)  # recent over baseline error
_GROWTH_LIMIT_IF_DETECTED = math.log(1.7)
_BIAS_LIMIT = 0.65  # fuzzy widths
_BIAS_LIMIT_IF_DETECTED = 0.5
_MAX_BIAS_TERM = 2.0  # fuzzy widths, so that one outlier is no bias
_LOG_ERROR_OFFSET = 0.25  # of the mean absolute error; keeps the log of a zero error finite
_HYSTERESIS = 0.8  # a volatility alarm clears below this fraction of its limit
_RESOLVE_COUNT = 3  # clear observations that resolve an alarm
_DRIFT_RESOLVE_COUNT = 16  # more, since the drift statistics change slowly
_ALARM_COUNT = 3  # drift, outside the interval, volatility
_ROUNDING_ERROR = 1e-12  # relative to the value

_RULES = define_record(
    cooldown=np.int64,
    volatility_ratio=np.float64,
    volatility_limit=np.float64,
    miss_weight=np.float64,  # log likelihood ratios of a miss and a hit, for halved coverage
    hit_weight=np.float64,
)
_DETECTOR = define_record(
    observation_count=np.int64,
    time=np.int64,
    value=np.float64,
    point=np.float64,  # the latest one-step forecast, with its widest interval
    width=np.float64,
    lower=np.float64,
    upper=np.float64,
    miss_evidence=np.float64,
    mean_absolute_error=np.float64,
    largest_error=np.float64,  # decays
    recent_log_error=np.float64,  # means of the log absolute errors
    baseline_log_error=np.float64,
    bias=np.float64,
    baseline_width=np.float64,
    drifting_until=np.int64,
    alarms=(ALARM, (_ALARM_COUNT,)),  # by type
)


class AnomalyDetector:
    snapshot_key = "Surprises"

    def __init__(self, rules: EventRules, widest_level: float) -> None:
        miss_rate = 1 - widest_level
        self._rules = np.zeros(1, _RULES)
        self._rules["cooldown"] = rules.cooldown
        self._rules["volatility_ratio"] = rules.volatility_ratio
        self._rules["volatility_limit"] = rules.volatility_limit or np.finfo(float).max
        self._rules["miss_weight"] = math.log((1 + miss_rate) / 2 / miss_rate)
        self._rules["hit_weight"] = math.log(0.5)
        self.state = Columns(detectors=_DETECTOR)

    def update(self, batch: ForecastBatchView, is_muted: bool) -> Array:
        """Update the detectors with `batch`, and return the notices."""
        is_drifted = np.zeros(len(batch.observations), np.bool_)
        notices = np.empty(_ALARM_COUNT * len(batch.observations), NOTICE)
        if batch.drift_indices:
            is_drifted[batch.drift_indices] = True
        forecasts, detectors = (batch.point, batch.width, batch.lower, batch.upper), self.state.detectors
        notice_count = _update_detectors(
            batch.observations,
            batch.seq,
            batch.units,
            *forecasts,
            is_drifted,
            is_muted,
            self._rules,
            detectors,
            notices,
        )
        return notices[:notice_count]


@kernel
def _update_statistics(state: Record, value: float, rules: Record) -> None:
    error, outcome_count = value - state.point, state.observation_count
    # A baseline of rounding errors would make every real error look like drift.
    if abs(error) <= _ROUNDING_ERROR * abs(value):
        error = 0.0
    # Winsorized, so that one outlier is not drift.
    absolute_error = (
        min(abs(error), _OUTLIER_WIDTHS * state.mean_absolute_error) if state.mean_absolute_error > 0 else abs(error)
    )
    state.mean_absolute_error += (absolute_error - state.mean_absolute_error) / min(outcome_count, _BASELINE_WINDOW)
    if state.mean_absolute_error > 0:
        log_error = math.log(absolute_error + _LOG_ERROR_OFFSET * state.mean_absolute_error)
        if state.baseline_log_error == 0:  # the first nonzero error
            state.recent_log_error = log_error
            state.baseline_log_error = log_error
        state.recent_log_error += (log_error - state.recent_log_error) / min(outcome_count, _RECENT_WINDOW)
        state.baseline_log_error += (log_error - state.baseline_log_error) / min(outcome_count, _BASELINE_WINDOW)
    bias_term = min(max(error / state.width, -_MAX_BIAS_TERM), _MAX_BIAS_TERM) if state.width > 0 else 0.0
    state.bias += (bias_term - state.bias) / _BIAS_WINDOW
    state.baseline_width += (state.width - state.baseline_width) / min(outcome_count, _BASELINE_WINDOW)
    if outcome_count > WARM_UP_COUNT:
        weight = rules.hit_weight if state.lower <= value <= state.upper else rules.miss_weight
        state.miss_evidence = min(max(state.miss_evidence + weight, 0.0), 2 * _MISS_EVIDENCE_LIMIT)


@kernel
def _classify_drift(state: Record) -> int:
    growth = state.recent_log_error - state.baseline_log_error
    is_detected = state.observation_count < state.drifting_until
    if growth > _GROWTH_LIMIT or abs(state.bias) > _BIAS_LIMIT:
        return WARNING
    if is_detected and (abs(growth) > _GROWTH_LIMIT_IF_DETECTED or abs(state.bias) > _BIAS_LIMIT_IF_DETECTED):
        return WARNING
    return INFO if is_detected else NONE


@kernel
def _classify_value(state: Record, value: float) -> int:
    if state.lower <= value <= state.upper:
        return NONE
    is_outlier = (
        abs(value - state.point) > max(_OUTLIER_WIDTHS * state.width, _OUTLIER_ERROR_RATIO * state.largest_error) > 0
    )
    return WARNING if is_outlier or state.miss_evidence > _MISS_EVIDENCE_LIMIT else INFO


@kernel
def _classify_volatility(volatility: float, info_limit: float, limit: float, current_severity: int) -> int:
    if volatility > limit * (_HYSTERESIS if current_severity == WARNING else 1.0):
        return WARNING
    return INFO if volatility > info_limit * (_HYSTERESIS if current_severity == INFO else 1.0) > 0 else NONE


@kernel
def _update_alarms(
    state: Record, index: int, observation: Record, seq: int, unit: float, width: float, rules: Record, notices: Array
) -> int:
    notice_count = 0
    for event_type in range(len(state.alarms)):
        alarm, resolve_count = state.alarms[event_type], _RESOLVE_COUNT
        if event_type == DRIFT:
            severity, resolve_count = _classify_drift(state), _DRIFT_RESOLVE_COUNT
            measure, limit = state.recent_log_error - state.baseline_log_error, math.nan
        elif event_type == OUTSIDE:
            severity, measure = _classify_value(state, observation.value), observation.value * unit
            limit = (state.upper if observation.value > state.point else state.lower) * unit
        else:
            measure, info_limit = width * unit, rules.volatility_ratio * state.baseline_width * unit
            severity = _classify_volatility(measure, info_limit, rules.volatility_limit, alarm.severity)
            limit = rules.volatility_limit if max(severity, alarm.severity) == WARNING else info_limit
        if debounce_severity(alarm, severity, resolve_count):
            measure = math.exp(measure) if event_type == DRIFT else measure
            notice = fill_notice(notices[notice_count], index, event_type, observation.time, seq, measure, limit)
            notice_count += set_severity(alarm, severity, state.observation_count, rules.cooldown, notice)
    return notice_count


@kernel
def _update_detectors(
    observations: Array,
    seq: Array,
    units: Array,
    point: Array,
    width: Array,
    lower: Array,
    upper: Array,
    is_drifted: Array,
    is_muted: bool,
    rules: Array,
    detectors: Array,
    notices: Array,
) -> int:
    notice_count = 0
    for i in range(len(observations)):
        observation, state = observations[i], detectors[observations[i].row]
        if observation.is_observed:
            if state.observation_count > 0:
                _update_statistics(state, observation.value, rules[0])
            if state.observation_count > WARM_UP_COUNT and not is_muted:
                if is_drifted[i]:
                    state.drifting_until = state.observation_count + _DETECTION_LIFETIME
                notice_count += _update_alarms(
                    state, i, observation, seq[i], units[i], width[i, 0], rules[0], notices[notice_count:]
                )
            if state.observation_count > 0:
                state.largest_error = max(
                    abs(observation.value - state.point), state.largest_error * (1 - 1 / _BASELINE_WINDOW)
                )
            state.observation_count += 1
            state.time = observation.time
        state.value = observation.value
        state.point = point[i, 0]
        state.width = width[i, 0]
        state.lower = lower[i, 0, -1]
        state.upper = upper[i, 0, -1]
    return notice_count
