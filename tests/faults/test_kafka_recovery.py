"""Kafka faults that have a specific expected outcome, with both clients. test_soak.py covers the others."""

import json
import signal

import pytest

from .. import ticks
from . import fault_injection

NAMES = ["a", "b"]


def delete_snapshots(directory):
    """Delete the snapshot files but not their directories, because a stream waits for a missing directory."""
    for path in directory.rglob("*.npz"):
        path.unlink()


@pytest.fixture
def input_topic(make_topic):
    return make_topic()


@pytest.fixture
def output_topic(make_topic):
    return make_topic()


@pytest.fixture
def config(kafka_config, input_topic, output_topic):
    stream = {"kind": "price", "model": "naive", "source": input_topic.address, "sink": output_topic.address}
    return {"kafka": kafka_config, "streams": {"s": stream}}


def test_a_restart_resumes_from_the_snapshot_or_without_one_from_the_log(
    start_daemon, config, input_topic, output_topic, tmp_path
):
    states = []
    for first in (1, 11, 21):
        if first == 21:
            delete_snapshots(tmp_path)
        input_topic.send(ticks.make_records(NAMES, first, first + 9))
        states += [
            event["state"]
            for event in start_daemon(config, "--until-idle").wait_for_success().get_events("partition assigned")
        ]
    assert states == ["new", "snapshot", "new"]
    ticks.assert_continuous(output_topic.read_at_least(60), NAMES, 30)


def test_retention_that_passed_the_snapshot_is_reported_and_starts_an_epoch(
    start_daemon, config, input_topic, output_topic
):
    input_topic.send(ticks.make_records(["a"], 1, 10))
    start_daemon(config, "--until-idle").wait_for_success()
    before = output_topic.read_at_least(10)
    input_topic.send(ticks.make_records(["a"], 11, 20))
    input_topic.delete_records(before=15)
    daemon = start_daemon(config)
    after = output_topic.read_at_least(5, daemon)
    assert [(message["seq"], message["value"]) for message in after] == [
        (n - 15, ticks.compute_value("a", n)) for n in range(16, 21)
    ]
    assert after[0]["epoch"] != before[0]["epoch"]
    assert daemon.get_metric("input_gaps_total") == len(daemon.get_events("gap in the input")) == 1


def test_a_topic_that_is_recreated_under_the_daemon_starts_an_epoch(start_daemon, config, input_topic, output_topic):
    input_topic.send(ticks.make_records(["a"], 1, 10))
    daemon = start_daemon(config)
    before = output_topic.read_at_least(10, daemon)
    daemon.wait_until(lambda: daemon.get_metric("snapshots_total", outcome="written"))
    input_topic.recreate()
    input_topic.send(ticks.make_records(["a"], 1, 5))
    after = output_topic.read_at_least(5, daemon)
    ticks.assert_continuous(after, ["a"], 5)
    assert after[0]["epoch"] != before[0]["epoch"]
    assert daemon.get_metric("input_gaps_total") == 1


def test_a_manually_reset_offset_never_restores_a_later_snapshot(start_daemon, config, input_topic, output_topic):
    input_topic.send(ticks.make_records(["a"], 1, 10))
    start_daemon(config, "--until-idle").wait_for_success()
    input_topic.commit(f"{config['kafka']['group']}.s", 0)
    start_daemon(config, "--until-idle").wait_for_success()
    messages = output_topic.read_at_least(20)
    assert messages[:10] == messages[10:]


def test_transaction_markers_in_the_input_are_no_gap(start_daemon, config, input_topic, output_topic, make_topic):
    """The first stream's transactional output is the second's input."""
    last = make_topic()
    config["streams"]["s"]["delivery"] = "exactly-once"
    chained = {"s": config["streams"]["s"] | {"source": output_topic.address, "sink": last.address}}
    second = config | {"kafka": config["kafka"] | {"group": config["kafka"]["group"] + "-2"}, "streams": chained}
    for first in (1, 11):
        input_topic.send(ticks.make_records(NAMES, first, first + 9))
        start_daemon(config, "--until-idle").wait_for_success()
        assert not start_daemon(second, "--until-idle").wait_for_success().get_events("gap in the input")
        output_topic.delete_records(before=-1)
    ticks.assert_continuous(last.read_at_least(40), NAMES, 20)


