"""Decoding CSV or JSON Lines, a chunk of bytes at a time."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from typing import Protocol

from msgspec.structs import replace

from ..protocols import Decoded
from ..read_options import ReadOptions
from .errors import NoDataError, NoTableError
from .limits import MAX_COLUMNS, MAX_HEADER_ROWS, MAX_RECORD_BYTES, MAX_SAMPLE_BYTES
from .lines import Lines, LineSplitter, mark_final_chunk
from .records.decoder import Record, RecordDecoder
from .tables.csv_rows import find_delimiter, read_rows
from .tables.decoder import Rows, TableDecoder, TableDialect
from .tables.json_table import JsonTable
from .values.timestamps import TimeReader

_JSON_START = re.compile(rb'\s*(\{|\[\s*([\[{"\d\]]|$))')


class TextDecoder(Protocol):
    dialect: TableDialect | None
    description: str
    is_stateful: bool  # a resumed reader must decode the earlier lines again, and discard the result

    def decode(self, splitter: LineSplitter, data: bytes, is_final: bool) -> Decoded: ...


class _CsvDecoder:
    def __init__(self, table: TableDecoder) -> None:
        self._table = table
        self.dialect: TableDialect | None = table.dialect
        self.description = table.layout.describe_roles()
        self.is_stateful = table.is_stateful

    def decode(self, splitter: LineSplitter, data: bytes, is_final: bool) -> Decoded:
        rows, rejects = read_rows(splitter, data, is_final, self._table.dialect.format)
        decoded = self._table.decode(rows)
        return Decoded(decoded.ticks, rejects + decoded.rejects, decoded.skipped)


class _JsonLinesDecoder:
    dialect: TableDialect | None = None
    description = ""

    def __init__(self, head: Lines, blocks: Iterable[Lines], options: ReadOptions, default_name: str) -> None:
        self._encoding = options.format.encoding
        self._record_decoder = create_record_decoder(self._build_records(head), options, default_name)
        self._table = JsonTable(self._build_records(head), map(self._build_records, blocks), options)
        self.is_stateful = self._table.is_stateful

    def decode(self, splitter: LineSplitter, data: bytes, is_final: bool) -> Decoded:
        records, rejects = self._table.filter_records(self._build_records(splitter.split(data, is_final)))
        decoded = self._record_decoder.decode(records)
        return Decoded(decoded.ticks, rejects + decoded.rejects, decoded.skipped)

    def _build_records(self, lines: Lines) -> list[Record]:
        numbered_lines = enumerate(transcode_to_utf8(lines.texts, self._encoding), lines.first_line)
        return [Record(text.rstrip(b", \r\n"), line) for line, text in numbered_lines if not text.isspace()]


def transcode_to_utf8(texts: list[bytes], encoding: str) -> list[bytes]:
    """Transcode `texts` to UTF-8. An invalid byte is kept, so that only its own record is rejected."""
    if encoding == "utf-8":
        return texts
    return [text.decode(encoding, "surrogateescape").encode(errors="surrogateescape") for text in texts]


def create_record_decoder(head: list[Record], options: ReadOptions, default_name: str) -> RecordDecoder:
    """Return a decoder for a file. If its first records name no series, it is the one series `default_name`."""
    decoder = RecordDecoder(options)
    sample = decoder.decode(head)
    if not any(sample.ticks.series) and any(sample_reject.reason == "no_series" for sample_reject in sample.rejects):
        return RecordDecoder(replace(options, fields=replace(options.fields, series_name=default_name)))
    return decoder


def create_text_decoder(
    chunks: Callable[[], Iterable[bytes]],
    is_complete: bool,
    options: ReadOptions,
    default_name: str,
    previous_dialect: TableDialect | None = None,
) -> TextDecoder:
    """Infer the format of the text in `chunks`, and return its decoder. With `is_complete`, the last line is final."""
    splitter, texts = LineSplitter(), list[bytes]()
    for data, is_final in mark_final_chunk(chunks(), is_complete):
        texts += splitter.split(data, is_final).texts
        if len(texts) > MAX_HEADER_ROWS or sum(map(len, texts)) > MAX_SAMPLE_BYTES:
            break
    head = Lines(texts[: 2 * MAX_HEADER_ROWS], 1)
    nonblank_lines = [text for text in head.texts if not text.isspace()]
    if not nonblank_lines:
        raise NoDataError("the input is empty")
    if _JSON_START.match(nonblank_lines[0]) or any(text.lstrip().startswith(b'{"') for text in nonblank_lines):
        return _JsonLinesDecoder(
            head, starmap(LineSplitter().split, mark_final_chunk(chunks(), is_complete)), options, default_name
        )
    if all(len(text) > MAX_RECORD_BYTES for text in nonblank_lines):
        raise NoTableError(f"all lines are longer than {MAX_RECORD_BYTES // 2**20} MiB")
    times = TimeReader(options.format, options.timezone)
    text_format = replace(
        options.format, delimiter=options.format.delimiter or find_delimiter(head, options.format, times)
    )
    if all(text.count(str(text_format.delimiter).encode()) >= MAX_COLUMNS for text in nonblank_lines):
        raise NoTableError(f"all rows have more than {MAX_COLUMNS:,} columns")

    def iterate_blocks() -> Iterator[Rows]:
        splitter = LineSplitter()
        return (
            read_rows(splitter, data, is_final, text_format)[0]
            for data, is_final in mark_final_chunk(chunks(), is_complete)
        )

    return _CsvDecoder(
        TableDecoder(iterate_blocks(), replace(options, format=text_format), default_name, previous_dialect)
    )
