"""Unpivoting a table whose periods run across the columns into one row for each period."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from msgspec.structs import replace

from tickcast.connectors.read_options import ReadOptions

from ..field_names import STANDARD_NAMES, find_roles, normalize_name
from ..limits import MAX_HEADER_ROWS
from ..values.dates import is_year
from ..values.names import format_cell
from ..values.numbers import is_missing, is_number
from ..values.timestamps import TimeReader
from .frequencies import classify_frequency
from .header import Row, is_blank
from .sample import Sample

_DECORATED_YEAR = re.compile(r"(?:YR?|FY? ?|X)(\d{4})|(\d{4}) \[YR\d{4}\]")
_NUMERIC_PERIOD = re.compile(r"(?:1[6-9]|2[01])\d\d(?:[-/]\d\d|(?:0[1-9]|1[0-2])(?:[0-3]\d)?)?")
_SERIAL_DATE = re.compile(r"[2-5]\d{4}")  # 1954 to 2064
_EUROSTAT_FLAGS = re.compile(r" [bcdefimnprsuz]+\s*$")
_MIN_PERIOD_COUNT = 2  # a single year in a header may be a series name
_MIN_SUBPERIOD_COUNT = 4  # MAR and DEC are tickers too
_CHECKED_ROW_COUNT = 20  # below a candidate header; enough to tell values from labels


@dataclass(frozen=True)
class CrossTable:
    header: list[str]
    header_index: int
    periods: dict[int, str]  # by column
    label_columns: list[int]
    time_column: int | None  # completes the periods: the year of months, or the month of years

    @property
    def names(self) -> list[str]:
        """The header of the unpivoted table."""
        return [*(self.header[column] for column in self.label_columns), "column headers", "value"]

    @property
    def is_eurostat(self) -> bool:
        """Whether this is Eurostat's TSV format, which has a decimal point, and flags after the numbers."""
        return "\\time" in self.header[0].lower()

    def unpivot_rows(self, rows: Sequence[Row], lines: Sequence[int]) -> tuple[list[Row], list[int]]:
        """Return a row [*labels, time, value] for each cell, and its line. Notes and repeated headers give none."""
        long_rows, long_lines = list[Row](), list[int]()
        for row, line in zip(rows, lines, strict=True):
            cells = [row[column] if column < len(row) else "" for column in self.periods]
            if is_blank(cells) or all(_get_text(row, column) == self.header[column] for column in self.periods):
                continue
            if self.is_eurostat:
                cells = [_EUROSTAT_FLAGS.sub("", format_cell(cell)) for cell in cells]
            labels = [_get_text(row, column) for column in self.label_columns]
            times = list(self.periods.values())
            if self.time_column is not None:
                part = _get_text(row, self.time_column).removesuffix(".0")
                times = [f"{time} {part}" if is_year(time) else f"{part} {time}" for time in times]
            long_rows += [[*labels, time, cell] for time, cell in zip(times, cells, strict=True)]
            long_lines += [line] * len(cells)
        return long_rows, long_lines

    def assign_fields(self, options: ReadOptions, rows: Sequence[Row]) -> ReadOptions:
        """Return `options` with the unpivoted columns named. Each of `rows` is a series, unless it is a year."""
        label_count, series = len(self.label_columns), options.fields.series
        if series is None:
            series = "+".join(str(column + 1) for column in self._select_series_columns(rows))
        fields = replace(options.fields, series=series, time=str(label_count + 1), value=str(label_count + 2), id="")
        return replace(options, fields=fields)

    def _select_series_columns(self, rows: Sequence[Row]) -> list[int]:
        """Return the fewest label columns that distinguish `rows`, preferring a standard series name, then text."""
        first_cells = [cells[0] for row in rows if (cells := self.unpivot_rows([row], [0])[0])]
        sample, time = Sample(self.names, first_cells), len(self.label_columns)
        standard_column = find_roles(self.names[:time], None, ["series"]).get("series")
        candidates = sorted(
            range(time), key=lambda column: (column != standard_column, sample.is_mostly(column, is_number))
        )
        selected: list[int] = []
        for column in candidates:
            if sample.count_distinct(time, *selected, column) > sample.count_distinct(time, *selected):
                selected.append(column)
        # A lone series takes its label as its name. Beside a year, a label may be a note on that year.
        names = [column for column in candidates if column == standard_column or self.time_column is None]
        return selected or [column for column in names if sample.get_cells(column)][:1]


