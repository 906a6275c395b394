"""The seasonal model as three experts, and as a source of candidates for the pretrained network."""

import math

import numpy as np

from tickcast.pipelines.batches import NAT, Array
from tickcast.pipelines.calendars.day_table import build_day_table
from tickcast.pipelines.calendars.time_zones import load_zone_table, to_local
from tickcast.pipelines.estimators.damping import sum_damped_steps
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import kernel
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.durations import DAY
from tickcast.pipelines.state.columns import Columns, define_record

from ..seasonal.calendar_effects import EFFECT_COUNT
from ..seasonal.candidates import (
    CYCLE_SHARE,
    EARLIER_CYCLES,
    EARLIER_SHORT_CYCLES,
    GROWING,
    SEASONAL_FORECAST,
    STEADY,
    forecast_candidates,
)
from ..seasonal.cycles import compute_position
from ..seasonal.state import SEASONAL_STATE, SEASONAL_TABLES, observe_value

_SLOPE_DAMPING = (0.95, 0.99)  # per step, of the fast and the slow slope
_RULES = define_record(season=np.int64, is_demand=np.bool_, needs_evidence=np.bool_)


class Seasonal:
    snapshot_key = "Seasonal"
    names: tuple[str, ...] = ("seasonal", "seasonal-growth", "earlier-cycles")

    def __init__(self, settings: Settings, horizons: Array) -> None:
        self._horizons = horizons
        self._trend_steps = sum_damped_steps(horizons, _SLOPE_DAMPING)
        self._zone = load_zone_table(settings.timezone)
        self._day_table = build_day_table(settings.holidays)
        needs_evidence = settings.traits.is_traded and not settings.season
        self._rules = np.array([(settings.season or 0, settings.traits.is_flow, needs_evidence)], _RULES)
        self._blanks = np.zeros(1, SEASONAL_STATE), np.zeros(1, SEASONAL_TABLES)
        self._effects = np.zeros(EFFECT_COUNT)
        self.state = Columns(seasonal=SEASONAL_STATE, tables=SEASONAL_TABLES)

    def plan_calls(self, calls: CallPlan, observations: Array, targets: Array | None, out: Array) -> Array:
        """Return the candidates [tick, horizon]. Without `targets` the call only learns."""
        target_times = np.zeros((len(observations), 0), np.int64) if targets is None else targets.view(np.int64)
        forecasts = np.empty(target_times.shape, SEASONAL_FORECAST)
        calendar = self._rules, self._zone, self._day_table, self._horizons, self._trend_steps
        state = self.state.seasonal, self.state.tables, self._blanks, self._effects
        calls.add(_update_batch, observations, target_times, *calendar, *state, forecasts, out)
        return forecasts

    def clear_rows(self, rows: Array) -> None:
        self.state.clear_rows(rows)


@kernel
def _update_batch(
    observations: Array,
    target_times: Array,
    rules: Array,
    zone: Array,
    day_table: Array,
    horizons: Array,
    trend_steps: Array,
    states: Array,
    all_tables: Array,
    blanks: tuple[Array, Array],
    effects: Array,
    forecasts: Array,
    out: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        state = states[observation.row]
        if observation.is_observed:
            observe_value(
                states, all_tables, observation, to_local(zone, observation.time), rules[0], day_table, blanks
            )
        for k in range(target_times.shape[1]):
            forecast = forecasts[i, k]
            forecast.flags[CYCLE_SHARE] = 0.0
            if state.count and target_times[i, k] != NAT and observation.interval == state.cycles.interval:
                local_time = to_local(zone, target_times[i, k])
                position = compute_position(state.cycles, local_time, observation.count + horizons[k])
                forecast_candidates(
                    state,
                    all_tables[observation.row],
                    day_table,
                    observation.value,
                    position,
                    local_time // DAY,
                    trend_steps[k],
                    effects,
                    forecast,
                )
            # One day a year ago is too noisy to forecast a day from, so daily data looks back by weeks.
            earlier = EARLIER_SHORT_CYCLES if observation.interval == DAY else EARLIER_CYCLES
            has_cycle = forecast.flags[CYCLE_SHARE] != 0
            for expert, candidate in enumerate((STEADY, GROWING, earlier)):
                out[expert, i, k] = observation.value + forecast.changes[candidate] if has_cycle else math.nan
