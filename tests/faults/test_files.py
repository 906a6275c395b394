"""File stream faults that have a specific expected outcome. test_soak.py covers the others."""

import gzip
import json
import resource
import shutil
import signal
from functools import partial

import pytest

from .. import ticks
from . import fault_injection

NAMES = ["a", "b"]


@pytest.fixture
def source(tmp_path):
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 1, 10)
    return tmp_path / "ticks.jsonl"


@pytest.fixture
def sink(tmp_path):
    return tmp_path / "out.jsonl"


@pytest.fixture
def config(source):
    return {
        "streams": {"s": {"kind": "price", "model": "naive", "source": "file:ticks.jsonl", "sink": "file:out.jsonl"}}
    }


@pytest.fixture
def crashed(start_daemon, config, source, sink):
    """Ticks 1 to 10 are in a snapshot, and 11 to 15 only in the sink."""
    start_daemon(config, "--until-idle").wait_for_success()
    daemon = start_daemon(config, injector=fault_injection.disable_periodic_snapshots)
    ticks.append_ticks(source, NAMES, 11, 15)
    daemon.wait_until(lambda: len(ticks.read_messages(sink)) == 30)
    daemon.kill()


def test_the_sink_is_truncated_even_after_a_partial_line(crashed, start_daemon, config, sink):
    sink.write_bytes(sink.read_bytes() + b'{"stream":"s","ser')
    assert (
        not start_daemon(config, "--until-idle")
        .wait_for_success()
        .get_events("the sink is ahead of the state, and is not written twice")
    )
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 15)


def test_lines_of_other_writers_are_never_truncated(crashed, start_daemon, config, source, sink):
    sink.write_bytes(before := sink.read_bytes() + b'{"series": "note"}')
    ticks.append_ticks(source, NAMES, 16, 20)
    start_daemon(config, "--until-idle").wait_for_success()
    assert sink.read_bytes().startswith(before + b"\n")
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 20)


def test_a_file_that_replaced_the_sink_is_never_truncated(crashed, start_daemon, config, sink):
    sink.write_bytes(foreign_content := b'{"series": "note"}\n' * 5000)
    start_daemon(config, "--until-idle").wait_for_success()
    assert sink.read_bytes().startswith(foreign_content)
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 15, first=11)


def test_lost_state_is_replayed_without_duplicates(crashed, start_daemon, config, source, sink, tmp_path):
    shutil.rmtree(tmp_path / "state")
    ticks.append_ticks(source, NAMES, 16, 20)
    start_daemon(config, "--until-idle").wait_for_success()
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 20)


def test_a_crash_while_lost_state_is_replayed_makes_no_duplicates(start_daemon, config, source, sink, tmp_path):
    ticks.append_ticks(source, NAMES, 11, 6000)  # more than a batch
    start_daemon(config, "--until-idle").wait_for_success()
    shutil.rmtree(tmp_path / "state")
    assert start_daemon(config, injector=fault_injection.kill_after_snapshot).wait() == -signal.SIGKILL
    start_daemon(config, "--until-idle").wait_for_success()
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 6000)


def test_a_file_rotated_during_a_crash_is_finished_first(crashed, start_daemon, config, source, sink):
    ticks.append_ticks(source, NAMES, 16, 17)
    source.rename(source.with_name("ticks.jsonl.1"))
    ticks.append_ticks(source, NAMES, 18, 20)
    start_daemon(config).wait_until(lambda: [message["seq"] for message in ticks.read_messages(sink)[-2:]] == [20, 20])
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 20)


def test_files_rotated_and_compressed_during_a_crash_are_read_until_idle(crashed, start_daemon, config, source, sink):
    ticks.append_ticks(source, NAMES, 16, 17)
    source.with_name("ticks.jsonl.2.gz").write_bytes(gzip.compress(source.read_bytes()))
    source.unlink()
    ticks.append_ticks(source.with_name("ticks.jsonl.1"), NAMES, 18, 19)
    ticks.append_ticks(source, NAMES, 20, 21)
    assert not start_daemon(config, "--until-idle").wait_for_success().get_events("gap in the input")
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 21)


def test_a_sink_moved_during_a_crash_is_not_repeated(crashed, start_daemon, config, source, sink):
    moved = sink.rename(sink.with_name("out.jsonl.1"))
    ticks.append_ticks(source, NAMES, 16, 20)
    start_daemon(config, "--until-idle").wait_for_success()
    ticks.assert_continuous(ticks.read_messages(moved) + ticks.read_messages(sink), NAMES, 20)


def test_a_csv_sink_that_is_moved_away_starts_again_with_its_header(start_daemon, config, source, tmp_path):
    config["streams"]["s"]["sink"], sink = "file:out.csv", tmp_path / "out.csv"
    daemon = start_daemon(config)
    daemon.wait_until(lambda: daemon.get_metric("forecasts_total") == 20)
    header, *old_rows = sink.rename(tmp_path / "old.csv").read_text().splitlines()
    ticks.append_ticks(source, NAMES, 11, 12)
    daemon.wait_until(lambda: daemon.get_metric("forecasts_total") == 24)
    new_header, *new_rows = sink.read_text().splitlines()
    assert (new_header, len(old_rows), len(new_rows)) == (header, 20, 4)


