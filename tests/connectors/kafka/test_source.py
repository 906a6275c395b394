import time
from contextlib import closing
from unittest.mock import Mock

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from tests import ticks
from tests.waiting import wait_until
from tickcast.connectors.kafka.clients import confluent, kafka_python, kafka_python_workarounds, open_consumer
from tickcast.connectors.kafka.settings import KafkaSettings
from tickcast.connectors.kafka.source import KafkaSource
from tickcast.connectors.protocols import UnavailableError
from tickcast.connectors.read_options import ReadOptions


def open_test_consumer(feed, kafka):
    settings = KafkaSettings(bootstrap_servers=kafka["bootstrap_servers"], client=kafka["client"])
    return open_consumer(settings, feed.name, kafka["group"])


@pytest.mark.parametrize("skipped", [2, 4])
def test_a_record_that_the_client_skips_is_read_again(kafka_config, make_topic, skipped):
    feed, values, to_skip = make_topic(), [], {skipped}
    feed.send(ticks.make_records(["a"], 1, 5))
    consumer = open_test_consumer(feed, kafka_config)
    poll = consumer.poll

    def poll_and_skip_once(timeout):
        records = poll(timeout).get(0, [])
        kept = [record for record in records if record.position not in to_skip]
        to_skip.difference_update(record.position for record in records)
        return {0: kept} if kept else {}

    with closing(KafkaSource(consumer, feed.name, ReadOptions(), False, None)) as source:
        wait_until(lambda: source.poll(0.2))
        consumer.poll = poll_and_skip_once
        source.start_partition(0, 0, 0)
        wait_until(
            lambda: (
                values.extend(value for item in source.poll(0.2) for value in item.decoded.ticks.value)
                or source.is_drained
            )
        )
    assert values == [ticks.compute_value("a", seq) for seq in range(1, 6)]


def test_a_seek_straight_after_an_assignment_holds(kafka_config, make_topic):
    """The feed is live and its first records are deleted, so a position at either end of the log would fail."""
    feed, offsets = make_topic(), [2]
    feed.send([("a", b"")] * 10)
    feed.delete_records(before=2)
    with closing(open_test_consumer(feed, kafka_config)) as consumer:
        while not consumer.membership.owned:
            consumer.poll(0.001)
        consumer.seek(0, 3)
        for _ in range(150):
            feed.send([("a", b"")] * 5)
            time.sleep(0.005)
            offsets += [record.position for record in consumer.poll(0).get(0, [])]
        wait_until(
            lambda: offsets.extend(item.position for item in consumer.poll(0.1).get(0, [])) or offsets[-1] == 759
        )
    assert offsets == list(range(2, 760))


def test_an_offset_that_an_open_transaction_holds_is_not_read_and_the_cause_is_named(
    kafka_config, make_topic, monkeypatch
):
    feed, connection = make_topic(), {"bootstrap.servers": kafka_config["bootstrap_servers"]}
    producer = Producer(connection | {"transactional.id": kafka_config["group"]})
    consumer = open_test_consumer(feed, kafka_config)
    with (
        closing(KafkaSource(consumer, feed.name, ReadOptions(), False, None)) as source,
        closing(Consumer(connection | {"group.id": kafka_config["group"]})) as outsider,
    ):
        wait_until(lambda: source.poll(0.2))
        producer.init_transactions()
        producer.begin_transaction()
        producer.send_offsets_to_transaction([TopicPartition(feed.name, 0, 7)], outsider.consumer_group_metadata())
        with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="an unfinished transaction"):
            patch.setattr(confluent, "REQUEST_TIMEOUT_SECONDS", 0.5)
            patch.setattr(kafka_python, "_REQUEST_TIMEOUT_MS", 500)
            source.fetch_offsets(0)
        producer.commit_transaction()
        assert source.fetch_offsets(0).commit.offset == 7


def test_a_failure_inside_confluent_kafkas_assignment_is_an_outage(broker, make_topic, monkeypatch):
    settings = KafkaSettings(bootstrap_servers=broker.address, client="confluent-kafka")
    monkeypatch.setattr(
        confluent, "_check_partition_errors", Mock(side_effect=KafkaException(KafkaError(KafkaError._TIMED_OUT)))
    )
    with closing(open_consumer(settings, make_topic().name, "refused")) as consumer, pytest.raises(UnavailableError):
        wait_until(lambda: consumer.poll(0.2))


def test_an_idle_kafka_python_consumer_backs_off_but_receives_records_and_rebalances(broker, make_topic, monkeypatch):
    monkeypatch.setattr(kafka_python_workarounds, "_IDLE_AFTER_SECONDS", 0.2)
    feed, settings = make_topic(2), KafkaSettings(bootstrap_servers=broker.address, client="kafka-python")
    with closing(open_consumer(settings, feed.name, feed.name)) as consumer:
        wait_until(lambda: consumer.poll(0.2) or consumer.membership.owned)
        for partition in (0, 1):
            consumer.seek(partition, 0)
        real_poll = consumer._client.poll = Mock(wraps=consumer._client.poll)

        def is_backing_off():
            real_poll.reset_mock()
            assert not any(consumer.poll(0.05) for _ in range(5))
            return not real_poll.called

        for offset in range(2):
            wait_until(is_backing_off)
            feed.send([("a", b"tick")], partition=1)
            assert [record.position for record in wait_until(lambda: consumer.poll(0.2))[1]] == [offset]

        wait_until(is_backing_off)
        settings = KafkaSettings(bootstrap_servers=broker.address, client="confluent-kafka")
        with closing(open_consumer(settings, feed.name, feed.name)) as other:
            wait_until(lambda: consumer.poll(0.2) or other.poll(0) or other.membership.owned)
            assert consumer.membership.owned == {0, 1} - other.membership.owned
