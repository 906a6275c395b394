"""Constraints on the published forecasts of a price, an index or a stock level, whichever model made them."""

import math

import numpy as np

from ..batches import Array
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..settings import Settings
from ..settings.durations import DAY
from ..state.columns import Columns, define_record

# An inflation series is a rate, not an index, while it often falls to a small fraction of its moving average.
_LOW_FRACTION = 0.5
_AVERAGE_RATE = 0.05
_MAX_AVERAGE_RATIO = 2.0  # limits the influence of an outlier on the average
_LOW_COUNT_DECAY = 0.99
_RATE_LOW_COUNT = 2.5  # more than two outliers

_MIN_REPEAT_COUNT = 3  # consecutive unchanged values, from which the next change counts as a jump
_JUMP_SIZE_RATE = 0.15
_MAX_JUMP_RATIO = 5.0  # limits the influence of an outlier on the mean jump size

_STATE = define_record(
    has_been_negative=np.bool_,
    average=np.float64,
    low_count=np.float64,  # recent observations up to _LOW_FRACTION of `average`
    observation_count=np.int64,
    last_value=np.float64,
    repeat_count=np.int64,
    jump_count=np.int64,
    jump_size=np.float64,  # moving average of the nonzero absolute changes
)


class ForecastConstraints:
    snapshot_key = "ForecastConstraints"

    def __init__(self, settings: Settings, horizons: Array) -> None:
        self._horizons = horizons
        self._miss_rates = 1 - np.array(settings.levels)
        self._may_be_rate = settings.traits.is_percentage
        self.state = Columns(constraints=_STATE)

    def plan_calls(
        self, calls: CallPlan, observations: Array, point: Array, width: Array, lower: Array, upper: Array
    ) -> tuple[Array, Array]:
        """Constrain `width`, `lower` and `upper` in place. Return the floored points, and each tick's floor."""
        floored_point, floor = np.empty(point.shape), np.empty(len(observations))
        constants = self._horizons, self._miss_rates, self._may_be_rate
        outputs = width, lower, upper, floored_point, floor
        calls.add(_update_batch, observations, point, *constants, self.state.constraints, *outputs)
        return floored_point, floor


@kernel
def _observe_change(state: Record, value: float) -> None:
    size = abs(value - state.last_value) if state.observation_count else 0.0
    state.observation_count += 1
    state.last_value = value
    state.repeat_count = state.repeat_count + 1 if size == 0 else 0
    if size > 0:
        state.jump_count += 1
        size = min(size, _MAX_JUMP_RATIO * state.jump_size) if state.jump_size > 0 else size
        state.jump_size += max(_JUMP_SIZE_RATE, 1 / state.jump_count) * (size - state.jump_size)


@kernel
def _observe_level(state: Record, value: float) -> None:
    average = state.average if state.average > 0 else value
    state.low_count = _LOW_COUNT_DECAY * state.low_count + (value <= _LOW_FRACTION * average)
    state.average = average + _AVERAGE_RATE * (min(value, _MAX_AVERAGE_RATIO * average) - average)


@kernel
def _cover_jumps(state: Record, horizons: Array, miss_rates: Array, lower: Array, upper: Array) -> None:
    """Widen the bounds [horizon, level] of a flat series, whose variance decays faster than its risk of a jump.

    The probability of a jump follows Laplace's rule of succession, and its size is exponentially distributed.
    """
    for k, horizon in enumerate(horizons):
        probability = horizon / (state.repeat_count + 1 + horizon)
        for j, miss_rate in enumerate(miss_rates):
            if probability > miss_rate:
                distance = state.jump_size * math.log(probability / miss_rate)
                lower[k, j] = min(lower[k, j], state.last_value - distance)
                upper[k, j] = max(upper[k, j], state.last_value + distance)


@kernel
def _prevent_narrowing(width: Array, lower: Array, upper: Array) -> None:
    """Widen each interval [horizon, level] to that of the previous horizon, and keep the levels nested."""
    for k in range(1, len(width)):
        width[k] = max(width[k], width[k - 1])
        low, high = lower[k, 0], upper[k, 0]
        for j in range(lower.shape[1]):
            margin = max((upper[k - 1, j] - lower[k - 1, j]) - (upper[k, j] - lower[k, j]), 0.0) / 2
            lower[k, j] = low = min(lower[k, j] - margin, low)
            upper[k, j] = high = max(upper[k, j] + margin, high)


@kernel
def _update_batch(
    observations: Array,
    point: Array,
    horizons: Array,
    miss_rates: Array,
    may_be_rate: bool,
    states: Array,
    width: Array,
    lower: Array,
    upper: Array,
    floored_point: Array,
    floors: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        state = states[observation.row]
        state.has_been_negative |= observation.value < 0
        if observation.is_observed:
            _observe_change(state, observation.value)
            if may_be_rate:
                _observe_level(state, observation.value)
        # After a revision of the latest value, the series is no longer flat.
        if state.repeat_count >= _MIN_REPEAT_COUNT and observation.value == state.last_value:
            _cover_jumps(state, horizons, miss_rates, lower[i], upper[i])
        if not (observation.season_length and 0 < observation.interval < DAY):  # an intraday cycle may narrow them
            _prevent_narrowing(width[i], lower[i], upper[i])
        floors[i] = floor = -math.inf if state.has_been_negative or state.low_count > _RATE_LOW_COUNT else 0.0
        for k in range(len(horizons)):
            floored_point[i, k] = max(point[i, k], floor)
            for j in range(len(miss_rates)):
                lower[i, k, j], upper[i, k, j] = max(lower[i, k, j], floor), max(upper[i, k, j], floor)
