"""Every use of kafka-python's private attributes. pyproject.toml bounds its version, and a test checks each one."""

import threading
import time

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.protocol.metadata import MetadataRequest

_IDLE_AFTER_SECONDS = 5.0  # without a record or a rebalance
_IDLE_FETCH_WAIT_SECONDS = 2.0  # the broker still responds as soon as it has a record
_IDLE_POLL_INTERVAL_SECONDS = 1.0  # only a poll detects a rebalance or a dead connection


def disable_topic_auto_creation(consumer: KafkaConsumer) -> None:
    """The consumer ignores its `allow_auto_create_topics` setting."""
    consumer._cluster.config["allow_auto_create_topics"] = False


def request_topic_auto_creation(admin: KafkaAdminClient, topic: str) -> None:
    """Send a producer's metadata request. `partitions_for` would block for `max_block_ms` if the broker refuses."""
    request = MetadataRequest(
        topics=[MetadataRequest.MetadataRequestTopic(name=topic)],
        allow_auto_topic_creation=True,
        include_cluster_authorized_operations=False,
        include_topic_authorized_operations=False,
    )

    async def send_request() -> None:
        await admin._manager.send(request)

    admin._manager.run(send_request)


def request_rejoin(consumer: KafkaConsumer) -> None:
    consumer._coordinator.request_rejoin()


def is_rejoin_pending(consumer: KafkaConsumer) -> bool:
    """True, for example, after the consumer assigned partitions as leader before it had the topic's metadata."""
    return consumer._coordinator.need_rejoin()


def clear_sticky_assignment(assignor: CooperativeStickyAssignor) -> None:
    """After an eviction the assignor would keep claiming the lost partitions, which then get no reader."""
    assignor.member_assignment = None


def stop_sender(producer: KafkaProducer) -> None:
    """`close` returns without stopping the sender if any message is unacknowledged."""
    producer._sender.force_close()


class IdleBackoff:
    """Reduces fetches and polls while the topic is idle: each empty one costs the consumer a millisecond of CPU."""

    def __init__(self, consumer: KafkaConsumer) -> None:
        self._fetcher = consumer._fetcher
        self._active_wait_ms = consumer.config["fetch_max_wait_ms"]
        idle_wait_ms = int(min(1000 * _IDLE_FETCH_WAIT_SECONDS, consumer.config["request_timeout_ms"] / 2))
        self._idle_wait_ms = max(self._active_wait_ms, idle_wait_ms)
        self._next_poll_time = 0.0
        self.record_activity()

    def record_activity(self) -> None:
        self._active_until = time.monotonic() + _IDLE_AFTER_SECONDS
        self._fetcher.config["fetch_max_wait_ms"] = self._active_wait_ms

    def wait_while_idle(self, timeout: float) -> bool:
        """Return True if the consumer stayed idle for `timeout` seconds, and False as soon as it should be polled."""
        if (now := time.monotonic()) < self._active_until:
            return False
        self._fetcher.config["fetch_max_wait_ms"] = self._idle_wait_ms
        if now < self._next_poll_time and (fetches := list(self._fetcher._fetch_futures)):
            completed = threading.Event()
            for fetch in fetches:
                fetch.add_both(lambda _: completed.set())
            if not completed.wait(timeout):
                return True
        self._next_poll_time = time.monotonic() + _IDLE_POLL_INTERVAL_SECONDS
        return False
