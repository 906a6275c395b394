"""For each horizon, a regression of the forecast's error on the covariates' features.

The last feature is the forecast's own change from the latest value. The experts mistake a covariate's past effects
for dynamics of the series, and this feature takes those out again. It is applied only together with a covariate.
"""

import math

import numpy as np

from ..batches import Array
from ..estimators.sparse_regression import (
    COEFFICIENTS,
    REGRESSION_SUMS,
    Regression,
    get_matrix_shape,
    learn_example,
    predict_response,
)
from ..intervals.calibration import Calibration
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..settings import Settings
from ..state.columns import Columns, define_record
from ..state.observations import compute_pending_offsets, get_pending_slot

_DECAY = 0.998
_SKILL_DECAY = 0.99
_UNIT_RATE = 0.01
_VARIANCE_RATE = 0.05
_EARLY_VARIANCE_COUNT = 6  # speeds up the first updates, because the errors fall while the regression learns
_WARMUP_COUNT = 3  # observations whose forecasts rest on too little to learn from
_MAX_RESIDUAL = 5.0  # widths
_MAX_CHANGE = 10.0  # units
_MAX_WIDTH_RATIO = 3.0  # between the unit and a width, in the weight of an example
_PRIOR_SHIFT_SQUARES = 1.0  # squared widths of corrections that came true, before any outcome
_PRIOR_ERROR_SQUARES = 3.0  # squared widths of errors that no correction reduced
# Fractions of the variance explained, between which the bounds pass to those calibrated on the corrected errors.
_MIN_CALIBRATION_SKILL, _FULL_CALIBRATION_SKILL = 0.1, 0.4

_HORIZON = define_record(
    count=np.int64,
    unit=np.float64,  # a slow average of the width, in which the regression measures errors
    corrected_variance=np.float64,  # recent, in the units of the series
    # Decaying sums over matured forecasts, in squared widths.
    shift_squares=np.float64,
    shift_products=np.float64,  # of shift and error
    error_squares=np.float64,
    corrected_squares=np.float64,
)
_PENDING = define_record(point=np.float64, width=np.float64, unit=np.float64, shift=np.float64, weight=np.float64)


class ErrorCorrection:
    snapshot_key = "CovariateCorrection"

    def __init__(self, settings: Settings, horizons: Array, feature_owners: Array) -> None:
        self._offsets = compute_pending_offsets(horizons)
        self._feature_owners = feature_owners
        self._floor = 0.0 if settings.traits.is_flow else -math.inf
        self.calibration = Calibration(settings.levels, horizons)
        self.calibration.snapshot_key = "CovariateCalibration"
        feature_count = len(feature_owners) + 1
        self.state = Columns(
            horizons=(_HORIZON, (len(horizons),)),
            regression_sums=(REGRESSION_SUMS, (len(horizons),)),
            regression_matrices=(np.float64, (len(horizons), *get_matrix_shape(feature_count))),
            pending=(_PENDING, (self._offsets[-1],)),
            pending_features=(np.float64, (self._offsets[-1], feature_count)),
        )

    def plan_calls(
        self,
        calls: CallPlan,
        observations: Array,
        features: Array,
        point: Array,
        width: Array,
        lower: Array,
        upper: Array,
    ) -> Array:
        """Correct `point`, `width`, `lower` and `upper` in place. Return the shifts [tick, horizon, covariate]."""
        state, shifts = self.state, np.empty((*point.shape, self._feature_owners[-1] + 1))
        corrected, spread, width_ratios = np.empty((3, *point.shape))
        constants = self._offsets, self._feature_owners, self._floor
        columns = (
            state.horizons,
            state.regression_sums,
            state.regression_matrices,
            state.pending,
            state.pending_features,
        )
        outputs = corrected, spread, width_ratios, shifts
        calls.add(_correct_points, observations, features, point, width, *constants, *columns, *outputs)
        calibrated = self.calibration.plan_calls(calls, observations, corrected, spread)
        calls.add(_combine_intervals, corrected, width_ratios, *calibrated, self._floor, point, width, lower, upper)
        return shifts


@kernel
def _learn_outcome(
    state: Record, regression: Regression, forecast: Record, features: Array, value: float, horizon: int
) -> None:
    error, width = value - forecast.point, forecast.width
    error = forecast.shift + min(max(error - forecast.shift, -_MAX_RESIDUAL * width), _MAX_RESIDUAL * width)
    residual = error - forecast.weight * forecast.shift
    # A forecast whose width was far too small must not outweigh all others.
    scale = max(width, forecast.unit / _MAX_WIDTH_RATIO, abs(forecast.shift) / _MAX_RESIDUAL)
    state.shift_squares = _SKILL_DECAY * state.shift_squares + (forecast.shift / scale) ** 2
    state.shift_products = _SKILL_DECAY * state.shift_products + forecast.shift * error / scale**2
    state.error_squares = _SKILL_DECAY * state.error_squares + (error / scale) ** 2
    state.corrected_squares = _SKILL_DECAY * state.corrected_squares + (residual / scale) ** 2
    rate = max(_VARIANCE_RATE, _EARLY_VARIANCE_COUNT / (regression.sums.example_count + _EARLY_VARIANCE_COUNT))
    state.corrected_variance += rate * (residual**2 - state.corrected_variance)
    overlap = 1 - 1 / horizon  # of consecutive forecasts
    learn_example(regression, features, error / forecast.unit, (forecast.unit / scale) ** 2, _DECAY, overlap)


