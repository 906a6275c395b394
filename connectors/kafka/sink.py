"""Publishing to topics, keyed by series."""

from collections.abc import Collection, Sequence
from functools import partial
from operator import add

from ..protocols import ConnectorError, UnavailableError
from .clients import open_producer
from .clients.interface import Commit, Consumer, MessageTooLargeError, RebalancingError
from .output_topics import check_output_topics
from .settings import KafkaSettings

MAX_UNACKNOWLEDGED_BYTES = 16 * 2**20  # at this bound `send` blocks, which applies backpressure to the source

_RECORD_OVERHEAD_BYTES = 75  # at most, for the headers of a batch and of its only record
_FALLBACK_BATCH_BYTES = 16 * 1024  # Java's default, for a topic whose limit may not be read


class BoundedProducer:
    """A producer with a bounded buffer. With a `transactional_id`, messages become visible only at `commit`."""

    def __init__(self, settings: KafkaSettings, topics: Collection[str], transactional_id: str | None = None) -> None:
        self._settings = settings
        self._size_limits = check_output_topics(settings, topics)
        self._largest_sizes = dict.fromkeys(topics, 0)  # of the messages sent to each topic
        user_options = settings.resolve_options(settings.producer)
        self._is_compressed = (
            user_options.get("compression_type", user_options.get("compression_codec", "none")) != "none"
        )
        # The broker applies max.message.bytes to whole batches.
        max_batch_bytes = min(limit or _FALLBACK_BATCH_BYTES for limit in self._size_limits.values())
        self._open_producer = partial(open_producer, settings, transactional_id, max_batch_bytes)
        self._producer = self._open_producer()
        self._is_transactional = bool(transactional_id)
        self._unacknowledged_bytes = 0
        self.in_transaction = False

    def send(self, topic: str, keys: Sequence[str], messages: Sequence[bytes]) -> None:
        if messages:
            self._check_size(topic, keys, messages)
            self._begin_transaction()
            try:
                self._producer.send(topic, keys, messages)
            except MessageTooLargeError as error:
                raise self._explain_size_error(error) from None
            self._unacknowledged_bytes += sum(map(len, messages))
            if self._unacknowledged_bytes > MAX_UNACKNOWLEDGED_BYTES:
                self.flush()

    def flush(self) -> None:
        try:
            self._producer.flush()
        except MessageTooLargeError as error:
            raise self._explain_size_error(error) from None
        self._unacknowledged_bytes = 0

    def commit(self, consumer: Consumer, offsets: dict[int, Commit]) -> None:
        """Commit the messages and `offsets` atomically. After a RebalancingError, neither is committed."""
        self._begin_transaction()
        self.in_transaction = False
        try:
            self._producer.commit(*consumer.build_transaction_offsets(offsets))
        except RebalancingError:
            # A successor aborts the transaction. After an abort of its own, kafka-python would commit the
            # aborted offsets with the next transaction, and so lose their messages.
            old_producer = self._producer
            self._producer = self._open_producer()
            old_producer.close()
            raise

    def close(self) -> None:
        self._producer.close()

    def _begin_transaction(self) -> None:
        if self._is_transactional and not self.in_transaction:
            self._producer.begin()
            self.in_transaction = True

    def _check_size(self, topic: str, keys: Sequence[str], messages: Sequence[bytes]) -> None:
        """Raise before sending, so that no later message of a series is published ahead of a rejected one."""
        sizes = map(add, map(len, messages), map(len, map(str.encode, keys)), strict=True)
        size = max(max(sizes) + _RECORD_OVERHEAD_BYTES, self._largest_sizes[topic])
        self._largest_sizes[topic] = size
        limit = self._size_limits[topic]
        if limit and size > limit and not self._is_compressed:
            raise ConnectorError(
                f"a message of {size} bytes exceeds max.message.bytes={limit} of the topic {topic}; "
                f"raise the topic's max.message.bytes to at least {size}"
            )

    def _explain_size_error(self, error: MessageTooLargeError) -> ConnectorError:
        limits = check_output_topics(self._settings, self._size_limits)
        details = "; ".join(
            f"the topic {topic} has max.message.bytes={limit or 'unknown'} and got messages of up to {size} bytes"
            for topic, limit in limits.items()
            if (size := self._largest_sizes[topic])
        )
        if limits != self._size_limits:  # a new connection sizes its batches by the new limits
            return UnavailableError(f"a size limit has changed: {details}")
        hint = "raise max.message.bytes, or in [kafka.producer] the client's own limit"
        if None in limits.values():
            hint += ", or grant DescribeConfigs on the topic so that batches are sized to fit"
        return ConnectorError(f"Kafka rejected messages as too large ({error}): {details}; {hint}")


class KafkaSink:
    def __init__(self, topic: str, producer: BoundedProducer) -> None:
        self._topic = topic
        self._producer = producer

    def send(self, keys: Sequence[str], messages: Sequence[bytes]) -> None:
        self._producer.send(self._topic, keys, messages)

    def flush(self) -> None:
        self._producer.flush()

    def close(self) -> None:
        self._producer.close()


def open_sink(topic: str, settings: KafkaSettings) -> KafkaSink:
    return KafkaSink(topic, BoundedProducer(settings, [topic]))