def test_bad_records_go_to_a_dead_letter_topic_and_stop_nothing(
    start_daemon, config, input_topic, output_topic, make_topic
):
    dead_letter_topic = make_topic()
    config["streams"]["s"] |= {"dead_letters": dead_letter_topic.address, "delivery": "exactly-once"}
    oversized = json.dumps({"series": "x" * 3_000_000, "time": "2024-01-01T00:00:00Z", "value": 1}).encode()
    for number, bad in enumerate([b'{"series": "\xff\xfe"}', b'{"series": "a", "ti', None, oversized], 1):
        input_topic.send([("a", ticks.make_tick("a", number)), ("a", bad)])
    input_topic.send(ticks.make_records(["a"], 5, 5))
    daemon = start_daemon(config)
    ticks.assert_continuous(output_topic.read_at_least(5, daemon), ["a"], 5)
    assert [message["position"] for message in dead_letter_topic.read_at_least(3, daemon)] == ["1", "3", "7"]
    assert (daemon.get_metric("rejects_total"), daemon.get_metric("skipped_total")) == (3, 1)


def test_two_crashes_in_a_row_leave_no_duplicate_in_a_file_sink(start_daemon, config, input_topic, tmp_path):
    config["streams"]["s"]["sink"], sink = "file:out.jsonl", tmp_path / "out.jsonl"
    config["kafka"]["instance"] = "only"
    input_topic.send(ticks.make_records(NAMES, 1, 10))
    for injector in (fault_injection.kill_before_commit, fault_injection.kill_after_snapshot):
        assert start_daemon(config, injector=injector).wait() == -signal.SIGKILL
        delete_snapshots(tmp_path)
        assert len(ticks.read_messages(sink)) == 20
    start_daemon(config, "--until-idle").wait_for_success()
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 10)


def test_a_transaction_that_hangs_is_aborted_and_retried_without_duplicates(
    start_daemon, config, input_topic, output_topic
):
    config["streams"]["s"]["delivery"] = "exactly-once"
    input_topic.send(ticks.make_records(NAMES, 1, 10))
    daemon = start_daemon(config, injector=fault_injection.hang_first_transaction)
    messages = output_topic.read_at_least(20, daemon)
    input_topic.send(ticks.make_records(NAMES, 11, 12))
    ticks.assert_continuous(messages + output_topic.read_at_least(4, daemon), NAMES, 12)
    assert "did not answer" in daemon.get_events("waiting to try again")[0]["cause"]


def test_a_static_member_rejoins_without_a_rebalance(start_daemon, config, make_topic, output_topic):
    input_topic, names = make_topic(4), list("abcdefgh")
    config["streams"]["s"] |= {"source": input_topic.address, "delivery": "exactly-once"}
    config["kafka"] |= {"instance": {"env": "REPLICA"}}
    config["kafka"]["consumer"]["session_timeout_ms"] = 300_000
    first = start_daemon(config, environment={"REPLICA": "first"}).wait_until_ready()
    second = start_daemon(config, environment={"REPLICA": "second"})
    second.wait_until(lambda: first.get_metric("partitions") == second.get_metric("partitions") == 2)
    input_topic.send(ticks.make_records(names, 1, 5))
    messages, assignments = output_topic.read_at_least(40, second), len(first.get_events("partition assigned"))
    second.kill()
    input_topic.send(ticks.make_records(names, 6, 10))
    successor = start_daemon(config, environment={"REPLICA": "second"})
    ticks.assert_continuous(messages + output_topic.read_at_least(40, successor), names, 10)
    assert len(first.get_events("partition assigned")) == assignments


def test_a_partition_revoked_from_a_crashing_static_member_is_reassigned(
    start_daemon, config, make_topic, output_topic
):
    input_topic, names = make_topic(2), list("abcdefgh")
    config["streams"]["s"]["source"] = input_topic.address
    config["kafka"] |= {"instance": {"env": "REPLICA"}}
    config["kafka"]["consumer"]["session_timeout_ms"] = 300_000
    first = start_daemon(
        config, environment={"REPLICA": "first"}, injector=fault_injection.kill_on_revocation
    ).wait_until_ready()
    second = start_daemon(config, environment={"REPLICA": "second"})
    assert first.wait() == -signal.SIGKILL
    successor = start_daemon(config, environment={"REPLICA": "first"})
    second.wait_until(lambda: second.get_metric("partitions") == successor.get_metric("partitions") == 1, timeout=60)
    input_topic.send(ticks.make_records(names, 1, 5))
    ticks.assert_continuous(output_topic.read_at_least(40, successor), names, 5)
    assert second.get_events("partitions without an owner") + successor.get_events("partitions without an owner")
