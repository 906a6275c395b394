"""Which series a partition holds: at most `max_series`, and none that has been idle for `expire_after`.

Both rules depend on the ticks alone, not on batches or the wall clock, so that a replay decides as the first run did.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..batches import HEARTBEAT, Array, Ticks
from ..event_time.reject_log import RejectLog
from ..pipeline import Pipeline, ProcessResult
from ..settings.durations import YEAR
from ..state.columns import Columns
from .expiry_clock import ExpiryClock

_SWEEPS_PER_EXPIRY = 4  # so that a series expires at most 25% late
_MIN_MISSED_STEPS = 10  # of its own that a series must also have missed, so that a slow one outlives its gaps


class SeriesLimits(NamedTuple):
    max_series: int
    expire_after_us: int | None


NO_LIMITS = SeriesLimits(max_series=sys.maxsize, expire_after_us=None)


class SeriesRegistry:
    def __init__(self, pipeline: Pipeline, limits: SeriesLimits, before_expiry: Callable[[int], None]) -> None:
        """`before_expiry` is called with the number of series that expire, before rows are renumbered."""
        self._pipeline = pipeline
        self._table = pipeline.forecaster.table
        self._max_series = limits.max_series
        self._expire_after_us = limits.expire_after_us
        self._before_expiry = before_expiry
        self._state = self._table.attach_columns("Roster", Columns(sweeps_missed=np.int64))
        self._clock = ExpiryClock(limits.expire_after_us or 0)
        self._names: frozenset[str] = frozenset()  # stale if its size is not the table's

    @property
    def free_row_count(self) -> int:
        return max(self._max_series - len(self._table), 0)

    def get_names(self) -> frozenset[str]:
        """Return the same object for as long as the partition holds the same series."""
        if len(self._names) != len(self._table):
            self._names = frozenset(self._table.row_by_name)
        return self._names

    def find_new_series(self, ticks: Ticks) -> dict[str, int]:
        """Return the series in `ticks` that would be admitted as new, each with the time of its first record."""
        row_by_name = self._table.row_by_name
        if row_by_name.keys() >= set(ticks.series.tolist()):
            return {}
        if "action" in ticks.extra:
            ticks = ticks[ticks.extra["action"] != HEARTBEAT]
        first_times: dict[str, int] = {}
        for name, time in zip(ticks.series.tolist(), ticks.time.view(np.int64).tolist(), strict=True):
            if name not in row_by_name:
                first_times.setdefault(name, time)
        return dict(islice(first_times.items(), self.free_row_count))

    def release_rows(self, rows: Array) -> None:
        """Remove the series of the distinct `rows`, and resolve their events. Other rows are renumbered."""
        if observer := self._pipeline.forecaster.observer:
            observer.clear_rows(rows)
        self._table.remove_rows(rows)
        self._names = frozenset()

    def process_ticks(self, ticks: Ticks) -> Iterator[ProcessResult]:
        if not (self._expire_after_us and len(ticks)):
            yield from self._admit_ticks(ticks)
            return
        period = max(self._expire_after_us // _SWEEPS_PER_EXPIRY, 1)
        clock = self._clock.advance_time(ticks)
        start = 0
        # A jump makes one sweep: when a whole feed pauses, no series has been idle relative to the others.
        for end in (np.flatnonzero(np.diff(clock // period) > 0) + 1).tolist():
            yield from self._admit_ticks(ticks[start:end])
            self._expire_idle_series(clock[end])
            start = end
        yield from self._admit_ticks(ticks[start:])

    def export_state(self) -> Array:
        return self._clock.export_state()

    def restore_state(self, array: Array) -> None:
        self._clock.restore_state(array)

    def _admit_ticks(self, ticks: Ticks) -> Iterator[ProcessResult]:
        is_tick = ticks.is_tick
        names, row_by_name, reject_log = ticks.series[is_tick].tolist(), self._table.row_by_name, RejectLog()
        if not row_by_name.keys() >= set(names):
            new_names = [name for name in dict.fromkeys(names) if name not in row_by_name]
            self._table.get_or_create_rows(np.array(new_names[: self.free_row_count], object))
            is_refused = is_tick & np.array([name not in row_by_name for name in ticks.series.tolist()])
            detail = f"the partition holds max_series = {self._max_series} series; raise that, or set expire_after"
            reject_log.reject_ticks(ticks[is_refused], "series_limit", detail)
            ticks, is_tick = ticks[~is_refused], is_tick[~is_refused]
        for result in self._pipeline.process_in_parts(ticks):
            rejects, _ = reject_log.drain_rejects()
            yield replace(result, rejects=rejects + result.rejects) if rejects else result
        if self._expire_after_us:
            self._state.sweeps_missed[self._table.get_or_create_rows(ticks.series[is_tick])] = 0

    def _expire_idle_series(self, now: int) -> None:
        missed_counts = self._state.sweeps_missed[: len(self._table)]
        missed_counts += 1
        forecaster, idle_rows = self._pipeline.forecaster, np.flatnonzero(missed_counts > _SWEEPS_PER_EXPIRY)
        frequencies = forecaster.seasonal_index.state.frequencies[idle_rows]
        steps = np.where(frequencies["step"] < 0, -frequencies["step"] * (YEAR / 12), frequencies["step"])
        if len(idle_rows := idle_rows[(steps == 0) | (now - frequencies["time"] >= _MIN_MISSED_STEPS * steps)]):
            self._before_expiry(len(idle_rows))
            self.release_rows(idle_rows)
