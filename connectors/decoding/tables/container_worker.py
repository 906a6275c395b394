"""The child process that opens a workbook or a Parquet file under a memory limit.

Their native readers abort the process when an allocation fails, and a small file can request any amount. This script
reads the file from standard input and writes one pickle. It imports nothing from the package.
"""

import pickle
import resource
import sys
from typing import Any

Sheet = tuple[list[list[Any]], list[int]]  # the rows that have a cell, and their numbers


def read_sheets(sheet_name: str = "") -> tuple[list[str], dict[str, Sheet]]:
    """Return the names of all sheets, and the cells of `sheet_name`, or of every sheet if it is empty."""
    from python_calamine import CalamineWorkbook

    workbook = CalamineWorkbook.from_filelike(sys.stdin.buffer)
    selected_names = [name for name in workbook.sheet_names if sheet_name in ("", name)]
    sheets = {name: _read_rows(workbook.get_sheet_by_name(name, load_merged_cells=False)) for name in selected_names}
    return workbook.sheet_names, sheets


def _read_rows(sheet: Any) -> Sheet:
    if sheet.start is None:
        return [], []
    left_margin = [""] * sheet.start[1]  # iter_rows omits leading empty columns, but not leading empty rows
    numbered_rows = [(number, row) for number, row in enumerate(sheet.iter_rows(), 1) if row.count("") < len(row)]
    return [left_margin + row for _, row in numbered_rows], [number for number, _ in numbered_rows]


def probe_parquet() -> None:
    """Decompress the whole file, to verify that it fits the memory limit."""
    import polars as pl

    pl.read_parquet(sys.stdin.buffer)


def main(memory_limit: str, function_name: str, *arguments: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (int(memory_limit), resource.getrlimit(resource.RLIMIT_DATA)[1]))
    try:
        response = globals()[function_name](*arguments), ""
    except MemoryError:
        raise
    except BaseException as error:  # a Rust panic does not derive from Exception
        response = None, str(error) or repr(error)
    pickle.dump(response, sys.stdout.buffer)


if __name__ == "__main__":
    main(*sys.argv[1:])
