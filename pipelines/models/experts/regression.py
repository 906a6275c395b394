"""An online regression of the next change on its drift, its seasonal profiles and recent innovations.

The forecast is iterated to each horizon.
"""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators import ridge
from tickcast.pipelines.estimators.winsorization import WINSORIZER_STATE, winsorize_change
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.durations import DAY
from tickcast.pipelines.settings.expert_parameters import RegressionTerms
from tickcast.pipelines.settings.kinds import KindTraits
from tickcast.pipelines.state.columns import Columns, define_record
from tickcast.pipelines.state.observations import MAX_SEASON_SLOTS, advance_phase, get_season_slot

from . import seasonal_profiles

_HUBER_THRESHOLD = 1.5  # standard deviations
_MAX_VARIANCE_RATIO = 25  # limits an error to 5 standard deviations in the variance update
_MIN_VARIANCE_RATIO = 1e-6  # of the squared change scale; bounds the weights after exact forecasts
_MIN_SLOT_VISITS = 2  # before that, a large error may be seasonality and is not an outlier
_OUTLIER_DISCOUNT = 0.7  # fraction of an outlier's excess that the profiles ignore
_MAX_GAP_INTERVALS = 1.5  # a longer gap means that a period is missing
_MAX_FORECAST_SCALES = 10  # bounds the iterated forecast, since the coefficients may be explosive

FEATURES = len(RegressionTerms._fields)
_DRIFT, _PROFILES, _INNOVATIONS = 0, 1, 4  # offsets in the feature vector
_INNOVATION_RATES = (0.5, 0.12, 0.02)  # of the fast, medium and slow averages

_STATE = define_record(
    winsorizer=WINSORIZER_STATE,
    count=np.int64,
    time=np.int64,  # of the latest observation
    season_length=np.int64,
    variance=np.float64,  # of the one-step errors
    level=np.float64,  # mean deseasonalized change, the baseline of the profiles
    features=(np.float64, (FEATURES,)),
    ridge=ridge.make_ridge_dtype(FEATURES),
)


class Regression:
    snapshot_key = "Regression"
    names: tuple[str, ...] = ("regression",)

    def __init__(self, settings: Settings, horizons: Array) -> None:
        self._parameters = _pack_parameters(settings.traits)
        self._horizons = horizons
        self._scratch = np.empty((2, FEATURES))
        slot_count = MAX_SEASON_SLOTS if self._parameters["is_seasonal"][0] else 1
        self.state = Columns(regression=_STATE, slots=(seasonal_profiles.SLOT, (slot_count,)))

    def plan_calls(self, calls: CallPlan, observations: Array, target_times: Array | None, out: Array) -> None:
        state = self.state
        calls.add(
            _update_batch,
            observations,
            state.regression,
            state.slots,
            self._parameters,
            self._horizons,
            self._scratch,
            out[0],
        )

    def clear_rows(self, rows: Array) -> None:
        self.state.clear_rows(rows)


def _pack_parameters(traits: KindTraits) -> Array:
    """Return the regression parameters of a kind as a one-record array, for the kernels."""
    values = traits.regression._asdict() | {"max_scales": traits.max_change_scales}
    dtype = define_record(**{name: (np.float64, np.shape(value)) for name, value in values.items()})
    return np.array([tuple(values.values())], dtype)


@kernel
def _load_coefficients(state: Record, parameters: Record, coefficients: Array) -> None:
    for j in range(FEATURES):
        coefficients[j] = parameters.prior[j] + state.ridge.shift[j]


@kernel
def _sum_seasonal_terms(features: Array, coefficients: Array) -> float:
    total = 0.0
    for j in range(_PROFILES, _INNOVATIONS):
        total += coefficients[j] * features[j]
    return total


@kernel
def _push_innovation(features: Array, innovation: float) -> None:
    features[_INNOVATIONS + 1] = features[_INNOVATIONS]
    features[_INNOVATIONS] = innovation
    for j, rate in enumerate(_INNOVATION_RATES):
        features[_INNOVATIONS + 2 + j] += rate * (innovation - features[_INNOVATIONS + 2 + j])


