"""Separating rows that share a series name but belong to other series, by label or by frequency."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.batches import Array

from ..errors import MERGED_SERIES, UnreadableError
from ..values.names import format_cell
from ..values.numbers import is_missing
from ..values.timestamps import TimeReader
from .dimensions import DimensionScan, describe_conflict, find_label_columns
from .frequencies import FrequencyFilter, is_period
from .header import Row
from .label_guard import LabelGuard
from .layout import Layout
from .sample import Sample
from .time_columns import has_clock

RowErrors = dict[int, UnreadableError]  # by row index
_MIN_EPOCH_DIGITS = 9  # one more than YYYYMMDD


class SeriesSeparation:
    """Scans the table's initial contents once, if `needs_scan`, and then filters each decoded block."""

    def __init__(
        self, sample: Sample, layout: Layout, options: ReadOptions, times: TimeReader, one_row_per_time: bool
    ) -> None:
        self._layout = layout
        self._options = options
        self._last_scanned_line = 0
        has_periods = any(is_period(format_cell(cell)) for cell in layout.extract_times(sample.complete_rows))
        self._frequencies = None
        if options.format.frequency or (has_periods and not options.format.time):
            self._frequencies = FrequencyFilter(options.format.frequency, times)
        is_daily = len(layout.time) == 1 and not any(map(_is_instant, sample.get_cells(layout.time[0])))
        is_strict = one_row_per_time or options.kind in ("inflation", "inventory")
        is_strict |= options.kind == "price" and (is_daily or has_periods)
        allows_revisions = is_strict or options.needs_totals
        columns = find_label_columns(
            sample, layout, sample.resolve_columns("fields.ignore", options.fields.ignore or ""), times
        )
        if options.kind == "demand" and options.fields.series is not None and not allows_revisions:
            columns = []  # the user has chosen the aggregation level
        self._scan = DimensionScan(sample, layout, columns, is_strict) if columns else None
        self._guards = {
            position: LabelGuard(is_known, describe_conflict(sample, layout, [position], [position], options))
            for position, is_text, is_known in columns
            if is_text and allows_revisions and not options.is_finished
        }

    @property
    def needs_scan(self) -> bool:
        return bool(self._scan or self._frequencies)

    @property
    def has_label_guards(self) -> bool:
        return any(guard.is_active for guard in self._guards.values())

    @property
    def is_stateful(self) -> bool:
        return bool(self.has_label_guards or self._frequencies)

    def scan_rows(self, rows: Sequence[Row], lines: Sequence[int]) -> tuple[Sequence[Row], Sequence[int]]:
        """Record a block of the initial contents, and return it."""
        if rows:
            self._last_scanned_line = lines[-1]
        if rows and self._scan:
            self._scan.add_rows(rows)
        if rows and self._frequencies:
            series, cells = self._layout.extract_series(rows), self._layout.extract_times(rows)
            for name, group in self._layout.groups.items():
                indices = (index for index, row in enumerate(rows) if not is_missing(row[group["value"]]))
                self._frequencies.count_rows(
                    ((name, format_cell(series[index])), format_cell(cells[index])) for index in indices
                )
        return rows, lines

    def finish_scan(self) -> None:
        """Raise MergedSeriesError if the initial contents have a second dimension."""
        if self._scan:
            self._scan.check_dimensions(self._options)
            self._scan = None

    def reject_other_labels(
        self, rows: Sequence[Row], lines: Sequence[int], names: list[str] | None, time: Array, errors: RowErrors
    ) -> None:
        """Add a fault for each appended row whose label shows that it belongs to another series."""
        for position, guard in self._guards.items():
            for index, time_us in enumerate(time.view(np.int64).tolist() if guard.is_active else ()):
                series, label = names[index] if names else "", format_cell(rows[index][position])
                is_appended = lines[index] > self._last_scanned_line
                if index not in errors and not guard.accept_row(series, time_us, label, is_appended):
                    errors[index] = UnreadableError(MERGED_SERIES, guard.detail)

    def mask_other_frequencies(
        self, group_name: str, rows: Sequence[Row], time_cells: list[Any], mask: Array, errors: RowErrors
    ) -> int:
        """Clear `mask` for the rows without their series' frequency. Return how many are skips rather than faults."""
        if not self._frequencies:
            return 0
        series, skip_count = self._layout.extract_series(rows), 0
        for index in np.flatnonzero(mask).tolist():
            try:
                if not self._frequencies.accept_row(
                    (group_name, format_cell(series[index])), format_cell(time_cells[index])
                ):
                    mask[index] = False
                    skip_count += 1
            except UnreadableError as error:
                mask[index] = False
                errors[index] = error.with_traceback(None)
        return skip_count


def _is_instant(cell: object) -> bool:
    """Whether a time cell has a time of day, or is a count of seconds."""
    return has_clock(cell) or (
        len(text := format_cell(cell)) >= _MIN_EPOCH_DIGITS and text[:_MIN_EPOCH_DIGITS].isdecimal()
    )
