"""Demand as sale probability times sale size, after Croston and Teunter, Syntetos and Babai.

`long-run` is the slowest moving average alone, which suits stationary demand.
"""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators.occurrence import (
    OCCURRENCE,
    count_period,
    is_discontinued,
    mix_averages,
    update_averages,
)
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.state.columns import Columns, define_record
from tickcast.pipelines.state.observations import MAX_SEASON_SLOTS, advance_phase, get_season_slot

_WARM_UP_SALES = 2  # sales before the mean size is reliable enough to clip by
_BIAS_DECAY = 0.97  # per period
_BIAS_PRIOR_SALES = 5  # shrinks the bias correction towards 1
_MAX_BIAS_CORRECTION = 1.5
_SIZE_RATE = 0.1  # smoothing rate of the mean size, per sale
_MAX_SEASONAL_SIZES = 3.0  # limits the influence of one order on the seasonal factors
_SEASONAL_DECAY = 0.95  # per visit of a slot
_SEASONAL_PRIOR_SALES = 8  # shrinks the seasonal factors towards 1
_BULK_RATE = 0.005  # smoothing rate of the bulk excess, per period
_MEAN_WEIGHT = 0.3  # the forecast mixes plain moving averages with probability times size
_PRODUCT_WEIGHT = 0.7

_BULK_THRESHOLD = 5.0  # in mean sizes; the excess of a larger order enters only the long-run average
_OUTLIER_THRESHOLD = 100.0  # in mean sizes; a larger order is an outlier, and is replaced by the bulk threshold


_STATE = define_record(
    occurrence=OCCURRENCE,
    means=(np.float64, (3,)),
    orders=(np.float64, (3,)),  # moving averages of demand, in mean sizes
    size=np.float64,
    bulk=np.float64,
    rate=np.float64,  # the forecast before the seasonal factor and the bias correction
    sold=np.float64,  # decayed totals of demand and of forecasts, whose ratio is the bias correction
    forecast=np.float64,
)
_SLOT = define_record(sold=np.float64, expected=np.float64)  # decayed totals, in mean sizes


class Intermittent:
    snapshot_key = "Intermittent"
    names: tuple[str, ...] = ("intermittent", "long-run")

    def __init__(self, settings: Settings, horizons: Array) -> None:
        self._horizons = horizons
        self.state = Columns(demand=_STATE, slots=(_SLOT, (MAX_SEASON_SLOTS,)))

    def plan_calls(self, calls: CallPlan, observations: Array, target_times: Array | None, out: Array) -> None:
        calls.add(_update_batch, observations, self.state.demand, self.state.slots, self._horizons, out)

    def clear_rows(self, rows: Array) -> None:
        self.state.clear_rows(rows)


@kernel
def _observe_demand(state: Record, slot: Record, demand: float) -> None:
    if state.occurrence.sales > _WARM_UP_SALES and demand > _OUTLIER_THRESHOLD * state.size:
        demand = _BULK_THRESHOLD * state.size
    if state.occurrence.sales:
        state.sold = _BIAS_DECAY * state.sold + demand
        state.forecast = _BIAS_DECAY * state.forecast + state.rate
    count_period(state.occurrence, demand > 0)
    clipped_demand = min(demand, _BULK_THRESHOLD * state.size) if state.occurrence.sales > _WARM_UP_SALES else demand
    if demand > 0:
        state.size += max(_SIZE_RATE, 1 / state.occurrence.sales) * (clipped_demand - state.size)
    if state.size > 0:
        relative_demand = min(demand / state.size, _MAX_SEASONAL_SIZES)
        update_averages(state.orders, relative_demand, state.occurrence.periods)
        slot.sold = _SEASONAL_DECAY * slot.sold + relative_demand
        slot.expected = _SEASONAL_DECAY * slot.expected + state.orders[1]
    update_averages(state.means, clipped_demand, state.occurrence.periods)
    state.bulk += max(_BULK_RATE, 1 / max(state.occurrence.periods, 1.0)) * (demand - clipped_demand - state.bulk)
    state.rate = (
        _MEAN_WEIGHT * mix_averages(state.means)
        + _PRODUCT_WEIGHT * mix_averages(state.occurrence.rates) * state.size
        + state.bulk
    )


@kernel
def _update_batch(observations: Array, states: Array, slots: Array, horizons: Array, out: Array) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        state = states[observation.row]
        if observation.is_observed:
            _observe_demand(
                state,
                slots[observation.row, get_season_slot(observation, observation.phase)],
                max(observation.value, 0.0),
            )
        correction = (
            (state.sold + _BIAS_PRIOR_SALES * state.size) / (state.forecast + _BIAS_PRIOR_SALES * state.size)
            if state.size > 0
            else 1.0
        )
        correction = min(max(correction, 1 / _MAX_BIAS_CORRECTION), _MAX_BIAS_CORRECTION)
        if is_discontinued(state.occurrence, observation):  # the slow averages would take a year to follow
            correction *= state.occurrence.rates[1]
        phase = observation.phase
        k = 0
        for lead in range(1, horizons[-1] + 1):
            phase = advance_phase(observation, phase)
            if lead == horizons[k]:
                slot = slots[observation.row, get_season_slot(observation, phase)]
                factor = correction * (
                    (slot.sold + _SEASONAL_PRIOR_SALES) / (slot.expected + _SEASONAL_PRIOR_SALES)
                    if observation.season_length
                    else 1.0
                )
                out[0, i, k] = factor * state.rate
                out[1, i, k] = factor * (state.means[2] + state.bulk)
                k += 1
