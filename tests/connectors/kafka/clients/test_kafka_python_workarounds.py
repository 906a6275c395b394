"""These fail when a release of kafka-python removes a private attribute that the workarounds use."""

import ast
from contextlib import closing
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from tests.waiting import wait_until
from tickcast.connectors.kafka.clients import kafka_python_workarounds as workarounds


def test_the_private_attributes_exist_and_have_their_effect(broker, make_topic):
    feed, assignor = make_topic(), CooperativeStickyAssignor()
    options = {"group_id": feed.name, "partition_assignment_strategy": [assignor]}
    with closing(KafkaConsumer(feed.name, bootstrap_servers=broker.address, **options)) as consumer:
        assert consumer._cluster.metadata_request().allow_auto_topic_creation
        workarounds.disable_topic_auto_creation(consumer)
        assert not consumer._cluster.metadata_request().allow_auto_topic_creation

        wait_until(
            lambda: consumer.poll(5000) or (consumer.assignment() and not workarounds.is_rejoin_pending(consumer))
        )
        assert "fetch_max_wait_ms" in consumer._fetcher.config
        assert all(callable(fetch.add_both) for fetch in consumer._fetcher._fetch_futures)
        workarounds.request_rejoin(consumer)
        assert workarounds.is_rejoin_pending(consumer)

        assert assignor.metadata({feed.name}).owned_partitions
        workarounds.clear_sticky_assignment(assignor)
        assert not assignor.metadata({feed.name}).owned_partitions
    with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
        workarounds.stop_sender(producer)
        assert producer._sender._force_close


def test_no_other_client_module_uses_a_private_attribute():
    workarounds_path = Path(workarounds.__file__)
    uses = [
        f"{path.name}: {ast.unparse(node)}"
        for path in set(workarounds_path.parent.glob("*.py")) - {workarounds_path}
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if ast.unparse(node.value) not in ("self", "KafkaError")  # librdkafka's local error codes are public
    ]
    assert uses == []