def find_cross_table(rows: Sequence[Row], options: ReadOptions, times: TimeReader) -> CrossTable | None:
    """Return the layout if a header among the first `rows` lists periods."""
    if options.fields.time or options.fields.value:
        return None
    for index, row in enumerate(rows[:MAX_HEADER_ROWS]):
        if len(row) <= _MIN_PERIOD_COUNT or any(is_number(cell) and not _parse_period(cell, times) for cell in row):
            continue
        header = list(map(format_cell, row))
        periods = {column: period for column, cell in enumerate(header) if (period := _parse_period(cell, times))}
        needs_year = len(periods) < _MIN_PERIOD_COUNT
        if needs_year:
            periods = _find_subperiods(header, times)
        if not periods or any(_is_header_for(preceding_row, periods) for preceding_row in rows[:index]):
            continue
        body = list(islice((row for row in rows[index + 1 :] if not is_blank(row[1:])), _CHECKED_ROW_COUNT))
        if body and (table := _match_body(Sample(header, body), index, periods, needs_year, times)):
            return table
    return None


def _match_body(
    body: Sample, header_index: int, periods: dict[int, str], needs_year: bool, times: TimeReader
) -> CrossTable | None:
    """Return the layout if `body` has values under the periods, and no time column of its own."""
    cells = [_EUROSTAT_FLAGS.sub("", text) for column in periods for text in body.get_texts(column)]
    non_numbers = [cell for cell in cells if not (is_number(cell) or is_missing(cell))]
    if 2 * len(non_numbers) > len(cells) or any(normalize_name(cell) in STANDARD_NAMES["time"] for cell in non_numbers):
        return None
    labels = [
        column
        for column, name in enumerate(body.names)
        if column < min(periods)
        or body.normalized_names[column] in ("year", "month")
        or (column not in periods and name and not re.search(r"\d{4}", name) and not body.is_mostly(column, is_number))
    ]
    time_columns = [
        column for column in labels if body.normalized_names[column] in ("", *STANDARD_NAMES["time"]) or column == 0
    ]
    if any(body.is_mostly(column, times.is_time) for column in time_columns if not _is_code(body, column)):
        return None
    years = [column for column in time_columns if body.is_mostly(column, is_year) and not _is_code(body, column)]
    if bool(years) != needs_year:
        return None
    if not needs_year and all(map(is_year, periods.values())):
        years = [column for column in time_columns if _holds_subperiods(body, column, times)]
    time_column = years[0] if years else None
    label_columns = [column for column in labels if column != time_column]
    return CrossTable(body.names, header_index, periods, label_columns, time_column)


def _parse_period(cell: Any, times: TimeReader) -> str | None:
    text = format_cell(cell)
    if match := _DECORATED_YEAR.fullmatch(text):
        text = match[1] or match[2]
    may_be_date = not is_number(text) or _SERIAL_DATE.fullmatch(text)  # a serial date needs format.time
    return text if _NUMERIC_PERIOD.fullmatch(text) or (may_be_date and times.is_time(text)) else None


def lists_serial_dates(row: Row) -> bool:
    """Whether all numbers in `row` are a spreadsheet's serial dates, in ascending order."""
    texts = [format_cell(cell) for cell in row if is_number(cell)]
    return len(texts) > _MIN_PERIOD_COUNT and all(map(_SERIAL_DATE.fullmatch, texts)) and texts == sorted(set(texts))


def _find_subperiods(header: list[str], times: TimeReader) -> dict[int, str]:
    """Return the columns that are months, or else quarters, beside a column of years."""
    if len(header) <= _MIN_SUBPERIOD_COUNT or (
        header[0] and not {"year", "jan", "q1"} & set(map(normalize_name, header))
    ):
        return {}
    for frequency in ("month", "quarter"):
        columns = {
            column: name
            for column, name in enumerate(header)
            if _is_subperiod(name, times) and classify_frequency(f"2000 {name}") == frequency
        }
        if len(columns) >= _MIN_SUBPERIOD_COUNT:
            return columns
    return {}


def _holds_subperiods(body: Sample, column: int, times: TimeReader) -> bool:
    if body.normalized_names[column] == "month":
        return True
    return body.is_mostly(column, lambda cell: _is_subperiod(format_cell(cell), times)) and not _is_code(body, column)


def _is_subperiod(text: str, times: TimeReader) -> bool:
    return text[:1].isalpha() and times.is_time(f"2000 {text}")


def _is_code(body: Sample, column: int) -> bool:
    """Whether the column's name shows that cells such as 2001 or MAR identify series."""
    return body.normalized_names[column] in STANDARD_NAMES["series"] or body.normalized_names[column].endswith(
        ("id", "code")
    )


def _is_header_for(row: Row, periods: dict[int, str]) -> bool:
    """Whether `row` is a header for these columns, so that the periods below it are data."""
    return len({_get_text(row, column) for column in periods} - {""}) == len(periods)


def _get_text(row: Row, column: int) -> str:
    return format_cell(row[column]) if column < len(row) else ""
