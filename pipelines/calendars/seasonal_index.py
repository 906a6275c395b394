"""Each observation's position in its series' season, in local time, and its forecasts' target times."""

import numpy as np

from ..batches import TIME, Array
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..settings.durations import DAY, YEAR
from ..settings.time import TimeSettings
from ..state.columns import Columns
from ..state.observations import MAX_SEASON_SLOTS
from .dates import get_month, get_weekday
from .exchanges import find_next_session, load_calendar
from .frequency import FREQUENCY_STATE, update_frequency
from .target_times import compute_target_times
from .time_zones import load_zone_table, to_local


class SeasonalIndex:
    snapshot_key = "Clock"

    def __init__(self, settings: TimeSettings, horizons: Array) -> None:
        self._horizons = horizons
        self._season = settings.season or 0
        self._bar_step = settings.bar_step
        self._zone = load_zone_table(settings.timezone)
        self._calendar = load_calendar(settings.calendar)
        self.state = Columns(frequencies=FREQUENCY_STATE)

    def plan_calls(self, calls: CallPlan, observations: Array) -> Array:
        """Update the frequencies and fill in the seasonal fields. Return the target times [tick, horizon]."""
        targets = np.empty((len(observations), len(self._horizons)), np.int64)
        frequencies, (days, hours) = self.state.frequencies, self._calendar
        parameters = self._season, self._bar_step, self._zone, days, hours, self._horizons
        calls.add(_update_frequencies, observations, frequencies, *parameters, targets)
        return targets.view(TIME)

    def assign_seasonal_index(self, observations: Array) -> Array:
        """Fill in the seasonal fields of replayed observations, without updating the frequencies."""
        _assign_indices(observations, self.state.frequencies, self._season, self._zone)
        return observations


@kernel
def _assign_index(observation: Record, state: Record, season: int, local_time: int) -> None:
    observation.interval = 0
    observation.season_length = 0
    observation.closed_weekdays = 0
    if not state.is_regular:
        return
    observation.interval = state.step if state.step > 0 else -state.step * (YEAR // 12)
    if state.step < 0:
        position, stride, cycle = get_month(local_time) + 0.5, -state.step, 12
    elif state.step == DAY and season == 0:
        position, stride, cycle = get_weekday(local_time) + 0.5, 1, 7
        observation.closed_weekdays = state.weekdays_closed
    elif state.step == DAY:  # a configured season counts the open days
        stride = cycle = 1
        open_day_count = earlier_open_day_count = 0
        for day in range(7):
            if not state.weekdays_closed >> day & 1:
                open_day_count += 1
                earlier_open_day_count += day < get_weekday(local_time)
        position = (local_time // DAY + 3) // 7 * open_day_count + earlier_open_day_count + 0.5
    else:
        position, stride, cycle = local_time + state.step / 2, state.step, DAY if state.step < DAY else YEAR
    if season > 0:
        cycle = season * stride
    if cycle >= 2 * stride:
        observation.phase = position % cycle / cycle
        observation.phase_step = stride / cycle
        observation.season_length = min(cycle // stride, MAX_SEASON_SLOTS)


@kernel
def _update_frequencies(
    observations: Array,
    frequencies: Array,
    season: int,
    bar_step: int,
    zone: Array,
    days: Array,
    hours: Array,
    horizons: Array,
    targets: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        state, local_time = frequencies[observation.row], to_local(zone, observation.time)
        if state.tick_count == 0 or observation.is_observed or observation.time > state.time:
            update_frequency(state, observation.time, local_time, bar_step)
            session = find_next_session(hours, observation.time)
            state.has_off_hours_ticks |= (
                session >= 0 and observation.time + abs(state.step) <= hours[0, session] and state.step != 0
            )
        _assign_index(observation, state, season, local_time)
        compute_target_times(state, zone, days, hours, horizons, targets[i])


@kernel
def _assign_indices(observations: Array, frequencies: Array, season: int, zone: Array) -> None:
    for i in range(len(observations)):
        _assign_index(observations[i], frequencies[observations[i].row], season, to_local(zone, observations[i].time))
