"""Classifying ticks as observations, late ticks, duplicates or revisions, and passing them to the forecaster."""

from dataclasses import replace

import numpy as np

from ..batches import COVARIATE, Array, Forecasts, Ticks
from ..forecaster import Forecaster
from ..jit.compilation import kernel
from ..state.columns import Columns, define_record
from ..state.observations import WINDOW_LENGTH
from .line_log import ROUNDING_TOLERANCE
from .reject_log import RejectLog
from .rollback import drop_observations_after
from .row_filter import RowFilter
from .stockouts import STOCKOUT_HELD
from .tick_ids import NO_ID, hash_ids

_LATEST = define_record(
    has_ticks=np.bool_,
    had_stockout=np.bool_,  # some period was out of stock, so the window lacks it
    time=np.int64,
    value=np.float64,  # in the input's units; NaN if it has to be looked up
    stockout_time=np.int64,  # the latest such period
    pass_number=np.int64,  # scratch, and 0 between batches
    id_hash=np.int64,  # of the latest period's row, for demand totals
    is_resending=np.bool_,  # since that row, an earlier period has come again unchanged
)
_LATE, _DUPLICATE = -1, -2
_ROLLBACK_GROUP_SIZE = 64  # relearned together, which bounds memory
_DEGRADED_PERIODS = 30  # after an ambiguous row
_AMBIGUOUS_DETAIL = (
    'its period already has a row; if rows are sales lines, set every = "1d" or the like to add them up, '
    "and if a later row replaces the earlier one, set revise_latest = true"
)


