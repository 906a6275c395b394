"""The open bars, stored as ticks so that every optional column is preserved."""

import numpy as np

from ..batches import NO_TICKS, TIME, Array, Ticks
from ..calendars.bar_grid import BarGrid
from ..jit.compilation import compiled
from ..models.volatility.bar_variance import compute_log_return, estimate_bar_variance
from ..settings.kinds import KindTraits
from ..state.series_table import SeriesTable
from .stockouts import ENDS_OUT_OF_STOCK, read_stock_status

_FIRST, _LAST, _MAX, _MIN, _SUM = range(5)
_AGGREGATIONS = {"open": _FIRST, "high": _MAX, "low": _MIN, "volume": _SUM, "out_of_stock": _MAX}
_MAX_PENDING_TICKS = 10_000  # ticks, beyond the number of open bars; amortizes the sort in a merge
_BATCH_OVERHEAD = 50  # the memory of an empty batch, in ticks


class OpenBars:
    """An open bar's `time` is that of its last tick, and `opened` that of its first."""

    def __init__(self, traits: KindTraits, grid: BarGrid, table: SeriesTable) -> None:
        self._grid = grid
        self._table = table
        self._has_ohlc = traits.is_traded
        self._value_aggregation = _SUM if traits.is_flow else _LAST
        self._merged = NO_TICKS
        self._pending_batches: list[Ticks] = []
        self._pending_tick_count = 0

    def add_ticks(self, ticks: Ticks) -> None:
        """Add ticks, or the open bars of another instance."""
        if not len(ticks):
            return
        extra = {name: column for name, column in ticks.extra.items() if name not in ("id", "action")}
        extra.setdefault("opened", ticks.time.view(np.int64))
        if self._value_aggregation == _SUM and ENDS_OUT_OF_STOCK not in extra:
            extra[ENDS_OUT_OF_STOCK] = read_stock_status(ticks)
        for name in ("open", "high", "low") if self._has_ohlc else ():
            extra[name] = np.where(np.isnan(extra[name]), ticks.value, extra[name]) if name in extra else ticks.value
        self._pending_batches.append(Ticks(ticks.series, ticks.time, ticks.value, extra))
        self._pending_tick_count += len(ticks) + _BATCH_OVERHEAD
        if self._pending_tick_count > len(self._merged) + _MAX_PENDING_TICKS:
            self.merge_ticks()

    def merge_ticks(self) -> Ticks:
        """Merge the pending ticks, and return one row per open bar, sorted by bar and series row."""
        if self._pending_batches:
            ticks = Ticks.join([self._merged, *self._pending_batches])
            self._pending_batches = []
            self._pending_tick_count = 0
            self._merged = self._aggregate_ticks(ticks)
        return self._merged

    def pop_bars(self, selection: Array) -> Ticks:
        """Remove the rows `selection` of `merge_ticks()`, and return them as closed bars."""
        is_kept = np.ones(len(self._merged), np.bool_)
        is_kept[selection] = False
        bars = self._merged[~is_kept]
        self._merged = self._merged[is_kept]
        bars.extra.pop("opened", None)
        starts = self._grid.get_start_times(self._grid.find_bars(bars.time.view(np.int64)))
        return Ticks(bars.series, starts.view(TIME), bars.value, bars.extra)

    def _aggregate_ticks(self, ticks: Ticks) -> Ticks:
        times, rows = ticks.time.view(np.int64), self._table.get_or_create_rows(ticks.series)
        bars = self._grid.find_bars(times)
        order = np.lexsort((rows, bars))  # stable, so that sums round the same however ticks were batched
        is_new_bar = (np.diff(bars[order]) != 0) | (np.diff(rows[order]) != 0)
        bounds = np.flatnonzero(np.concatenate([[True], is_new_bar, [True]]))
        opened = ticks.extra["opened"]

        def aggregate_column(column: Array, aggregation: int) -> Array:
            sort_times = opened if aggregation == _FIRST else times
            return _aggregate_segments(column.astype(np.float64), sort_times, order, bounds, aggregation).astype(
                column.dtype
            )

        extra = {
            name: aggregate_column(column, _AGGREGATIONS[name])
            for name, column in ticks.extra.items()
            if name in _AGGREGATIONS
        }
        if self._has_ohlc:
            variances = ticks.extra.get("realized_variance", np.full(len(ticks), np.nan))
            prices = np.array([ticks.extra["open"], ticks.extra["high"], ticks.extra["low"], ticks.value], np.float64)
            extra["realized_variance"] = _sum_variances(variances, prices, times, order, bounds)
        extra["opened"] = np.minimum.reduceat(opened[order], bounds[:-1])
        for name in ticks.extra.keys() - extra.keys():  # a covariate: its latest value by arrival
            extra[name] = _aggregate_segments(ticks.extra[name], np.zeros_like(times), order, bounds, _LAST)
        last_times = np.maximum.reduceat(times[order], bounds[:-1]).view(TIME)
        return Ticks(
            ticks.series[order[bounds[:-1]]], last_times, aggregate_column(ticks.value, self._value_aggregation), extra
        )


@compiled
def _sum_variances(variances: Array, prices: Array, times: Array, order: Array, bounds: Array) -> Array:
    """Return each segment's realized variance: the squared log returns between its rows, plus the variance within each.

    `prices` is [open, high, low, close; row]. A row that arrives after a later one adds no return.
    """
    result = np.zeros(len(bounds) - 1)
    for bar in range(len(result)):
        latest = order[bounds[bar]]
        for i in order[bounds[bar] : bounds[bar + 1]]:
            variance = variances[i]
            if np.isnan(variance) and prices[1, i] != prices[2, i]:
                variance = estimate_bar_variance(prices[0, i], prices[1, i], prices[2, i], prices[3, i])
            if variance > 0:
                result[bar] += variance
            if i != latest and times[i] >= times[latest]:
                log_return = compute_log_return(prices[3, latest], prices[0, i])
                if not np.isnan(log_return):
                    result[bar] += log_return**2
                latest = i
    return result


@compiled
def _aggregate_segments(column: Array, times: Array, order: Array, bounds: Array, aggregation: int) -> Array:
    """Reduce each segment of `order` to one value by `aggregation`, ignoring NaN."""
    result = np.full(len(bounds) - 1, np.nan)
    for bar in range(len(result)):
        time = 0
        for i in order[bounds[bar] : bounds[bar + 1]]:
            if np.isnan(column[i]):
                continue
            if (
                np.isnan(result[bar])
                or (aggregation == _FIRST and times[i] < time)
                or (aggregation == _LAST and times[i] >= time)
            ):
                result[bar], time = column[i], times[i]
            elif aggregation == _SUM:
                result[bar] += column[i]
            elif aggregation == _MAX:
                result[bar] = max(result[bar], column[i])
            elif aggregation == _MIN:
                result[bar] = min(result[bar], column[i])
    return result
