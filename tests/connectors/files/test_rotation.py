"""Every tick of a rotated source is read once and in order, and a rotated sink is reopened."""

import bz2
import gzip
import json
import lzma
import shutil
from compression import zstd
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.connectors.files.test_source import (
    HEADER,
    append_text,
    drain_source,
    format_csv_ticks,
    format_json_ticks,
    get_delivered_items,
)
from tests.connectors.reading import make_options
from tickcast.connectors.files.sink import FileSink
from tickcast.connectors.files.source import FileSource
from tickcast.connectors.protocols import ConnectorError

COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstd.compress}
SCHEMES = {
    "logrotate": lambda age, _: f"ticks.csv.{age}",
    "extension": lambda age, _: f"ticks.{age}.csv",
    "rising index": lambda _, count: f"ticks.csv.{count + 7}",
    "date": lambda _, count: f"ticks.csv-{20240100 + count}",
    "dated stem": lambda _, count: f"ticks-2024-01-{count:02}.csv",
}


class Rotator:
    """Compresses every archive but the latest `plain_count`, which sets its modification time."""

    def __init__(self, path, scheme="logrotate", suffix=".gz", plain_count=99, copy=False):
        self.path, self.scheme, self.suffix, self.plain_count, self.copy = path, scheme, suffix, plain_count, copy
        self.archives = []

    def rotate(self):
        archives, self.archives = [*self.archives, self.path], []
        for count, archive in enumerate(archives, 1):
            age, is_compressed = len(archives) + 1 - count, archive.suffix == self.suffix
            target = self.path.with_name(SCHEMES[self.scheme](age, count) + self.suffix * is_compressed)
            shutil.copy(archive, target) if self.copy and archive == self.path else archive.rename(target)
            if age > self.plain_count and not is_compressed:
                plain, target = target, target.with_name(target.name + self.suffix)
                target.write_bytes(COMPRESSORS[self.suffix](plain.read_bytes()))
                plain.unlink()
            self.archives.append(target)
        self.path.write_text("")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ticks.csv"


def read_all(path, position=None, follow=True):
    with closing(FileSource(path, make_options(), follow, position)) as source:
        return drain_source(source), json.loads(json.dumps(source.position))


@settings(max_examples=120)
@given(
    scheme=st.sampled_from(list(SCHEMES)),
    suffix=st.sampled_from(list(COMPRESSORS)),
    plain_count=st.sampled_from([0, 1, 99]),
    copy=st.booleans(),
    as_json=st.booleans(),
    steps=st.lists(st.sampled_from(["write", "write", "rotate", "rotate", "poll", "drain", "restart"]), max_size=25),
)
def test_no_sequence_of_rotations_and_restarts_loses_or_repeats_a_tick(
    tmp_path_factory, scheme, suffix, plain_count, copy, as_json, steps
):
    path, header = tmp_path_factory.mktemp("rotation") / "ticks.csv", "" if as_json else HEADER
    rotator, format_ticks = (
        Rotator(path, scheme, suffix, plain_count, copy),
        format_json_ticks if as_json else format_csv_ticks,
    )
    path.write_text(header + format_ticks(-1))
    rotator.rotate()  # before the stream, so never read
    path.write_text(header + format_ticks(1))
    source, tick_count = FileSource(path, make_options(), True), 1
    values = drain_source(source)
    for step in steps:
        if step == "write":
            append_text(path, format_ticks(tick_count := tick_count + 1))
        elif step == "rotate":
            rotator.rotate()
            append_text(path, header)
        elif step == "poll":
            values += get_delivered_items(source.poll(0))
        elif step == "drain":
            values += drain_source(source)
        else:
            source.close()
            source = FileSource(path, make_options(), True, json.loads(json.dumps(source.position)))
    with closing(source):
        assert values + drain_source(source) == list(range(1, tick_count + 1))


@pytest.mark.parametrize("follow", [True, False])
@pytest.mark.parametrize("is_version_1", [True, False])
def test_rotations_while_stopped_are_read_in_order(path, follow, is_version_1):
    rotator = Rotator(path, plain_count=1)
    path.write_text(HEADER + format_csv_ticks(-1))
    rotator.rotate()
    path.write_text(HEADER + format_csv_ticks(1))
    _, position = read_all(path, follow=follow)
    if is_version_1:
        del position["rotation"]
    for value in (2, 3, 4):
        append_text(path, format_csv_ticks(value))
        rotator.rotate()
        append_text(path, HEADER)
    append_text(path, format_csv_ticks(5))
    values, position = read_all(path, position, follow)
    assert (values, read_all(path, position, follow)[0]) == ([2, 3, 4, 5], [])


def test_rotations_are_read_if_the_source_was_empty_or_its_file_has_expired(path):
    rotator = Rotator(path)
    _, position = read_all(path)
    for value in (1, 2):
        path.write_text(format_json_ticks(value))
        rotator.rotate()
    values, position = read_all(path, position)
    assert values == [1, 2]
    for value in (3, 4):
        path.write_text(format_json_ticks(value))
        rotator.rotate()
    for expired in rotator.archives[:2]:
        expired.unlink()
    assert read_all(path, position)[0] == [3, 4]


def test_backups_and_other_sources_are_not_read(path):
    path.write_text(format_json_ticks(1))
    _, position = read_all(path)
    shutil.copy(path, path.with_name("ticks.csv.20240131"))
    append_text(path, format_json_ticks(2))
    _, position = read_all(path, position)
    for name in ("ticks-2.csv", "ticks.csv.new", "ticks2.csv"):
        path.with_name(name).write_text(format_json_ticks(99))
    Rotator(path).rotate()
    path.write_text(format_json_ticks(3))
    assert read_all(path, position)[0] == [3]


def test_a_damaged_archive_is_an_error_only_if_it_is_unread(path):
    path.with_name("ticks.csv.9.gz").write_bytes(b"damaged")
    path.write_text(format_json_ticks(1))
    values, position = read_all(path)
    assert values == [1]
    path.rename(path.with_name("ticks.csv.2"))
    path.with_name("ticks.csv.1.gz").write_bytes(gzip.compress(format_json_ticks(2).encode())[:-12])
    with pytest.raises(ConnectorError, match=r"ticks\.csv\.1\.gz"):
        read_all(path, position)


def encode_message(seq):
    return b'{"stream":"s","series":"a","epoch":"1","seq":%d}' % seq


@pytest.mark.parametrize("remove", [lambda path: path.rename(path.with_suffix(".old")), lambda path: path.unlink()])
def test_a_sink_that_is_moved_or_deleted_is_reopened_and_locked(path, remove):
    with closing(FileSink(path)) as sink:
        sink.acquire_lock()
        sink.send(["a"], [encode_message(1)])
        remove(path)
        sink.send(["a"], [encode_message(2)])
        assert path.read_bytes() == encode_message(2) + b"\n"
        with closing(FileSink(path)) as second, pytest.raises(ConnectorError, match="another daemon"):
            second.acquire_lock()


@pytest.mark.parametrize("options", [{}, {"plain_count": 0}, {"copy": True}])
def test_forecasts_in_a_rotated_sink_count_as_published(path, options):
    with closing(FileSink(path)) as sink:
        sink.send(["a"], [encode_message(1)])
        offset = sink.get_offset()
        sink.send(["a"], [encode_message(2)])
    Rotator(path, **options).rotate()
    with closing(FileSink(path)) as sink:
        assert sink.read_published_seqs(offset, "s") == {("a", 1): 2}
