"""Missing output topics, small size limits, incomplete assignments and topic ids, with both clients."""

import uuid
from contextlib import closing
from functools import partial

import msgspec
import pytest
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from tickcast.connectors.kafka import health_checks
from tickcast.connectors.kafka.clients import confluent, kafka_python, open_admin, open_consumer
from tickcast.connectors.kafka.settings import KafkaSettings
from tickcast.connectors.kafka.sink import BoundedProducer
from tickcast.connectors.kafka.source import KafkaSource
from tickcast.connectors.protocols import ConnectorError, UnavailableError
from tickcast.connectors.read_options import ReadOptions

from .. import ticks
from ..broker.topics import Topic
from ..waiting import wait_until
from . import fault_injection

ADMIN_CLASSES = (kafka_python.Admin, confluent.Admin)


@pytest.fixture
def settings(kafka_config):
    return msgspec.convert(kafka_config, KafkaSettings)


def make_config(kafka, input_topic, output_topic, **options):
    stream = {"kind": "price", "model": "naive", "source": input_topic.address, "sink": output_topic.address}
    return {"kafka": kafka, "streams": {"s": stream | options}}


@pytest.mark.parametrize(
    ("key", "delivery"), [("sink", "at-least-once"), ("dead_letters", "exactly-once"), ("events", "at-least-once")]
)
def test_a_missing_output_topic_is_named_in_readyz_until_it_exists(
    start_daemon, broker, kafka_config, make_topic, key, delivery
):
    input_topic, output_topic, name = make_topic(), make_topic(), f"missing-{uuid.uuid4().hex}"
    input_topic.send(ticks.make_records(["a"], 1, 5))
    kafka_config["producer"]["allow_auto_create_topics"] = False
    daemon = start_daemon(
        make_config(kafka_config, input_topic, output_topic, delivery=delivery, **{key: f"kafka:{name}"})
    )
    daemon.wait_until(lambda: daemon.get_events("waiting to try again"))
    status, body = daemon.get("/readyz")
    assert status == 503
    assert f"has no output topic {name}; create it" in body
    with closing(Topic(broker, name=name)) as created:
        ticks.assert_continuous((created if key == "sink" else output_topic).read_at_least(5, daemon), ["a"], 5)
    daemon.wait_until_ready()


def test_a_broker_may_auto_create_an_output_topic(settings):
    name = f"auto-{uuid.uuid4().hex}"
    with closing(BoundedProducer(settings, [name])), closing(open_admin(settings)) as admin:
        assert admin.describe_topic(name)


def send_numbers(bounded_producer, output_topic, count):
    bounded_producer.send(output_topic.name, ["a"] * count, [b"%600d" % number for number in range(count)])
    bounded_producer.flush()


@pytest.mark.parametrize(("limit", "producer"), [(676, {}), (5000, {"batch.size": 500_000})])
def test_batches_fit_a_small_size_limit(settings, make_topic, limit, producer):
    output_topic = make_topic()
    output_topic.set_max_message_bytes(limit)
    with closing(
        BoundedProducer(msgspec.structs.replace(settings, producer=producer), [output_topic.name])
    ) as bounded_producer:
        send_numbers(bounded_producer, output_topic, 200)
    assert output_topic.read_at_least(200) == list(range(200))


def test_a_message_over_the_size_limit_names_the_topic_the_size_and_the_fix(settings, make_topic):
    output_topic = make_topic()
    output_topic.set_max_message_bytes(500)
    expected = f"676 bytes exceeds max.message.bytes=500 of the topic {output_topic.name}; raise .* to at least 676"
    with (
        closing(BoundedProducer(settings, [output_topic.name])) as bounded_producer,
        pytest.raises(ConnectorError, match=expected),
    ):
        send_numbers(bounded_producer, output_topic, 1)


def test_a_size_limit_that_is_lowered_causes_a_reconnection(settings, make_topic):
    output_topic = make_topic()
    with closing(BoundedProducer(settings, [output_topic.name])) as bounded_producer:
        output_topic.set_max_message_bytes(500)
        with pytest.raises(UnavailableError, match=f"{output_topic.name} has max.message.bytes=500"):
            wait_until(lambda: send_numbers(bounded_producer, output_topic, 1))