class Sequencer:
    def __init__(self, forecaster: Forecaster, reject_log: RejectLog) -> None:
        settings = forecaster.settings
        self._forecaster = forecaster
        self._reject_log = reject_log
        self._allows_equal_times = settings.traits.is_traded and not settings.every
        self._is_revisable = settings.traits.is_revisable
        self._is_demand = settings.traits.is_flow
        self._has_bars = bool(settings.every)
        self._sums_lines = self._is_demand and bool(settings.every)
        self._has_threshold = settings.is_filtered
        self._checks_second_rows = settings.needs_totals and not settings.revise_latest
        self._row_filter = RowFilter(forecaster.table) if self._is_revisable and not self._has_bars else None
        self._state = forecaster.table.attach_columns("latest", Columns(latest=_LATEST))

    def process_ticks(self, ticks: Ticks, rows: Array) -> Forecasts:
        """Return one forecast for each observation and each revision, in the order of `ticks`."""
        pass_numbers, is_latest = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.bool_)
        rules = self._allows_equal_times, self._is_revisable, not (self._sums_lines or self._checks_second_rows)
        if _assign_passes(
            self._state.latest, rows, ticks.time.view(np.int64), ticks.value, *rules, pass_numbers, is_latest
        ):
            return self._observe_ticks(ticks, rows)
        self._reject_log.count_skips("duplicate", (pass_numbers == _DUPLICATE).sum())
        self._reject_log.reject_ticks(ticks[pass_numbers == _LATE], "late", "its series already has a later time")
        order = np.argsort(pass_numbers, kind="stable")[(pass_numbers < 0).sum() :]
        parts = []
        for indices in np.split(order, np.flatnonzero(np.diff(pass_numbers[order])) + 1):
            if len(indices) and pass_numbers[indices[0]] % 2:
                forecasts = self._revise_ticks(ticks[indices], rows[indices], is_latest[indices])
            else:
                forecasts = self._observe_ticks(ticks[indices], rows[indices])
            parts.append(replace(forecasts, index=indices[forecasts.index]))
        joined = Forecasts.join(parts)
        return joined[np.argsort(joined.index)]

    def invalidate_latest_value(self, rows: Array) -> None:
        """Invalidate the cached latest value of `rows`, whose units or observations have changed."""
        self._state.latest["value"][rows] = np.nan

    def allow_resend(self, rows: Array) -> None:
        """Let the live feed replace the latest period of `rows`, which came from a history."""
        self._state.latest["is_resending"][rows] = True

    def roll_back(self, rows: Array, time: int) -> None:
        """Remove the observations after `time` from these ascending rows."""
        table, latest = self._forecaster.table, self._state.latest
        names = np.array(table.names, object)[rows[latest["has_ticks"][rows] & (latest["time"][rows] > time)]]
        for start in range(0, len(names), _ROLLBACK_GROUP_SIZE):
            kept = drop_observations_after(
                self._forecaster, self._reject_log, names[start : start + _ROLLBACK_GROUP_SIZE], time
            )
            kept_rows = table.get_or_create_rows(kept.series)
            latest["has_ticks"][kept_rows] = True
            latest["time"][kept_rows] = kept.time.view(np.int64)  # the last assignment to a row wins
            self.invalidate_latest_value(kept_rows)

    def _observe_ticks(self, ticks: Ticks, rows: Array) -> Forecasts:
        out_of_stock = ticks.extra.get("out_of_stock")
        if self._is_demand and out_of_stock is not None:
            self._state.latest["had_stockout"][rows[out_of_stock]] = True
            self._state.latest["stockout_time"][rows[out_of_stock]] = ticks.time.view(np.int64)[out_of_stock]
        # A held flag does not set `stockout_time`, since a late sale may fill its bar.
        if (is_held := ticks.extra.get(STOCKOUT_HELD)) is not None:
            out_of_stock = is_held if out_of_stock is None else out_of_stock | is_held
        if self._row_filter:
            self._row_filter.add_rows(ticks, rows)
        if self._checks_second_rows:
            self._state.latest["id_hash"][rows] = hash_ids(ticks.extra["id"]) if "id" in ticks.extra else NO_ID
            self._state.latest["is_resending"][rows] = False
        inputs = {name.removeprefix(COVARIATE): column for name, column in ticks.extra.items()}
        columns = ticks.series.copy(), ticks.time.copy(), ticks.value.copy()  # contiguous, and not the caller's
        forecasts = self._forecaster.observe_ticks(*columns, out_of_stock, inputs)
        self._reject_log.count_skips(
            "under_threshold" if self._has_threshold else "unusable", len(ticks) - len(forecasts)
        )
        return forecasts

    def _revise_ticks(self, ticks: Ticks, rows: Array, is_latest: Array) -> Forecasts:
        """Each series has at most one tick here. `is_latest` marks those for their series' latest period."""
        if self._checks_second_rows and (is_ambiguous := self._reject_second_rows(ticks, rows, is_latest)).any():
            indices = np.flatnonzero(~is_ambiguous)
            forecasts = self._revise_periods(ticks[indices], rows[indices], is_latest[indices])
            return replace(forecasts, index=indices[forecasts.index])
        return self._revise_periods(ticks, rows, is_latest)

    def _reject_second_rows(self, ticks: Ticks, rows: Array, is_latest: Array) -> Array:
        """Return which ticks could be either another sales line or a new total of their period."""
        latest = self._state.latest
        is_ambiguous = is_latest & ~latest["is_resending"][rows]
        if "id" in ticks.extra:
            id_hashes = hash_ids(ticks.extra["id"])
            is_ambiguous &= (id_hashes == NO_ID) | (id_hashes != latest["id_hash"][rows])
        latest["is_resending"][rows[is_latest]] = False
        self._reject_log.reject_ticks(ticks[is_ambiguous], "ambiguous", _AMBIGUOUS_DETAIL)
        self._forecaster.identity.mark_degraded(rows[is_ambiguous], _DEGRADED_PERIODS)
        return is_ambiguous

    def _revise_periods(self, ticks: Ticks, rows: Array, is_latest: Array) -> Forecasts:
        window, times, latest = self._forecaster.window, ticks.time.view(np.int64), self._state.latest[rows]
        stored, values = window.lookup_values(rows, times), ticks.value / self._forecaster.units(rows)
        is_missing = np.isnan(stored)
        is_flagged = ticks.extra.get("out_of_stock", np.zeros(len(rows), np.bool_)) & self._is_demand
        is_flagged |= ticks.extra.get(STOCKOUT_HELD, False)
        if self._sums_lines:
            values, is_unchanged = values + np.nan_to_num(stored), ~is_missing & (values == 0)
            is_censored = is_missing & (is_flagged | (latest["had_stockout"] & (times <= latest["stockout_time"])))
        else:
            is_unchanged, is_censored = np.abs(values - stored) <= ROUNDING_TOLERANCE * np.abs(stored), is_flagged
        # `Bars` has rejected ticks that are too old, and accepts those before a series' first bar.
        is_too_old = (
            ~is_censored
            & (times < window.get_earliest_times(rows))
            & ((window.counts[rows] >= WINDOW_LENGTH) | (not self._has_bars))
        )
        if self._row_filter:
            is_unchanged |= is_too_old & self._row_filter.add_rows(ticks, rows)
            is_too_old &= ~is_unchanged
        self._state.latest["is_resending"][rows[is_unchanged & ~is_latest & self._checks_second_rows]] = True
        is_under_threshold = ~(is_censored | is_unchanged | is_too_old) & is_missing & self._has_threshold
        self._reject_log.count_skips("out_of_stock", is_censored.sum())
        self._reject_log.count_skips("duplicate", (is_unchanged & ~is_censored).sum())
        self._reject_log.reject_ticks(ticks[is_too_old], "too_old", "it is older than its series' stored observations")
        self._reject_log.reject_ticks(
            ticks[is_under_threshold], "late", "its period did not pass the threshold, so cannot be revised"
        )
        indices = np.flatnonzero(~(is_censored | is_unchanged | is_too_old | is_under_threshold))
        if not len(indices):
            return self._observe_ticks(ticks[indices], rows[indices])
        window.replace_values(rows[indices], times[indices], values[indices])
        return replace(self._forecaster.republish(ticks.series[indices]), index=indices)


@kernel
def _assign_passes(
    latest: Array,
    rows: Array,
    times: Array,
    values: Array,
    allows_equal_times: bool,
    is_revisable: bool,
    skips_repeats: bool,
    pass_numbers: Array,
    is_latest: Array,
) -> bool:
    """Assign pass numbers that preserve each series' order. Observations get even ones, revisions odd ones.

    Return whether all ticks are new observations.
    """
    are_all_new = True
    for i, row in enumerate(rows):
        state = latest[row]
        if not state.has_ticks or times[i] > state.time or (allows_equal_times and times[i] == state.time):
            state.has_ticks = True
            state.time = times[i]
            state.value = values[i]
            pass_numbers[i] = state.pass_number
            continue
        are_all_new = False
        if not is_revisable:
            pass_numbers[i] = _LATE
        elif times[i] == state.time and values[i] == state.value and skips_repeats:
            pass_numbers[i] = _DUPLICATE
        else:
            pass_numbers[i] = state.pass_number + 1
            state.pass_number += 2
            if times[i] == state.time:
                state.value = np.nan
                is_latest[i] = True
    if not are_all_new:
        for row in rows:
            latest[row].pass_number = 0
    return are_all_new
