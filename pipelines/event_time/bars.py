"""Aggregating ticks into bars, which close as event time advances."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..batches import NAT, TIME, Array, Ticks
from ..calendars.bar_grid import BarGrid
from ..jit.compilation import compiled
from ..settings import Settings
from ..settings.durations import DAY, get_step_duration
from ..state.observations import WINDOW_LENGTH
from ..state.series_table import SeriesTable
from .bar_endings import BarEndings, DateOnlyTicks
from .first_bar import FirstBar
from .latest_readings import LatestReadings
from .line_corrections import apply_line_matches
from .open_bars import OpenBars
from .reject_log import RejectLog
from .rollback import WRONG_TIME
from .row_filter import RowFilter
from .stockouts import ENDS_OUT_OF_STOCK, read_stock_status
from .tick_filter import TickFilter
from .tick_serialization import pack_ticks, unpack_ticks
from .watermark import NO_ROW
from .zero_fill import ZeroFiller

MAX_FILLED_BARS = 10_000  # in one jump of event time, which bounds its cost


class Bars:
    """Yields closed bars, and late ticks dated as their bars, in the order in which they take effect."""

    def __init__(
        self,
        settings: Settings,
        table: SeriesTable,
        reject_log: RejectLog,
        tick_filter: TickFilter,
        history_rows: Array | None,
    ) -> None:
        """`history_rows`, ascending, limits zero filling to the series of a history."""
        self.grid = BarGrid(settings)
        self._grace = settings.grace_us
        self._reject_log = reject_log
        self._is_revisable = settings.traits.is_revisable
        self.open_bars = OpenBars(settings.traits, self.grid, table)
        self._filler = ZeroFiller(self.grid, table, history_rows) if settings.traits.is_flow else None
        has_levels = settings.traits.is_level
        self._readings = LatestReadings(table) if has_levels else None
        self._row_filter = RowFilter(table) if has_levels else None
        self._date_only = DateOnlyTicks(settings, table)
        self._has_day_bars = get_step_duration(settings.bar_step) >= DAY
        self._tick_filter = tick_filter
        self._endings = BarEndings(self.grid)
        self._first_open_bar = NAT
        self._table = table
        self.first_bar = FirstBar(self.grid, OpenBars(settings.traits, self.grid, table))
        if not self._filler:
            self.first_bar.skip_check()

    def add_ticks(self, ticks: Ticks, rows: Array) -> Iterator[Ticks]:
        times = ticks.time.view(np.int64)
        # Heartbeats converted from ticks keep their value, and are already counted.
        self._reject_log.count_skips("heartbeat", np.isnan(ticks.value).sum())
        bars, first_open_bars = self.grid.find_bars(times), self._compute_first_open_bars(rows, times)
        if self._tick_filter.line_log and "id" in ticks.extra:
            is_in_history = self._tick_filter.mark_in_history(rows, ticks.time)
            matches = self._tick_filter.line_log.match_lines(
                ticks, rows, is_in_history, bars < first_open_bars - WINDOW_LENGTH
            )
            if matches[0].any():
                previous_open_bars = np.append(
                    first_open_bars[0] if self._first_open_bar == NAT else self._first_open_bar, first_open_bars
                )
                ticks, rows, indices = apply_line_matches(ticks, rows, *matches, self.grid, self._reject_log)
                # The retraction of a moved line comes before the line has moved event time.
                first_open_bars = previous_open_bars[indices + np.append(np.diff(indices) > 0, True)]
                times = ticks.time.view(np.int64)
                bars = self.grid.find_bars(times)
        is_heartbeat = rows == NO_ROW
        is_late = (bars < first_open_bars) & ~is_heartbeat
        is_on_time = ~(is_late | is_heartbeat)
        if self._row_filter:
            is_unchanged = np.zeros(len(rows), np.bool_)
            is_unchanged[~is_heartbeat] = self._row_filter.add_rows(ticks[~is_heartbeat], rows[~is_heartbeat])
            is_unchanged &= bars < first_open_bars - WINDOW_LENGTH
            self._reject_log.count_skips("duplicate", is_unchanged.sum())
            is_late &= ~is_unchanged
        if self._readings:
            is_superseded = np.zeros(len(rows), np.bool_)
            is_superseded[~is_heartbeat] = self._readings.mark_superseded(
                rows[~is_heartbeat], bars[~is_heartbeat], times[~is_heartbeat]
            )
            self._reject_log.count_skips("superseded", (is_late & is_superseded).sum())
            is_late &= ~is_superseded
        if self._first_open_bar == NAT and len(first_open_bars):
            self._first_open_bar = int(first_open_bars[0])
        bounds = _find_segments(first_open_bars, is_late, self._first_open_bar)
        if not self.first_bar.is_checked:  # the check must not see later ticks of the batch
            bounds = np.union1d(bounds, self.first_bar.find_closing_tick(bars, first_open_bars) + 1).tolist()
        for start, stop in pairwise(bounds):
            self.first_bar.record_times(times[start:stop][bars[start:stop] >= first_open_bars[start:stop]])
            self.open_bars.add_ticks(ticks[start + np.flatnonzero(is_on_time[start:stop])])
            yield from self.close_before(int(first_open_bars[stop - 1]))
            if len(indices := start + np.flatnonzero(is_late[start:stop])):
                yield from self._route_late_ticks(ticks[indices], rows[indices], bars[indices])

    def close_before(self, first_open_bar: int) -> Iterator[Ticks]:
        if first_open_bar <= self._first_open_bar:
            return
        start = first_open_bar if self._first_open_bar == NAT else self._first_open_bar
        self._first_open_bar = first_open_bar
        times = self.open_bars.merge_ticks().time.view(np.int64)
        bars = self.grid.find_bars(times)
        if self._filler:
            self._endings.record_bars(times[bars < first_open_bar], bars[bars < first_open_bar])
        unfinished_bar = self.first_bar.check_bar(self.open_bars.merge_ticks(), first_open_bar)
        closed = self.open_bars.pop_bars(bars < first_open_bar)
        if unfinished_bar is not None:
            closed = closed[~self._withhold_ticks(closed, bars[bars < first_open_bar] == unfinished_bar)]
            start = unfinished_bar + 1
        if first_open_bar - start > MAX_FILLED_BARS and self._filler:
            self._reject_log.count_skips("unfilled_gap", 1)
            start = first_open_bar
        yield from self._filler.fill_bars(closed, start, first_open_bar) if self._filler else [closed]

    def close_early(self, mask: Array) -> Iterator[Ticks]:
        """Close the open bars selected by `mask` ahead of event time."""
        closed = self.open_bars.pop_bars(mask)
        yield from self._filler.fill_bars(closed, 0, 0) if self._filler else [closed]

    def close_all(self, event_time: int) -> Iterator[Ticks]:
        """Close every bar but an unfinished last bar of demand, whose sum would be too small."""
        if event_time != NAT:
            yield from self.close_before(self.grid.find_bar(event_time))
        if not len(times := self.open_bars.merge_ticks().time.view(np.int64)):
            return
        last_bar = self.grid.find_bar(int(times.max()))
        yield from self.close_before(last_bar)
        is_unfinished = last_bar >= self._first_open_bar and self._endings.is_unfinished(
            max(int(times.max()), event_time)
        )
        if not is_unfinished:
            last_bar += 1
            yield from self.close_before(last_bar)
        # History may have left bars open before `first_open_bar`.
        yield from self.close_early(self._list_open_bars() < last_bar)
        self._reject_log.count_skips("unfinished_bar", len(self.open_bars.merge_ticks()))

    def restart_at(self, time: int) -> Iterator[Ticks]:
        """Resume at `time`: dead-letter the open bars after it, and close those before it without zero filling."""
        bar = self.grid.find_bar(time)
        wrong_bars = self.open_bars.pop_bars(self._list_open_bars() > bar)
        self._reject_log.reject_ticks(replace(wrong_bars, extra={}), "forgotten", WRONG_TIME)
        self.first_bar.skip_check()
        if time < self.first_bar.start_time:
            self._reject_log.reject_ticks(replace(self.first_bar.release_bars(), extra={}), "forgotten", WRONG_TIME)
        first_open_bar = self.grid.find_bar(time - self._grace)
        if first_open_bar > self._first_open_bar:
            self._reject_log.count_skips("unfilled_gap", bool(self._filler))
            yield from self.close_early(self._list_open_bars() < first_open_bar)
        self._first_open_bar = first_open_bar
        if self._filler:
            self._filler.rewind_to(bar)
        if self._readings:
            self._readings.drop_readings_after(time)
        if self._tick_filter.line_log:
            self._tick_filter.line_log.drop_lines_after(int(self.grid.get_start_times(np.array([bar + 1]))[0]) - 1)

    def transfer_state(self, live: Bars) -> None:
        """Move the open bars of a finished history to the `live` feed."""
        live.open_bars.add_ticks(self.open_bars.merge_ticks())
        if self._filler:
            self._filler.transfer_state(self._first_open_bar)
        if not len(live._endings.last_times):
            live._endings.last_times = self._endings.last_times

    def export_state(self) -> dict[str, Array]:
        arrays = {"bars.edge": np.array([self._first_open_bar]), "bars.last_times": self._endings.last_times}
        return pack_ticks(self.open_bars.merge_ticks(), "bars.open") | self.first_bar.export_state() | arrays

    def restore_state(self, arrays: dict[str, Array]) -> None:
        self.open_bars.add_ticks(unpack_ticks(arrays, "bars.open"))
        self._first_open_bar = int(arrays["bars.edge"][0])
        self._endings.last_times = arrays["bars.last_times"]
        self.first_bar.restore_state(arrays)

    def _list_open_bars(self) -> Array:
        return self.grid.find_bars(self.open_bars.merge_ticks().time.view(np.int64))

    def _compute_first_open_bars(self, rows: Array, times: Array) -> Array:
        """Return the first bar that is open after each tick."""
        graces: Array | int = self._grace
        if self._has_day_bars:  # a date-only tick keeps only whole days of grace
            graces = np.where(self._date_only.mark_ticks(rows, times), self._grace // DAY * DAY, self._grace)
        return np.maximum(self.grid.find_bars(np.maximum.accumulate(times - graces)), self._first_open_bar)

    def _withhold_ticks(self, ticks: Ticks, is_in_first_bar: Array) -> Array:
        """Withhold the marked ticks and return their mask. An out-of-stock flag passes, since it may have to hold."""
        is_withheld = is_in_first_bar & ~ticks.extra.get("out_of_stock", np.zeros(len(ticks), np.bool_))
        if self._filler and is_withheld.any():
            self.first_bar.withheld.add_ticks(ticks[is_withheld])
            rows = self._table.get_or_create_rows(ticks.series[is_withheld])
            self._filler.start_after(rows, self.grid.find_bar(self.first_bar.start_time))
            self._reject_log.count_skips("unfinished_bar", is_withheld.sum())
        return is_withheld

    def _route_late_ticks(self, ticks: Ticks, rows: Array, bars: Array) -> Iterator[Ticks]:
        """Add late ticks to a withheld first bar, up to one that is earlier than the input's start and releases it."""
        self.first_bar.skip_check()
        if (start_time := self.first_bar.start_time) == NAT:
            yield from self._process_late_ticks(ticks, rows, bars)
            return
        first_bar = self.grid.find_bar(start_time)
        is_released = np.logical_or.accumulate(ticks.time.view(np.int64) < start_time)
        is_passed = ~(self._withhold_ticks(ticks, (bars == first_bar) & ~is_released) | is_released)
        yield from self._process_late_ticks(ticks[is_passed], rows[is_passed], bars[is_passed])
        if is_released.any():
            released = self.first_bar.release_bars()
            released = released[np.array([name in self._table.row_by_name for name in released.series], np.bool_)]
            released_rows = self._table.get_or_create_rows(released.series)
            yield from self._process_late_ticks(released, released_rows, np.full(len(released), first_bar))
            yield from self._process_late_ticks(ticks[is_released], rows[is_released], bars[is_released])

    def _process_late_ticks(self, ticks: Ticks, rows: Array, bars: Array) -> Iterator[Ticks]:
        if not self._is_revisable:
            self._reject_log.reject_ticks(ticks, "late", "its bar had closed; a longer grace would have kept it open")
            return
        is_recent = bars >= self._first_open_bar - WINDOW_LENGTH
        self._reject_log.reject_ticks(
            ticks[~is_recent], "too_old", f"its bar closed more than {WINDOW_LENGTH} bars ago"
        )
        ticks, rows, bars = ticks[is_recent], rows[is_recent], bars[is_recent]
        extra = ticks.extra | {ENDS_OUT_OF_STOCK: read_stock_status(ticks)} if self._filler else ticks.extra
        ticks = Ticks(ticks.series, self.grid.get_start_times(bars).view(TIME), ticks.value, extra)
        yield from (
            self._filler.fill_after_late_ticks(ticks, rows, bars, self._first_open_bar) if self._filler else [ticks]
        )


@compiled
def _find_segments(first_open_bars: Array, is_late: Array, first_open_bar: int) -> list[int]:
    """Return the bounds of segments in which no bar closes after a late tick. A long gap starts a segment."""
    bounds, has_late_tick = [0], False
    for i in range(len(first_open_bars)):
        if (
            i > 0
            and first_open_bars[i] > first_open_bars[i - 1]
            and (has_late_tick or first_open_bars[i] - first_open_bar > MAX_FILLED_BARS)
        ):
            bounds.append(i)
            first_open_bar, has_late_tick = first_open_bars[i - 1], False
        has_late_tick |= is_late[i]
    if len(first_open_bars) > 0:
        bounds.append(len(first_open_bars))
    return bounds
