"""Writing a finished run's forecasts as JSON Lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..encoding.json_messages import encode_forecasts
from ..protocols import ForecastWriter


@contextmanager
def open_writer(path: Path) -> Iterator[ForecastWriter]:
    with path.open("wb") as file:
        yield lambda *arguments: file.writelines(message + b"\n" for message in encode_forecasts(*arguments))