def test_a_size_limit_that_may_not_be_read_is_still_explained(settings, make_topic, monkeypatch):
    for admin_class in ADMIN_CLASSES:
        monkeypatch.setattr(admin_class, "get_topic_config", lambda admin, topic, key: None)
    output_topic = make_topic()
    output_topic.set_max_message_bytes(500)
    expected = f"{output_topic.name} .* up to 676 bytes; raise max.message.bytes.* DescribeConfigs"
    with (
        closing(BoundedProducer(settings, [output_topic.name])) as bounded_producer,
        pytest.raises(ConnectorError, match=expected),
    ):
        send_numbers(bounded_producer, output_topic, 1)


def open_source(settings, input_topic):
    consumer = open_consumer(settings, input_topic.name, settings.group)
    return consumer, closing(KafkaSource(consumer, input_topic.name, ReadOptions(), False, None))


def test_a_member_whose_first_assignment_is_empty_is_not_drained(settings, make_topic):
    """The first round of a cooperative rebalance only takes a partition from its owner."""
    input_topic = make_topic(2)
    owner_settings = msgspec.structs.replace(settings, consumer={})
    with closing(open_consumer(owner_settings, input_topic.name, settings.group)) as owner:
        wait_until(lambda: owner.poll(0.2) or owner.membership.owned)
        consumer, source_context = open_source(owner_settings, input_topic)
        with source_context as source:

            def is_assigned():
                if len(owner.membership.owned) == 2 or consumer.membership.has_joined:
                    owner.poll(0.05)
                events = source.poll(0.05)
                assert not source.is_drained
                return events

            (assigned,) = wait_until(is_assigned)
            source.start_partition(assigned.partition, 0, 0)
            wait_until(lambda: owner.poll(0.05) or source.poll(0.05) or source.is_drained)


def test_an_assignment_made_without_metadata_is_not_drained(broker, make_topic, monkeypatch):
    input_topic, assign = make_topic(), CooperativeStickyAssignor.assign
    consumer, source_context = open_source(
        KafkaSettings(bootstrap_servers=broker.address, group=input_topic.name), input_topic
    )

    def assign_nothing_until_joined(assignor, cluster, members):
        with monkeypatch.context() as patched:
            if not consumer.membership.has_joined:
                patched.setattr(cluster, "partitions_for_topic", lambda topic: None)
            return assign(assignor, cluster, members)

    monkeypatch.setattr(CooperativeStickyAssignor, "assign", assign_nothing_until_joined)
    monkeypatch.setattr(health_checks, "_REASSIGNMENT_GRACE_SECONDS", 0.2)
    with source_context as source:
        wait_until(lambda: source.poll(0.2) or source.is_drained)
        assert (source.is_drained, consumer.membership.owned) == (False, {0})


def test_a_broker_that_starts_to_report_topic_ids_changes_no_epoch(start_daemon, kafka_config, make_topic, tmp_path):
    input_topic, output_topic, flag_path = make_topic(), make_topic(), tmp_path / "old-broker"
    config = make_config(kafka_config, input_topic, output_topic)
    flag_path.touch()
    input_topic.send(ticks.make_records(["a"], 1, 5))
    daemon = start_daemon(config, injector=partial(fault_injection.hide_topic_ids, flag_path))
    messages = output_topic.read_at_least(5, daemon)
    flag_path.unlink()
    for first in (6, 11):
        input_topic.send(ticks.make_records(["a"], first, first + 4))
        messages += output_topic.read_at_least(5, daemon)
    daemon.stop()
    input_topic.send(ticks.make_records(["a"], 16, 20))
    restarted = start_daemon(config, "--until-idle").wait_for_success()
    ticks.assert_continuous(messages + output_topic.read_at_least(5), ["a"], 20)
    assert not daemon.get_events("waiting to try again")
    assert not restarted.get_events("gap in the input")
    assert restarted.get_events("partition assigned")[0]["state"] == "snapshot"
