"""Reading a topic as a member of a consumer group."""

import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tickcast.pipelines.batches import Ticks

from ..decoding.records.decoder import Record, RecordDecoder
from ..protocols import Assigned, Decoded, Delivery, Event, IncompleteReplay, Revoked, UnavailableError
from ..read_options import ReadOptions
from .clients.interface import Commit, Consumer, RebalancingError, Topic
from .health_checks import AssignmentChecker, TopicChecker
from .replay_check import ReplayCheck
from .sink import BoundedProducer
from .unkeyed import find_unkeyed, reject_unkeyed

_RECOMMIT_INTERVAL_SECONDS = 3600.0  # an unchanged offset is committed again, so that the broker does not expire it


class PartitionOffsets(NamedTuple):
    """A partition's retained offset range, and its committed offset."""

    first: int
    end: int
    commit: Commit | None


@dataclass
class _Cursor:
    position: int  # the next offset to process
    published_offset: int  # everything before it was published by an earlier owner
    initial_end: int  # of the log at the assignment, when the client has yet to learn it from a fetch
    check: ReplayCheck
    awaits_commit: bool  # nothing is published until a commit succeeds
    deferred: list[Record] = field(default_factory=list)  # read, but not yet admissible
    committed: Commit | None = None
    suspected_gap: int = -1  # the offset that was last found missing
    has_gaps: bool = False  # the log has offset gaps, from transactions or compaction
    is_paused: bool = False


