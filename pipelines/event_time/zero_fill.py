"""Zeros for the demand bars in which a series sold nothing."""

from collections.abc import Iterator

import numpy as np

from ..batches import TIME, Array, Ticks
from ..calendars.bar_grid import BarGrid
from ..state.columns import Columns, define_record
from ..state.series_table import SeriesTable, get_or_attach_columns

CHUNK_SIZE = 50_000  # observations per batch, which bounds memory

_SPAN = define_record(
    has_bars=np.bool_,
    first_bar=np.int64,
    fill_from=np.int64,  # history has filled the earlier bars
)


class ZeroFiller:
    def __init__(self, grid: BarGrid, table: SeriesTable, history_rows: Array | None) -> None:
        self._grid = grid
        self._table = table
        self._history_rows = history_rows
        self._state = get_or_attach_columns(table, "span", Columns(span=_SPAN), kept_on_restart=True)

    def fill_bars(self, closed: Ticks, start: int, stop: int) -> Iterator[Ticks]:
        """Yield the `closed` bars in order, with zeros for the empty bars from `start` up to `stop`."""
        spans, sold_rows = self._state.span, self._table.get_or_create_rows(closed.series)
        sold_bars = self._grid.find_bars(closed.time.view(np.int64))
        for i in np.flatnonzero(~spans["has_bars"][sold_rows])[::-1]:  # reversed, so that the earliest bar wins
            self._start_span(sold_rows[i], first_bar=sold_bars[i], fill_from=sold_bars[i])
        rows = (
            np.flatnonzero(spans["has_bars"])
            if self._history_rows is None
            else self._history_rows[spans["has_bars"][self._history_rows]]
        )
        names, fill_from = np.array(self._table.names, object)[rows], spans["fill_from"][rows]
        bars, next_index = self._grid.filter_trading_bars(np.arange(start, stop)), 0
        bars_per_chunk = max(CHUNK_SIZE // max(len(rows), 1), 1)
        for offset in range(0, len(bars), bars_per_chunk):
            chunk_bars = bars[offset : offset + bars_per_chunk]
            sold_indices = np.arange(next_index, next_index := np.searchsorted(sold_bars, chunk_bars[-1], "right"))
            is_empty = chunk_bars[:, None] >= fill_from
            trading_indices = sold_indices[np.isin(sold_bars[sold_indices], chunk_bars)]
            is_empty[
                np.searchsorted(chunk_bars, sold_bars[trading_indices]),
                np.searchsorted(rows, sold_rows[trading_indices]),
            ] = False
            bar, row = np.nonzero(is_empty)
            ticks = Ticks.join([closed[sold_indices], self._make_zero_bars(names[row], chunk_bars[bar])])
            yield ticks[np.lexsort((np.concatenate([sold_rows[sold_indices], rows[row]]), ticks.time))]
        yield closed[next_index:]

    def fill_after_late_ticks(
        self, late_ticks: Ticks, rows: Array, bars: Array, first_open_bar: int
    ) -> Iterator[Ticks]:
        """Yield `late_ticks`, with zeros up to `first_open_bar` after any that is its series' earliest."""
        spans, next_index = self._state.span, 0
        for i in np.flatnonzero(~spans["has_bars"][rows] | (bars < spans["first_bar"][rows])).tolist():
            has_bars, first_bar, fill_from = spans[rows[i]].item()
            if has_bars and bars[i] >= first_bar:
                continue
            empty_bars = self._grid.filter_trading_bars(
                np.arange(bars[i] + 1, first_bar if has_bars else first_open_bar)
            )
            yield late_ticks[next_index : i + 1]
            yield self._make_zero_bars(late_ticks.series[i : i + 1].repeat(len(empty_bars)), empty_bars)
            self._start_span(rows[i], first_bar=bars[i], fill_from=fill_from if has_bars else first_open_bar)
            next_index = i + 1
        yield late_ticks[next_index:]

    def start_after(self, rows: Array, bar: int) -> None:
        """Fill those of `rows` that have no bar yet from the one after `bar`."""
        for row in rows[~self._state.span["has_bars"][rows]].tolist():
            self._start_span(row, first_bar=bar + 1, fill_from=bar + 1)

    def rewind_to(self, bar: int) -> None:
        """Clear the record of sales and filled bars after `bar`."""
        spans = self._state.span
        spans[spans["first_bar"] > bar] = 0
        spans["fill_from"] = np.minimum(spans["fill_from"], bar)

    def transfer_state(self, first_open_bar: int) -> None:
        """Record that the history's series are filled up to `first_open_bar`."""
        self._state.span["fill_from"][self._history_rows] = first_open_bar

    def _start_span(self, row: int, first_bar: int, fill_from: int) -> None:
        span = self._state.span[row]
        span["has_bars"] = True
        span["first_bar"] = first_bar
        span["fill_from"] = fill_from

    def _make_zero_bars(self, series: Array, bars: Array) -> Ticks:
        return Ticks(series, self._grid.get_start_times(bars).view(TIME), np.zeros(len(bars)))
