"""A table of strings, rendered both in the terminal and in HTML reports, and the formatting of its cells."""

import math
from dataclasses import dataclass, field

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

MISSING = "-"
_COLUMN_GAP = 2  # characters
_MIN_P_VALUE = 0.001  # the smallest that three decimals show


@dataclass
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: tuple[int, ...] = (0,)  # left-aligned; the others hold numbers
    highlighted_cells: set[tuple[int, int]] = field(default_factory=set)  # (row index, column index)

    @property
    def width(self) -> int:
        """The rendered width, in characters."""
        columns = zip(self.header, *self.rows, strict=True)
        return sum(max(map(len, column)) + _COLUMN_GAP for column in columns) - _COLUMN_GAP

    def print(self, console: Console) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column, name in enumerate(self.header):
            table.add_column(Text(name), justify="left" if column in self.text_columns else "right", overflow="fold")
        for row_index, row in enumerate(self.rows):
            cells = [
                Text(escape_control_characters(cell), "bold" if (row_index, column) in self.highlighted_cells else "")
                for column, cell in enumerate(row)
            ]
            table.add_row(*cells)
        console.print(Text(f"\n{escape_control_characters(self.title)}", "bold"), table)
        if self.note:
            console.print(Text(self.note, "dim"))


def escape_control_characters(text: str) -> str:
    """Escape the non-printable characters of `text`, so that a terminal does not interpret them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_number(value: float | None, format_spec: str = "") -> str:
    """Without `format_spec`, use five significant digits, or an integer if `value` has five to nine digits."""
    if value is None or not math.isfinite(value):
        return MISSING
    return format(value, format_spec or (",.0f" if 9999 < abs(value) < 1e9 or value == 0 else "#.5g"))


def format_p_value(p_value: float | None) -> str:
    return f"<{_MIN_P_VALUE}" if p_value is not None and p_value < _MIN_P_VALUE else format_number(p_value, ".3f")


def format_utc_time(time: np.datetime64) -> str:
    """Format `time` in ISO 8601 at the coarsest exact unit, which is a date at midnight."""
    return str(np.datetime_as_string(time, unit="auto", timezone="UTC"))
