"""The errors of unreadable input, and the reject of a record that raises one."""

import json
import shlex

from tickcast.pipelines.batches import Reject

from ..protocols import ConnectorError
from .limits import MAX_QUOTED_CELL_LENGTH, MAX_QUOTED_RECORD_LENGTH

MERGED_SERIES = "merged_series"  # the reject reason for a row of a second dimension


class UnreadableError(Exception):
    """One record or cell is invalid. It becomes a reject, and reading continues."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


class AmbiguousError(UnreadableError):
    """A cell has more than one interpretation."""


class RepeatedTimeError(AmbiguousError):
    """A local time that occurs twice, at the end of daylight saving time."""

    def __init__(self, detail: str, times_us: tuple[int, int]) -> None:
        super().__init__("bad_time", detail)
        self.times_us = times_us


class NoDataError(ConnectorError):
    """A file has no data rows. A followed file may get some later."""


class NoTableError(NoDataError):
    """A file has text, but neither a header nor data rows."""


class UnknownFieldError(ConnectorError):
    """The input lacks a field that `fields` names."""


class MergedSeriesError(ConnectorError):
    """A column that is not part of the series name distinguishes series."""


def quote_value(cell: object) -> str:
    """Return a truncated, printable quotation of `cell` for an error message."""
    if isinstance(cell, str):
        return repr(cell if len(cell) <= MAX_QUOTED_CELL_LENGTH else cell[: MAX_QUOTED_CELL_LENGTH - 3] + "...")
    text = repr(cell)
    return text if len(text) < MAX_QUOTED_CELL_LENGTH else text[:MAX_QUOTED_CELL_LENGTH] + "..."


def format_option(key: str, value: str) -> str:
    """Return the syntax that sets `key`, such as `format.decimal`, on the command line and in a config."""
    table, name = key.split(".")
    return f"--{table} {shlex.quote(f'{name}={value}')} (in a config, {key} = {json.dumps(value, ensure_ascii=False)})"


def build_reject(error: UnreadableError, record: bytes | str, position: int) -> Reject:
    """Return the reject of `record`, as valid text with backslash escapes for invalid bytes."""
    prefix = record[:MAX_QUOTED_RECORD_LENGTH]
    prefix_bytes = prefix if isinstance(prefix, bytes) else prefix.encode(errors="surrogateescape")
    detail = error.detail.encode(errors="backslashreplace").decode()
    return Reject(error.reason, detail, prefix_bytes.decode(errors="backslashreplace").rstrip("\r\n"), str(position))
