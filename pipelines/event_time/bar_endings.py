"""When a bar is complete: after a date-only tick of a later day, or at the end of the input."""

import numpy as np

from ..batches import Array
from ..calendars.bar_grid import BarGrid
from ..jit.compilation import compiled
from ..settings import Settings
from ..settings.durations import DAY
from ..state.columns import Columns
from ..state.series_table import SeriesTable, get_or_attach_columns

_COMPARED_BAR_COUNT = 8  # enough to include an early closing
TOLERANCE = 0.05  # of a bar's length, for the jitter of its last tick


class DateOnlyTicks:
    """A tick at local midnight is date-only, unless its series' previous tick had a time of day."""

    def __init__(self, settings: Settings, table: SeriesTable) -> None:
        self._day_grid = BarGrid(settings, DAY)
        self._state = get_or_attach_columns(table, "date_only", Columns(had_time_of_day=np.bool_), kept_on_restart=True)

    def mark_ticks(self, rows: Array, times: Array) -> Array:
        return _mark_date_only(
            self._state.had_time_of_day, rows, self._day_grid.get_start_times(self._day_grid.find_bars(times)) == times
        )


class BarEndings:
    """The times at which recent bars had their last tick, such as Friday evening in a shop's week."""

    def __init__(self, grid: BarGrid) -> None:
        self._grid = grid
        self.last_times = np.zeros(0, np.int64)  # of the latest closed bars that had ticks

    def record_bars(self, times: Array, bars: Array) -> None:
        """Record closing bars. `times` has each series' last tick, sorted by `bars`."""
        if len(times):
            last_times = np.maximum.reduceat(times, np.unique(bars, return_index=True)[1])
            self.last_times = np.append(self.last_times, last_times)[-_COMPARED_BAR_COUNT:]

    def is_unfinished(self, time: int) -> bool:
        """Return whether `time` is earlier in its bar than all recent bars ended, counted from either end."""
        if not len(self.last_times):
            return False
        times = np.append(self.last_times, time)
        bars = self._grid.find_bars(times)
        elapsed, remaining = times - self._grid.get_start_times(bars), self._grid.get_start_times(bars + 1) - times
        shortfall = min(elapsed[:-1].min() - elapsed[-1], remaining[-1] - remaining[:-1].max())
        if len(self.last_times) == 1 and shortfall < DAY:  # one bar does not show the usual hours
            return False
        return bool(shortfall > TOLERANCE * (elapsed[-1] + remaining[-1]))


@compiled
def _mark_date_only(had_time_of_day: Array, rows: Array, is_midnight: Array) -> Array:
    is_date_only = np.zeros(len(rows), np.bool_)
    for i, row in enumerate(rows):
        if row >= 0:
            is_date_only[i] = is_midnight[i] and not had_time_of_day[row]
            had_time_of_day[row] = not is_midnight[i]
    return is_date_only
