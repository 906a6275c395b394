"""A replay that cannot be complete starts an epoch, keeps the models, and never reuses an identity."""

import signal

import pytest

from .. import ticks
from . import fault_injection

NAMES = ["a", "b"]


@pytest.fixture
def input_topic(make_topic):
    return make_topic()


@pytest.fixture
def output_topic(make_topic):
    return make_topic()


@pytest.fixture
def config(kafka_config, input_topic, output_topic):
    stream = {
        "kind": "price",
        "model": "naive",
        "source": input_topic.address,
        "sink": output_topic.address,
        "snapshot_every": "1h",
    }
    return {"kafka": kafka_config | {"instance": "only"}, "streams": {"s": stream}}


def get_observation_counts(daemon):
    rows = daemon.wait_until(lambda: daemon.get_json("/api/series?sort=name")["series"])
    return [daemon.get_json(f"/api/detail?stream=s&series={row['series']}")["observations"] for row in rows]


@pytest.mark.parametrize("is_committed", [True, False])
def test_compaction_of_published_records_starts_an_epoch(start_daemon, config, input_topic, output_topic, is_committed):
    input_topic.send(ticks.make_records(NAMES, 1, 10))
    start_daemon(config, "--until-idle").wait_for_success()
    first = start_daemon(
        config,
        injector=fault_injection.disable_periodic_snapshots if is_committed else fault_injection.kill_before_commit,
    ).wait_until_ready()
    group = f"{config['kafka']['group']}.s"
    first.wait_until(lambda: "is_final" not in input_topic.get_commit(group).metadata)
    input_topic.send(ticks.make_records(NAMES, 11, 30))
    if is_committed:
        first.wait_until(lambda: input_topic.get_commit(group).offset == 60)
        first.kill()
    assert first.wait() == -signal.SIGKILL
    before = output_topic.read_at_least(60 if is_committed else 21)
    input_topic.compact(before=60)

    # The second process is killed before it stores a snapshot of the new epoch.
    second = start_daemon(config, injector=fault_injection.disable_periodic_snapshots)
    input_topic.send(ticks.make_records(NAMES, 31, 35))
    after = output_topic.read_until_value(ticks.compute_value("b", 35), second)
    assert second.get_metric("input_gaps_total") == len(second.get_events("gap in the input")) == 1
    assert second.get_events("partition assigned")[0]["state"] == "snapshot"
    second.kill()
    input_topic.send(ticks.make_records(NAMES, 36, 40))
    third = start_daemon(config)
    last = output_topic.read_until_value(ticks.compute_value("b", 40), third)

    ticks.assert_unique_identities(before + after + last)
    for name in NAMES:
        old_epoch = next(message["epoch"] for message in before if message["series"] == name)
        seqs = [message["seq"] for message in after if message["series"] == name and message["epoch"] != old_epoch]
        assert seqs == list(range(1, (5 if is_committed else 6) + 1))
    assert min(get_observation_counts(third)) > 20  # the snapshot's 10 observations are among them


def test_compaction_after_a_clean_stop_keeps_the_epoch(start_daemon, config, input_topic, output_topic):
    input_topic.send(ticks.make_records(["a"], 1, 10))
    start_daemon(config, "--until-idle").wait_for_success()
    input_topic.send(ticks.make_records(["a"], 11, 20))
    input_topic.compact(before=20)
    assert not start_daemon(config, "--until-idle").wait_for_success().get_events("gap in the input")
    messages = output_topic.read_at_least(11)
    assert [message["seq"] for message in messages] == list(range(1, 12))
    assert len({message["epoch"] for message in messages}) == 1


def test_transaction_markers_keep_the_epoch_after_a_crash(start_daemon, config, input_topic, output_topic):
    first = start_daemon(config).wait_until_ready()
    for number in range(1, 6):
        input_topic.send_transaction(ticks.make_records(NAMES, number, number))
    messages = output_topic.read_at_least(10, first)
    first.wait_until(lambda: input_topic.get_commit(f"{config['kafka']['group']}.s").offset >= 14)
    first.kill()
    for number in range(6, 9):
        input_topic.send_transaction(ticks.make_records(NAMES, number, number))
    assert not start_daemon(config, "--until-idle").wait_for_success().get_events("gap in the input")
    ticks.assert_continuous(messages + output_topic.read_at_least(6), NAMES, 8)
