"""Splitting lines of CSV into cells."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tickcast.connectors.read_options import Format
from tickcast.pipelines.batches import Reject

from ..errors import UnreadableError, build_reject
from ..limits import MAX_COLUMNS, MAX_HEADER_ROWS, MAX_RECORD_BYTES, MAX_ROW_LINES
from ..lines import Lines, LineSplitter
from ..values.timestamps import TimeReader
from .decoder import Rows
from .header import has_time

_DELIMITERS = "\t;|,"  # a comma comes last, because the others' files have commas in numbers
_SAMPLED_DATA_ROWS = 20  # beyond the longest header, for inferring the delimiter


def find_delimiter(lines: Lines, text_format: Format, times: TimeReader) -> str:
    """Return the delimiter that exposes a time in the most rows, or else the one that splits the most rows."""
    head = Lines(lines.texts[: MAX_HEADER_ROWS + _SAMPLED_DATA_ROWS], lines.first_line)

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        rows = [row for row in _parse_lines(head, text_format.encoding, delimiter, True)[0].cells if len(row) > 1]
        oversized_count = sum(text.count(delimiter.encode()) >= MAX_COLUMNS for text in head.texts)
        return sum(has_time(row, times) for row in rows), len(rows) + oversized_count

    return max(_DELIMITERS, key=score_delimiter)


def read_rows(splitter: LineSplitter, data: bytes, is_final: bool, text_format: Format) -> tuple[Rows, list[Reject]]:
    lines = splitter.split(data, is_final)
    rows, rejects, consumed_count = _parse_lines(lines, text_format.encoding, text_format.delimiter or ",", is_final)
    splitter.unread_lines(lines.texts[consumed_count:])
    return rows, rejects


def _parse_lines(lines: Lines, encoding: str, delimiter: str, is_final: bool) -> tuple[Rows, list[Reject], int]:
    """Return the rows, the rejects and the number of lines consumed. An unbalanced quote rejects only its own line."""

    def create_reader(texts: list[str]) -> Iterator[Any]:
        return csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)

    texts = [text.decode(encoding, "surrogateescape") for text in lines.texts]
    if max(map(len, lines.texts), default=0) < MAX_COLUMNS:
        with suppress(csv.Error):
            if len(rows := list(create_reader(texts))) == len(texts):
                return Rows(rows, range(lines.first_line, lines.first_line + len(rows))), [], len(texts)
    rows, line_numbers, rejects, index = [], [], [], 0
    while index < len(texts):
        row_reader: Any = create_reader(texts[index : index + MAX_ROW_LINES])
        try:
            if len(lines.texts[index]) > MAX_RECORD_BYTES:
                raise UnreadableError("too_large", f"the line is longer than {MAX_RECORD_BYTES // 2**20} MiB")
            if texts[index].count(delimiter) >= MAX_COLUMNS:
                raise UnreadableError("too_large", f"the row has more than {MAX_COLUMNS:,} columns")
            rows.append(next(row_reader))
            line_numbers.append(lines.first_line + index)
            index += row_reader.line_num
        except (csv.Error, UnreadableError) as error:
            if not is_final and "end of data" in str(error) and len(texts) - index < MAX_ROW_LINES:
                break
            row_error = (
                error if isinstance(error, UnreadableError) else UnreadableError("malformed", f"bad CSV: {error}")
            )
            rejects.append(build_reject(row_error, texts[index], lines.first_line + index))
            index += 1
    return Rows(rows, line_numbers), rejects, index
