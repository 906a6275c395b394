"""Each covariate's recent and planned values, and the regression features that follow from them."""

import math
from typing import NamedTuple

import numpy as np

from ..batches import Array
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..models.features.channels import Channels
from ..settings import Settings
from ..state.columns import Columns, define_record
from ..state.observations import MAX_SEASON_SLOTS, advance_phase, get_season_slot

_PAST_FEATURE_COUNT = 4  # of every covariate
_PLANNED_FEATURE_COUNT = 4  # more of a planned one
_MEAN_RATE = 0.002
_RECENT_RATE = 0.15
_SEASONAL_RATE = 0.1
_OUTLIER_MARGIN = 3.0  # ranges outside the range seen so far, beyond which a value is clipped
_EXTRAPOLATION_MARGIN = 0.5  # the same for a planned value, since no effect has been measured out there
_RARELY_ZERO_FRACTION = 0.75  # of nonzero periods, above which a gap in a plan is not read as 0

COVARIATE = define_record(
    count=np.int64,
    nonzero_count=np.int64,
    is_continuous=np.bool_,  # it has had more than two values
    minimum=np.float64,
    maximum=np.float64,
    mean=np.float64,
    recent_mean=np.float64,
    value=np.float64,
    change=np.float64,
    previous_change=np.float64,
    latest_nonzero=np.float64,
)
_PERIOD = define_record(count=np.int64, time=np.int64)  # out-of-stock periods count too, so that plans stay aligned
_SLOT = define_record(count=np.float32, mean=np.float32)
_LAYOUT = define_record(first_channel=np.int64, first_planned_channel=np.int64)


class Readings(NamedTuple):
    planned: Array  # COVARIATE [tick, planned covariate]
    targets: Array  # [tick, horizon, planned covariate], NaN beyond the last published horizon
    features: Array  # [tick, horizon, feature]


class CovariateTracker:
    snapshot_key = "CovariateTracker"

    def __init__(self, settings: Settings, horizons: Array, channels: Channels) -> None:
        inputs = settings.inputs
        self.names = (*inputs.planned, *inputs.fields, *inputs.series)
        self._planned_count = len(inputs.planned)
        feature_counts = np.full(len(self.names), _PAST_FEATURE_COUNT)
        feature_counts[: self._planned_count] += _PLANNED_FEATURE_COUNT
        self.feature_owners = np.repeat(np.arange(len(self.names)), feature_counts)  # indices in `names`
        self._horizons = horizons
        self._plan_offsets = np.array([0, *settings.horizons])
        self._layout = np.array([(channels.covariates.start, channels.planned.start)], _LAYOUT)
        plan_count = max(self._planned_count, 1)  # a column cannot be empty
        self.state = Columns(
            periods=_PERIOD,
            covariates=(COVARIATE, (len(self.names),)),
            plans=(np.float64, (plan_count, settings.horizons[-1] + 1)),  # ring buffers, by period count
            seasons=(_SLOT, (plan_count, MAX_SEASON_SLOTS)),
        )

    def plan_calls(self, calls: CallPlan, observations: Array, inputs: Array) -> Readings:
        """`inputs` is [tick, channel]."""
        shape, state = (len(observations), len(self._horizons)), self.state
        readings = Readings(
            planned=np.empty((len(observations), self._planned_count), COVARIATE),
            targets=np.empty((*shape, self._planned_count)),
            features=np.empty((*shape, len(self.feature_owners))),
        )
        constants = self._layout, self._horizons, self._plan_offsets
        columns = state.periods, state.covariates, state.plans, state.seasons
        calls.add(_update_covariates, observations, inputs, *constants, *columns, *readings)
        return readings

    def count_missing(self, rows: Array) -> Array:
        """Return how many covariates have never had a value."""
        return (self.state.covariates["count"][rows] == 0).sum(axis=1)


@kernel
def _clip_to_range(covariate: Record, value: float, margin: float) -> float:
    return min(max(value, covariate.minimum - margin), covariate.maximum + margin)


@kernel
def _observe_value(covariate: Record, value: float) -> None:
    if covariate.minimum < covariate.maximum:  # a price that has barely moved may still halve or double
        margin = max(_OUTLIER_MARGIN * (covariate.maximum - covariate.minimum), abs(covariate.mean))
        value = _clip_to_range(covariate, value, margin)
    if covariate.count == 0:
        covariate.minimum = value
        covariate.maximum = value
        covariate.value = value
    if covariate.minimum < covariate.maximum and value != covariate.minimum and value != covariate.maximum:
        covariate.is_continuous = True
    covariate.count += 1
    covariate.minimum = min(covariate.minimum, value)
    covariate.maximum = max(covariate.maximum, value)
    covariate.mean += max(_MEAN_RATE, 1 / covariate.count) * (value - covariate.mean)
    covariate.recent_mean += max(_RECENT_RATE, 1 / covariate.count) * (value - covariate.recent_mean)
    covariate.previous_change = covariate.change
    covariate.change = value - covariate.value
    covariate.value = value
    if value:
        covariate.latest_nonzero = value


