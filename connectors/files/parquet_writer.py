"""Writing a finished run's forecasts as Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ..encoding.csv_messages import build_forecast_table
from ..protocols import ForecastArguments, ForecastWriter


@contextmanager
def open_writer(path: Path) -> Iterator[ForecastWriter]:
    """polars cannot append to Parquet, so each batch goes to a temporary file, and those are streamed into `path`."""
    with TemporaryDirectory(dir=path.parent, prefix=".tickcast-") as directory:
        part_paths: list[Path] = []

        def write_batch(*arguments: *ForecastArguments) -> None:
            part_paths.append(Path(directory) / f"{len(part_paths)}.parquet")
            build_forecast_table(*arguments).write_parquet(part_paths[-1])

        yield write_batch
        times = pl.col("time", "target").str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us", time_zone="UTC")
        table = pl.scan_parquet(part_paths, glob=False, hive_partitioning=False)
        table.with_columns(times, pl.col(pl.Float64).fill_nan(None)).sink_parquet(path)
