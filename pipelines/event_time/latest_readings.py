"""The time of the latest reading in each recent bar, so that an earlier reading that arrives late cannot replace it."""

import numpy as np

from ..batches import Array
from ..jit.compilation import compiled
from ..state.columns import Columns, define_record
from ..state.series_table import SeriesTable, get_or_attach_columns

_BAR_COUNT = 32  # per series; a month of daily bars

_READING = define_record(is_set=np.bool_, bar=np.int64, time=np.int64)


class LatestReadings:
    def __init__(self, table: SeriesTable) -> None:
        columns = Columns(readings=(_READING, (_BAR_COUNT,)))
        self._state = get_or_attach_columns(table, "readings", columns, kept_on_restart=True)

    def mark_superseded(self, rows: Array, bars: Array, times: Array) -> Array:
        """Record the ticks, and return which are earlier than a reading that their bar already has."""
        return _mark_superseded(self._state.readings, rows, bars, times)

    def drop_readings_after(self, time: int) -> None:
        self._state.readings["is_set"] &= self._state.readings["time"] <= time


@compiled
def _mark_superseded(readings: Array, rows: Array, bars: Array, times: Array) -> Array:
    is_superseded = np.zeros(len(rows), np.bool_)
    for i, row in enumerate(rows):
        latest = readings[row, bars[i] % _BAR_COUNT]
        if not latest.is_set or times[i] >= latest.time:
            latest.is_set = True
            latest.bar = bars[i]
            latest.time = times[i]
        else:
            is_superseded[i] = latest.bar == bars[i]
    return is_superseded
