"""Inferring a table's date order and decimal mark from its cells."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import Format

from ..errors import format_option, quote_value
from ..values.dates import parse_by_date_order
from ..values.numbers import parse_by_decimal_mark
from .header import Row
from .layout import Layout

_SUFFICIENT_CELL_COUNT = 200  # format-dependent cells, after which the decimal mark is final
_CELLS_PER_TYPING_ERROR = 10  # a larger share of cells in a second format is not accidental


class _FormatVotes:
    """Counts the cells that are valid in each format, among those whose value depends on the format."""

    def __init__(self) -> None:
        self.valid_counts: Counter[str] = Counter()
        self.exclusive_counts: Counter[str] = Counter()
        self.example_cell = ""
        self._example_line = 0
        self._example_values: dict[str, Any] = {}

    def add_cell(self, line: int, cell: str, values_by_format: dict[str, Any]) -> None:
        if len(values_by_format) == 1 or len(set(values_by_format.values())) > 1:
            self.valid_counts.update(values_by_format.keys())
            if len(values_by_format) == 1:
                self.exclusive_counts.update(values_by_format.keys())
            elif not self.example_cell:
                self.example_cell = cell
                self._example_line = line
                self._example_values = values_by_format

    def describe_choices(self, key: str, problem: str, preferred: Sequence[str]) -> str:
        """Return an error message with each value of the option `key`, and how it reads the example."""
        if not (values_by_format := self._example_values):
            hints = " or ".join(format_option(key, choice) for choice, _ in self.valid_counts.most_common())
            return f"{problem}; give {hints}"
        choices = [choice for choice in dict.fromkeys([*preferred, *values_by_format]) if choice in values_by_format]
        hints = "; ".join(f"for {values_by_format[choice]} give {format_option(key, choice)}" for choice in choices)
        values = " or ".join(map(str, values_by_format.values()))
        return f"line {self._example_line}: {quote_value(self.example_cell)} may be {values}; {hints}"

    @property
    def majority_format(self) -> Any:
        if any(
            count > 1 + self.exclusive_counts.total() / _CELLS_PER_TYPING_ERROR
            for _, count in self.exclusive_counts.most_common()[1:]
        ):
            return None  # too many for typing errors: the table mixes two formats
        top_two = self.valid_counts.most_common(2)
        return top_two[0][0] if top_two and (len(top_two) == 1 or top_two[0][1] > top_two[1][1]) else None


def infer_format(
    blocks: Iterable[tuple[Sequence[Row], Sequence[int]]],
    layout: Layout,
    configured: Format,
    fallback: Format,
    has_decimal_point: bool,
) -> Format:
    """Return `configured` with the date order and decimal mark set, consuming only as many `blocks` as needed.

    What the cells leave ambiguous comes from `fallback`. With `has_decimal_point`, 1.234 needs no evidence, as in a
    comma-delimited file.
    """
    dates, numbers = _FormatVotes(), _FormatVotes()
    columns = [column for group in layout.groups.values() for role, column in group.items() if role != "id"]
    volumes = {group.get("volume") for group in layout.groups.values()}
    has_commas = has_integers = False
    for rows, lines in blocks:
        for row, line in zip(rows, lines, strict=True):
            if not (configured.date_order or configured.time) and (cell := _get_text(row, layout.time[0])):
                dates.add_cell(line, cell, parse_by_date_order(cell))
            if not configured.decimal and not (
                numbers.majority_format and numbers.valid_counts.total() > _SUFFICIENT_CELL_COUNT
            ):
                for column in columns:
                    if "," in (cell := _get_text(row, column)) or "." in cell:
                        values_by_format = parse_by_decimal_mark(cell)
                        has_commas |= "," in cell and bool(values_by_format)
                        if (
                            column not in volumes or len(values_by_format) == 1
                        ):  # an ambiguous volume does not justify an error
                            numbers.add_cell(line, cell, values_by_format)
                    elif column not in volumes:
                        has_integers |= cell.isdecimal() and cell != "0"
        is_mark_ambiguous = (
            numbers.valid_counts and not numbers.majority_format and (has_commas or not has_decimal_point)
        )
        if (dates.majority_format or not dates.valid_counts) and not is_mark_ambiguous:
            break
    order = configured.date_order or dates.majority_format or fallback.date_order
    decimal = configured.decimal or numbers.majority_format or fallback.decimal
    if dates.valid_counts and not order:
        raise ConnectorError(dates.describe_choices("format.date_order", "dates differ in order", ("dmy", "mdy")))
    if numbers.valid_counts and not decimal and (has_commas or not has_decimal_point):
        # The mark in 250.528 is decimal, unless the table also has integers such as 950.
        mark = "," if "," in numbers.example_cell else "."
        marks = (".", ",") if has_decimal_point or (mark == ".") != has_integers else (",", ".")
        raise ConnectorError(numbers.describe_choices("format.decimal", "decimal marks differ", marks))
    return replace(configured, date_order=order, decimal=decimal)


def _get_text(row: Row, column: int) -> str:
    return row[column].strip() if column < len(row) and isinstance(row[column], str) else ""
