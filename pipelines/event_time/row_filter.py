"""A Bloom filter of each series' rows, to distinguish duplicates from revisions outside the window."""

import numpy as np

from ..batches import Array, Ticks
from ..jit.compilation import compiled
from ..state.columns import Columns, define_record
from ..state.series_table import SeriesTable, get_or_attach_columns
from .tick_ids import mix_hash

WORD_COUNT = 128  # of 64 bits, per series
_BITS_PER_ROW = 3  # the number of hash functions

ROW_FILTER = define_record(has_rows=np.bool_, first_time=np.int64, words=(np.int64, (WORD_COUNT,)))


class RowFilter:
    """Has no false negatives. The rate of false positives grows with the length of the series."""

    def __init__(self, table: SeriesTable) -> None:
        columns = Columns(filters=ROW_FILTER)
        self._state = get_or_attach_columns(
            table, "row_filter", columns, kept_on_restart=True, depends_on_settings=True
        )

    def add_rows(self, ticks: Ticks, rows: Array) -> Array:
        """Return whether each tick's time and value had been added before."""
        return _add_rows(self._state.filters, rows, ticks.time.view(np.int64), ticks.value.view(np.int64))


@compiled
def _add_rows(filters: Array, rows: Array, times: Array, value_bits: Array) -> Array:
    is_known = np.empty(len(rows), np.bool_)
    for i, row in enumerate(rows):
        state = filters[row]
        if not state.has_rows:
            state.has_rows = True
            state.first_time = times[i]
        hashed = mix_hash(mix_hash(mix_hash(mix_hash(0, times[i]), value_bits[i]), 0), 0)
        word, mask = (hashed >> 56) % WORD_COUNT, 0
        for bit in range(_BITS_PER_ROW):
            mask |= 1 << (hashed >> (32 + 6 * bit) & 63)
        is_known[i] = times[i] >= state.first_time and state.words[word] & mask == mask
        state.words[word] |= mask
    return is_known
