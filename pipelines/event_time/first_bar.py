"""Withholding the first bar of demand if the input starts partway through it, since its sum is too small."""

import numpy as np

from ..batches import NAT, Array, Ticks
from ..calendars.bar_grid import BarGrid
from ..settings.durations import DAY, HOUR
from .bar_endings import TOLERANCE
from .open_bars import OpenBars
from .tick_serialization import pack_ticks, unpack_ticks
from .wrong_times import GAP_RATIO

_MAX_TIME_COUNT = 64  # enough to show the spacing of the ticks
_MIN_REGULAR_GAP_COUNT = 3  # fewer gaps are multiples of each other by chance
_IRREGULAR_TOLERANCE = 0.25  # of a bar's length, since opening hours differ between days


class FirstBar:
    """Checks once, when a timeline's first bar closes. The sums are kept in case a backfill completes the bar."""

    def __init__(self, grid: BarGrid, withheld: OpenBars) -> None:
        self._grid = grid
        self.withheld = withheld
        self.is_checked = False
        self.start_time = NAT  # of the input, while its first bar is withheld
        self._times = np.zeros(0, np.int64)  # the earliest distinct ones, until the check

    def find_closing_tick(self, bars: Array, first_open_bars: Array) -> Array:
        """Return the index of the tick that closes the first bar, or an empty array."""
        first_bars = np.minimum.accumulate(np.append(self._grid.find_bars(self._times[:1]), bars))
        return np.flatnonzero(first_open_bars > first_bars[len(self._times[:1]) :])[:1]

    def record_times(self, times: Array) -> None:
        if self.is_checked or not len(times):
            return
        bars = self._grid.find_bars(np.append(self._times[:1], times))
        self._times = np.union1d(self._times, times)[:_MAX_TIME_COUNT]
        if bars.min() < bars[0]:  # out-of-order ticks do not show where the input starts
            self.skip_check()

    def check_bar(self, open_bars: Ticks, first_open_bar: int) -> int | None:
        """Return the first bar if it closes now and is unfinished."""
        if self.is_checked or not len(self._times):
            return None
        if (bar := self._grid.find_bar(int(self._times[0]))) >= first_open_bar:
            return None
        # The open bars may include a history's, which started earlier.
        opening_times = open_bars.extra.get("opened", self._times[:0])
        times = np.union1d(self._times, opening_times)
        is_later = self._grid.find_bars(times) > bar
        next_times = opening_times[self._grid.find_bars(opening_times) > bar]
        self.skip_check()
        if not len(next_times) or self._grid.find_bar(int(times[0])) != bar:
            return None
        if not self._is_unfinished(times[~is_later], int(next_times.min())):
            return None
        self.start_time = int(times[0])
        return bar

    def skip_check(self) -> None:
        self.is_checked = True
        self._times = self._times[:0]

    def release_bars(self) -> Ticks:
        self.start_time = NAT
        return self.withheld.pop_bars(np.arange(len(self.withheld.merge_ticks())))

    def export_state(self) -> dict[str, Array]:
        state = np.append([self.is_checked, self.start_time], self._times)
        withheld = pack_ticks(self.withheld.merge_ticks(), "bars.withheld") if self.start_time != NAT else {}
        return withheld | {"bars.first": state}

    def restore_state(self, arrays: dict[str, Array]) -> None:
        state = arrays["bars.first"]
        self.is_checked = bool(state[0])
        self.start_time = int(state[1])
        self._times = state[2:]
        if self.start_time != NAT:
            self.withheld.add_ticks(unpack_ticks(arrays, "bars.withheld"))

    def _is_unfinished(self, times: Array, next_time: int) -> bool:
        """Return whether `times` start later in their bar than `next_time` in its, by more than their gaps explain."""
        bar = self._grid.find_bar(int(times[0]))
        start, end, next_start = self._grid.get_start_times(np.array([bar, bar + 1, self._grid.find_bar(next_time)]))
        shortfall = (times[0] - start) - (next_time - next_start)
        gaps = np.diff(times) if len(times) > 1 else next_time - times
        day_counts = np.maximum(np.round(gaps / DAY), 1)
        if (np.abs(gaps - day_counts * DAY) <= HOUR).all():  # whole days, up to a clock change
            min_shortfall = max(day_counts.max() * DAY - HOUR, TOLERANCE * (end - start))
        elif len(gaps) >= _MIN_REGULAR_GAP_COUNT and not (gaps % gaps.min()).any():
            min_shortfall = max(gaps.max(), _IRREGULAR_TOLERANCE * (end - start))
        else:
            min_shortfall = max(GAP_RATIO * np.median(gaps), _IRREGULAR_TOLERANCE * (end - start))
        return bool(shortfall >= min_shortfall)
