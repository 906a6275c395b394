"""Added partitions, series that move or are split, unkeyed records and history, each with both clients."""

import json
import time
import zlib

import pytest

from .. import ticks
from . import fault_injection

FITTED_TICK_COUNT = 80  # enough for a fit


@pytest.fixture
def output_topic(make_topic):
    return make_topic()


@pytest.fixture
def make_config(kafka_config, output_topic):
    def build_config(input_topic, **stream):
        defaults = {"kind": "price", "model": "naive", "source": input_topic.address, "sink": output_topic.address}
        return {"kafka": kafka_config, "streams": {"s": defaults | stream}}

    return build_config


def start_replicas(start_daemon, config, count, partition_count, injector=None):
    replicas = [start_daemon(config, injector=injector) for _ in range(count)]
    replicas[0].wait_until(
        lambda: all(replica.get_metric("partitions") == partition_count // count for replica in replicas)
    )
    return replicas


def list_series(replicas):
    """Return (name, status) for each copy that the API shows."""
    return sorted(
        (row["series"], row["status"]) for replica in replicas for row in replica.get_json("/api/series")["series"]
    )


@pytest.mark.parametrize("replica_count", [1, 2])
def test_a_series_that_moves_to_an_added_partition_keeps_its_fit(
    start_daemon, make_config, make_topic, output_topic, replica_count
):
    input_topic = make_topic()
    config = make_config(input_topic, model="arfima", watch=["a"], watch_worst=0)
    replicas = start_replicas(start_daemon, config, 1, 1)
    input_topic.send(ticks.make_records(["a", "b"], 1, FITTED_TICK_COUNT))
    before = output_topic.read_at_least(2 * FITTED_TICK_COUNT, replicas[0])
    replicas[0].wait_until(lambda: replicas[0].get_metric("series", status="ok") == 2)
    replicas += [start_daemon(config).wait_until_ready() for _ in range(replica_count - 1)]

    input_topic.add_partitions(1)
    replicas[0].wait_until(lambda: sum(replica.get_metric("partitions") for replica in replicas) == 2, timeout=30)
    input_topic.send(ticks.make_records(["a", "b"], FITTED_TICK_COUNT + 1, FITTED_TICK_COUNT + 5), partition=0)
    input_topic.send(ticks.make_records(["a"], FITTED_TICK_COUNT + 6, FITTED_TICK_COUNT + 10), partition=1)
    input_topic.send(ticks.make_records(["b"], FITTED_TICK_COUNT + 6, FITTED_TICK_COUNT + 10), partition=0)
    after = output_topic.read_at_least(20, replicas[0])

    ticks.assert_continuous(before + after, ["b"], FITTED_TICK_COUNT + 10)
    moved = [message for message in after if message["series"] == "a" and message["epoch"] != before[0]["epoch"]]
    expected = [(seq, ticks.compute_value("a", FITTED_TICK_COUNT + 5 + seq), "ok") for seq in range(1, 6)]
    assert [(message["seq"], message["value"], message["status"]) for message in moved] == expected
    replicas[0].wait_until(lambda: list_series(replicas) == [("a", "ok"), ("b", "ok")])
    replicas[0].wait_until(lambda: sum(replica.get_metric("series") for replica in replicas) == 2)
    replicas[0].wait_until(
        lambda: sum(replica.get_metric("series_value", series="a") for replica in replicas) == expected[-1][1]
    )
    details = [replica.get_json("/api/detail?stream=s&series=a") for replica in replicas]
    assert [detail["observations"] for detail in details if "error" not in detail] == [FITTED_TICK_COUNT + 10]
    assert not any(
        replica.get_metric("split_series_total") or replica.get_events("handover timed out") for replica in replicas
    )


def test_series_that_move_between_replicas_in_quick_succession_lose_no_tick(
    start_daemon, make_config, make_topic, output_topic
):
    input_topic = make_topic(2)
    config = make_config(input_topic, delivery="exactly-once")
    replicas = start_replicas(start_daemon, config, 2, 2)
    input_topic.send(ticks.make_records(["a", "b"], 1, 10), partition=0)
    output_topic.read_at_least(20, replicas[0])
    time.sleep(4)  # for the other replica to read the series index, which nothing else shows
    input_topic.send(ticks.make_records(["a"], 11, 11), partition=1)
    output_topic.read_at_least(1, replicas[0])
    input_topic.send(ticks.make_records(["b"], 11, 15), partition=0)
    input_topic.send(ticks.make_records(["b"], 16, 16), partition=1)
    assert output_topic.read_until_value(ticks.compute_value("b", 16), replicas[0])[-1]["seq"] == 1
    (owner,) = [replica for replica in replicas if replica.get_events("series moved")]
    assert owner.get_json("/api/detail?stream=s&series=b")["observations"] == 16


def test_series_that_moved_during_a_stop_lose_no_sale(start_daemon, make_config, make_topic, output_topic):
    """The two series exchange partitions in the middle of a day, and both partitions have a backlog."""
    input_topic = make_topic(2)
    config = make_config(input_topic, kind="demand", every="1d", grace="0s", max_gap="30d")

    def send_sales(name, partition, hours):
        lines = ({"series": name, "time": 1_704_067_200 + 3600 * hour, "value": 1} for hour in hours)
        input_topic.send([(name, json.dumps(line).encode()) for line in lines], partition)

    for hours, partitions in ((range(30), "ab"), (range(30, 60), "ab"), (range(60, 70), "ba"), (range(70, 100), "ba")):
        for partition, name in enumerate(partitions):
            send_sales(name, partition, hours)
        if hours.start != 30:
            start_daemon(config, "--until-idle").wait_for_success()
    messages = output_topic.read_at_least(8)
    for name in "ab":
        series_messages = sorted(
            (message for message in messages if message["series"] == name), key=lambda message: message["time"]
        )
        assert [(message["seq"], message["value"]) for message in series_messages] == [
            (1, 24),
            (2, 24),
            (1, 24),
            (2, 24),
        ]
    ticks.assert_unique_identities(messages)


@pytest.mark.parametrize("replica_count", [1, 2])
def test_a_series_on_two_partitions_is_degraded_until_that_ends(
    start_daemon, make_config, make_topic, output_topic, replica_count
):
    input_topic = make_topic(2)
    replicas = start_replicas(
        start_daemon, make_config(input_topic), replica_count, 2, fault_injection.shorten_split_timeout
    )
    messages = []

    def send_tick(partition):
        number = len(messages) + 1
        input_topic.send(ticks.make_records(["a"], number, number), partition(number))
        messages.extend(output_topic.read_at_least(1, replicas[0]))
        time.sleep(0.05)

    def is_degraded_everywhere():
        send_tick(lambda number: number % 2)
        statuses = [message["status"] for message in messages[-4:]]
        return statuses == ["degraded"] * 4 and list_series(replicas) == [("a", "degraded")] * 2

    def has_recovered():
        send_tick(lambda number: 1)
        return messages[-1]["status"] != "degraded" and list_series(replicas) == [("a", messages[-1]["status"])]

    replicas[0].wait_until(is_degraded_everywhere)
    replicas[0].wait_until(lambda: sum(replica.get_metric("series", status="degraded") for replica in replicas) == 2)
    details = [replica.get_json("/api/detail?stream=s&series=a") for replica in replicas]
    assert {detail["status"] for detail in details} == {"degraded"}
    assert all(replica.get_events("series on two partitions")[0]["series"] == ["a"] for replica in replicas)
    replicas[0].wait_until(has_recovered)
    ticks.assert_unique_identities(messages)


def test_unkeyed_records_are_refused_unless_the_producer_partitions_by_series(
    start_daemon, make_config, make_topic, output_topic
):
    input_topic, dead_letter_topic = make_topic(2), make_topic()
    config = make_config(input_topic, dead_letters=dead_letter_topic.address)
    heartbeat = json.dumps({"type": "heartbeat", "time": "2024-01-01T00:00:00Z"}).encode()
    input_topic.send(
        [
            (None, ticks.make_tick("x", 1)),
            (None, heartbeat),
            ("a", ticks.make_tick("a", 1)),
            ("", ticks.make_tick("x", 2)),
        ],
        0,
    )
    start_daemon(config, "--until-idle").wait_for_success()
    dead_letters = dead_letter_topic.read_at_least(2)
    assert [(dead_letter["reason"], dead_letter["position"]) for dead_letter in dead_letters] == [
        ("unkeyed", "0"),
        ("unkeyed", "3"),
    ]
    assert "partitioned_by_series = true" in dead_letters[0]["detail"]

    config["streams"]["s"]["partitioned_by_series"] = True
    input_topic.send([(None, ticks.make_tick("a", 2))], 0)
    assert not start_daemon(config, "--until-idle").wait_for_success().get_events("gap in the input")
    messages = output_topic.read_at_least(2)
    ticks.assert_continuous(messages, ["a"], 2)
    assert len(messages) == 2


def test_history_is_announced_once_under_any_partitioner(start_daemon, make_config, make_topic, output_topic, tmp_path):
    input_topic, names = make_topic(3), list("abcdefgh")
    ticks.append_ticks(tmp_path / "history.jsonl", names, 1, 20)
    config = make_config(input_topic, history="history.jsonl")
    start_daemon(config, "--until-idle").wait_for_success()
    for first in (21, 26):
        for name in names:  # as librdkafka does by default
            input_topic.send(ticks.make_records([name], first, first + 4), zlib.crc32(name.encode()) % 3)
        start_daemon(config, "--until-idle").wait_for_success()
        for path in tmp_path.rglob("*.npz"):
            path.unlink()
    ticks.assert_continuous(output_topic.read_at_least(11 * len(names)), names, 30, first=20)


def test_history_is_announced_at_once_on_a_single_partition(
    start_daemon, make_config, make_topic, output_topic, tmp_path
):
    ticks.append_ticks(tmp_path / "history.jsonl", ["a", "b"], 1, 20)
    start_daemon(make_config(make_topic(), history="history.jsonl"), "--until-idle").wait_for_success()
    ticks.assert_continuous(output_topic.read_at_least(2), ["a", "b"], 20, first=20)
