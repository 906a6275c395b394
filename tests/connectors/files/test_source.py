import gzip
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.connectors.reading import make_options
from tickcast.connectors.files import reader
from tickcast.connectors.files.source import FileSource
from tickcast.connectors.files.stdin_source import StdinSource
from tickcast.connectors.protocols import Assigned, ConnectorError, Delivery

HEADER = "series,time,value\n"


def format_csv_ticks(*values):
    return "".join(f"A,{1_700_000_000 + value},{value}\n" for value in values)


def format_json_ticks(*values):
    return "".join(f'{{"series": "A", "time": {1_700_000_000 + value}, "value": {value}}}\n' for value in values)


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


def get_delivered_items(events):
    """Return the values, and the line number of each reject as text."""
    batches = [event.decoded for event in events if isinstance(event, Delivery)]
    return [
        item
        for batch in batches
        for item in (*batch.ticks.value.tolist(), *(reject.position for reject in batch.rejects))
    ]


def drain_source(source):
    events = []
    while polled := source.poll(0):
        events += polled
    return get_delivered_items(events)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ticks.csv"


@pytest.fixture
def follow(path):
    sources = []

    def open_source(resume=None, follow=True):
        sources.append(FileSource(path, make_options(), follow, json.loads(json.dumps(resume))))
        return sources[-1]

    yield open_source
    for source in sources:
        source.close()


def test_a_file_is_followed_from_before_it_exists(path, follow):
    source = follow()
    assert source.poll(0) == [Assigned(origin="ticks.csv")]
    for text, expected in [
        ("", []),
        (HEADER, []),
        ("A,1700000001,1", []),
        ("2\n", [12]),
        (format_csv_ticks(9, 8), [9, 8]),
    ]:
        append_text(path, text)
        assert drain_source(source) == expected
    append_text(path, "A,never,1\n")
    assert (drain_source(source), source.get_lag(), source.is_drained) == (["5"], 0, False)


def test_the_initial_contents_of_a_followed_file_are_sorted(path, follow):
    path.write_text(HEADER + format_csv_ticks(3, 1, 2) + "A,1700000004,4")
    source = follow()
    assert drain_source(source) == [1, 2, 3]
    append_text(path, "4\n")
    assert drain_source(source) == [44]


@pytest.mark.parametrize("content", [HEADER + format_csv_ticks(3, 2, 1), format_json_ticks(1, 2, 3)])
def test_a_provably_complete_last_line_needs_no_terminator(path, follow, content):
    path.write_text(content.rstrip())
    assert drain_source(follow()) == [1, 2, 3]


def test_without_following_a_file_is_finished(path, follow):
    with pytest.raises(ConnectorError, match="No such file"):
        follow(follow=False)
    path.write_text(HEADER + format_csv_ticks(2, 1, 3).rstrip())
    source = follow(follow=False)
    assert (drain_source(source), source.is_drained, source.is_finished) == ([1, 2, 3], True, True)
    path.write_text("nothing like a table")
    with pytest.raises(ConnectorError, match="time and a value"):
        drain_source(follow(follow=False))


def test_a_format_that_cannot_grow_is_finished(path, follow):
    path.write_bytes(gzip.compress((HEADER + format_csv_ticks(2, 1)).encode()))
    source = follow()
    assert (drain_source(source), source.is_finished) == ([1, 2], True)
    assert drain_source(follow(source.position)) == []


def test_a_rotated_file_is_read_to_its_end_before_the_new_one(path, follow):
    path.write_text(HEADER + format_csv_ticks(1))
    source = follow()
    assert drain_source(source) == [1]
    old = path.rename(path.with_suffix(".1"))
    path.touch()
    assert drain_source(source) == []
    append_text(old, format_csv_ticks(2, 3).rstrip())
    path.write_text("Close;Date\n4,5;2024-01-01\n")
    assert drain_source(source) == [2, 3, 4.5]


@pytest.mark.parametrize("values", [(7,), (7, 8), (7, 8, 9, 10, 11)])
def test_a_truncated_file_is_reread_with_the_previous_header(path, follow, values):
    path.write_text(HEADER + format_csv_ticks(1, 2))
    source = follow()
    drain_source(source)
    path.write_text(format_csv_ticks(*values))
    assert drain_source(source) == list(values)
    append_text(path, format_csv_ticks(20))
    assert drain_source(follow(source.position)) == [20]


def test_a_longer_copy_of_the_file_repeats_nothing(path, follow):
    path.write_text(HEADER + format_csv_ticks(1, 2))
    source = follow()
    drain_source(source)
    path.with_suffix(".new").write_text(HEADER + format_csv_ticks(1, 2, 3))
    path.with_suffix(".new").replace(path)
    assert drain_source(source) == [3]


@pytest.mark.parametrize("header", [HEADER, ""])
def test_a_file_replaced_between_runs_is_read_from_its_start(path, follow, header):
    path.write_text(HEADER + format_csv_ticks(1, 2))
    drain_source(source := follow())
    path.write_text(header + format_csv_ticks(1, 3, 4))
    assert drain_source(follow(source.position)) == [1, 3, 4]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.booleans(), st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3), st.booleans()), max_size=20))
def test_no_restart_loses_or_repeats_a_tick(tmp_path_factory, as_json, steps):
    format_ticks = format_json_ticks if as_json else format_csv_ticks
    path = tmp_path_factory.mktemp("restarts") / "ticks"
    path.write_text(("\n" if as_json else HEADER) + format_ticks(3, 1) + "junk\n" + format_ticks(5, 2, 4))
    unwritten = (
        format_ticks(7, 6) + "junk\r\n" + (format_ticks(8) if as_json else '"A\nB",1700000008,8\n') + format_ticks(9)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_BATCH_TICKS", 2)
        source = FileSource(path, make_options(), True)
        items = get_delivered_items(source.poll(0))
        for size, polls, restart in steps:
            append_text(path, unwritten[:size])
            unwritten = unwritten[size:]
            items += [item for _ in range(polls) for item in get_delivered_items(source.poll(0))]
            if restart:
                source.close()
                source = FileSource(path, make_options(), True, json.loads(json.dumps(source.position)))
        append_text(path, unwritten)
        items += drain_source(source)
        source.close()
    assert [item for item in items if not isinstance(item, str)] == [1, 2, 3, 4, 5, 7, 6, 8, 9]
    assert [item for item in items if isinstance(item, str)] == ["4", "10"]


@pytest.mark.parametrize("text", [HEADER + format_csv_ticks(2, 1, 3), format_json_ticks(2, 1, 3)])
def test_standard_input_keeps_its_order_however_it_arrives(text):
    read_descriptor, write_descriptor = os.pipe()
    source, items = StdinSource(make_options(), read_descriptor), []
    for byte in text.rstrip().encode():
        os.write(write_descriptor, bytes([byte]))
        items += drain_source(source)
    assert (items, source.is_drained) == ([2, 1], False)
    os.close(write_descriptor)
    assert (drain_source(source), source.is_finished, source.position) == ([3], True, {})
    os.close(read_descriptor)