@kernel
def _learn_change(
    state: Record, slots: Array, observation: Record, change: float, parameters: Record, coefficients: Array
) -> None:
    state.count += 1
    x = state.features
    _load_coefficients(state, parameters, coefficients)
    seasonal_profiles.read_profiles(slots, state.season_length, observation.phase, x, _PROFILES)
    error = change - ridge.dot(x, coefficients)
    if state.variance == 0:
        state.variance = error**2
    bound = _HUBER_THRESHOLD * math.sqrt(state.variance)
    if bound > 0:  # Huber weights, on errors standardized by their running variance
        weight = bound / max(abs(error), bound) / state.variance
        ridge.update_coefficients(
            state.ridge,
            x,
            change - ridge.dot(x, parameters.prior),
            weight,
            1 - 1 / parameters.effective_window,
            parameters.penalties,
        )
    state.variance += max(parameters.variance_rate, 1 / state.count) * (
        min(error**2, _MAX_VARIANCE_RATIO * state.variance) - state.variance
    )
    state.variance = max(state.variance, _MIN_VARIANCE_RATIO * state.winsorizer.scale**2)
    _load_coefficients(state, parameters, coefficients)

    seasonal = _sum_seasonal_terms(x, coefficients)
    if state.count > 1:
        _push_innovation(x, change - seasonal - (x[_DRIFT] if parameters.is_seasonal else 0.0))
    x[_DRIFT] += max(parameters.drift_rate, 1 / state.count) * (change - seasonal - x[_DRIFT])
    if state.season_length:
        slot_index = get_season_slot(observation, observation.phase)
        state.level += max(parameters.level_rate, 1 / state.count) * (change - seasonal - state.level)
        excess = error - min(max(error, -bound), bound) if slots[slot_index].visits >= _MIN_SLOT_VISITS else 0.0
        seasonal_profiles.update_profiles(
            slots,
            state.season_length,
            slot_index,
            change - state.level - _OUTLIER_DISCOUNT * excess,
            seasonal,
            parameters.profile_rates,
        )


@kernel
def sync_season_length(state: Record, slots: Array, observation: Record, parameters: Record) -> bool:
    """Reset the profiles if the season length has changed. Return whether it has."""
    has_changed = parameters.is_seasonal != 0 and observation.season_length != state.season_length
    if has_changed:
        state.season_length = observation.season_length
        seasonal_profiles.clear_profiles(slots)
    return has_changed


@kernel
def observe_value(
    state: Record, slots: Array, observation: Record, value: float, parameters: Record, coefficients: Array
) -> None:
    # A change across a missing week or month cannot be assigned to one slot.
    is_usable = state.winsorizer.has_value and not (
        observation.interval > DAY and observation.time - state.time > _MAX_GAP_INTERVALS * observation.interval
    )
    change = winsorize_change(state.winsorizer, value, parameters.max_scales)
    state.time = observation.time
    if is_usable:
        _learn_change(state, slots, observation, change, parameters, coefficients)


@kernel
def start_projection(state: Record, parameters: Record, coefficients: Array, features: Array) -> None:
    """Copy the `coefficients` and `features` that `forecast_next_change` starts from."""
    _load_coefficients(state, parameters, coefficients)
    for j in range(FEATURES):
        features[j] = state.features[j]


@kernel
def forecast_next_change(
    state: Record, slots: Array, phase: float, parameters: Record, coefficients: Array, features: Array
) -> float:
    """Return the forecast change at `phase`, and advance `features` as if it had been observed."""
    if state.season_length:
        seasonal_profiles.read_profiles(slots, state.season_length, phase, features, _PROFILES)
    max_change = _MAX_FORECAST_SCALES * state.winsorizer.scale
    change = min(max(ridge.dot(features[:FEATURES], coefficients), -max_change), max_change)
    seasonal = _sum_seasonal_terms(features, coefficients)
    _push_innovation(features, change - seasonal - (features[_DRIFT] if parameters.is_seasonal else 0.0))
    return change


@kernel
def _update_batch(
    observations: Array,
    states: Array,
    all_slots: Array,
    parameter_records: Array,
    horizons: Array,
    scratch: Array,
    out: Array,
) -> None:
    parameters = parameter_records[0]
    coefficients = scratch[0]
    features = scratch[1]
    for i in range(len(observations)):
        observation = observations[i]
        state, slots = states[observation.row], all_slots[observation.row]
        sync_season_length(state, slots, observation, parameters)
        if observation.is_observed:
            observe_value(state, slots, observation, observation.value, parameters, coefficients)
        start_projection(state, parameters, coefficients, features)
        level, phase, k = observation.value, observation.phase, 0
        for lead in range(1, horizons[-1] + 1):
            if state.season_length:
                phase = advance_phase(observation, phase)
            level += forecast_next_change(state, slots, phase, parameters, coefficients, features)
            if lead == horizons[k]:
                out[i, k] = level
                k += 1
