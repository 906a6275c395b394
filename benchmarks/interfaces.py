"""Time the other user-facing operations at two input sizes, ten times apart, to expose superlinear costs.

python -m benchmarks.interfaces DATA_DIRECTORY [models | formats | rules]
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import contextlib
import gzip
import io
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from tickcast.connectors.encoding.csv_messages import build_forecast_table, encode_csv
from tickcast.connectors.encoding.json_messages import encode_forecasts
from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.read_options import ReadOptions
from tickcast.daemon.cli import app, tune_process
from tickcast.pipelines.batches import Ticks
from tickcast.pipelines.partitions import serialization
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.models import MODELS

from .real_series import load_real_table

DURATION_SECONDS = 8  # the two sizes alternate for this long, and the median of each is reported
Workload = Callable[[], object]


class InterfaceBenchmarks:
    def __init__(self, data_directory: Path, temporary_directory: Path) -> None:
        self._data_directory = data_directory
        self._temporary_directory = temporary_directory

    def time_models(self) -> None:
        for model in MODELS:
            compare_sizes(
                f"backtest --model {model}",
                "rows",
                300,
                partial(self._prepare_command, "backtest", ["--kind", "price", "--model", model]),
            )
        compare_sizes("diagnose", "rows", 500, partial(self._prepare_command, "diagnose", []))

    def time_formats(self) -> None:
        for suffix in ("csv", "csv.gz", "jsonl", "parquet"):
            compare_sizes(f"read {suffix}", "series of 1,000", 100, partial(self._prepare_read, suffix))
        for suffix in ("jsonl", "csv"):
            compare_sizes(f"write {suffix}", "series of 1,000", 20, partial(self._prepare_write, suffix))

    def time_rules(self) -> None:
        compare_sizes(
            "time rules and engine", "series of 100", 1000, partial(self._prepare_process, Settings(kind="price"))
        )
        compare_sizes(
            "the same into weekly bars",
            "series of 100",
            1000,
            partial(self._prepare_process, Settings(kind="price", every="1w")),
        )
        compare_sizes("a revision in each series", "series of 300", 100, self._prepare_revision)
        compare_sizes(
            "copy state for a snapshot",
            "series of 100",
            1000,
            lambda series_count: partial(serialization.export_pipeline, self._make_warm_pipeline(series_count, 100)),
        )
        compare_sizes("restore it", "series of 100", 1000, self._prepare_restore)

    def _prepare_command(self, name: str, options: list[str], rows: int) -> Workload:
        file = self._temporary_directory / "one.csv"
        load_real_table(self._data_directory, "price", 1, rows).write_csv(file)
        return partial(app, [name, str(file), *options], standalone_mode=False)

    def _prepare_read(self, suffix: str, series_count: int) -> Workload:
        file = self._temporary_directory / f"many.{suffix}"
        table = load_real_table(self._data_directory, "price", series_count, 1000)
        if suffix == "csv.gz":
            file.write_bytes(gzip.compress(table.write_csv().encode(), 1))
        else:
            {"csv": table.write_csv, "jsonl": table.write_ndjson, "parquet": table.write_parquet}[suffix](file)
        return lambda: list(BatchFile(file, ReadOptions()))

    def _prepare_write(self, suffix: str, series_count: int) -> Workload:
        batch = Pipeline(settings := Settings(kind="price")).process(self._load_ticks(series_count, 1000)).forecasts
        parts = [batch[start : start + 20_000] for start in range(0, len(batch), 20_000)]
        labels = "stream", settings.model, settings.horizons, settings.levels
        if suffix == "csv":
            return lambda: [len(encode_csv(build_forecast_table(part, *labels), header=False)) for part in parts]
        return lambda: [len(encode_forecasts(part, *labels)) for part in parts]

    def _prepare_process(self, settings: Settings, series_count: int) -> Workload:
        ticks, pipeline = self._load_ticks(series_count, 100), Pipeline(settings)
        return lambda: [
            len(pipeline.process(ticks[start : start + 5000]).forecasts) for start in range(0, len(ticks), 5000)
        ]

    def _prepare_revision(self, series_count: int) -> Workload:
        ticks, pipeline = self._load_ticks(series_count, 300, "inventory"), Pipeline(Settings(kind="inventory"))
        pipeline.process(ticks)
        revised = ticks[-5 * series_count : -4 * series_count]
        return partial(pipeline.process, Ticks(revised.series, revised.time, revised.value + 1))

    def _prepare_restore(self, series_count: int) -> Workload:
        return partial(
            serialization.restore_pipeline,
            Pipeline(Settings(kind="price")),
            serialization.export_pipeline(self._make_warm_pipeline(series_count, 100)),
            same_settings=True,
        )

    def _make_warm_pipeline(self, series_count: int, length: int) -> Pipeline:
        pipeline = Pipeline(Settings(kind="price"))
        pipeline.process(self._load_ticks(series_count, length))
        return pipeline

    def _load_ticks(self, series_count: int, length: int, kind: str = "price") -> Ticks:
        table = load_real_table(self._data_directory, kind, series_count, length)
        return Ticks(*(column.to_numpy(writable=True) for column in table))


def compare_sizes(name: str, unit: str, size: int, prepare: Callable[[int], Workload]) -> None:
    measure_cpu_seconds(prepare(size))  # warms up imports and kernels
    rounds, deadline = [], time.monotonic() + DURATION_SECONDS
    while time.monotonic() < deadline:
        rounds.append([measure_cpu_seconds(prepare(current_size)) for current_size in (size, 10 * size)])
    small, large = np.median(rounds, 0)
    print(
        f"{name:32}{size:6,} {unit:16}{small:8.3f} s; ten times that: {large:7.3f} s ({large / small:.1f}x)", flush=True
    )


def measure_cpu_seconds(workload: Workload) -> float:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start_time = time.process_time()
        workload()
        return time.process_time() - start_time


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    tune_process()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for part in sys.argv[2:] or ("models", "formats", "rules"):
            getattr(InterfaceBenchmarks(Path(sys.argv[1]), Path(temporary_directory)), f"time_{part}")()
