"""The conditional variance of a model's errors, at every horizon."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators import information_criteria
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.durations import DAY
from tickcast.pipelines.settings.models import MODELS
from tickcast.pipelines.state.columns import Columns, define_record
from tickcast.pipelines.state.observations import WINDOW_LENGTH, advance_phase
from tickcast.pipelines.state.window import Window, unroll_ring_buffers

from . import components, fitting, garch, seasonality, session_breaks

_ENSEMBLE_GARCH_WEIGHT = 0.4  # of GARCH in the variance of model `auto`; the components model has the rest
_MAX_CYCLE_SLOTS = 13  # four weeks per slot in a weekly series
_MIN_CLIP_COUNT = 10  # errors before their mean is reliable enough to clip by
_MEAN_ERROR_RATE = 0.02  # smoothing rate of the mean absolute error
_MIN_UNIT_ERRORS = 8  # floor of a price's unit, in mean absolute errors

DEVIATIONS_PER_MEAN = 1.33  # a standard deviation over a mean absolute value, for Student's t with 6 degrees
_OUTLIER_RATIO = 12.0  # errors are clipped to this multiple of the mean absolute error
_MIN_EARLY_CLIP_COUNT = 3
_EARLY_BASELINE_FACTOR = 3.0  # allows for the uncertainty of a mean of fewer than _MIN_CLIP_COUNT errors
_MAX_OUTLIER_AGE = 3  # observations in which an outlier may revert; after them it is a level shift
_MAX_OUTLIER_UNIT_RATIO = 2.0  # an outlier that would change the unit by more leaves it unchanged

# Per tick: the divisor that normalized its error, and the standard deviation of the next normalized error.
STEP_SCALES = define_record(divisor=np.float64, deviation=np.float64)

_STATE = define_record(
    unit=np.float64,  # the divisor of the errors: for a price, about its level
    mean_absolute_error=np.float64,
    outlier=np.float64,  # the sum of the errors since a clipped one that may yet revert
    outlier_age=np.int64,  # errors in that sum
    components=components.COMPONENTS,
    day=session_breaks.TRADING_DAY,
    profile=seasonality.PROFILE,
    garch_state=garch.FILTER_STATE,
    parameters=garch.PARAMETERS,
)
_PARAMETERS = define_record(is_relative=np.bool_, garch_weight=np.float64, prior_spread=np.float64)


class Volatility:
    snapshot_key = "Volatility"

    def __init__(self, settings: Settings, horizons: Array) -> None:
        self._horizons = horizons
        self._family = MODELS[settings.model].volatility or settings.volatility
        self._rule = information_criteria.make_rule(settings.criterion, settings.significance)
        garch_weight = _ENSEMBLE_GARCH_WEIGHT if MODELS[settings.model].weighted else 1.0
        self._parameters = np.array(
            [(settings.traits.has_relative_errors, garch_weight, settings.traits.prior_spread)], _PARAMETERS
        )
        self._scratch = np.zeros(components.FEATURES), np.zeros(1, garch.FILTER_STATE)
        self.state = Columns(volatility=_STATE, errors=(np.float32, (WINDOW_LENGTH,)))

    def plan_calls(self, calls: CallPlan, observations: Array, errors: Array) -> tuple[Array, Array]:
        """Return the standard deviation of the sum of the one-step errors up to each horizon, and the STEP_SCALES.

        The call normalizes `errors` in place by level and seasonality, with NaN across a session break or while idle.
        """
        spread = np.empty((len(observations), len(self._horizons)))
        step_scales = np.zeros(len(observations), STEP_SCALES)
        state = self.state
        calls.add(
            _update_batch,
            observations,
            errors,
            state.volatility,
            state.errors,
            self._parameters,
            self._horizons,
            *self._scratch,
            spread,
            step_scales,
        )
        return spread, step_scales

    def create_fit_task(self, rows: Array, window: Window, nets: bool) -> Callable[[], Array]:
        return partial(fitting.fit_windows, self._read_errors(rows), self._family, self._rule)

    def install_fits(self, rows: Array, fits: Array) -> Array:
        is_valid = np.isfinite(structured_to_unstructured(fits).sum(axis=1))
        states, is_usable = self.state.volatility, is_valid & (fits["scale"] > 0)
        states["parameters"][rows[is_usable]] = fits[is_usable]
        for row, errors in zip(rows[is_usable], self._read_errors(rows[is_usable]), strict=True):
            _refilter_row(states, row, errors)
        return is_valid

    def _read_errors(self, rows: Array) -> list[Array]:
        return unroll_ring_buffers(self.state.errors, rows, self.state.volatility["components"]["count"][rows])


@kernel
def _refilter_row(states: Array, row: int, errors: Array) -> None:
    garch.refilter_errors(states[row].parameters, states[row].garch_state, errors)


@kernel
def _get_cycle(state: Record, observation: Record) -> tuple[int, float]:
    """Return the slots and the observations per variance cycle. Weeks share slots, to give each enough data."""
    if session_breaks.is_intraday(state.day):
        return seasonality.SLOTS, DAY / state.day.gap
    return (
        (min(observation.season_length, _MAX_CYCLE_SLOTS), 1 / observation.phase_step)
        if observation.season_length
        else (1, 1.0)
    )


@kernel
def _clip_error(state: Record, error: float, divisor: float, prior_size: float) -> float:
    """Return `error` clipped to a multiple of the baseline size, or 0 if it reverts a short run of outliers."""
    count, baseline_size = state.components.count, components.get_baseline_size(state.components)
    limit = math.inf
    if baseline_size > 0 and count >= _MIN_CLIP_COUNT:
        limit = _OUTLIER_RATIO * baseline_size * divisor
    elif baseline_size > 0 and count >= _MIN_EARLY_CLIP_COUNT:
        limit = _OUTLIER_RATIO * max(_EARLY_BASELINE_FACTOR * baseline_size * divisor, prior_size)
    if abs(error + state.outlier) < abs(state.outlier) / 2:
        state.outlier = 0.0
        return 0.0
    if state.outlier != 0 and state.outlier_age < _MAX_OUTLIER_AGE:
        state.outlier += error
        state.outlier_age += 1
    else:
        state.outlier = error if abs(error) > limit else 0.0
        state.outlier_age = 1
    return min(max(error, -limit), limit)


@kernel
def _observe_error(
    state: Record, observation: Record, error: float, prior_spread: float, error_history: Array, step_scales: Record
) -> float:
    """Update the variance models with `error`, in stored units. Return the normalized error."""
    unit = state.unit if state.unit > 0 else math.inf
    is_across_break = session_breaks.is_break(state.day, observation.time)
    session_breaks.observe_tick(state.day, observation.time, abs(error) / unit / state.profile.mean)
    if is_across_break or (observation.is_idle and state.components.sizes[3] > 0):
        state.outlier = 0.0
        return math.nan
    slot_count, cycle_length = _get_cycle(state, observation)
    slot = int(
        slot_count
        * (
            session_breaks.compute_day_phase(state.day, observation.time)
            if session_breaks.is_intraday(state.day)
            else observation.phase
        )
    )
    factor = seasonality.compute_factor(state.profile, slot)
    step_scales.divisor = factor * unit
    error = _clip_error(state, error, step_scales.divisor, prior_spread * abs(observation.value - error))
    state.mean_absolute_error += max(_MEAN_ERROR_RATE, 1 / (state.components.count + 1)) * (
        abs(error) - state.mean_absolute_error
    )
    error /= unit
    seasonality.update_profile(state.profile, slot, abs(error), cycle_length, slot_count)
    error_history[state.components.count % WINDOW_LENGTH] = error = error / factor
    components.observe_error(state.components, error)
    if state.parameters.scale > 0:
        garch.update_variance(state.parameters, state.garch_state, error / state.parameters.scale)
    return error


@kernel
def _project_spreads(
    state: Record,
    observation: Record,
    garch_weight: float,
    horizons: Array,
    sizes: Array,
    garch_scratch: Array,
    out: Array,
    step_scales: Record,
) -> None:
    garch_parameters = state.parameters
    day = state.day
    garch_state = garch_scratch[0]
    for j in range(components.FEATURES):
        sizes[j] = state.components.sizes[j]
    if garch_parameters.family >= garch.FIGARCH:
        garch_scratch[0] = state.garch_state
    garch_state.variance = state.garch_state.variance
    weight = garch_weight if garch_parameters.scale > 0 else 0.0
    total = 0.0
    k = 0
    phase = observation.phase
    slot_count = _get_cycle(state, observation)[0]
    is_intraday = session_breaks.is_intraday(day)
    for lead in range(1, horizons[-1] + 1):
        size = components.forecast_size(state.components, sizes)
        variance = (1 - weight) * (
            DEVIATIONS_PER_MEAN * size
        ) ** 2 + weight * garch_state.variance * garch_parameters.scale**2
        if lead == 1:
            step_scales.deviation = math.sqrt(variance)
        phase = (
            session_breaks.compute_day_phase(day, day.time + lead * day.gap)
            if is_intraday
            else advance_phase(observation, phase)
        )
        total += variance * seasonality.compute_factor(state.profile, int(slot_count * phase)) ** 2
        if lead == horizons[k]:
            break_variance = 0.0
            if is_intraday:
                step_deviation = DEVIATIONS_PER_MEAN * max(state.profile.mean, state.components.sizes[3])
                break_variance = session_breaks.compute_break_variance(day, lead) * step_deviation**2
            out[k] = state.unit * math.sqrt(total + break_variance)
            k += 1
            if k == len(horizons):
                return
        components.project_sizes(state.components, sizes, size)
        if weight > 0:
            garch.project_variance(garch_parameters, garch_state)


@kernel
def _update_batch(
    observations: Array,
    errors: Array,
    states: Array,
    error_history: Array,
    parameter_records: Array,
    horizons: Array,
    sizes: Array,
    garch_scratch: Array,
    spread: Array,
    step_scales: Array,
) -> None:
    parameters = parameter_records[0]
    for i in range(len(observations)):
        observation = observations[i]
        state = states[observation.row]
        if observation.is_observed and observation.count > 1:
            errors[i] = _observe_error(
                state, observation, errors[i], parameters.prior_spread, error_history[observation.row], step_scales[i]
            )
        elif observation.is_observed:
            session_breaks.observe_tick(state.day, observation.time, 0.0)
        # Returns are undefined near and below zero, so the unit has a floor in mean absolute errors.
        unit = (
            max(abs(observation.value), _MIN_UNIT_ERRORS * state.mean_absolute_error) if parameters.is_relative else 1.0
        )
        if state.outlier == 0 or max(unit, state.unit) <= _MAX_OUTLIER_UNIT_RATIO * min(unit, state.unit):
            state.unit = unit
        _project_spreads(
            state, observation, parameters.garch_weight, horizons, sizes, garch_scratch, spread[i], step_scales[i]
        )
        if state.components.sizes[3] == 0:  # all errors so far were 0
            for k, horizon in enumerate(horizons):
                spread[i, k] = (
                    parameters.prior_spread * abs(observation.value) * math.sqrt(horizon) / max(observation.count, 1)
                )
