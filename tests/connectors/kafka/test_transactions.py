from contextlib import closing
from unittest.mock import Mock

import pytest

from tests import ticks
from tests.waiting import wait_until
from tickcast.connectors.kafka.clients import open_consumer
from tickcast.connectors.kafka.clients.interface import Commit, RebalancingError
from tickcast.connectors.kafka.settings import KafkaSettings
from tickcast.connectors.kafka.sink import BoundedProducer
from tickcast.connectors.kafka.source import KafkaSource
from tickcast.connectors.protocols import Assigned, Revoked
from tickcast.connectors.read_options import ReadOptions


def test_a_refused_transaction_leaves_neither_messages_nor_offsets(kafka_config, make_topic, monkeypatch):
    feed, output = make_topic(2), make_topic()
    settings = KafkaSettings(bootstrap_servers=kafka_config["bootstrap_servers"], client=kafka_config["client"])

    def join_group():
        consumer = open_consumer(settings, feed.name, kafka_config["group"])
        wait_until(lambda: consumer.poll(0.2) or consumer.membership.owned)
        return consumer

    with closing(join_group()) as former_member:
        stale = former_member.build_transaction_offsets({1: Commit(7, "")})
    with (
        closing(join_group()) as consumer,
        closing(BoundedProducer(settings, [output.name], kafka_config["group"])) as producer,
    ):
        producer.send(output.name, ["a"], [b'"aborted"'])
        producer.flush()
        with monkeypatch.context() as patch, pytest.raises(RebalancingError):
            patch.setattr(consumer, "build_transaction_offsets", lambda offsets: stale)
            producer.commit(consumer, {})
        producer.send(output.name, ["a"], [b'"kept"'])
        producer.commit(consumer, {0: Commit(3, "note")})
        assert [consumer.fetch_commit(0), consumer.fetch_commit(1)] == [Commit(3, "note"), None]
    assert output.read_at_least(1) == ["kept"]


def test_after_a_refused_transaction_nothing_is_committed_until_the_input_is_read_again(
    kafka_config, make_topic, monkeypatch
):
    feed, output = make_topic(), make_topic()
    feed.send(ticks.make_records(["a"], 1, 3))
    settings = KafkaSettings(bootstrap_servers=kafka_config["bootstrap_servers"], client=kafka_config["client"])
    with closing(BoundedProducer(settings, [output.name], kafka_config["group"])) as producer:
        consumer = open_consumer(settings, feed.name, kafka_config["group"])
        with closing(KafkaSource(consumer, feed.name, ReadOptions(), True, producer)) as source:
            wait_until(lambda: source.poll(0.2))
            source.start_partition(0, 0, 0)
            wait_until(lambda: source.poll(0.2))
            producer.send(output.name, ["a"], [b"1"])
            with monkeypatch.context() as patch:
                patch.setattr(consumer, "build_transaction_offsets", Mock(side_effect=RebalancingError))
                assert not source.commit({0: ""})
            assert not source.commit({0: ""})
            assert consumer.fetch_commit(0) is None
            assert source.poll(0) == [Revoked(0), Assigned(0)]
