"""Validation of the times passed to the Python API. A pipeline's event-time stages make it redundant there."""

from numbers import Number

import numpy as np
from numpy.typing import ArrayLike

from ..batches import NAT, TIME, Array
from ..jit.compilation import kernel
from ..state.series_table import SeriesTable

_YEAR_DIGITS = 4


def convert_times(time: ArrayLike) -> Array:
    """Return `time` as TIME. NumPy would read a number as microseconds since 1970, and a string of digits as a year."""
    if getattr(getattr(time, "dtype", None), "kind", None) != "M":
        elements = np.asarray(time)
        if elements.dtype.kind != "M" and any(map(_is_number, elements.ravel().tolist())):
            raise ValueError(
                "time must hold dates or datetimes, not numbers, whose unit is unknown; "
                'convert them, as with np.asarray(time, "datetime64[s]") for seconds since 1970'
            )
    return np.array(time, TIME)


class OrderCheck:
    """Tracks the latest time of each series, to reject ticks out of order."""

    def __init__(self, table: SeriesTable) -> None:
        self._table = table
        self._latest_times = np.zeros(0, np.int64)

    def admit_ticks(self, series: Array, time: Array) -> Array:
        """Return the rows of the series. Raise ValueError, and change nothing, if a series' time runs backwards."""
        known_count, rows = len(self._table), self._table.get_or_create_rows(series)
        if len(self._latest_times) < len(self._table):
            self._latest_times = np.append(self._latest_times, np.full(len(self._table), NAT))
        previous_times = np.empty(len(rows), np.int64)
        if (index := _find_backward_tick(self._latest_times, rows, time.view(np.int64), previous_times)) >= 0:
            self._table.remove_rows(np.arange(known_count, len(self._table)))
            raise ValueError(
                f"a series' time must not decrease, but {str(series[index])!r} has {time[index]} at index {index} "
                f"after {previous_times.view(TIME)[index]}; sort the rows by time, oldest first"
            )
        return rows

    def clear_rows(self, rows: Array) -> None:
        self._latest_times[rows[rows < len(self._latest_times)]] = NAT


def _is_number(element: object) -> bool:
    return isinstance(element, Number) or (
        isinstance(element, str) and len(element) > _YEAR_DIGITS and element.isdecimal()
    )


@kernel
def _find_backward_tick(latest_times: Array, rows: Array, times: Array, previous_times: Array) -> int:
    """Advance `latest_times` and return -1, or leave them as they were and return the first tick out of order."""
    for i, row in enumerate(rows):
        previous_times[i] = latest_times[row]
        if times[i] < latest_times[row]:
            for j in range(i, -1, -1):
                latest_times[rows[j]] = previous_times[j]
            return i
        latest_times[row] = times[i]
    return -1
