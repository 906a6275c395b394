"""The table of formats for forecast files, by extension."""

from contextlib import AbstractContextManager
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from ..protocols import ForecastWriter


class OutputFormat(NamedTuple):
    """Members are given as "MODULE:NAME" and imported on first use, because polars is slow to load."""

    open_writer: str  # (path) -> context manager of a ForecastWriter, for the output of a finished run
    sink_class: str | None = None  # a FileSink that is a ForecastSink, if a stream can append to the format


JSON_LINES = OutputFormat("tickcast.connectors.files.json_writer:open_writer")  # the default of every sink
OUTPUT_FORMATS = {
    ".jsonl": JSON_LINES,
    ".ndjson": JSON_LINES,
    ".json": JSON_LINES,
    ".csv": OutputFormat(
        "tickcast.connectors.files.csv_sink:open_writer", sink_class="tickcast.connectors.files.csv_sink:CsvSink"
    ),
    ".parquet": OutputFormat("tickcast.connectors.files.parquet_writer:open_writer"),
}


def open_forecast_file(path: Path) -> AbstractContextManager[ForecastWriter]:
    """`path` has an extension of OUTPUT_FORMATS, or none (as /dev/stdout), which means JSON Lines."""
    return resolve_name(OUTPUT_FORMATS[path.suffix.lower() or ".jsonl"].open_writer)(path)
