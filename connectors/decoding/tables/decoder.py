"""Decoding the rows of a table, whether from CSV, a spreadsheet or Parquet."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tickcast.connectors.memory import require_memory
from tickcast.connectors.protocols import ConnectorError, Decoded
from tickcast.connectors.read_options import Format, ReadOptions
from tickcast.pipelines.batches import NO_TICKS, TIME, Array, Reject, Ticks

from ..errors import NoDataError, NoTableError, UnreadableError, build_reject, format_option
from ..limits import MAX_HEADER_ROWS
from ..values.dates import suggest_pattern
from ..values.names import format_cell, parse_id, parse_name
from ..values.numbers import NumberReader
from ..values.timestamps import TimeReader
from .ambiguous_hours import resolve_repeated_hours
from .cross_table import find_cross_table, lists_serial_dates
from .format_inference import infer_format
from .header import Header, Row, find_header, is_blank
from .layout import find_layout, join_cells
from .sample import Sample
from .separation import SeriesSeparation
from .time_columns import has_period_codes, may_be_time

_SAMPLE_ROWS = 1000  # enough to classify the columns
_SAMPLE_CELLS = 2_000_000  # bounds the sample of a wide table
_CELL_BYTES = 8  # a pointer in a row's list
_NO_ROWS_MESSAGE = "there are no rows with a time and a value"


class Rows(NamedTuple):
    cells: Sequence[Row]
    lines: Sequence[int]


class TableDialect(msgspec.Struct, frozen=True):
    """A table's header and format, kept for the file that replaces it: a truncated file has no header."""

    names: list[str] = []
    format: Format = Format()


class TableDecoder:
    def __init__(
        self,
        blocks: Iterable[Rows],
        options: ReadOptions,
        default_name: str,
        previous_dialect: TableDialect | None = None,
    ) -> None:
        """Infer the layout, consuming as many `blocks` as needed. `default_name` is for a series without a name."""
        previous_dialect = previous_dialect or TableDialect()
        blocks = iter(blocks)
        head, lines = _read_first_rows(blocks)
        times = TimeReader(options.format, options.timezone)
        self._delimiter = options.format.delimiter or ","
        self._cross_table = cross_table = find_cross_table(head, options, times)
        if cross_table:
            header = Header(cross_table.names, cross_table.header_index + 1)
            rows: Sequence[Row] = cross_table.unpivot_rows(head[header.row_count :], lines[header.row_count :])[0]
            options = cross_table.assign_fields(options, head[header.row_count :])
        else:
            header = _require_header(head, options, times)
            header = header if header.names else Header(previous_dialect.names, header.row_count)
            rows = head[header.row_count :]
        if not (rows := list(islice((row for row in rows if not is_blank(row)), _SAMPLE_ROWS))):
            raise NoDataError(_NO_ROWS_MESSAGE)
        sample = Sample(header.names, rows)
        try:
            layout = find_layout(sample, header.tickers, options, times, default_name)
        except UnreadableError as error:
            raise ConnectorError(f"in the header, {error}") from None
        self.layout = layout
        self._first_line = lines[header.row_count]
        self._width = 1 + max(layout.used_columns | {index for index, column in enumerate(layout.names) if column})
        if cross_table:
            self._width = 1 + max(column for column, text in enumerate(cross_table.header) if text)
        self._separation = SeriesSeparation(sample, layout, options, times, one_row_per_time=bool(cross_table))
        # Other delimiters allow a decimal comma, unless the layout is a known publisher's.
        has_decimal_point = self._delimiter == "," or has_period_codes(sample, layout.time)
        has_decimal_point |= bool(cross_table and cross_table.is_eurostat)
        first_blocks = (
            Rows(head[index : index + _SAMPLE_ROWS], lines[index : index + _SAMPLE_ROWS])
            for index in range(header.row_count, len(head), _SAMPLE_ROWS)
        )
        scanned_blocks = (
            self._separation.scan_rows(*self._normalize_rows(block)[0]) for block in chain(first_blocks, blocks)
        )
        text_format = infer_format(scanned_blocks, layout, options.format, previous_dialect.format, has_decimal_point)
        if self._separation.needs_scan:
            deque(scanned_blocks, maxlen=0)
            self._separation.finish_scan()
        self.dialect = TableDialect([] if cross_table else header.names, text_format)
        self._times = TimeReader(text_format, options.timezone)
        self._numbers = NumberReader(text_format.decimal, has_decimal_point)

    @property
    def has_label_guards(self) -> bool:
        return self._separation.has_label_guards

    @property
    def is_stateful(self) -> bool:
        """Whether a row's result depends on earlier rows, so that a resumed reader must decode those again."""
        return self._separation.is_stateful

    def decode(self, block: Rows) -> Decoded:
        (rows, lines), rejects = self._normalize_rows(block)
        if not rows:
            return Decoded(NO_TICKS, rejects)
        layout, errors = self.layout, dict[int, UnreadableError]()
        cells = layout.extract_times(rows)
        time = np.array(_parse_cells(cells, self._times.read_time, 0, errors), np.int64).view(TIME)
        names = _parse_cells(layout.extract_series(rows), parse_name, "", errors) if layout.series else None
        resolve_repeated_hours(time.view(np.int64), names, errors)
        self._separation.reject_other_labels(rows, lines, names, time, errors)
        is_valid = np.ones(len(rows), bool)
        is_valid[list(errors)] = False
        parts, row_indices, skipped = [], [], Counter[str]()
        row_errors = [(index, error) for index, error in errors.items() if not self._is_ignorable(rows[index])]
        for name, group in layout.groups.items():
            errors = {}
            columns = {
                role: self._parse_column(role, join_cells(rows, [index]), errors) for role, index in group.items()
            }
            is_usable, value = is_valid.copy(), columns.pop("value")
            is_usable[list(errors)] = False
            skipped["missing"] += int((is_usable & np.isnan(value)).sum())
            is_usable &= ~np.isnan(value)
            skipped["other_frequency"] += self._separation.mask_other_frequencies(name, rows, cells, is_usable, errors)
            row_errors += [(index, error) for index, error in errors.items() if is_valid[index]]
            row_indices.append(np.flatnonzero(is_usable))
            parts.append(Ticks(np.array(names or [name] * len(rows), object), time, value, columns)[row_indices[-1]])
        ticks = (
            parts[0] if len(parts) == 1 else Ticks.join(parts)[np.argsort(np.concatenate(row_indices), kind="stable")]
        )
        ticks.extra.update({role: np.full(len(ticks), np.nan) for role in layout.absent_covariates})
        rejects += [self._reject_row(error, rows[index], lines[index]) for index, error in row_errors]
        rejects.sort(key=lambda reject: int(reject.position))
        return Decoded(ticks, rejects, +skipped)

    def _normalize_rows(self, block: Rows) -> tuple[Rows, list[Reject]]:
        """Return the data rows of `block`, unpivoted and with a cell for every column, and the rejects."""
        block, rejects = self._pad_rows(block)
        return Rows(*self._cross_table.unpivot_rows(*block)) if self._cross_table else block, rejects

    def _pad_rows(self, block: Rows) -> tuple[Rows, list[Reject]]:
        width = self._width
        if not block.cells or (block.lines[0] >= self._first_line and set(map(len, block.cells)) == {width}):
            return block, []
        if (cell_count := width * sum(map(bool, block.cells))) > _SAMPLE_CELLS:  # short rows are padded
            require_memory(cell_count * _CELL_BYTES, f"{len(block.cells):,} rows of {width:,} columns")
        rows, lines, rejects = [], [], []
        for row, line in zip(*block, strict=True):
            if line < self._first_line or (len(row) < width and is_blank(row)):
                continue
            if len(row) > width and not is_blank(row[width:]):
                error = UnreadableError("malformed", f"the row has {len(row)} cells, but there are {width} columns")
                rejects.append(self._reject_row(error, row, line))
            else:
                rows.append(row if len(row) >= width else [*row, *[""] * (width - len(row))])
                lines.append(line)
        return Rows(rows, lines), rejects

    def _parse_column(self, role: str, cells: list[Any], errors: dict[int, UnreadableError]) -> Array:
        if role == "id":
            return np.array(_parse_cells(cells, parse_id, None, errors), object)
        numbers = self._numbers.read_column(cells)
        if numbers is None:
            parse = self._numbers.read_number if role == "value" else self._numbers.read_optional
            numbers = np.array(_parse_cells(cells, parse, np.nan, errors))
        return numbers > 0 if role == "out_of_stock" else numbers

    def _is_ignorable(self, row: Row) -> bool:
        """Whether `row` is empty or repeats the header, as in concatenated files."""
        cells = [str(cell).strip("\ufeff ") for cell in row[: self._width]]
        return is_blank(row) or cells == self.layout.names[: self._width]

    def _reject_row(self, error: UnreadableError, row: Row, line: int) -> Reject:
        return build_reject(error, self._delimiter.join(map(str, row)), line)


