"""The default client: kafka-python."""

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import Any
from uuid import UUID

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, errors
from kafka import TopicPartition as Partition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import MemberState

from tickcast.connectors.decoding.records.decoder import Record

from ..settings import KafkaSettings, resolve_secret
from . import interface
from . import kafka_python_workarounds as workarounds
from .interface import (
    MAX_POLL_RECORDS,
    REQUEST_TIMEOUT_SECONDS,
    Commit,
    GroupAssignment,
    Membership,
    RebalancingError,
    Topic,
    call_with_timeout,
)
from .kafka_python_config import ErrorMapper, create_client

_REQUEST_TIMEOUT_MS = 1000 * REQUEST_TIMEOUT_SECONDS
_JOIN_POLL_MS = 1000  # long enough for a join to complete within one poll
_JOIN_TIMEOUT_SECONDS = 3.0  # after which `poll` returns, so that the stream can be stopped
_ACTIVE_POLL_TIMEOUT_SECONDS = 0.004  # bounds the latency of a missed fetch
_ACTIVE_SECONDS = 10 * _ACTIVE_POLL_TIMEOUT_SECONDS  # after a record, for which polls use that timeout
_CLOSE_TIMEOUT_MS = 2000  # bounds a shutdown while the broker is down
_DEFAULT_BATCH_BYTES = 256 * 1024  # fewer requests than with the client's default of 16 KiB


class Admin:
    def __init__(self, settings: KafkaSettings) -> None:
        self._error_mapper = ErrorMapper(settings)
        with self._error_mapper:
            self._client = create_client(KafkaAdminClient, settings, {}, {})

    def describe_topic(self, topic: str) -> Topic | None:
        with self._error_mapper:
            (metadata,) = self._client.describe_topics([topic])
            if (error := errors.for_code(metadata["error_code"])) is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error(topic)
        return Topic(UUID(str(metadata.get("topic_id") or UUID(int=0))).hex, len(metadata["partitions"]))

    def describe_group(self, group: str) -> dict[str, Any]:
        with self._error_mapper:
            return self._client.describe_groups([group])[group]

    def request_auto_creation(self, topic: str) -> None:
        with self._error_mapper:
            workarounds.request_topic_auto_creation(self._client, topic)

    def get_topic_config(self, topic: str, key: str) -> str | None:
        with self._error_mapper:
            configs = self._client.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)], False, "all")
        entry = configs["topic"][topic].get(key)  # a refused request gives no entries
        return entry["value"] if entry else None

    def close(self) -> None:
        self._client.close()


