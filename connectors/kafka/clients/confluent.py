"""The fast client: confluent-kafka."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import confluent_kafka
from confluent_kafka import OFFSET_END, ConsumerGroupState, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType

from tickcast.connectors.decoding.records.decoder import Record

from ..settings import KafkaSettings, resolve_secret
from . import interface
from .confluent_config import Connection
from .interface import (
    CONNECT_TIMEOUT_SECONDS,
    MAX_POLL_RECORDS,
    REQUEST_TIMEOUT_SECONDS,
    Commit,
    GroupAssignment,
    Membership,
    Topic,
    call_with_timeout,
)

_DEFAULT_BATCH_BYTES = 1_000_000  # librdkafka's own


class Admin(Connection):
    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        with self._map_errors():
            self._client = AdminClient(self._build_options({}, {}))

    def describe_topic(self, topic: str) -> Topic | None:
        with self._map_errors(self._client):
            futures = self._client.describe_topics(TopicCollection([topic]), request_timeout=CONNECT_TIMEOUT_SECONDS)
            metadata = _get_result_unless(futures[topic], KafkaError.UNKNOWN_TOPIC_OR_PART)
        if metadata is None:
            return None
        halves = metadata.topic_id.get_most_significant_bits(), metadata.topic_id.get_least_significant_bits()
        return Topic("".join(f"{half % 2**64:016x}" for half in halves), len(metadata.partitions))

    def describe_group(self, group: str) -> Any:
        with self._map_errors(self._client):
            return self._client.describe_consumer_groups([group], request_timeout=CONNECT_TIMEOUT_SECONDS)[
                group
            ].result()

    def request_auto_creation(self, topic: str) -> None:
        with self._map_errors(self._client):
            self._client.list_topics(topic, CONNECT_TIMEOUT_SECONDS)

    def get_topic_config(self, topic: str, key: str) -> str | None:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._map_errors(self._client):
            futures = self._client.describe_configs([resource], request_timeout=CONNECT_TIMEOUT_SECONDS)
            configs = _get_result_unless(futures[resource], KafkaError.TOPIC_AUTHORIZATION_FAILED)
        return configs[key].value if configs and key in configs else None

    def close(self) -> None:
        del self._client  # its callbacks refer to this object, which would keep its threads alive


class Consumer(Connection):
    def __init__(self, settings: KafkaSettings, topic: str, group: str) -> None:
        super().__init__(settings)
        self._topic = topic
        self._group = group
        self.membership = Membership(is_static=bool(settings.instance))
        self._assignment_error: KafkaException | None = None
        self._paused_partitions: set[int] = set()
        defaults = interface.CONSUMER_DEFAULTS | {
            "group_id": group,
            "group_instance_id": resolve_secret(settings.instance),
            "partition_assignment_strategy": "cooperative-sticky",
            "enable_auto_commit": False,
            "auto_offset_reset": "error",
            "fetch_wait_max_ms": 100,  # other requests queue behind a fetch
            "fetch_queue_backoff_ms": 10,  # the default of a second would stall a backlog
            "topic_metadata_refresh_interval_ms": interface.METADATA_REFRESH_MS,
            "queued_max_messages_kbytes": 8192,  # bounds the memory of prefetched records
        }
        with self._map_errors():
            self._admin = Admin(settings)
            self._client = confluent_kafka.Consumer(self._build_options(defaults, settings.consumer))
            self._subscribe()

    def _subscribe(self) -> None:
        self._client.subscribe([self._topic], on_assign=self._handle_assignment, on_revoke=self._handle_revocation)

    def _handle_assignment(self, client: Any, partitions: list[TopicPartition]) -> None:
        # The end offsets are fetched here: the client's own lookup can outlive a seek, and then skip to the end.
        queries = [TopicPartition(self._topic, entry.partition, OFFSET_END) for entry in partitions]
        try:
            end_offsets = queries and _check_partition_errors(
                client.offsets_for_times(queries, REQUEST_TIMEOUT_SECONDS)
            )
        except KafkaException as error:  # the client would corrupt an exception raised from a callback
            self._assignment_error = error
            end_offsets = []
        client.incremental_assign(end_offsets)
        self.membership.assign_partitions(entry.partition for entry in partitions)
        self.membership.has_joined = True

    def _handle_revocation(self, client: Any, partitions: list[TopicPartition]) -> None:
        self.membership.revoke_partitions(entry.partition for entry in partitions)

    def poll(self, timeout: float) -> dict[int, list[Record]]:
        records: dict[int, list[Record]] = {}
        with self._map_errors():
            # Not consume(): it waits for a full batch, and may discard part of one during a rebalance.
            for _ in range(MAX_POLL_RECORDS):
                message = self._client.poll(0 if records else timeout)
                if self._assignment_error:
                    raise self._assignment_error
                if message is None:
                    break
                if (error := message.error()) is None:
                    record = Record(message.value(), message.offset(), message.key(), message.timestamp()[1])
                    records.setdefault(message.partition(), []).append(record)
                elif error.code() != KafkaError._MAX_POLL_EXCEEDED:  # which the callback reports as a loss
                    raise KafkaException(error)
        return records

    def describe_topic(self) -> Topic | None:
        return self._admin.describe_topic(self._topic)

    def get_cleanup_policy(self) -> str | None:
        return self._admin.get_topic_config(self._topic, "cleanup.policy")

    def get_group_assignment(self) -> GroupAssignment | None:
        group = self._admin.describe_group(self._group)
        if group.state != ConsumerGroupState.STABLE:
            return None
        assigned = {
            (member.member_id, entry.partition)
            for member in group.members
            for entry in member.assignment.topic_partitions
            if entry.topic == self._topic
        }
        return GroupAssignment.from_pairs(assigned, self._client.memberid())

    def request_rebalance(self) -> None:
        with self._map_errors():
            self._client.unsubscribe()  # the client has no call that only rejoins
            self._subscribe()

    def fetch_offset_range(self, partition: int) -> tuple[int, int]:
        with self._map_errors():
            return self._client.get_watermark_offsets(TopicPartition(self._topic, partition), REQUEST_TIMEOUT_SECONDS)

    def fetch_commit(self, partition: int) -> Commit | None:
        with self._map_errors():
            (committed,) = _check_partition_errors(
                self._client.committed([TopicPartition(self._topic, partition)], REQUEST_TIMEOUT_SECONDS)
            )
        return Commit(committed.offset, committed.metadata or "") if committed.offset >= 0 else None

    def seek(self, partition: int, offset: int) -> None:
        with self._map_errors():
            if partition in self._paused_partitions:  # first, because resuming moves the fetch position
                self._paused_partitions.remove(partition)
                self._client.resume([TopicPartition(self._topic, partition)])
            self._client.seek(TopicPartition(self._topic, partition, offset))

    def pause(self, partition: int) -> None:
        with self._map_errors():
            self._client.pause([TopicPartition(self._topic, partition)])
        self._paused_partitions.add(partition)

    def get_position(self, partition: int) -> int:
        with self._map_errors():
            return self._client.position([TopicPartition(self._topic, partition)])[0].offset

    def get_high_watermark(self, partition: int) -> int:
        with self._map_errors():
            return self._client.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)[1]

    def commit(self, offsets: dict[int, Commit]) -> None:
        with self._map_errors():
            _check_partition_errors(
                self._client.commit(offsets=self.build_transaction_offsets(offsets)[0], asynchronous=False)
            )

    def build_transaction_offsets(self, offsets: dict[int, Commit]) -> tuple[Any, Any]:
        partitions = [TopicPartition(self._topic, partition, *commit) for partition, commit in offsets.items()]
        return partitions, self._client.consumer_group_metadata()

    def close(self) -> None:
        with suppress(KafkaException):
            self._client.close()
        self._admin.close()


class Producer(Connection):
    def __init__(self, settings: KafkaSettings, transactional_id: str | None, max_batch_bytes: int) -> None:
        super().__init__(settings)
        self._failures: list[KafkaError] = []
        defaults = interface.PRODUCER_DEFAULTS | {
            "partitioner": "murmur2_random",  # as Java and kafka-python do
            "delivery_report_only_error": True,
            "queue_buffering_max_messages": 0,  # the sink bounds the bytes
        }
        if transactional_id:
            defaults |= interface.TRANSACTION_DEFAULTS | {"transactional_id": transactional_id}
        with self._map_errors():
            user_options = interface.limit_batch_size(settings, _DEFAULT_BATCH_BYTES, max_batch_bytes)
            self._client = confluent_kafka.Producer(
                self._build_options(defaults, user_options) | {"on_delivery": self._record_failure}
            )
        with self._map_errors(self._client):
            self._client.list_topics(timeout=CONNECT_TIMEOUT_SECONDS)
            if transactional_id:
                self._client.init_transactions(REQUEST_TIMEOUT_SECONDS)

    def _record_failure(self, error: KafkaError, message: object) -> None:
        self._failures.append(error)

    def send(self, topic: str, keys: Sequence[str], messages: Sequence[bytes]) -> None:
        produce = self._client.produce
        with self._map_errors():
            for key, message in zip(keys, messages, strict=True):
                produce(topic, message, key.encode())

    def flush(self) -> None:
        with self._map_errors():
            previous_count = len(self._client)
            while (
                0 < (unacknowledged := self._client.flush(REQUEST_TIMEOUT_SECONDS)) < previous_count
            ):  # slow, but not down
                previous_count = unacknowledged
            if self._failures or unacknowledged:
                raise KafkaException(self._failures[0] if self._failures else KafkaError(KafkaError._TIMED_OUT))

    def begin(self) -> None:
        with self._map_errors():
            self._client.begin_transaction()

    def commit(self, offsets: Any, group: Any) -> None:
        with self._map_errors():
            call_with_timeout(
                partial(self._client.send_offsets_to_transaction, offsets, group, REQUEST_TIMEOUT_SECONDS)
            )
            call_with_timeout(partial(self._client.commit_transaction, REQUEST_TIMEOUT_SECONDS))

    def close(self) -> None:
        with suppress(KafkaException):  # a fenced producer raises here too
            self._client.purge()
            self._client.poll(0)
        del self._client  # its callbacks refer to this object, which would keep its threads alive


def _get_result_unless(future: Future[Any], error_code: int) -> Any:
    """Return the future's result, or None if it failed with `error_code`."""
    try:
        return future.result()
    except KafkaException as exception:
        if exception.args[0].code() == error_code:
            return None
        raise


def _check_partition_errors(partitions: list[TopicPartition]) -> list[TopicPartition]:
    for entry in partitions:
        if entry.error:
            raise KafkaException(entry.error)
    return partitions