def test_a_file_replaced_during_a_crash_is_a_gap_and_truncates_nothing(crashed, start_daemon, config, source, sink):
    source.unlink()
    ticks.append_ticks(source, NAMES, 16, 20)
    assert start_daemon(config, "--until-idle").wait_for_success().get_events("gap in the input")
    before, after = ticks.read_messages(sink)[:30], ticks.read_messages(sink)[30:]
    ticks.assert_continuous(before, NAMES, 15)
    assert [message["seq"] for message in after if message["series"] == "a"] == [1, 2, 3, 4, 5]
    assert not {message["epoch"] for message in before} & {message["epoch"] for message in after}


def test_a_file_replaced_after_a_clean_stop_keeps_the_epoch(start_daemon, config, source, sink):
    start_daemon(config, "--until-idle").wait_for_success()
    source.unlink()
    ticks.append_ticks(source, NAMES, 11, 15)
    start_daemon(config, "--until-idle").wait_for_success()
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 15)


def test_a_second_daemon_is_refused_the_state_and_the_sink(start_daemon, config, sink):
    start_daemon(config).wait_until_ready()
    for state, expected_error in (("state", "another daemon is using"), ("other", "another daemon is writing")):
        second = start_daemon(config | {"state": state})
        assert second.wait() == 1
        assert expected_error in second.get_log_tail()


def test_with_only_newer_snapshots_the_daemon_refuses_to_start(start_daemon, config, sink):
    start_daemon(config, "--until-idle", injector=fault_injection.write_newer_snapshots).wait_for_success()
    refused = start_daemon(config)
    assert refused.wait() == 1
    assert "upgrade tickcast" in refused.get_log_tail()
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 10)


def test_a_final_snapshot_that_cannot_be_written_is_a_failure_and_loses_nothing(start_daemon, config, sink, tmp_path):
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (12_000, 12_000))
    failed = start_daemon(config, "--until-idle", injector=limit_file_size)
    assert failed.wait() == 1
    assert failed.get_events("snapshot failed")
    assert not list(tmp_path.rglob("*.part"))
    start_daemon(config, "--until-idle").wait_for_success()
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 10)


def test_new_model_settings_rebuild_and_keep_seq(start_daemon, config, source, sink):
    ticks.append_ticks(source, NAMES, 11, 100)
    start_daemon(config, "--until-idle").wait_for_success()
    ticks.append_ticks(source, NAMES, 101, 102)
    config["streams"]["s"] |= {"model": "arfima-garch", "horizons": [1, 3]}
    assert (
        start_daemon(config, "--until-idle").wait_for_success().get_events("partition assigned")[0]["state"]
        == "rebuilt"
    )
    messages = ticks.read_messages(sink)
    ticks.assert_continuous(messages, NAMES, 102)
    assert (messages[-1]["status"], len(messages[-1]["forecasts"])) == ("ok", 2)


def test_a_changed_bar_length_is_refused(start_daemon, config):
    start_daemon(config, "--until-idle").wait_for_success()
    config["streams"]["s"]["every"] = "5m"
    refused = start_daemon(config)
    assert refused.wait() == 1
    assert "every = unset" in refused.get_log_tail()


def test_standard_input_keeps_the_models_and_starts_an_epoch(start_daemon, config, source):
    config["streams"]["s"] |= {"source": "stdin", "sink": "stdout"}
    runs = [start_daemon(config, stdin=source).wait_for_success()]
    source.unlink()
    ticks.append_ticks(source, NAMES, 11, 20)
    runs.append(start_daemon(config, stdin=source).wait_for_success())
    first, second = ([json.loads(line) for line in run.lines if line.startswith('{"stream"')] for run in runs)
    ticks.assert_continuous(first, NAMES, 10)
    assert (len(second), second[0]["seq"], first[0]["membership"]) == (20, 1, None)
    assert second[0]["epoch"] != first[0]["epoch"]
    assert second[0]["membership"] is not None


def test_the_limit_refuses_new_series_until_idle_ones_expire(start_daemon, config, source, sink, tmp_path):
    config["streams"]["s"] |= {"max_series": 3, "expire_after": "20m"}
    ticks.append_ticks(source, ["a", "c", "d"], 11, 60)
    daemon = start_daemon(config)
    daemon.wait_until(lambda: daemon.get_metric("ticks_total") == 170)
    refused = ticks.read_messages(tmp_path / "state" / "s.dead-letters.jsonl")
    assert {(dead_letter["reason"], json.loads(dead_letter["record"])["series"]) for dead_letter in refused} == {
        ("series_limit", "d")
    }
    assert "max_series" in refused[0]["detail"]
    assert 19 <= len(refused) <= 24  # from minute 11 until b, last seen at 10, has been idle for 20 to 25
    assert daemon.get_metric("expired_series_total") == 1
    ticks.assert_continuous(ticks.read_messages(sink), ["a"], 60)
    assert len(ticks.read_messages(sink)) == 170 - len(refused)


def test_a_stream_that_raises_system_exit_stops_the_daemon(start_daemon, tmp_path):
    (tmp_path / "ticks.jsonl").touch()
    stream = {"kind": "price", "model": "naive", "source": "file:ticks.jsonl"}
    streams = {name: stream | {"sink": f"file:{name}.jsonl"} for name in ("failing", "healthy")}
    daemon = start_daemon({"streams": streams}, injector=fault_injection.raise_system_exit_in_stream)
    assert daemon.wait() == 1
    assert [event["cause"] for event in daemon.get_events("stream failed")] == ["injected exit"]
