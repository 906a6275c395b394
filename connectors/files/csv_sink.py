"""Writing forecasts as CSV, one row per message and horizon."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ..encoding.csv_messages import build_forecast_table, encode_csv, unescape_cell
from ..protocols import ConnectorError, ForecastArguments, ForecastWriter
from .sink import FileSink, MessageIdentity


class CsvSink(FileSink):
    _LINE_PREFIX = b'"'

    def send_forecasts(self, *arguments: *ForecastArguments) -> None:
        table = build_forecast_table(*arguments)
        if not len(table):
            return
        self._reopen_if_moved()
        is_empty = not self._get_size()
        if not (
            is_empty
            or self._has_appended
            or next(self._iterate_lines(self._file, 0)) == encode_csv(table.clear(), header=True)
        ):
            raise ConnectorError(
                f"{self._name} has other columns than these settings give; move it, or name a new file"
            )
        self._append_lines([encode_csv(table, header=is_empty).removesuffix(b"\n")])

    def _parse_identity(self, line: bytes, stream: str) -> MessageIdentity | None:
        with suppress(ValueError, csv.Error):
            name, series, epoch, seq, *_ = next(csv.reader([line.decode()]))
            if seq == "seq":  # the header
                return MessageIdentity(stream)
            if unescape_cell(name) == stream:
                return MessageIdentity(stream, unescape_cell(series), epoch, int(seq))
        return None

    def _iterate_lines(self, file: IO[bytes], start: int) -> Iterator[bytes]:
        """Yield rows, which may have quoted line breaks."""
        row = b""
        for line in super()._iterate_lines(file, start):
            if not (row := row + line).count(b'"') % 2:
                yield row
                row = b""
        if row:
            yield row


@contextmanager
def open_writer(path: Path) -> Iterator[ForecastWriter]:
    with path.open("wb") as file:
        needs_header = True

        def write_batch(*arguments: *ForecastArguments) -> None:
            nonlocal needs_header
            file.write(encode_csv(build_forecast_table(*arguments), needs_header))
            needs_header = False

        yield write_batch
