"""Decoding a Parquet file."""

import os
from collections.abc import Callable, Iterator
from typing import IO

from tickcast.connectors.memory import require_memory
from tickcast.connectors.protocols import ConnectorError, Contents
from tickcast.connectors.read_options import ReadOptions

from ..limits import MAX_NAME_LENGTH
from . import container_worker
from .containers import run_worker
from .decoder import Rows, TableDecoder

_BLOCK_CELLS = 200_000  # bounds the Python objects that exist at one time
_CELL_BYTES = 8  # the least that a Parquet cell takes in memory
_TICK_BYTES = 48  # the least that a row takes while the ticks are sorted
_PARQUET_BASE_BYTES = 512 * 2**20  # of the worker's memory limit; polars maps most of this as it starts
_PARQUET_BYTES_PER_CELL = 256  # allows for text cells


def decode_parquet(file: IO[bytes], options: ReadOptions, default_name: str) -> Contents:
    iterate_blocks = _read_parquet(file)
    decoder = TableDecoder(iterate_blocks(), options, default_name)
    return Contents(map(decoder.decode, iterate_blocks()), decoder.layout.describe_roles())


def _read_parquet(file: IO[bytes]) -> Callable[[], Iterator[Rows]]:
    """Return a function that iterates over the file's blocks of rows, header first."""
    import polars as pl
    from polars import selectors

    try:
        scan = pl.scan_parquet(file)
        row_count = scan.select(pl.len()).collect().item()
        cell_count = row_count * len(scan.collect_schema())
        require_memory(row_count * _TICK_BYTES + cell_count * _CELL_BYTES, f"{row_count:,} rows")
        memory_limit = _PARQUET_BASE_BYTES + _PARQUET_BYTES_PER_CELL * (cell_count + os.fstat(file.fileno()).st_size)
        run_worker(file, memory_limit, "split the file, or drop its large columns", container_worker.probe_parquet)
        file.seek(0)
        table = pl.read_parquet(file)
    except (ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ConnectorError(f"the file is not valid Parquet: {error}") from None
    while struct_columns := table.select(selectors.struct()).columns:
        table = table.unnest(struct_columns, separator=".")
    # Casting through text keeps 0.1 from becoming 0.10000000149.
    inexact_columns = selectors.by_dtype(pl.Float32) | selectors.decimal()
    table = table.drop(selectors.nested() | selectors.binary()).with_columns(
        inexact_columns.cast(pl.String).cast(pl.Float64)
    )
    # In any other zone, Python compares both occurrences of a repeated hour as equal.
    table = table.with_columns(selectors.datetime(time_zone="*").dt.convert_time_zone("UTC"))
    # A dictionary page stores a long string once, but Python copies it for each row. The prefix is still too long.
    table = table.with_columns(
        selectors.string().str.slice(0, MAX_NAME_LENGTH + 1),
        (selectors.categorical() | selectors.enum()).cat.slice(0, MAX_NAME_LENGTH + 1),
    )
    block_size = _BLOCK_CELLS // max(table.width, 1) + 1

    def iterate_blocks() -> Iterator[Rows]:
        yield Rows([table.columns], [0])
        for start in range(0, len(table), block_size):
            rows = table.slice(start, block_size).rows()
            yield Rows(rows, range(start + 1, start + 1 + len(rows)))

    return iterate_blocks