class KafkaSource:
    """After `Assigned`, call `start_partition` before the next poll. With `transactions`, commit after every poll."""

    is_finished = False

    def __init__(
        self,
        consumer: Consumer,
        topic: str,
        options: ReadOptions,
        follow: bool,
        transactions: BoundedProducer | None,
        partitioned_by_series: bool = False,
    ) -> None:
        self._consumer = consumer
        self._topic_name = topic
        self._follow = follow
        self._transactions = transactions
        self._decoder = RecordDecoder(options)
        self._cursors: dict[int, _Cursor] = {}
        self._log_ends: dict[int, int] = {}
        self._topic_checker = TopicChecker(consumer, topic)
        self._assignment_checker = AssignmentChecker(consumer, topic)
        self._committed_at = time.monotonic()
        self._partitioned_by_series = partitioned_by_series
        self.is_drained = False
        # Called before new ticks are delivered. A partition waits at the first record that is refused.
        self.is_admissible: Callable[[int, Ticks, int], bool] = lambda partition, ticks, last_offset: True

    @property
    def topic(self) -> Topic:
        return self._topic_checker.topic

    @property
    def requires_keys(self) -> bool:
        return self.topic.partition_count > 1 and not self._partitioned_by_series

    def poll(self, timeout: float) -> list[Event]:
        membership = self._consumer.membership
        self._topic_checker.check_if_due()
        self._assignment_checker.check_if_due(self.topic.partition_count)
        self._resume_partitions()
        polled_records = self._consumer.poll(0 if membership.owned - self._cursors.keys() else timeout)
        events: list[Event] = [*self._drop_lost_partitions()]
        # One at a time, so that restoring many does not outlast the poll interval.
        if unstarted_partitions := membership.owned - self._cursors.keys():
            self._topic_checker.check_topic()
            events.append(Assigned(min(unstarted_partitions), self.topic.partition_count))
        for partition, cursor in self._cursors.items():
            if cursor.deferred:  # what the client reads meanwhile is dropped, and read again
                events += self._deliver_new(partition, cursor, cursor.deferred)
                if not cursor.deferred:
                    self._consumer.seek(partition, cursor.position)
            elif records := polled_records.get(partition):
                events += self._deliver_records(partition, cursor, records)
            elif not polled_records:  # transaction markers take offsets too
                position = self._consumer.get_position(partition)
                if position > cursor.position and self._confirm_gap(partition, cursor, cursor.position):
                    events += self._skip_to(partition, cursor, position)
            events += self._finish_replay(partition, cursor)
        if (
            not (self._follow or polled_records or unstarted_partitions)
            and membership.has_joined
            and self._assignment_checker.is_verified
        ):
            is_at_end = all(
                cursor.position >= self.fetch_end_offset(partition) for partition, cursor in self._cursors.items()
            )
            self.is_drained = is_at_end and self._assignment_checker.is_assignment_final(self.topic.partition_count)
        return events

    def keep_alive(self) -> list[Revoked]:
        for partition, cursor in self._cursors.items():
            if not cursor.is_paused and partition not in self._consumer.membership.lost:
                self._consumer.pause(partition)
                cursor.is_paused = True
        self._consumer.poll(0)  # any records are of partitions that `start_partition` has yet to seek
        return self._drop_lost_partitions()

    def fetch_offsets(self, partition: int) -> PartitionOffsets:
        try:
            commit = self._consumer.fetch_commit(partition)
        except UnavailableError as error:
            hint = "if the broker is up, an unfinished transaction holds it"
            raise UnavailableError(f"cannot read the offset of partition {partition} ({error}); {hint}") from None
        first, self._log_ends[partition] = self._consumer.fetch_offset_range(partition)
        return PartitionOffsets(first, self._log_ends[partition], commit)

    def start_partition(
        self,
        partition: int,
        offset: int,
        published_offset: int,
        check: ReplayCheck | None = None,
        awaits_commit: bool = False,
    ) -> None:
        """Read from `offset`. Records before `published_offset` are a replay, which `check` verifies."""
        self._consumer.seek(partition, offset)
        self._cursors[partition] = _Cursor(
            position=offset,
            published_offset=published_offset,
            initial_end=self._log_ends.pop(partition, 0),
            check=check or ReplayCheck(),
            awaits_commit=awaits_commit,
        )

    def fetch_partition_count(self) -> int:
        self._topic_checker.check_topic()
        return self.topic.partition_count

    def fetch_end_offset(self, partition: int) -> int:
        return self._consumer.fetch_offset_range(partition)[1]

    def is_compacted(self) -> bool | None:
        """Return None without the DescribeConfigs permission."""
        policy = self._consumer.get_cleanup_policy()
        return None if policy is None else "compact" in policy

    def is_deferred(self, partition: int) -> bool:
        cursor = self._cursors[partition]
        return bool(cursor.deferred) and not cursor.awaits_commit

    def has_reached(self, partition: int, offset: int) -> bool:
        """A deferred partition counts as at `offset`, or two partitions that exchange series would deadlock."""
        return self.get_position(partition) >= offset or self.is_deferred(partition)

    def get_position(self, partition: int) -> int:
        return self._cursors[partition].position

    @property
    def is_ready(self) -> bool:
        """Whether this member has joined the group, and restored and replayed every partition."""
        membership, cursors = self._consumer.membership, self._cursors
        is_replayed = all(cursor.position >= cursor.published_offset for cursor in cursors.values())
        return membership.has_joined and membership.owned == cursors.keys() and is_replayed

    def commit(self, metadata: dict[int, str]) -> bool:
        """Commit each partition's position, with its metadata. Return False if the group refused."""
        transactions, now = self._transactions, time.monotonic()
        if self._consumer.membership.lost & self._cursors.keys():
            return False
        offsets = {
            partition: Commit(max(cursor.position, cursor.published_offset), metadata[partition])
            for partition, cursor in self._cursors.items()
        }
        is_unchanged = all(commit == self._cursors[partition].committed for partition, commit in offsets.items())
        has_messages = bool(transactions and transactions.in_transaction)
        if not offsets or (is_unchanged and not has_messages and now < self._committed_at + _RECOMMIT_INTERVAL_SECONDS):
            return True
        try:
            transactions.commit(self._consumer, offsets) if transactions else self._consumer.commit(offsets)
        except RebalancingError:
            if has_messages:  # the state is ahead of messages that were aborted, so restore every partition
                self._consumer.membership.lost |= self._cursors.keys()
            return False
        for partition, commit in offsets.items():
            self._cursors[partition].committed = commit
            self._cursors[partition].awaits_commit = False
        self._committed_at = now
        return True

    def get_lag(self) -> int:
        return sum(
            max(self._consumer.get_high_watermark(partition), cursor.initial_end, cursor.position) - cursor.position
            for partition, cursor in self._cursors.items()
        )

    def close(self) -> None:
        self._consumer.close()

    def _resume_partitions(self) -> None:
        for partition, cursor in self._cursors.items():
            if cursor.is_paused and partition not in self._consumer.membership.lost:
                self._consumer.seek(partition, cursor.position)
                cursor.is_paused = False

    def _drop_lost_partitions(self) -> list[Revoked]:
        lost_partitions = self._consumer.membership.lost
        events = [Revoked(partition) for partition in sorted(lost_partitions) if self._cursors.pop(partition, None)]
        lost_partitions.clear()
        return events

    def _deliver_records(self, partition: int, cursor: _Cursor, records: list[Record]) -> list[Event]:
        if records[0].position < cursor.position:
            raise UnavailableError(
                f"partition {partition} of {self._topic_name} has lost records that were already read"
            )
        if not cursor.has_gaps and records[-1].position + 1 - cursor.position != len(records):
            missing_offset = next(
                offset for offset, record in enumerate(records, cursor.position) if record.position != offset
            )
            if not self._confirm_gap(partition, cursor, missing_offset):
                return []
        first_new = bisect_left(records, cursor.published_offset, key=lambda record: record.position)
        events: list[Event] = []
        if replayed_records := records[:first_new]:
            decoded, unkeyed = self._decode_records(replayed_records)
            self._advance_cursor(cursor, replayed_records, unkeyed)
            events.append(Delivery(decoded, partition, replay=True))
        if new_records := records[first_new:]:
            events += self._skip_to(partition, cursor, new_records[0].position)
            events += self._deliver_new(partition, cursor, new_records)
        return events

    def _deliver_new(self, partition: int, cursor: _Cursor, records: list[Record]) -> list[Event]:
        """Deliver the longest admissible prefix of `records`, and defer the rest."""

        def is_refused(count: int) -> bool:
            return not self.is_admissible(
                partition, self._decode_records(records[:count])[0].ticks, records[count - 1].position
            )

        if cursor.awaits_commit or (cursor.deferred and is_refused(1)):
            cursor.deferred = records
            return []
        admitted_records = records
        cursor.deferred = []
        decoded, unkeyed = self._decode_records(admitted_records)
        if not self.is_admissible(partition, decoded.ticks, records[-1].position):
            admitted_count = bisect_left(range(1, len(records)), True, key=is_refused)
            admitted_records = records[:admitted_count]
            cursor.deferred = records[admitted_count:]
            if not admitted_records:
                return []
            decoded, unkeyed = self._decode_records(admitted_records)
        self._advance_cursor(cursor, admitted_records, unkeyed)
        return [*self._finish_replay(partition, cursor), Delivery(decoded, partition)]

    def _decode_records(self, records: list[Record]) -> tuple[Decoded, list[Record]]:
        """Return the decoded `records` and, unless the topic has one partition, the unkeyed ones."""
        partition_count = self.topic.partition_count
        unkeyed = find_unkeyed(records, self._decoder) if partition_count > 1 and self._checks_keys else []
        if not (unkeyed and self.requires_keys):
            return self._decoder.decode(records), unkeyed
        refused_offsets = {record.position for record in unkeyed}
        decoded = self._decoder.decode([record for record in records if record.position not in refused_offsets])
        return replace(
            decoded, rejects=reject_unkeyed(unkeyed, self._topic_name, partition_count) + decoded.rejects
        ), unkeyed

    @property
    def _checks_keys(self) -> bool:
        return self.requires_keys or any(
            cursor.check.required_keys and cursor.position < cursor.check.uncounted_offsets.stop
            for cursor in self._cursors.values()
        )

    def _advance_cursor(self, cursor: _Cursor, records: list[Record], unkeyed: list[Record]) -> None:
        if records[-1].position + 1 - cursor.position != len(records):
            for record in records:
                cursor.check.add_missing(range(cursor.position, record.position))
                cursor.position = record.position + 1
        cursor.position = records[-1].position + 1
        for record in unkeyed:
            cursor.check.add_unkeyed(record.position, is_refused=self.requires_keys)

    def _skip_to(self, partition: int, cursor: _Cursor, offset: int) -> list[Event]:
        """Skip offsets that hold no record. The replay is verified at exactly the committed offset."""
        events: list[Event] = []
        for stop in (min(offset, cursor.published_offset), offset):
            cursor.check.add_missing(range(cursor.position, stop))
            cursor.position = max(cursor.position, stop)
            events += self._finish_replay(partition, cursor)
        return events

    def _finish_replay(self, partition: int, cursor: _Cursor) -> list[Event]:
        cause = cursor.check.pop_failure() if cursor.position >= cursor.published_offset else ""
        return [IncompleteReplay(partition, cause)] if cause else []

    def _confirm_gap(self, partition: int, cursor: _Cursor, missing_offset: int) -> bool:
        """Whether the log lacks `missing_offset`. A client can skip records around a rebalance, so read again first."""
        cursor.has_gaps = cursor.has_gaps or cursor.suspected_gap == missing_offset
        cursor.suspected_gap = missing_offset
        if not cursor.has_gaps:
            self._consumer.seek(partition, cursor.position)
        return cursor.has_gaps
