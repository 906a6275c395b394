"""Removing ticks before the watermark: invalid ones, duplicate trades, and those that history covers."""

from dataclasses import replace

import numpy as np

from ..batches import HEARTBEAT, MAX_VALUE, TICK, Array, Ticks
from ..settings import Settings
from ..state.columns import Columns, define_record
from ..state.series_table import SeriesTable
from .line_log import LineLog
from .reject_log import RejectLog
from .tick_ids import RecentIds
from .watermark import NO_ROW, get_tick_rows

# Far enough from the ends of int64 that no target time or gap limit overflows.
_MIN_TIME, _MAX_TIME = np.datetime64("0001-01-01", "us"), np.datetime64("9999-12-31", "us")

_HISTORY = define_record(is_seeded=np.bool_, end_time=np.int64)


class TickFilter:
    def __init__(self, settings: Settings, table: SeriesTable, reject_log: RejectLog) -> None:
        self._table = table
        self._reject_log = reject_log
        self._has_bars = bool(settings.every)
        self._state = table.attach_columns("history", Columns(history=_HISTORY), kept_on_restart=True)
        self._ids = RecentIds() if settings.traits.is_traded else None
        if self._ids:
            table.attach_columns("ids", self._ids.state, kept_on_restart=True, depends_on_settings=True)
        self.line_log = LineLog(table) if settings.traits.is_flow and self._has_bars else None

    def filter_ticks(self, ticks: Ticks) -> tuple[Ticks, Array]:
        """Return the remaining ticks and heartbeats, with their rows."""
        ticks = self._drop_invalid_ticks(ticks)
        rows, ids = get_tick_rows(self._table, ticks), ticks.extra.get("id") if self._ids else None
        is_dropped = self.mark_in_history(rows, ticks.time, ids)
        if self.line_log and "id" in ticks.extra and is_dropped.any():  # these may correct a line of the history
            is_dropped &= ~ticks.extra["id"].astype(np.bool_)
        self._reject_log.count_skips("in_history", np.count_nonzero(is_dropped))
        if self._has_bars and is_dropped.any():  # they still show that the feed was running
            actions = np.where(is_dropped | (rows == NO_ROW), HEARTBEAT, TICK).astype(np.int8)
            ticks = replace(
                ticks, series=np.where(is_dropped, "", ticks.series), extra=ticks.extra | {"action": actions}
            )
            rows, is_dropped = np.where(is_dropped, NO_ROW, rows), np.zeros_like(is_dropped)
        if self._ids and ids is not None:
            indices = np.flatnonzero(~is_dropped & (rows != NO_ROW))
            is_dropped[indices] = is_duplicate = self._ids.mark_duplicates(
                rows[indices], ids[indices], ticks.time[indices].view(np.int64)
            )
            self._reject_log.count_skips("duplicate", is_duplicate.sum())
        return (ticks[~is_dropped], rows[~is_dropped]) if is_dropped.any() else (ticks, rows)

    def set_history_end(self, rows: Array, end_times: Array) -> None:
        """Record that history has the ticks of `rows` up to `end_times`."""
        self._state.history["is_seeded"][rows] = True
        self._state.history["end_time"][rows] = end_times

    def mark_in_history(self, rows: Array, times: Array, ids: Array | None = None) -> Array:
        if not len(self._state.history):
            return np.zeros(len(rows), np.bool_)
        history, times_us = self._state.history.take(rows), times.view(np.int64)
        is_covered = history["is_seeded"] & (times_us <= history["end_time"]) & (rows != NO_ROW)
        if self._ids and ids is not None:  # trades share times, so at history's end time the ids decide
            end_indices = np.flatnonzero(is_covered & (times_us == history["end_time"]))
            is_covered[end_indices] = ~ids[end_indices].astype(np.bool_) | (
                self._ids.state.count[rows[end_indices]] == 0
            )
        return is_covered

    def _drop_invalid_ticks(self, ticks: Ticks) -> Ticks:
        has_valid_time = (ticks.time >= _MIN_TIME) & (ticks.time <= _MAX_TIME)
        is_valid = has_valid_time & (np.abs(ticks.value) <= MAX_VALUE)
        if is_valid.all():
            return ticks
        is_heartbeat = ticks.extra.get("action", np.zeros(len(ticks))) == HEARTBEAT
        is_missing = ~is_heartbeat & np.isnan(ticks.value)
        advances_time = is_heartbeat & has_valid_time & self._has_bars
        self._reject_log.count_skips("heartbeat", (is_heartbeat & ~advances_time).sum())
        self._reject_log.count_skips("missing", is_missing.sum())
        self._reject_log.reject_ticks(
            ticks[~is_heartbeat & ~is_missing & ~has_valid_time], "time", "it has no time in the years 1 to 9999"
        )
        self._reject_log.reject_ticks(
            ticks[~is_heartbeat & ~is_missing & has_valid_time & ~is_valid], "value", f"its size is over {MAX_VALUE:g}"
        )
        return ticks[is_valid | advances_time]
