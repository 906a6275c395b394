"""Rejecting a table in which an unused column, such as warehouse beside sku, distinguishes series."""

import re
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tickcast.connectors.memory import require_memory
from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.batches import Array

from ..errors import MergedSeriesError, format_option, quote_value
from ..field_names import STANDARD_NAMES
from ..values.names import format_cell
from ..values.numbers import is_missing, is_number
from ..values.timestamps import TimeReader
from .header import Row
from .layout import Layout
from .sample import Sample

_DIMENSION_NAME = re.compile(
    r"(?:store|warehouse|location|region|site|depot|plant|branch|facility|outlet|shop|coicop)(?:id|code|no|nbr|name)?"
)
_IDENTIFIER_NAME = re.compile(r".*(?:id|code|key|no|nbr|number)")
# These describe one observation or its vintage, so a revision may change them.
_ANNOTATION_NAME = re.compile(
    r"flag|note|comment|remark|reason|^(?:obs|conf|data)?status$|vintage|revis|version|realtime|release|publi|updat"
    r"|modified|asof"
)
_PANEL_FRACTION = 0.8  # of a label's times that it shares with another label, and of the shared times that it has
_MAX_REPEAT_FRACTION = 0.1  # of the repeated times that may remain, once a panel's dimensions are added
_MAX_ROWS_PER_LABEL = 1.25  # at one time; more is a log of transactions
_MAX_LABEL_COLUMNS = 64  # bounds the memory of the scan
_ANALYSIS_BYTES_PER_ROW = 120  # for the temporary arrays of `check_dimensions`
_MIN_CONTINUOUS_ROWS = 100  # in a smaller sample, fractional codes such as 1.1 are mostly distinct too
_MIN_SPARSE_PANEL_FRACTION = 0.25  # of the conflicts that recurring members account for, in a sparse panel


class LabelColumn(NamedTuple):
    position: int
    is_text: bool  # or an identifier, rather than a measurement
    is_known: bool  # its name is that of a dimension


def find_label_columns(sample: Sample, layout: Layout, ignored: list[int], times: TimeReader) -> list[LabelColumn]:
    """Return the unused columns that could be a dimension, the most likely first."""
    used_columns = layout.used_columns - {group.get("id") for group in layout.groups.values()}
    columns = []
    for position, name in enumerate(sample.normalized_names):
        if position in used_columns or position in ignored or _ANNOTATION_NAME.search(name):
            continue
        is_known = bool(_DIMENSION_NAME.fullmatch(name))
        is_measured = sample.is_mostly(position, lambda cell: is_number(cell) or times.is_time(cell))
        is_text = is_known or not is_measured or bool(_IDENTIFIER_NAME.fullmatch(name))
        is_mostly_distinct = 2 * sample.count_distinct(position) > len(sample.complete_rows) > _MIN_CONTINUOUS_ROWS
        is_continuous = is_mostly_distinct and sample.has_fractions(position)
        if (is_text or not is_continuous) and (name or sample.get_cells(position)):
            columns.append(LabelColumn(position, is_text, is_known))

    def rank_column(column: LabelColumn) -> tuple[bool, bool, bool, int]:
        label_length = max(map(len, sample.get_texts(column.position)), default=0)
        return not column.is_known, not label_length, not column.is_text, label_length

    return sorted(columns, key=rank_column)[:_MAX_LABEL_COLUMNS]