@kernel
def _fill_gap(covariate: Record, value: float) -> float:
    """A gap in a promotion flag is 0. In a price, or a flag that a shop is open, 0 would be an extreme value."""
    if not math.isnan(value):
        return value
    is_rarely_zero = covariate.nonzero_count - 1 > _RARELY_ZERO_FRACTION * covariate.count  # the first is no evidence
    return covariate.latest_nonzero if is_rarely_zero else 0.0


@kernel
def _observe_planned_value(covariate: Record, slot: Record, value: float) -> None:
    if covariate.count == 0 and math.isnan(value):  # as in the history of a stream to which the covariate was added
        return
    _observe_value(covariate, _fill_gap(covariate, value))
    covariate.nonzero_count += abs(value) > 0
    slot.count += 1
    slot.mean += max(_SEASONAL_RATE, 1 / slot.count) * (covariate.value - slot.mean)


@kernel
def _store_plan(plan: Array, period_count: int, offsets: Array, values: Array) -> None:
    for j in range(len(plan) if period_count == 1 else 1):
        plan[(period_count - 1 + j) % len(plan)] = math.nan
    for j, offset in enumerate(offsets):
        if not math.isnan(values[j]):
            plan[(period_count + offset) % len(plan)] = values[j]


@kernel
def _write_past_features(covariate: Record, features: Array) -> None:
    features[0] = covariate.change
    features[1] = covariate.value - covariate.mean
    features[2] = covariate.value - covariate.recent_mean
    features[3] = covariate.previous_change


@kernel
def _write_planned_features(
    covariate: Record,
    plan: Array,
    season: Array,
    observation: Record,
    period_count: int,
    horizons: Array,
    targets: Array,
    features: Array,
) -> None:
    """Fill `targets` [horizon] and `features` [horizon, feature] of one planned covariate."""
    origin_slot = season[get_season_slot(observation, observation.phase)]
    phase, target, deviation_sum, steps_ahead = observation.phase, covariate.value, 0.0, 0
    margin = _EXTRAPOLATION_MARGIN * (covariate.maximum - covariate.minimum)
    for k, horizon in enumerate(horizons):
        while steps_ahead < min(horizon, len(plan) - 1):
            steps_ahead += 1
            phase = advance_phase(observation, phase)
            target = _fill_gap(covariate, plan[(period_count + steps_ahead) % len(plan)])
            target = _clip_to_range(covariate, target, margin)
            deviation_sum += target - covariate.mean
        target_slot, is_known = season[get_season_slot(observation, phase)], horizon < len(plan)
        targets[k] = target if is_known else math.nan
        features[k, 0] = target - covariate.value if is_known else 0.0  # for an effect on the level
        features[k, 1] = deviation_sum  # for an effect on the changes
        features[k, 2] = target - covariate.mean if is_known else 0.0
        # The part of the planned change that the experts already forecast as the series' own season.
        is_seasonal = is_known and target_slot.count > 0 and origin_slot.count > 0
        features[k, 3] = target_slot.mean - origin_slot.mean if is_seasonal else 0.0


@kernel
def _update_covariates(
    observations: Array,
    inputs: Array,
    layouts: Array,
    horizons: Array,
    plan_offsets: Array,
    periods: Array,
    all_covariates: Array,
    plans: Array,
    seasons: Array,
    planned: Array,
    targets: Array,
    features: Array,
) -> None:
    layout, planned_count = layouts[0], planned.shape[1]
    for i in range(len(observations)):
        observation = observations[i]
        period, covariates = periods[observation.row], all_covariates[observation.row]
        is_new_period = observation.is_observed or period.count == 0 or observation.time > period.time
        if is_new_period:
            period.count += 1
            period.time = observation.time
        first_feature = 0
        for c in range(len(covariates)):
            covariate = covariates[c]
            if c < planned_count:
                plan, season = plans[observation.row, c], seasons[observation.row, c]
                if is_new_period:
                    values = inputs[i][layout.first_planned_channel + c * len(plan_offsets) :]
                    _store_plan(plan, period.count, plan_offsets, values)
                    slot = season[get_season_slot(observation, observation.phase)]
                    _observe_planned_value(covariate, slot, plan[period.count % len(plan)])
                planned[i, c] = covariate
                own_features = features[i, :, first_feature:]
                _write_planned_features(
                    covariate, plan, season, observation, period.count, horizons, targets[i, :, c], own_features
                )
                first_feature += _PLANNED_FEATURE_COUNT
            elif is_new_period:
                value = inputs[i, layout.first_channel + c - planned_count]
                if covariate.count or not math.isnan(value):
                    _observe_value(covariate, covariate.value if math.isnan(value) else value)
            for k in range(len(horizons)):
                _write_past_features(covariate, features[i, k][first_feature:])
            first_feature += _PAST_FEATURE_COUNT
