"""The online regression, applied to the monthly changes that a year-on-year rate implies.

The forecast subtracts the changes that are about to leave the 12-month window.
"""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.state.columns import define_record
from tickcast.pipelines.state.observations import MAX_SEASON_SLOTS, advance_phase, get_season_slot

from . import regression

_RATE = define_record(
    value=np.float64,
    slot=np.int64,
    largest_change=np.float64,
    implied=(np.float64, (MAX_SEASON_SLOTS,)),  # per slot, the change that is still part of the rate
)


class BaseEffect(regression.Regression):
    snapshot_key = "BaseEffect"
    names: tuple[str, ...] = ("base-effect",)

    def __init__(self, settings: Settings, horizons: Array) -> None:
        super().__init__(settings, horizons)
        self._forecast_changes = np.empty(MAX_SEASON_SLOTS)  # scratch: the implied changes that were forecast
        self.state.add(rates=_RATE)

    def plan_calls(self, calls: CallPlan, observations: Array, target_times: Array | None, out: Array) -> None:
        state, scratch = self.state, (self._scratch, self._forecast_changes)
        calls.add(
            _update_batch,
            observations,
            state.rates,
            state.regression,
            state.slots,
            self._parameters,
            self._horizons,
            *scratch,
            out[0],
        )


@kernel
def _observe_rate(
    rate: Record, state: Record, slots: Array, observation: Record, parameters: Record, coefficients: Array
) -> None:
    slot_index = get_season_slot(observation, observation.phase) if state.season_length else 0
    change = observation.value - rate.value if state.winsorizer.has_value else 0.0
    rate.implied[slot_index] += change
    rate.largest_change = max(rate.largest_change, abs(change))
    # Winsorize the implied index, not the rate: a large change that leaves the window is predictable.
    regression.observe_value(
        state, slots, observation, state.winsorizer.last_value + rate.implied[slot_index], parameters, coefficients
    )
    rate.implied[rate.slot] -= state.winsorizer.reverted_excess
    rate.implied[slot_index] += state.winsorizer.reverted_excess
    rate.value = observation.value
    rate.slot = slot_index


@kernel
def _update_batch(
    observations: Array,
    rates: Array,
    states: Array,
    all_slots: Array,
    parameter_records: Array,
    horizons: Array,
    scratch: Array,
    forecast_changes: Array,
    out: Array,
) -> None:
    parameters = parameter_records[0]
    coefficients = scratch[0]
    features = scratch[1]
    for i in range(len(observations)):
        observation = observations[i]
        rate = rates[observation.row]
        state = states[observation.row]
        slots = all_slots[observation.row]
        if regression.sync_season_length(state, slots, observation, parameters):
            for j in range(MAX_SEASON_SLOTS):
                rate.implied[j] = rate.value / max(state.season_length, 1)
        if observation.is_observed:
            _observe_rate(rate, state, slots, observation, parameters, coefficients)
        regression.start_projection(state, parameters, coefficients, features)
        level, phase, k = observation.value, observation.phase, 0
        for lead in range(1, horizons[-1] + 1):
            if state.season_length:
                phase = advance_phase(observation, phase)
                slot_index = get_season_slot(observation, phase)
                change = regression.forecast_next_change(state, slots, phase, parameters, coefficients, features)
                expiring_change = (
                    rate.implied[slot_index] if lead <= state.season_length else forecast_changes[slot_index]
                )
                forecast_changes[slot_index] = change
                # The clip matters if the series is not a rate: an index implies far too large changes.
                level += min(max(change - expiring_change, -rate.largest_change), rate.largest_change)
            if lead == horizons[k]:
                out[i, k] = level if state.season_length else math.nan
                k += 1
