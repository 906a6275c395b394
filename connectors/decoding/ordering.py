"""Sorting the ticks of a finished file by time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from tickcast.pipelines.batches import NAT, NO_TICKS, TIME, Array, Ticks

from ..memory import require_memory
from ..protocols import Decoded

_BATCH_TICKS = 50_000  # amortizes the cost of a batch, and bounds the copy that sorting makes of it
_SORT_BYTES_PER_TICK = 16  # beside the joined copy
_CHECK_INTERVAL_BYTES = 4 * 2**20  # of ticks, between two measurements of free memory
_MIN_DESCENT_RATIO = 10  # of backward to forward steps in a newest-first file, which may have a few misplaced rows


def limit_memory(batches: Iterable[Decoded], batch_count: int = 0) -> Iterator[Decoded]:
    """Yield `batches`, and raise ConnectorError as soon as their ticks will be too many to hold and sort.

    `batch_count` is the expected total, if known, from which the final size is extrapolated.
    """
    tick_count = held_bytes = checked_bytes = 0
    for number, decoded in enumerate(batches, 1):
        ticks = decoded.ticks
        tick_count += len(ticks)
        held_bytes += sum(column.nbytes for column in (ticks.series, ticks.time, ticks.value, *ticks.extra.values()))
        if held_bytes > checked_bytes + _CHECK_INTERVAL_BYTES:
            checked_bytes = held_bytes
            scale = max(batch_count / number, 1)
            peak_bytes = scale * (2 * held_bytes + _SORT_BYTES_PER_TICK * tick_count)
            require_memory(peak_bytes - held_bytes, f"about {scale * tick_count:,.0f} rows")
        yield decoded


class SortedTicks:
    """Ticks with equal times stay in chronological order, which in a newest-first file is bottom-up."""

    def __init__(self, parts: list[Ticks]) -> None:
        """Clear `parts`, to free their memory."""
        ticks = Ticks.join(parts or [NO_TICKS])
        if np.isnat(ticks.time).any():
            ticks = _fill_control_times(ticks)
        self.unsorted = ticks
        parts.clear()
        self._order: Array | None = None
        self.is_newest_first = False
        if np.isnat(ticks.time).any() or (ticks.time[1:] < ticks.time[:-1]).any():
            self.is_newest_first = _is_newest_first(ticks)
            if self.is_newest_first:
                self._order = len(ticks) - 1 - np.argsort(ticks.time[::-1], kind="stable")
            else:
                self._order = np.argsort(ticks.time, kind="stable")

    def __len__(self) -> int:
        return len(self.unsorted)

    def iterate_batches(self, start: int = 0, batch_size: int = _BATCH_TICKS) -> Iterator[Ticks]:
        for index in range(start, len(self), batch_size):
            yield self.unsorted[
                slice(index, index + batch_size) if self._order is None else self._order[index : index + batch_size]
            ]


def _fill_control_times(ticks: Ticks) -> Ticks:
    """Give each undated control record the time of its series' previous row, or else next row, for sorting."""
    series = np.fromiter(map(hash, ticks.series), np.int64, len(ticks))
    times, series_order = ticks.time.view(np.int64).copy(), np.argsort(series, kind="stable")
    for order in (series_order, series_order[::-1]):
        sources = order[np.maximum.accumulate(np.where(times[order] != NAT, np.arange(len(order)), 0))]
        times[order] = np.where(series[sources] == series[order], times[sources], NAT)
    return replace(ticks, time=times.view(TIME))


def _is_newest_first(ticks: Ticks) -> bool:
    series = np.fromiter(map(hash, ticks.series), np.int64, len(ticks))
    series_order = np.argsort(series, kind="stable")
    steps = np.diff(ticks.time.view(np.int64)[series_order])[np.diff(series[series_order]) == 0]
    return bool((steps < 0).sum() > _MIN_DESCENT_RATIO * (steps > 0).sum())
