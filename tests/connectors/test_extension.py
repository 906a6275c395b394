"""A source, sink, input format or output format needs one module, such as this one, and one table entry."""

import json
import operator
import os
from contextlib import contextmanager
from pkgutil import resolve_name

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.connectors.reading import read_file
from tickcast.connectors.addresses import CONNECTORS, Address, Connector
from tickcast.connectors.decoding.formats import INPUT_FORMATS
from tickcast.connectors.files.output_formats import OUTPUT_FORMATS, OutputFormat
from tickcast.connectors.files.sink import FileSink
from tickcast.connectors.protocols import Assigned, Contents, Decoded, Delivery
from tickcast.daemon.cli import app
from tickcast.pipelines.batches import TIME, Ticks


def make_ticks(series, values):
    times = (np.datetime64("2024-01-01") + np.array(values)).astype(TIME)
    return Ticks(np.array([series] * len(values), object), times, np.array(values, float))


class CounterSource:
    """`counter:N` has the values 1 to N."""

    is_position_lost = False

    def __init__(self, target, options, follow, position):
        values = range((position or {}).get("last_value", 0) + 1, int(target) + 1)
        self._events = [[Assigned(origin="counter")], [Delivery(Decoded(make_ticks("count", values)))]]
        self._last_value = int(target)
        self.position = position or {}
        self.is_finished = False

    @property
    def is_drained(self):
        return not self._events

    def poll(self, timeout):
        if len(self._events) == 1:
            self.position = {"last_value": self._last_value}
        return self._events.pop(0)

    def keep_alive(self):
        return []

    def get_lag(self):
        return len(self._events)

    def close(self):
        self._events.clear()


class PrintSink:
    """`print` writes each message's value to standard output."""

    def __init__(self, target, kafka_settings):
        self._values = []

    def send(self, keys, messages):
        self._values += [json.loads(message)["value"] for message in messages]

    def flush(self):
        while self._values:
            os.write(1, b"value=%d\n" % self._values.pop(0))

    close = flush


def decode_digits(file, options, default_name):
    values = list(map(int, file.read().removeprefix(b"DIGITS").decode()))
    return Contents(iter([Decoded(make_ticks(default_name, values))]))


class ValueSink(FileSink):
    def send_forecasts(self, batch, *labels):
        self.send([], [b"%d" % value for value in batch.value])


@contextmanager
def open_value_writer(path):
    sink = ValueSink(path)
    yield sink.send_forecasts
    sink.close()


def register_extensions(set_item=operator.setitem):
    set_item(CONNECTORS, "counter", Connector(target_placeholder="N", open_source=f"{__name__}:CounterSource"))
    set_item(CONNECTORS, "print", Connector(open_sink=f"{__name__}:PrintSink"))
    set_item(INPUT_FORMATS, b"DIGITS", decode_digits)
    set_item(OUTPUT_FORMATS, ".values", OutputFormat(f"{__name__}:open_value_writer", f"{__name__}:ValueSink"))


@pytest.fixture(autouse=True)
def register_in_this_process(monkeypatch):
    register_extensions(monkeypatch.setitem)


def run_stream(start_daemon, source, sink):
    """Run a daemon until `source` is drained, and return the values that it printed."""
    config = {"streams": {"s": {"kind": "price", "model": "naive", "source": source, "sink": sink}}}
    daemon = start_daemon(config, "--until-idle", injector=register_extensions).wait_for_success()
    return [int(line.removeprefix("value=")) for line in daemon.lines if line.startswith("value=")]


def test_every_table_entry_resolves():
    names = [name for output_format in OUTPUT_FORMATS.values() for name in output_format]
    names += [
        name for entry in CONNECTORS.values() for name in (entry.parse_target, entry.open_source, entry.open_sink)
    ]
    assert all(callable(resolve_name(name)) for name in names if name)


def test_address_errors_list_the_registered_schemes():
    with pytest.raises(ValueError, match=r"write kafka:TOPIC or file:PATH or stdin or counter:N$"):
        Address.parse("print", "source")
    with pytest.raises(ValueError, match=r"write kafka:TOPIC or file:PATH or stdout or print$"):
        Address.parse("counter:3", "sink")
    with pytest.raises(ValueError, match=r"would hold JSON Lines.*\.csv or \.values"):
        Address.parse("file:events.values", "sink")


def test_a_registered_input_format_is_read(tmp_path):
    assert read_file(tmp_path, b"DIGITS21") == [("data", "2024-01-02", 1), ("data", "2024-01-03", 2)]


def test_a_registered_source_resumes_at_its_position_and_feeds_a_registered_sink(start_daemon):
    assert run_stream(start_daemon, "counter:3", "print") == [1, 2, 3]
    assert run_stream(start_daemon, "counter:5", "print") == [4, 5]


def test_a_stream_reads_and_writes_registered_formats(start_daemon, tmp_path):
    (tmp_path / "input").write_bytes(b"DIGITS213")
    run_stream(start_daemon, "file:input", "file:output.values")
    assert (tmp_path / "output.values").read_text() == "1\n2\n3\n"


def test_a_backtest_reads_and_writes_registered_formats(tmp_path):
    (input_path := tmp_path / "input").write_bytes(b"DIGITS213")
    output_path = tmp_path / "output.values"
    arguments = ["backtest", str(input_path), "--kind", "price", "--model", "naive", "--out", str(output_path)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert output_path.read_text() == "1\n2\n3\n"
