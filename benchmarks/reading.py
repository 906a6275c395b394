"""CPU time of input decoding: python -m benchmarks.reading [FILE]

With a file, it writes a newest-first CSV of ten million rows there instead.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from tickcast.connectors.decoding.records.decoder import Record, RecordDecoder
from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.read_options import ReadOptions

SERIES_COUNT = 100


def make_tick_table(row_count: int) -> pl.DataFrame:
    row = pl.int_range(row_count)
    walks = 1000 + np.random.default_rng(0).normal(size=(row_count // SERIES_COUNT, SERIES_COUNT)).cumsum(axis=0)
    return pl.select(
        series=pl.format("S{}", row % SERIES_COUNT),
        time=pl.from_epoch(1_600_000_000 + row // SERIES_COUNT * 60),
        value=walks.ravel().round(2),
    )


def main() -> None:
    table = make_tick_table(100_000)
    records = [Record(json.dumps(tick, default=str).encode(), 0) for tick in table.iter_rows(named=True)]
    for batch_size in (5000, 1):
        decode, start_time = RecordDecoder(ReadOptions()).decode, time.process_time()
        for start in range(0, len(records), batch_size):
            decode(records[start : start + batch_size])
        microseconds = (time.process_time() - start_time) / len(records) * 1e6
        print(f"records in batches of {batch_size}: {microseconds:.2f} µs each")
    with tempfile.TemporaryDirectory() as directory:
        make_tick_table(500_000).write_csv(path := Path(directory, "ticks.csv"))
        start_time = time.process_time()
        row_count = BatchFile(path, ReadOptions()).tick_count
        print(f"CSV: {(time.process_time() - start_time) / row_count * 1e6:.2f} µs a row")


if __name__ == "__main__":
    make_tick_table(10_000_000).reverse().write_csv(sys.argv[1]) if sys.argv[1:] else main()
