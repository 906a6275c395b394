"""Holding a series' out-of-stock flag over its empty bars, until a sale or a cleared flag."""

from dataclasses import replace

import numpy as np

from ..batches import Array, Ticks
from ..jit.compilation import compiled
from ..state.columns import Columns, define_record
from ..state.series_table import SeriesTable, get_or_attach_columns

ENDS_OUT_OF_STOCK = "ends_out_of_stock"  # an optional column: 1 or 0, or NaN where a tick or bar does not say
STOCKOUT_HELD = "stockout_held"  # an optional column: the bar is out of stock by an earlier flag

STOCKOUT = define_record(is_known=np.bool_, is_out=np.bool_, bar_time=np.int64)


def read_stock_status(lines: Ticks) -> Array:
    """Return the ENDS_OUT_OF_STOCK column. A return without the flag says nothing about the stock."""
    return np.where(lines.extra.get("out_of_stock", False), 1.0, np.where(lines.value < 0, np.nan, 0.0))


class Stockouts:
    def __init__(self, table: SeriesTable) -> None:
        self._state = get_or_attach_columns(table, "stockouts", Columns(stockouts=STOCKOUT))

    def hold_flags(self, bars: Ticks, rows: Array) -> Ticks:
        """Mark the `bars` under a held flag. They may include late lines, in processing order."""
        extra = dict(bars.extra)
        statuses = extra.pop(ENDS_OUT_OF_STOCK, np.full(len(bars), np.nan))
        is_held = _hold_flags(self._state.stockouts, rows, bars.time.view(np.int64), statuses)
        return replace(bars, extra=extra | {STOCKOUT_HELD: is_held} if is_held.any() else extra)


@compiled
def _hold_flags(stockouts: Array, rows: Array, times: Array, statuses: Array) -> Array:
    is_held = np.zeros(len(rows), np.bool_)
    for i, row in enumerate(rows):
        state = stockouts[row]
        if state.is_known and times[i] < state.bar_time:
            continue
        if np.isnan(statuses[i]):
            is_held[i] = state.is_out
        else:
            state.is_known = True
            state.is_out = statuses[i] > 0
            state.bar_time = times[i]
    return is_held