class DimensionScan:
    """Hashes the series, time and labels of every row, then looks for labels that share times.

    With `is_strict`, a second row for a time replaces the first, so one conflict is enough. Otherwise rows may be
    trades or sales lines, and only a panel, with one row for each label and time, counts.
    """

    def __init__(self, sample: Sample, layout: Layout, columns: list[LabelColumn], is_strict: bool) -> None:
        self._sample = sample
        self._layout = layout
        self._columns = columns
        self._is_strict = is_strict
        self._hashes: list[Array] = []  # by block: [series, time, *labels] x rows
        self._row_count = 0

    def add_rows(self, rows: Sequence[Row]) -> None:
        layout, time = self._layout, self._layout.time[0]
        values = [group["value"] for group in layout.groups.values()]
        rows = [row for row in rows if row[time] not in ("", None, layout.names[time])]
        if len(values) == 1:
            rows = [row for row in rows if not is_missing(row[values[0]])]
        cells: list[Iterable[Any]] = [map(itemgetter(*layout.series), rows) if layout.series else [""] * len(rows)]
        cells.append(map(itemgetter(*layout.time), rows))
        cells += [map(format_cell, map(itemgetter(column.position), rows)) for column in self._columns]
        self._hashes.append(np.array([np.fromiter(map(hash, column), np.int64, len(rows)) for column in cells]))
        self._row_count += len(rows)
        require_memory(self._row_count * _ANALYSIS_BYTES_PER_ROW, f"more than {self._row_count:,} rows")

    def check_dimensions(self, options: ReadOptions) -> None:
        """Raise MergedSeriesError, with the option that separates the series, if there is a further dimension."""
        if not self._row_count:
            return
        series, time = _encode_values(self._join_hashes(0)), _encode_values(self._join_hashes(1))
        key = _combine_codes(series, time)
        repeat_count = len(key) - key.max() - 1
        dimensions, selected, full_series = [], [], series
        for index, column in enumerate(self._columns, 2):
            if not (repeat_count or (self._is_strict and column.is_known)):
                continue
            hashes = self._join_hashes(index)
            if self._is_dimension(column, series, time, key, hashes):
                dimensions.append(column.position)
                if (finer_series := _combine_codes(full_series, _encode_values(hashes))).max() > full_series.max():
                    selected.append(column.position)
                    full_series = finer_series
        remaining_count = len(key) - _combine_codes(full_series, time).max() - 1 if selected else 0
        if selected and (self._is_strict or remaining_count <= _MAX_REPEAT_FRACTION * repeat_count):
            raise MergedSeriesError(describe_conflict(self._sample, self._layout, selected, dimensions, options))

    def _join_hashes(self, index: int) -> Array:
        return np.concatenate([block[index] for block in self._hashes])

    def _is_dimension(self, column: LabelColumn, series: Array, time: Array, key: Array, hashes: Array) -> bool:
        label = _encode_values(hashes)
        if not label.any():
            return False
        # From here on there is one entry for each series, time and label.
        _, rows, row_counts = np.unique(_combine_codes(key, label), return_index=True, return_counts=True)
        series, key, label, is_filled = series[rows], key[rows], label[rows], hashes[rows] != hash("")
        member = _combine_codes(series, label)
        if self._is_strict and column.is_known and len(set(member[is_filled])) > len(set(series[is_filled])):
            return True
        if self._is_strict and column.is_text:
            is_conflict = is_filled & (np.bincount(key, is_filled)[key] > 1)
            is_recurring = (np.bincount(label)[label] > 1) | (not time.any())  # a record's own id does not
            if (is_conflict & is_recurring).any() and row_counts[is_conflict].mean() <= _MAX_ROWS_PER_LABEL:
                return True
        name = self._sample.normalized_names[column.position]
        may_be_sparse = (
            column.is_known or name in STANDARD_NAMES["series"] or (column.is_text and not self._layout.series)
        )
        return _is_panel(series, key, member, may_be_sparse)


def _is_panel(series: Array, key: Array, member: Array, may_be_sparse: bool) -> bool:
    """Whether the same members (series and label) share time after time, as trades and customers do not."""
    label_counts = np.bincount(key)[key]
    is_conflict = label_counts > 1
    if not is_conflict.any():
        return False
    conflict_counts = np.bincount(member, is_conflict)
    is_contained = conflict_counts >= np.maximum(_PANEL_FRACTION * np.bincount(member), 2)
    if may_be_sparse and conflict_counts[is_contained].sum() >= _MIN_SPARSE_PANEL_FRACTION * is_conflict.sum():
        return True
    member_series = series[np.unique(member, return_index=True)[1]]
    shared_time_counts = np.bincount(series, is_conflict / label_counts)[member_series]
    is_dense = conflict_counts >= np.maximum(_PANEL_FRACTION * shared_time_counts, 2)
    is_panel = (np.bincount(member_series, is_dense) > 1) & (np.bincount(member_series, is_dense & is_contained) > 0)
    return bool(2 * is_conflict[is_panel[series]].sum() >= is_conflict.sum())


def describe_conflict(
    sample: Sample, layout: Layout, selected: list[int], dimensions: list[int], options: ReadOptions
) -> str:
    """Return a message that names the `selected` columns and both options. `dimensions` includes dependent columns."""
    if clock_columns := [column for column in sample.find_columns("hour", "minute") if column in dimensions]:
        hint = format_option("fields.time", sample.format_reference(*layout.time, *clock_columns))
        return f"rows of one time differ in {quote_value(sample.names[clock_columns[0]])}; give {hint}"
    names = " and ".join(quote_value(sample.names[column]) for column in selected)
    separate_hint = format_option("fields.series", sample.format_reference(*layout.series, *selected))
    ignored = sample.resolve_columns("fields.ignore", options.fields.ignore or "")
    merge_hint = format_option("fields.ignore", sample.format_reference(*ignored, *dimensions))
    return (
        f"rows of one series differ in {names}; to make each a series, give {separate_hint}; "
        f"if they are revisions or lines of one series, give {merge_hint}"
    )


def _encode_values(values: Array) -> Array:
    """Return a dense code from 0 for each distinct value."""
    return np.unique(values, return_inverse=True)[1]


def _combine_codes(first: Array, second: Array) -> Array:
    return _encode_values(first * (second.max() + 1) + second)
