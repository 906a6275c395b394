"""The first rows of a table, from which its columns are classified."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from ..errors import UnknownFieldError, format_option, quote_value
from ..field_names import normalize_name
from ..values.names import format_cell
from ..values.numbers import is_missing, is_number
from .header import Row

_ROW_NUMBER_NAMES = {"", "n", "no", "nr", "num", "row", "index", "id", "unnamed0", "indexlevel0"}
_MAX_REFERENCE_LENGTH = 60  # characters of a name in a hint
_INSPECTED_CELL_COUNT = 100  # inspected in each column; enough for a majority vote
_MAX_LISTED_COLUMNS = 30  # keeps an error about a wide table readable


class Sample:
    def __init__(self, header: list[str], rows: Sequence[Row]) -> None:
        self.has_header = bool(header)
        self.names = header or [f"column {index + 1}" for index in range(max(map(len, rows)))]
        self.normalized_names = list(map(normalize_name, self.names))
        self._rows = rows
        self.complete_rows = [row for row in rows if len(row) >= len(self.names)]

    def resolve_columns(self, key: str, name: str, may_join: bool = True) -> list[int]:
        """Return the columns for `name`: a header, a number from 1, or with `may_join` several joined by +."""
        if not name:
            return []
        if name.strip() in self.names:
            return [self.names.index(name.strip())]
        if name.isdecimal() and 0 < int(name) <= len(self.names):
            return [int(name) - 1]
        if normalize_name(name) and not (may_join and "+" in name) and normalize_name(name) in self.normalized_names:
            return [self.normalized_names.index(normalize_name(name))]
        if may_join and "+" in name:
            return [index for part in name.split("+") for index in self.resolve_columns(key, part)]
        raise UnknownFieldError(f"{key}: there is no column {name!r}; {self._describe_columns()}")

    def find_columns(self, *names: str) -> list[int]:
        return [self.normalized_names.index(name) for name in names if name in self.normalized_names]

    def get_cells(self, index: int) -> list[Any]:
        return [
            row[index] for row in self._rows[:_INSPECTED_CELL_COUNT] if index < len(row) and not is_missing(row[index])
        ]

    def get_texts(self, index: int) -> list[str]:
        """Return the column's non-missing cells as text, from all sampled rows."""
        return [format_cell(row[index]) for row in self._rows if index < len(row) and not is_missing(row[index])]

    def is_mostly(self, index: int, predicate: Callable[[Any], object]) -> bool:
        cells = self.get_cells(index)
        return bool(cells) and 2 * sum(bool(predicate(cell)) for cell in cells) >= len(cells)

    def has_fractions(self, index: int) -> bool:
        return self.is_mostly(
            index, lambda cell: is_number(cell) and bool({".", ","} & set(str(cell).removesuffix(".0")))
        )

    def is_row_number(self, index: int) -> bool:
        """Whether the column is a row number. Its name is not enough, as NO and ID are also countries."""
        if self.normalized_names[index] not in _ROW_NUMBER_NAMES:
            return False
        cells = [str(cell).strip().removesuffix(".0") for cell in self.get_cells(index)]
        counts = [cell for cell in cells if cell.isdecimal()]
        return 2 * len(counts) > len(cells) and all(previous != current for previous, current in pairwise(counts))

    def count_distinct(self, *columns: int) -> int:
        return len({tuple(row[index] for index in columns) for row in self.complete_rows})

    def suggest_field(self, role: str, example: int) -> str:
        hint = format_option(f"fields.{role}", self.format_reference(example))
        return f"name it as in {hint}; {self._describe_columns()}"

    def format_reference(self, *columns: int) -> str:
        """Return the value of a `fields` key that `resolve_columns` resolves to `columns`."""

        def format_column(column: int) -> str:
            name = self.names[column]
            is_usable = 0 < len(name) <= _MAX_REFERENCE_LENGTH and name.isprintable() and not {"+", "="} & set(name)
            return name if self.has_header and is_usable and self.names.index(name) == column else str(column + 1)

        return "+".join(map(format_column, columns))

    def _describe_columns(self) -> str:
        if not self.has_header:
            return f"there is no header, so count the columns from 1 to {len(self.names)}"
        return "the columns are " + ", ".join(map(quote_value, self.names[:_MAX_LISTED_COLUMNS]))