@kernel
def _correct_points(
    observations: Array,
    features: Array,
    points: Array,
    widths: Array,
    offsets: Array,
    feature_owners: Array,
    floor: float,
    horizons: Array,
    regression_sums: Array,
    regression_matrices: Array,
    pending: Array,
    pending_features: Array,
    corrected: Array,
    spreads: Array,
    width_ratios: Array,
    shifts: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        for k in range(len(offsets) - 1):
            row, slot, width = observation.row, get_pending_slot(observation, offsets, k), widths[i, k]
            state, forecast = horizons[row, k], pending[row, slot]
            regression = Regression(regression_sums[row, k], regression_matrices[row, k])
            if observation.is_observed and observation.count > _WARMUP_COUNT:
                if forecast.width > 0 and forecast.unit > 0:
                    horizon = offsets[k + 1] - offsets[k]
                    _learn_outcome(state, regression, forecast, pending_features[row, slot], observation.value, horizon)
                if width > 0:
                    state.count += 1
                    clipped_width = min(width, _MAX_WIDTH_RATIO * state.unit) if state.unit else width
                    state.unit += max(_UNIT_RATE, 2 / (state.count + 1)) * (clipped_width - state.unit)
            weight = (state.shift_products + _PRIOR_SHIFT_SQUARES) / (state.shift_squares + _PRIOR_SHIFT_SQUARES)
            forecast.point = points[i, k]
            forecast.width = width
            forecast.unit = state.unit
            forecast.weight = min(max(weight, 0.0), 1.0)
            stored, coefficients = pending_features[row, slot], regression.matrix[COEFFICIENTS]
            change = (forecast.point - observation.value) / state.unit if state.unit else 0.0
            stored[-1] = min(max(change, -_MAX_CHANGE), _MAX_CHANGE)
            has_effect = False
            for c in range(shifts.shape[2]):
                shifts[i, k, c] = 0.0
            for j, owner in enumerate(feature_owners):
                stored[j] = features[i, k, j]
                shifts[i, k, owner] += forecast.weight * state.unit * coefficients[j] * stored[j]
                has_effect |= coefficients[j] != 0
            forecast.shift = state.unit * predict_response(regression, stored) if has_effect else 0.0
            corrected[i, k] = max(forecast.point + forecast.weight * forecast.shift, floor)
            explained = (state.error_squares - state.corrected_squares) / (state.error_squares + _PRIOR_ERROR_SQUARES)
            width_ratios[i, k] = ratio = math.sqrt(1 - max(explained, 0.0))
            # The model's width rises after a shock even where a covariate explained that shock.
            model_weight, corrected_variance = ratio**2 / 2, state.corrected_variance or width**2
            spreads[i, k] = math.sqrt(model_weight * (ratio * width) ** 2 + (1 - model_weight) * corrected_variance)


@kernel
def _combine_intervals(
    corrected: Array,
    width_ratios: Array,
    calibrated_widths: Array,
    calibrated_lower: Array,
    calibrated_upper: Array,
    floor: float,
    points: Array,
    widths: Array,
    lower: Array,
    upper: Array,
) -> None:
    """Shift and narrow the model's intervals, and mix in those calibrated on the corrected errors.

    The more the covariates explain, the less the shape of the model's errors says about the remaining ones.
    """
    for i in range(points.shape[0]):
        for k in range(points.shape[1]):
            point, ratio = corrected[i, k], width_ratios[i, k]
            if point == points[i, k] and ratio == 1:
                continue
            weight = (1 - ratio**2 - _MIN_CALIBRATION_SKILL) / (_FULL_CALIBRATION_SKILL - _MIN_CALIBRATION_SKILL)
            weight = min(max(weight, 0.0), 1.0)
            for bounds, calibrated in ((lower, calibrated_lower), (upper, calibrated_upper)):
                for j in range(bounds.shape[2]):
                    distance = (1 - weight) * ratio * (bounds[i, k, j] - points[i, k])
                    bounds[i, k, j] = max(point + (distance + weight * (calibrated[i, k, j] - point)), floor)
            widths[i, k] = (1 - weight) * ratio * widths[i, k] + weight * calibrated_widths[i, k]
            points[i, k] = point