def _read_first_rows(blocks: Iterator[Rows]) -> tuple[list[Row], list[int]]:
    """Return the first rows, enough for a header and a sample, and their line numbers."""
    rows, lines, cell_count = list[Row](), list[int](), 0
    while len(rows) < _SAMPLE_ROWS + MAX_HEADER_ROWS and cell_count < _SAMPLE_CELLS and (block := next(blocks, None)):
        rows += block.cells
        lines += block.lines
        cell_count += sum(map(len, block.cells))
    return rows, lines


def _require_header(head: Sequence[Row], options: ReadOptions, times: TimeReader) -> Header:
    if header := find_header(head, options.fields, times):
        return header
    if not (row := next((row for row in reversed(head[:MAX_HEADER_ROWS]) if not is_blank(row)), None)):
        raise NoDataError(_NO_ROWS_MESSAGE)
    hint = "name the time's column in fields.time, and its unit or pattern in format.time"
    if pattern := next(filter(None, (suggest_pattern(format_cell(cell)) for cell in row)), None):
        hint = f"give the time's pattern, as in {format_option('format.time', pattern)}"
    elif any(map(lists_serial_dates, head[:MAX_HEADER_ROWS])):
        hint = f"if serial dates run across the columns, give {format_option('format.time', 'excel')}"
    elif number := next((number for number, cell in enumerate(row, 1) if may_be_time(cell)), None):
        hint = f"name the time's column, as in {format_option('fields.time', str(number))}"
    error_type = NoTableError if len(head) <= MAX_HEADER_ROWS else ConnectorError
    raise error_type(f"none of the first {MAX_HEADER_ROWS} rows has a time and a value; {hint}")


def _parse_cells(
    cells: list[Any], parse: Callable[[Any], Any], default: Any, errors: dict[int, UnreadableError]
) -> list[Any]:
    values: list[Any] = []
    remaining = iter(cells)
    while True:
        try:
            values.extend(map(parse, remaining))
            return values
        except UnreadableError as error:
            errors.setdefault(len(values), error.with_traceback(None))
            values.append(default)
