"""One sequence of event time: the live feed of a partition, or the history of some of its series."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..batches import NAT, Array, Ticks
from ..settings import Settings
from ..state.series_table import SeriesTable
from .bars import Bars
from .reject_log import RejectLog
from .stockouts import Stockouts
from .tick_filter import TickFilter
from .watermark import RESTARTS, WatermarkFilter
from .zero_fill import CHUNK_SIZE

Batches = Iterator[tuple[Ticks, Array]]  # observations and revisions in order, with their rows


class Timeline:
    def __init__(
        self,
        settings: Settings,
        table: SeriesTable,
        reject_log: RejectLog,
        tick_filter: TickFilter,
        roll_back: Callable[[Array, int], None],
        history_rows: Array | None = None,
    ) -> None:
        """`roll_back(rows, time)` removes later observations. `history_rows` is None for the live feed."""
        self._table = table
        self._reject_log = reject_log
        self._roll_back = roll_back
        self.line_log = tick_filter.line_log
        self.watermark = WatermarkFilter(settings, table, reject_log)
        self.bars = Bars(settings, table, reject_log, tick_filter, history_rows) if settings.every else None
        self._stockouts = Stockouts(table) if self.bars and settings.traits.is_flow else None

    def add_ticks(self, ticks: Ticks, rows: Array) -> Batches:
        ticks, rows = self.watermark.admit_ticks(ticks, rows)
        restarts = ticks.extra.pop(RESTARTS, None)
        return self._aggregate_bars(ticks, rows) if restarts is None else self._add_with_restarts(ticks, rows, restarts)

    def finish(self) -> Batches:
        yield from self._aggregate_bars(*self.watermark.release_held_ticks())
        if self.bars:
            yield from self._join_batches(self.bars.close_all(self.watermark.event_time))

    def finish_history(self, end_time: int, unfinished_rows: Array, live: Timeline) -> Batches:
        """End a history at `end_time`. The last bars of `unfinished_rows` stay open in the `live` feed."""
        self.watermark.advance_to(end_time)
        yield from self._aggregate_bars(*self.watermark.release_held_ticks())
        if self.bars and live.bars and self.watermark.event_time != NAT:
            yield from self._join_batches(self.bars.close_before(self.bars.grid.find_bar(self.watermark.event_time)))
            is_finished = ~np.isin(
                self._table.get_or_create_rows(self.bars.open_bars.merge_ticks().series), unfinished_rows
            )
            yield from self._join_batches(self.bars.close_early(is_finished))
            self.bars.transfer_state(live.bars)

    def end_series(self, series: str) -> Batches:
        self._reject_log.reject_ticks(
            self.watermark.withdraw_ticks(series), "gap", "it was still held when its series was reset"
        )
        if self.bars:
            withheld = self.bars.first_bar.withheld
            withheld.pop_bars(withheld.merge_ticks().series == series)
            yield from self._join_batches(self.bars.close_early(self.bars.open_bars.merge_ticks().series == series))

    def rescale_series(self, series: str, factor: float) -> None:
        """Multiply the held ticks, open bars and sales lines of `series` by `factor`."""
        if self.line_log:
            self.line_log.rescale_rows(self._table.get_or_create_rows(np.array([series], object)), factor)
        bars = (self.bars.open_bars, self.bars.first_bar.withheld) if self.bars else ()
        for pending in (self.watermark.held, *(open_bars.merge_ticks() for open_bars in bars)):
            is_own = pending.series == series
            for column in (pending.value, *(pending.extra.get(name) for name in ("open", "high", "low"))):
                if column is not None:
                    column[is_own] *= factor

    def export_state(self) -> dict[str, Array]:
        return (
            self.watermark.export_state()
            | (self.bars.export_state() if self.bars else {})
            | (self.line_log.export_state() if self.line_log else {})
        )

    def restore_state(self, arrays: dict[str, Array]) -> None:
        self.watermark.restore_state(arrays)
        if self.bars:
            self.bars.restore_state(arrays)
        if self.line_log:
            self.line_log.restore_state(arrays)

    def _add_with_restarts(self, ticks: Ticks, rows: Array, restarts: Array) -> Batches:
        """As a generator, this rolls back only after the caller has processed all earlier ticks."""
        first_segment, *later_segments = np.split(np.arange(len(rows)), np.flatnonzero(restarts))
        yield from self._aggregate_bars(ticks[first_segment], rows[first_segment])
        for indices in later_segments:
            time = int(ticks.time.view(np.int64)[indices[0]])
            if self.bars:
                yield from self._join_batches(self.bars.restart_at(time))
            self._roll_back(np.arange(len(self._table)) if self.bars else rows[indices[:1]], time)
            yield from self._aggregate_bars(ticks[indices], rows[indices])

    def _aggregate_bars(self, ticks: Ticks, rows: Array) -> Batches:
        return self._join_batches(self.bars.add_ticks(ticks, rows)) if self.bars else iter([(ticks, rows)])

    def _join_batches(self, batches: Iterable[Ticks]) -> Batches:
        """Join small batches, since each call of the forecaster has a fixed cost."""
        group: list[Ticks] = []
        tick_count = 0
        for batch in filter(len, batches):
            group.append(batch)
            if (tick_count := tick_count + len(batch)) >= CHUNK_SIZE:
                yield self._finish_group(group)
                group, tick_count = [], 0
        if group:
            yield self._finish_group(group)

    def _finish_group(self, group: list[Ticks]) -> tuple[Ticks, Array]:
        ticks = Ticks.join(group)
        rows = self._table.get_or_create_rows(ticks.series)
        return self._stockouts.hold_flags(ticks, rows) if self._stockouts else ticks, rows
