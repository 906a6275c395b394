"""Finding a table's header among the titles, notes and units above its data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tickcast.connectors.read_options import Fields

from ..field_names import ALL_STANDARD_NAMES, STANDARD_NAMES, normalize_name
from ..limits import MAX_HEADER_ROWS
from ..values.dates import is_year
from ..values.names import format_cell
from ..values.numbers import is_missing, is_number
from ..values.timestamps import TimeReader

Row = Sequence[Any]


class Header(NamedTuple):
    names: list[str]  # empty where there is no header
    row_count: int  # before the data
    tickers: list[str] | None = None  # each column's series, as yfinance writes them on a row of their own


def find_header(rows: Sequence[Row], fields: Fields, times: TimeReader) -> Header | None:
    """Return the header, or None if `rows` have neither a header nor data."""
    rows = rows[: MAX_HEADER_ROWS + 1]
    configured_names = {
        normalize_name(part)
        for name in fields.get_names_by_role().values()
        for part in name.split("+")
        if not part.isdecimal()
    }
    known_names = (ALL_STANDARD_NAMES | configured_names | {"cdid"}) - {
        ""
    }  # the UK statistics office names a series in its CDID row
    known_name_counts = [len(known_names.intersection(map(normalize_name, row))) for row in rows]
    by_name = _find_by_time_name(
        rows, {*STANDARD_NAMES["time"], *(fields.time or "").split("+")}, known_name_counts, times
    )
    by_shape = _find_by_shape(rows, fields.time or "", known_name_counts, times)
    headers = [header for header in (by_name, by_shape) if header]
    return max(
        headers, key=lambda header: len(known_names.intersection(map(normalize_name, header.names))), default=None
    )


def _find_by_time_name(
    rows: Sequence[Row], names: set[str], known_name_counts: list[int], times: TimeReader
) -> Header | None:
    """Return the row that names the time column and is not itself a dated note."""
    names = {normalize_name(name) for name in names if name and not name.isdecimal()}
    candidates = [
        index
        for index, row in enumerate(rows)
        if _count_filled(row) > 1
        and names.intersection(map(normalize_name, row))
        and not any(times.is_time(cell) for cell in row if not is_number(cell))
    ]
    if not candidates:
        return None
    indices_below = range(max(candidates, key=known_name_counts.__getitem__) + 1, len(rows))
    data_index = next(
        (index for index in indices_below if has_time(rows[index], times) or any(map(is_number, rows[index]))),
        len(rows),
    )
    header = max(
        (index for index in candidates if index < data_index), key=lambda index: (known_name_counts[index], index)
    )
    return Header(_format_cells(rows[header]), data_index)


def _find_by_shape(
    rows: Sequence[Row], time_field: str, known_name_counts: list[int], times: TimeReader
) -> Header | None:
    """Return a row that is above the first one with a time and a value, and at least as wide."""

    years = {float(row[0]) for row in rows if row and is_year(row[0])}

    def find_time_column(row: Row) -> int | None:
        if time_field.isdecimal() and 0 < int(time_field) <= len(row) and is_number(row[int(time_field) - 1]):
            return int(time_field) - 1
        time_columns = (index for index, cell in enumerate(row) if times.is_time(cell))
        in_run_of_years = row and is_year(row[0]) and {float(row[0]) + step for step in (-1, 1)} & years
        # A volume can be mistaken for epoch seconds.
        return min(time_columns, key=lambda index: is_number(row[index]), default=0 if in_run_of_years else None)

    for data_index in range(len(rows)):
        row, time = rows[data_index], find_time_column(rows[data_index])
        filled_columns = (
            [index for index, cell in enumerate(row) if index != time and not _is_blank(cell)]
            if time is not None
            else []
        )
        if time is not None and (
            value_columns := [index for index in filled_columns if is_number(row[index]) or is_missing(row[index])]
        ):
            break
    else:
        return None
    while (
        data_index
        and find_time_column(rows[data_index - 1]) == time
        and _count_filled(rows[data_index - 1]) == 1 < len(rows[data_index - 1])
    ):
        data_index -= 1
    indices_above = [
        index
        for index, preceding_row in enumerate(rows[:data_index])
        if len(preceding_row) > max(time, *value_columns)
        and find_time_column(preceding_row) is None
        and not is_blank([preceding_row[column] for column in value_columns])
    ]
    if not indices_above:
        return Header([], data_index)
    # A header often leaves the cell above the times empty, where notes have their label.
    header = max(
        indices_above,
        key=lambda index: (known_name_counts[index], _is_blank(rows[index][time]) * (data_index - index), index),
    )
    tickers = next(
        (
            _format_cells(rows[index])
            for index in indices_above
            if index != header and normalize_name(rows[index][time]) == "ticker"
        ),
        None,
    )
    return Header(_format_cells(rows[header]), data_index, tickers)


def has_time(row: Row, times: TimeReader) -> bool:
    return any(map(times.is_time, row))


def is_blank(row: Row) -> bool:
    return all(map(_is_blank, row))


def _is_blank(cell: Any) -> bool:
    return cell is None or not str(cell).strip()


def _count_filled(row: Row) -> int:
    return sum(not _is_blank(cell) for cell in row)


def _format_cells(row: Row) -> list[str]:
    return list(map(format_cell, row))
