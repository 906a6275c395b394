"""Many series of each kind, cut from the long `series,time,value` CSV files in a data directory."""

from pathlib import Path

import numpy as np
import polars as pl

from tickcast.pipelines.batches import Array

_FILES = {
    "price": ("prices/*-daily.csv", "D"),
    "inflation": ("inflation/countries-*.csv", "M"),
    "inventory": ("inventory/*-weekly.csv", "W"),
    "demand": ("inventory/*-demand-daily.csv", "D"),
}


def load_real_panel(data_directory: Path, kind: str, series_count: int, length: int) -> tuple[Array, Array, Array]:
    """Names [series], times [tick] and values [tick, series]: seeded segments of real series, on shared times."""
    pattern, time_unit = _FILES[kind]
    tables = [
        pl.read_csv(path, columns=["series", "value"], infer_schema=False)
        for path in sorted(data_directory.glob(pattern))
    ]
    columns = [part["value"].cast(float).to_numpy() for table in tables for part in table.partition_by("series")]
    columns = [column for column in columns if len(column) >= length]
    if not columns:
        raise SystemExit(f"{data_directory / pattern} holds no series of {length} rows")
    rng, values = np.random.default_rng(0), np.empty((length, series_count))
    for index in range(series_count):
        column = columns[index % len(columns)]
        values[:, index] = column[rng.integers(len(column) - length + 1) :][:length]
    times = (np.datetime64("1990-01-04", time_unit) + np.arange(length)).astype("datetime64[us]")
    return np.array([f"{kind}-{index}" for index in range(series_count)], object), times, values


def load_real_table(data_directory: Path, kind: str, series_count: int, length: int) -> pl.DataFrame:
    """The panel of `load_real_panel` as rows, interleaved by time."""
    names, times, values = load_real_panel(data_directory, kind, series_count, length)
    return pl.DataFrame(
        {"series": np.tile(names.astype(str), length), "time": times.repeat(series_count), "value": values.ravel()}
    )


def encode_kafka_records(table: pl.DataFrame) -> list[tuple[str, bytes]]:
    """Each row as a JSON tick, keyed by its series."""
    return list(zip(table["series"], table.write_ndjson().encode().splitlines(), strict=True))
