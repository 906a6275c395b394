"""Access to a topic from a test, through a client that shares no code with the daemon's."""

import json
import logging
import uuid
import zlib
from contextlib import closing
from itertools import takewhile

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    TopicMetadata,
)

from ..waiting import wait_until


class Topic:
    def __init__(self, broker, partitions=1, name=None):
        self.name = name or f"topic-{uuid.uuid4().hex[:8]}"
        self.partitions = partitions
        self.address = f"kafka:{self.name}"
        self._options = {
            "bootstrap.servers": broker.address,
            "reconnect.backoff.max.ms": 500,
            "logger": logging.Logger("silent", logging.CRITICAL + 1),
        }
        self._producer = None
        self._consumer = None
        self.pinned_partition_count = None  # if set, keys stay on these partitions when more are added
        self.create()

    def create(self):
        admin = AdminClient(self._options)
        created = admin.create_topics([NewTopic(self.name, self.partitions, config={"max.message.bytes": 2**24})])
        created[self.name].result(60)
        wait_until(
            lambda: (
                len(admin.list_topics(timeout=30).topics.get(self.name, TopicMetadata()).partitions) == self.partitions
            )
        )

    def recreate(self):
        admin = AdminClient(self._options)
        admin.delete_topics([self.name])[self.name].result(60)
        self._producer = None
        self.create()

    def set_max_message_bytes(self, limit):
        self.set_config({"max.message.bytes": str(limit)})

    def set_config(self, values):
        admin = AdminClient(self._options)
        entries = [ConfigEntry(*item, incremental_operation=AlterConfigOpType.SET) for item in values.items()]
        resource = ConfigResource("topic", self.name, incremental_configs=entries)
        admin.incremental_alter_configs([resource])[resource].result(60)

        def is_applied():
            configs = admin.describe_configs([resource])[resource].result(60)
            return all(configs[key].value == value for key, value in values.items())

        wait_until(is_applied)

    def add_partitions(self, count):
        admin = AdminClient(self._options)
        self.partitions += count
        admin.create_partitions([NewPartitions(self.name, self.partitions)])[self.name].result(60)
        wait_until(lambda: len(admin.list_topics(timeout=30).topics[self.name].partitions) == self.partitions)
        if self._producer is not None:
            self._producer.list_topics(self.name, 30)  # refreshes its metadata

    def compact(self, before):
        """Run the broker's cleaner until partition 0 has one record for each key below the offset `before`."""
        self.set_config({"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0.0"})

        def is_compacted():
            self.send([("padding", b"ping")], partition=0)  # rolls the active segment, which the cleaner skips
            with closing(Consumer(self._options | {"group.id": "reader", "enable.partition.eof": True})) as consumer:
                consumer.assign([TopicPartition(self.name, 0, OFFSET_BEGINNING)])
                records = takewhile(lambda record: not record.error(), iter(lambda: consumer.poll(30), None))
                keys = [record.key() for record in records if record.offset() < before]
            return len(keys) == len(set(keys))

        wait_until(is_compacted)
        self.set_config({"min.compaction.lag.ms": "3600000"})  # later records stay

    def delete_records(self, before):
        """Delete partition 0's records below the offset `before`, as retention does."""
        admin = AdminClient(self._options)
        for deleted in admin.delete_records([TopicPartition(self.name, 0, before)]).values():
            deleted.result(60)

    def commit(self, group, offset):
        """Reset a stopped group's offset in partition 0, as an operator would."""
        consumer = Consumer(self._options | {"group.id": group})
        consumer.commit(offsets=[TopicPartition(self.name, 0, offset)], asynchronous=False)
        consumer.close()

    def get_commit(self, group):
        with closing(Consumer(self._options | {"group.id": group})) as consumer:
            return consumer.committed([TopicPartition(self.name, 0)], 30)[0]

    def send_transaction(self, records):
        producer = Producer(self._options | {"transactional.id": self.name})
        producer.init_transactions(60)
        producer.begin_transaction()
        for key, payload in records:
            producer.produce(self.name, payload, key)
        producer.commit_transaction(60)

    def send(self, records, partition=-1, wait=True):
        """`records` are (key, payload) pairs."""
        if self._producer is None:
            options = {"enable.idempotence": True, "partitioner": "murmur2_random", "message.max.bytes": 2**24}
            self._producer = Producer(self._options | options | {"queue.buffering.max.messages": 0})
        for key, payload in records:
            is_pinned = self.pinned_partition_count and key and partition < 0
            index = zlib.crc32(key.encode()) % self.pinned_partition_count if is_pinned else partition
            self._producer.produce(self.name, payload, key, index)
        if wait:
            assert self._producer.flush(60) == 0
        self._producer.poll(0)

    def read(self, decode=json.loads):
        """Return the committed messages that have arrived since the last call."""
        if self._consumer is None:
            self._consumer = Consumer(self._options | {"group.id": "reader", "enable.auto.commit": False})
            self._consumer.assign([TopicPartition(self.name, p, OFFSET_BEGINNING) for p in range(self.partitions)])
        return [decode(record.value()) for record in self._consumer.consume(100_000, 0.02) if not record.error()]

    def read_at_least(self, count, daemon=None):
        messages = []
        (daemon.wait_until if daemon else wait_until)(lambda: messages.extend(self.read()) or len(messages) >= count)
        return messages

    def read_until_value(self, value, daemon):
        """Read until a message has this `value`."""
        messages = []
        daemon.wait_until(
            lambda: messages.extend(self.read()) or any(message["value"] == value for message in messages)
        )
        return messages

    def close(self):
        if self._consumer is not None:
            self._consumer.close()
        self._producer = None
        self._consumer = None


def make_kafka_config(broker, client):
    """Return a [kafka] table with a unique group, and timeouts short enough to recover from a fault in seconds."""
    return {
        "bootstrap_servers": broker.address,
        "client": client,
        "group": f"group-{uuid.uuid4().hex[:8]}",
        "consumer": {"session_timeout_ms": 3000, "heartbeat_interval_ms": 300},
        "producer": {"transaction_timeout_ms": 5000},
    }
