"""Demand intervals as quantiles of a hurdle distribution, because scaled errors collapse on runs of zeros."""

import math

import numpy as np

from ..batches import Array
from ..estimators.occurrence import mix_averages
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..state.columns import Columns, define_record
from ..state.observations import (
    MAX_SEASON_SLOTS,
    advance_phase,
    compute_pending_offsets,
    get_pending_slot,
    get_season_slot,
    prefetch_pending,
)
from . import hurdle

_ERROR_WINDOW = 100  # outcomes in the mean squares that scale the width
_MAX_SQUARED_ERROR_RATIO = 100  # limits an error to 10 spreads
_WIDTH_PRIOR_WEIGHT = 0.1  # shrinks the width towards the one-step spread

_CLOSED_MISSED_SALES = 6.0  # consecutive expected sales that a seasonal slot must miss to count as closed

_PENDING_FORECAST = define_record(
    point=np.float64, spread=np.float64, probability=np.float64, size=np.float64, mean=np.float64
)
# Recent mean squares of the errors, and of the one-step spreads at their origins.
_HORIZON = define_record(sizes=hurdle.SIZES, errors=np.float64, spreads=np.float64)


class DemandIntervals:
    snapshot_key = "DemandIntervals"

    def __init__(self, levels: tuple[float, ...], horizons: Array) -> None:
        self._offsets = compute_pending_offsets(horizons)
        tails = (1 - np.array(levels)) / 2
        self._quantile_levels = np.array([tails, 1 - tails])
        self.state = Columns(
            sales=hurdle.SALES,
            missed_sales=(np.float32, (MAX_SEASON_SLOTS,)),
            pending=(_PENDING_FORECAST, (self._offsets[-1],)),
            horizons=(_HORIZON, (len(horizons),)),
            adjustments=(np.float64, (len(horizons), *self._quantile_levels.shape)),
        )

    def plan_calls(
        self, calls: CallPlan, observations: Array, point: Array, spread: Array
    ) -> tuple[Array, Array, Array]:
        """Return the fuzzy widths, and the lower and upper bounds."""
        width = np.empty(point.shape)
        bounds = np.empty((2, *point.shape, self._quantile_levels.shape[1]))
        state = self.state
        columns = state.sales, state.missed_sales, state.pending, state.horizons, state.adjustments
        calls.add(
            _update_batch, observations, point, spread, self._offsets, self._quantile_levels, *columns, width, bounds
        )
        return width, bounds[0], bounds[1]


@kernel
def _learn_outcome(
    state: Record,
    adjustments: Array,
    pending_forecast: Record,
    observation: Record,
    quantile_levels: Array,
    horizon: int,
) -> None:
    state.errors += (
        min(
            (observation.value - pending_forecast.point) ** 2,
            _MAX_SQUARED_ERROR_RATIO * horizon * pending_forecast.spread**2,
        )
        - state.errors
    ) / _ERROR_WINDOW
    state.spreads += (pending_forecast.spread**2 - state.spreads) / _ERROR_WINDOW
    for side in range(2):
        for j, quantile_level in enumerate(quantile_levels[side]):
            bound = hurdle.compute_quantile(
                state.sizes, pending_forecast.probability, pending_forecast.size, quantile_level, adjustments[side, j]
            )
            if bound > 0:
                adjustments[side, j] = hurdle.update_adjustment(
                    adjustments[side, j], observation.value > bound, quantile_level, observation.count, horizon
                )
    if observation.value > 0:
        hurdle.update_size_distribution(
            state.sizes, observation.value / pending_forecast.size, pending_forecast.mean, horizon, False
        )


@kernel
def _observe_period(sales: Record, missed_sales: Array, observation: Record) -> None:
    """Count the period's sale. A closed slot, such as a shop's Sunday, does not lower the sale probability."""
    slot = get_season_slot(observation, observation.phase)
    if observation.value > 0 or not observation.season_length or missed_sales[slot] < _CLOSED_MISSED_SALES:
        hurdle.observe_demand(sales, observation.value)
    slot_fraction = min(observation.season_length * observation.phase_step, 1.0)
    missed_sales[slot] = (
        0.0 if observation.value > 0 else missed_sales[slot] + slot_fraction * mix_averages(sales.occurrence.rates)
    )


@kernel
def _update_batch(
    observations: Array,
    point: Array,
    spread: Array,
    offsets: Array,
    quantile_levels: Array,
    all_sales: Array,
    all_missed_sales: Array,
    pending: Array,
    horizons: Array,
    all_adjustments: Array,
    width: Array,
    bounds: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        prefetch_pending(pending, observations, i + 1, offsets)
        sales = all_sales[observation.row]
        missed_sales = all_missed_sales[observation.row]
        if observation.is_observed:
            _observe_period(sales, missed_sales, observation)
        rate = mix_averages(sales.occurrence.rates)
        phase = observation.phase
        previous_horizon = 0
        for k in range(len(offsets) - 1):
            horizon = offsets[k + 1] - offsets[k]
            state = horizons[observation.row, k]
            adjustments = all_adjustments[observation.row, k]
            pending_forecast = pending[observation.row, get_pending_slot(observation, offsets, k)]
            if observation.is_observed and observation.count > horizon + 1 and pending_forecast.size > 0:
                _learn_outcome(state, adjustments, pending_forecast, observation, quantile_levels, horizon)
            for _ in range(horizon - previous_horizon):
                phase = advance_phase(observation, phase)
            probability = hurdle.estimate_sale_probability(sales)
            previous_horizon = horizon
            if observation.season_length and missed_sales[get_season_slot(observation, phase)] >= _CLOSED_MISSED_SALES:
                probability /= 1 + missed_sales[get_season_slot(observation, phase)]
            pending_forecast.point = point[i, k]
            pending_forecast.spread = spread[i, 0]
            pending_forecast.probability = probability
            pending_forecast.mean = state.sizes.mean
            pending_forecast.size = hurdle.estimate_sale_size(sales, point[i, k], rate)
            prior = _WIDTH_PRIOR_WEIGHT * pending_forecast.spread**2
            width[i, k] = (
                pending_forecast.spread * math.sqrt((state.errors + prior) / (state.spreads + prior))
                if prior > 0
                else 0.0
            )
            low = high = point[i, k]
            for j in range(quantile_levels.shape[1]):
                low = min(
                    low,
                    hurdle.round_to_lots(
                        sales,
                        hurdle.compute_quantile(
                            state.sizes, probability, pending_forecast.size, quantile_levels[0, j], adjustments[0, j]
                        ),
                    ),
                )
                high = max(
                    high,
                    hurdle.round_to_lots(
                        sales,
                        hurdle.compute_quantile(
                            state.sizes, probability, pending_forecast.size, quantile_levels[1, j], adjustments[1, j]
                        ),
                    ),
                )
                bounds[0, i, k, j], bounds[1, i, k, j] = low, high
