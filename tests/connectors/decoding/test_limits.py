"""Oversized input is refused by a process whose memory and CPU time are capped."""

import gzip
import io
import subprocess
import sys
import zipfile

import polars as pl
import pytest

from tests.connectors.files.test_batch_file import OIL, STANDARD_CSV, build_workbook
from tests.connectors.reading import open_file, read_file
from tickcast.connectors import memory
from tickcast.connectors.decoding import limits
from tickcast.connectors.protocols import ConnectorError

CAPPED_READER = """
import pathlib, resource, sys
from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import ReadOptions

resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]) << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
try:
    print(BatchFile(pathlib.Path(sys.argv[1]), ReadOptions()).format_summary())
except ConnectorError as error:
    print(error)
"""


def read_capped(path, content=None, memory_mib=512):
    """Return the summary or the error message."""
    if content is not None:
        path.write_bytes(content)
    command = [sys.executable, "-c", CAPPED_READER, path, str(memory_mib)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def append_workbook_row(last_row):
    original = zipfile.ZipFile(io.BytesIO(build_workbook(Data=[["date", "oil"], ["2024-01-12", 1]])))
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in original.namelist():
            archive.writestr(name, original.read(name).replace(b"</sheetData>", last_row + b"</sheetData>"))
    return file.getvalue()


def test_a_gzip_bomb_is_refused(tmp_path):
    content = gzip.compress(STANDARD_CSV.encode()) + gzip.compress(b"oil,2024-01-12,1\n" * 2**20) * 600  # 10 GiB
    assert "more than the limit of 250 times its size" in read_capped(tmp_path / "bomb.gz", content)


def test_the_unpacked_size_is_limited_at_any_ratio(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", len(STANDARD_CSV))
    assert read_file(tmp_path, gzip.compress(STANDARD_CSV.encode())) == OIL
    with pytest.raises(ConnectorError, match="unpacks to more than the limit"):
        read_file(tmp_path, gzip.compress(STANDARD_CSV.encode() + b"\n"))


def test_a_zip_bomb_is_refused(tmp_path):
    assert "250 times its size" in read_capped(tmp_path / "bomb.xlsx", append_workbook_row(b" " * 70 * 2**20))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("Z1048576", "stray cell far from its table"), ("XFD1048576", "stray cell"), ("B500000", "Read 1 value")],
)
def test_a_stray_cell_takes_bounded_memory(tmp_path, cell, expected):
    row = f'<row r="{cell.lstrip("BDFXZ")}"><c r="{cell}"><v>1</v></c></row>'
    assert expected in read_capped(tmp_path / "stray.xlsx", append_workbook_row(row.encode()), memory_mib=4096)


@pytest.mark.parametrize(("start", "expected"), [("", "longer than 8 MiB"), (STANDARD_CSV, "rejected 1 too_large")])
def test_a_gigabyte_line_is_skipped_in_one_pass(tmp_path, start, expected):
    with (tmp_path / "line.csv").open("w") as file:
        file.write(start)
        file.truncate(2**30)  # sparse
    assert expected in read_capped(tmp_path / "line.csv")


def test_too_many_columns_are_refused(tmp_path):
    assert open_file(tmp_path, STANDARD_CSV + "," * limits.MAX_COLUMNS).dropped_counts.rejected == {"too_large": 1}
    with pytest.raises(ConnectorError, match="100,000 columns"):
        read_file(tmp_path, "1," * 10**6)


def test_short_rows_are_not_padded_beyond_memory(tmp_path):
    header = "date,value," + ",".join(f"c{index}" for index in range(2000))
    content = f"{header}\n" + "20240112,1\n" * 100_000
    assert "rows of 2,002 columns" in read_capped(tmp_path / "wide.csv", content.encode())


def test_more_rows_than_memory_are_refused_early(tmp_path):
    content = b"time,value\n" + b"20240112,1\n" * 8_000_000
    assert "not enough memory for about" in read_capped(tmp_path / "rows.csv", content, memory_mib=400)


def test_parquet_is_refused_by_its_row_count(tmp_path, monkeypatch):
    pl.select(time=pl.repeat(20240112, 10**6), value=1).write_parquet(file := io.BytesIO())
    monkeypatch.setattr(memory, "measure_free_memory", lambda: 2**20)
    with pytest.raises(ConnectorError, match="not enough memory for 1,000,000 rows"):
        read_file(tmp_path, file.getvalue())


def test_a_long_parquet_string_is_not_copied_for_each_row(tmp_path):
    table = pl.select(time=pl.repeat("2024-01-12", 20_000), value=1, note=pl.lit("x" * 2**20, pl.Categorical))
    table.write_parquet(tmp_path / "strings.parquet", statistics=False)
    assert "Read 20,000 values" in read_capped(tmp_path / "strings.parquet", memory_mib=2048)


def test_free_memory_follows_the_tightest_cgroup(tmp_path, monkeypatch):
    files = {
        "meminfo": "MemAvailable:   8000000 kB\n",
        "self/cgroup": "0::/pod/container\n",
        "pod/container/memory.max": "max\n",
        "pod/memory.max": f"{2**30}\n",
        "pod/memory.current": f"{2**29}\n",
        "pod/memory.stat": f"anon 5\ninactive_file {2**25}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.measure_free_memory() == 2**29
