"""The interface of a Kafka client.

A call raises UnavailableError if reconnecting may help, and ConnectorError if the error is fatal. Fencing is not fatal:
a restarted broker can fence a static member whose instance id is unique.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from typing import Any, NamedTuple, Protocol, Self

from tickcast.connectors.decoding.records.decoder import Record
from tickcast.connectors.protocols import ConnectorError, UnavailableError

from ..settings import ClientOptions, KafkaSettings

MAX_POLL_RECORDS = 5000  # per poll; bounds the time between commits
REQUEST_TIMEOUT_SECONDS = 20.0  # longer than a leader election
CONNECT_TIMEOUT_SECONDS = 5.0  # short, because the stream retries with backoff
METADATA_REFRESH_MS = 2000  # a consumer learns of added partitions only from a refresh
UNKNOWN_TOPIC_ID = "0" * 32  # from a broker that reports no topic ids, as before Kafka 2.8

# Both clients accept these; librdkafka spells them with dots for the underscores.
COMMON_DEFAULTS = {"client_id": "tickcast", "reconnect_backoff_max_ms": 2000}
CONSUMER_DEFAULTS = {"session_timeout_ms": 15_000, "heartbeat_interval_ms": 1000, "isolation_level": "read_committed"}
PRODUCER_DEFAULTS = {"enable_idempotence": True, "linger_ms": 0}
TRANSACTION_DEFAULTS = {"transaction_timeout_ms": 30_000}


class RebalancingError(Exception):
    """The group's generation has changed, so nothing was committed."""


class MessageTooLargeError(ConnectorError):
    """The broker or the client rejected a message, or a batch of messages, for its size."""


class Topic(NamedTuple):
    id: str  # 32 hex digits; a recreated topic has another
    partition_count: int


def is_same_topic(first_id: str, second_id: str) -> bool:
    """Whether two ids may name one topic. A topic keeps its records when an upgraded broker starts to report its id."""
    return first_id == second_id or UNKNOWN_TOPIC_ID in (first_id, second_id)


class GroupAssignment(NamedTuple):
    """The partitions that the broker has assigned."""

    group: set[int]  # to any member
    own: set[int]  # to this member

    @classmethod
    def from_pairs(cls, assigned: set[tuple[str, int]], member_id: str) -> Self:
        """`assigned` holds (member id, partition) pairs."""
        own = {partition for owner_id, partition in assigned if owner_id == member_id}
        return cls({partition for _, partition in assigned}, own)


def limit_batch_size(settings: KafkaSettings, default_bytes: int, max_bytes: int) -> ClientOptions:
    """Return the user's producer settings, with a `batch_size` of at most `max_bytes`."""
    user_options = settings.resolve_options(settings.producer)
    return user_options | {"batch_size": min(int(user_options.get("batch_size", default_bytes)), max_bytes)}


class Commit(NamedTuple):
    offset: int
    metadata: str


class Membership:
    """The result of rebalances. Their callbacks must not block, so they only update this record."""

    def __init__(self, is_static: bool) -> None:
        self.is_static = is_static
        self.owned: set[int] = set()
        self.lost: set[int] = set()  # since this was last cleared; they may be owned again
        self.has_joined = False

    def assign_partitions(self, partitions: Iterable[int]) -> None:
        self.owned.update(partitions)

    def revoke_partitions(self, partitions: Iterable[int]) -> None:
        revoked = set(partitions)
        self.lost |= revoked
        self.owned -= revoked


class Admin(Protocol):
    def describe_topic(self, topic: str) -> Topic | None:
        """Return None if `topic` does not exist."""

    def request_auto_creation(self, topic: str) -> None:
        """Ask for `topic` as a producer does, so that a broker with `auto.create.topics.enable` creates it."""

    def get_topic_config(self, topic: str, key: str) -> str | None:
        """Return None without the DescribeConfigs permission."""

    def close(self) -> None: ...


class Consumer(Protocol):
    """A group member that reads one topic. Records of a partition are invalid until the first `seek`."""

    membership: Membership

    def poll(self, timeout: float) -> dict[int, list[Record]]: ...

    def describe_topic(self) -> Topic | None:
        """Return None if the topic does not exist."""

    def get_cleanup_policy(self) -> str | None:
        """Return None without the DescribeConfigs permission."""

    def get_group_assignment(self) -> GroupAssignment | None:
        """Return None during a rebalance."""

    def request_rebalance(self) -> None:
        """Make the group reassign its partitions."""

    def fetch_offset_range(self, partition: int) -> tuple[int, int]:
        """Return the first retained offset, and the offset after the last record."""

    def fetch_commit(self, partition: int) -> Commit | None: ...

    def seek(self, partition: int, offset: int) -> None:
        """Move to `offset`, and resume `partition` if it is paused."""

    def pause(self, partition: int) -> None: ...

    def get_position(self, partition: int) -> int:
        """Return the next offset to read, past any transaction markers; negative if unknown."""

    def get_high_watermark(self, partition: int) -> int:
        """Return the end offset as of the latest fetch; not positive if unknown."""

    def commit(self, offsets: dict[int, Commit]) -> None: ...

    def build_transaction_offsets(self, offsets: dict[int, Commit]) -> tuple[Any, Any]:
        """Return `offsets` and the group's metadata, in the types that the same client's producer takes."""

    def close(self) -> None: ...


class Producer(Protocol):
    def send(self, topic: str, keys: Sequence[str], messages: Sequence[bytes]) -> None: ...

    def flush(self) -> None:
        """Return only if every message sent was acknowledged."""

    def begin(self) -> None: ...

    def commit(self, offsets: Any, group: Any) -> None: ...

    def close(self) -> None:
        """Close, and discard unacknowledged messages."""


def call_with_timeout(call: Callable[[], object], timeout_seconds: float = REQUEST_TIMEOUT_SECONDS) -> None:
    """Run a transactional `call`, and raise UnavailableError if it takes over `timeout_seconds`.

    In both clients such a call can block indefinitely after a broker outage (librdkafka's issues 5456 and 5511). Its
    thread is abandoned, and the next producer with the same transactional id fences it.
    """
    future: Future[object] = Future()

    def run_call() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_call, daemon=True).start()
    if not wait([future], timeout_seconds).done:
        raise UnavailableError(f"Kafka did not answer a transaction within {timeout_seconds:g} s")
    future.result()
