"""The fuzzy forecast's width, and interval bounds that are calibrated online, per horizon, to their levels."""

import math

import numpy as np
from scipy.special import stdtrit

from ..batches import Array
from ..estimators.quantile_tracking import compute_gain, compute_quantile_step, update_miss_score
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..models.volatility.conditional import DEVIATIONS_PER_MEAN
from ..state.columns import Columns, define_record
from ..state.observations import compute_pending_offsets, get_pending_slot

_MIN_SCALE_RATE = 0.003  # keeps the scale adaptive on a long series
_ONE_STEP_PRIOR_OUTCOMES = 150  # weights of the initial scale, in outcomes
_MULTI_STEP_PRIOR_OUTCOMES = 10
_EXCESS_PRIOR_OUTCOMES = 50
_MAX_ABSOLUTE_Z = 4.0  # limits on the influence of one outlier
_MAX_SQUARED_Z = 25.0
_MIN_RATIO = -0.999  # keeps the corrected spread positive
_SMALL_SAMPLE_COUNT = 100  # observations from which the small-sample correction is negligible

DEGREES_OF_FREEDOM = 7  # degrees of freedom of the initial Student's t distribution
_OPPOSITE_STEP_FRACTION = 0.3  # fraction of one bound's step that is also applied to the opposite bound
_WARM_UP_COUNT = 3  # initial forecasts that have too little data to calibrate on

_SCALE = define_record(
    outcome_count=np.int64,
    ratio=np.float64,  # mean absolute error over the variance model's expectation, minus 1
    excess=np.float64,  # mean squared error in units of the corrected spread, minus 1
)
_SIDE = define_record(adjustment=np.float64, miss_score=np.float64)  # adjustment: bound over prior, minus 1


class Calibration:
    snapshot_key = "Calibration"

    def __init__(self, levels: tuple[float, ...], horizons: Array) -> None:
        self._offsets = compute_pending_offsets(horizons)
        self._tails = (1 - np.array(levels)) / 2
        self._priors = stdtrit(DEGREES_OF_FREEDOM, 1 - self._tails) * math.sqrt(1 - 2 / DEGREES_OF_FREEDOM)
        self.state = Columns(
            pending=(np.float64, (self._offsets[-1], 2)),  # each forecast's point and spread
            scales=(_SCALE, (len(horizons),)),
            sides=(_SIDE, (len(horizons), 2, len(levels))),
        )

    def plan_calls(
        self, calls: CallPlan, observations: Array, point: Array, spread: Array
    ) -> tuple[Array, Array, Array]:
        """Return the fuzzy widths, and the lower and upper bounds."""
        width = np.empty(point.shape)
        bounds = np.empty((2, *point.shape, len(self._tails)))
        state = self.state
        columns = state.pending, state.scales, state.sides
        calls.add(
            _update_batch,
            observations,
            point,
            spread,
            self._offsets,
            self._tails,
            self._priors,
            *columns,
            width,
            bounds,
        )
        return width, bounds[0], bounds[1]


@kernel
def _learn_outcome(state: Record, sides: Array, z: float, tails: Array, priors: Array, horizon: int) -> None:
    """Update the scale and the bounds of one horizon. `z` is the error divided by its forecast's spread."""
    state.outcome_count += 1
    z /= 1 + state.ratio
    for side in range(2):
        for j, tail in enumerate(tails):
            bound, opposite = sides[side, j], sides[1 - side, j]
            is_miss = (2 * side - 1) * z > priors[j] * (1 + bound.adjustment)
            quantile_step = compute_quantile_step(is_miss, tail, state.outcome_count, horizon)
            bound.adjustment += min(quantile_step * compute_gain(bound.miss_score), 1.0) * (1 + bound.adjustment)
            opposite.adjustment += _OPPOSITE_STEP_FRACTION * quantile_step * (1 + opposite.adjustment)
            bound.miss_score = update_miss_score(bound.miss_score, is_miss, tail, horizon)
    # The variance model is well scaled at horizon 1, but ignores trends and mean reversion at longer horizons.
    gain = max(
        _MIN_SCALE_RATE,
        1 / (state.outcome_count + (_ONE_STEP_PRIOR_OUTCOMES if horizon == 1 else _MULTI_STEP_PRIOR_OUTCOMES)),
    )
    state.ratio += gain * (1 + state.ratio) * (min(DEVIATIONS_PER_MEAN * abs(z), _MAX_ABSOLUTE_Z) - 1)
    state.ratio = max(state.ratio, _MIN_RATIO)
    state.excess += max(_MIN_SCALE_RATE, 1 / (state.outcome_count + _EXCESS_PRIOR_OUTCOMES)) * (
        min(z**2, _MAX_SQUARED_Z) - 1 - state.excess
    )


@kernel
def _update_batch(
    observations: Array,
    point: Array,
    spread: Array,
    offsets: Array,
    tails: Array,
    priors: Array,
    pending: Array,
    scales: Array,
    all_sides: Array,
    width: Array,
    bounds: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        # A spread estimated from few errors is uncertain, which widens the outer quantiles most.
        uncertainty = 1 / observation.count if 0 < observation.count < _SMALL_SAMPLE_COUNT else 0.0
        is_informative = observation.is_observed and not observation.is_idle
        for k in range(len(offsets) - 1):
            horizon = offsets[k + 1] - offsets[k]
            pending_forecast = pending[observation.row, get_pending_slot(observation, offsets, k)]
            state = scales[observation.row, k]
            sides = all_sides[observation.row, k]
            if (
                is_informative
                and observation.count > horizon + _WARM_UP_COUNT
                and pending_forecast[1] > 0
                and observation.value != pending_forecast[0]
            ):
                _learn_outcome(
                    state,
                    sides,
                    (observation.value - pending_forecast[0]) / pending_forecast[1],
                    tails,
                    priors,
                    horizon,
                )
            pending_forecast[0], pending_forecast[1] = point[i, k], spread[i, k]
            corrected_spread = spread[i, k] * (1 + state.ratio)
            width[i, k] = corrected_spread * math.sqrt(1 + state.excess)
            for side in range(2):
                multiplier = 0.0
                for j, prior in enumerate(priors):
                    multiplier = max(
                        multiplier, prior * (1 + sides[side, j].adjustment) * (1 + uncertainty * (1 + prior**2) / 2)
                    )
                    bounds[side, i, k, j] = point[i, k] + (2 * side - 1) * multiplier * corrected_spread