class Consumer(ConsumerRebalanceListener):
    def __init__(self, settings: KafkaSettings, topic: str, group: str) -> None:
        self._topic = topic
        self._group = group
        self._error_mapper = ErrorMapper(settings)
        self.membership = Membership(is_static=bool(settings.instance))
        self._assignor = CooperativeStickyAssignor()
        self._member_id = ""
        self._active_until = 0.0
        defaults = {
            "group_id": group,
            "group_instance_id": resolve_secret(settings.instance),
            "partition_assignment_strategy": [self._assignor],
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "metadata_max_age_ms": interface.METADATA_REFRESH_MS,
            "fetch_max_wait_ms": 100,  # other requests queue behind a fetch
        }
        with self._error_mapper, ExitStack() as exit_stack:
            self._admin = Admin(settings)
            exit_stack.callback(self._admin.close)
            self._client = create_client(
                KafkaConsumer, settings, interface.CONSUMER_DEFAULTS | defaults, settings.consumer
            )
            workarounds.disable_topic_auto_creation(self._client)
            self._idle_backoff = workarounds.IdleBackoff(self._client)
            self._client.subscribe([topic], listener=self)
            exit_stack.pop_all()

    def on_partitions_assigned(self, assigned: Iterable[Partition]) -> None:
        self._idle_backoff.record_activity()
        for topic_partition in assigned:
            self._pause_until_seek(topic_partition)
            self.membership.assign_partitions([topic_partition.partition])

    def on_partitions_revoked(self, revoked: Iterable[Partition]) -> None:
        self.membership.revoke_partitions(topic_partition.partition for topic_partition in revoked)

    def on_partitions_lost(self, lost: Iterable[Partition]) -> None:
        self.on_partitions_revoked(lost)
        workarounds.clear_sticky_assignment(self._assignor)

    def poll(self, timeout: float) -> dict[int, list[Record]]:
        if self._is_stable() and self._idle_backoff.wait_while_idle(timeout):
            return {}
        # A poll can miss a fetch that completes as it starts to wait, so an active consumer uses a short timeout.
        if time.monotonic() < self._active_until:
            timeout = min(timeout, _ACTIVE_POLL_TIMEOUT_SECONDS)
        with self._error_mapper:
            polled = self._client.poll(1000 * timeout, MAX_POLL_RECORDS)
            # A join that completes between polls is discarded, so poll until it is done.
            deadline = time.monotonic() + _JOIN_TIMEOUT_SECONDS
            while not (polled or self._is_stable()) and time.monotonic() < deadline:
                # A join triggered by new metadata is dropped if a poll times out, so request it again.
                self.request_rebalance()
                polled = self._client.poll(_JOIN_POLL_MS, MAX_POLL_RECORDS)
            if self._is_stable():
                self._detect_eviction()
        if polled:
            self._idle_backoff.record_activity()
            self._active_until = time.monotonic() + _ACTIVE_SECONDS
        return {
            topic_partition.partition: [
                Record(record.value, record.offset, record.key, record.timestamp) for record in records
            ]
            for topic_partition, records in polled.items()
        }

    def describe_topic(self) -> Topic | None:
        return self._admin.describe_topic(self._topic)

    def get_cleanup_policy(self) -> str | None:
        return self._admin.get_topic_config(self._topic, "cleanup.policy")

    def get_group_assignment(self) -> GroupAssignment | None:
        group = self._admin.describe_group(self._group)
        if group["group_state"] != "Stable":
            return None
        assigned = {
            (member["member_id"], partition)
            for member in group["members"]
            if member["member_assignment"]
            for topic in member["member_assignment"]["assigned_partitions"]
            if topic["topic"] == self._topic
            for partition in topic["partitions"]
        }
        return GroupAssignment.from_pairs(assigned, self._client.group_metadata().member_id)

    def request_rebalance(self) -> None:
        workarounds.request_rejoin(self._client)

    def fetch_offset_range(self, partition: int) -> tuple[int, int]:
        topic_partition = Partition(self._topic, partition)
        with self._error_mapper:
            first = self._client.beginning_offsets([topic_partition], _REQUEST_TIMEOUT_MS)[topic_partition]
            return first, self._client.end_offsets([topic_partition], _REQUEST_TIMEOUT_MS)[topic_partition]

    def fetch_commit(self, partition: int) -> Commit | None:
        with self._error_mapper:
            committed = self._client.committed(Partition(self._topic, partition), True, _REQUEST_TIMEOUT_MS)
        return committed and Commit(committed.offset, committed.metadata or "")

    def seek(self, partition: int, offset: int) -> None:
        self._client.seek(Partition(self._topic, partition), offset)
        self._client.resume(Partition(self._topic, partition))

    def pause(self, partition: int) -> None:
        self._client.pause(Partition(self._topic, partition))

    def get_position(self, partition: int) -> int:
        with self._error_mapper:
            return self._client.position(Partition(self._topic, partition), 0) or -1

    def get_high_watermark(self, partition: int) -> int:
        return self._client.highwater(Partition(self._topic, partition)) or 0

    def commit(self, offsets: dict[int, Commit]) -> None:
        with self._error_mapper:
            self._client.commit(self.build_transaction_offsets(offsets)[0], _REQUEST_TIMEOUT_MS)

    def build_transaction_offsets(self, offsets: dict[int, Commit]) -> tuple[Any, Any]:
        group = self._client.group_metadata()
        if group.generation_id < 0:  # after an eviction; the broker would not fence such a commit
            raise RebalancingError
        return {
            Partition(self._topic, partition): OffsetAndMetadata(*commit, -1) for partition, commit in offsets.items()
        }, group

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=_CLOSE_TIMEOUT_MS)
        self._admin.close()

    def _pause_until_seek(self, partition: Partition) -> None:
        self._client.seek(partition, 0)
        self._client.pause(partition)

    def _is_stable(self) -> bool:
        return self._client.group_metadata().state is MemberState.STABLE

    def _detect_eviction(self) -> None:
        """Detect an eviction by the new member id: the client reports no loss if it is evicted while rejoining."""
        member_id = self._client.group_metadata().member_id
        if self.membership.has_joined and member_id != self._member_id:
            self.membership.lost |= self.membership.owned
        self._member_id = member_id
        # An assignment that was computed without the topic's metadata is empty, and the next poll replaces it.
        if self.membership.owned or not workarounds.is_rejoin_pending(self._client):
            self.membership.has_joined = True


class Producer:
    def __init__(self, settings: KafkaSettings, transactional_id: str | None, max_batch_bytes: int) -> None:
        self._error_mapper = ErrorMapper(settings)
        self._send_futures: list[Any] = []
        defaults = interface.PRODUCER_DEFAULTS | {"max_block_ms": _REQUEST_TIMEOUT_MS}
        user_options = interface.limit_batch_size(settings, _DEFAULT_BATCH_BYTES, max_batch_bytes)
        if transactional_id:
            defaults |= interface.TRANSACTION_DEFAULTS | {"transactional_id": transactional_id}  # type: ignore[arg-type]
        with self._error_mapper, ExitStack() as exit_stack:
            self._client = create_client(KafkaProducer, settings, defaults, user_options)
            exit_stack.callback(self.close)
            if transactional_id:
                self._client.init_transactions()
            exit_stack.pop_all()

    def send(self, topic: str, keys: Sequence[str], messages: Sequence[bytes]) -> None:
        send = self._client.send
        with self._error_mapper:
            self._send_futures += [
                send(topic, message, key.encode()) for key, message in zip(keys, messages, strict=True)
            ]

    def flush(self) -> None:
        futures = self._send_futures
        self._send_futures = []
        with self._error_mapper:
            for future in futures:
                if not future.succeeded():
                    future.get(REQUEST_TIMEOUT_SECONDS)

    def begin(self) -> None:
        with self._error_mapper:
            self._client.begin_transaction()

    def commit(self, offsets: Any, group: Any) -> None:
        with self._error_mapper:
            call_with_timeout(lambda: self._client.send_offsets_to_transaction(offsets, group))
            call_with_timeout(self._client.commit_transaction)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close(timeout=0)
        workarounds.stop_sender(self._client)
