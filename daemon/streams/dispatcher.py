"""Applying the events that a source's poll returns to a stream's partitions."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from tickcast.connectors.protocols import Assigned, Delivery, Event, IncompleteReplay, Revoked

from ..config.streams import StreamConfig
from ..recovery.checkpointer import Checkpointer, RestorePlan
from ..recovery.kafka_checkpointer import KafkaCheckpointer
from ..refits.fit_wait import FitWait, PartitionRevokedError
from ..telemetry.metrics import StreamMetrics
from .history import HistoryFile
from .partition import AssignedPartitions, Partition
from .publisher import Publisher
from .series_mover import SeriesMover

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class InputDispatcher:
    """Lives as long as one connection to the source."""

    config: StreamConfig
    follow: bool
    checkpointer: Checkpointer
    partitions: AssignedPartitions
    build_partition: Callable[[RestorePlan], Partition]
    history: HistoryFile | None
    mover: SeriesMover | None
    fit_wait: FitWait
    publisher: Publisher
    metrics: StreamMetrics

    def handle_events(self, events: list[Event], is_backlog: bool) -> None:
        """Call once after each poll. In a backlog, series wait for their fits."""
        self.fit_wait.record_poll()
        for event in events:
            if is_backlog and self.config.exactly_once:  # a wait for a fit polls, and may outlast a transaction
                self.publisher.defer_output(event.partition)
            match event:
                case Assigned():
                    self._assign_partition(event)
                case Revoked():
                    self.partitions.revoke_partition(event.partition)
                case IncompleteReplay() if (
                    isinstance(self.checkpointer, KafkaCheckpointer) and event.partition in self.partitions
                ):
                    origin = self.checkpointer.start_epoch(event.partition, event.cause)
                    self.partitions[event.partition].start_epoch(origin)
                case Delivery() if event.partition in self.partitions:  # it may have been revoked during a wait
                    should_wait = is_backlog and not event.replay
                    with suppress(PartitionRevokedError), self._wait_for_fits(event.partition, should_wait):
                        self._process_delivery(event)
        self.publisher.publish_deferred(self.partitions)

    def finish_input(self) -> None:
        """Publish the open bars and held ticks of an input that has ended."""
        for number, partition in self.partitions.items():
            with self._wait_for_fits(number):
                for result in partition.state.finish_input():
                    self.publisher.publish_result(result)

    def _wait_for_fits(self, number: int, is_enabled: bool = True) -> AbstractContextManager[None]:
        if not is_enabled:
            return nullcontext()
        keep_waiting = partial(self.fit_wait.keep_waiting, number)
        return self.partitions[number].refits.wait_for_fits(keep_waiting, like_backtest=not self.follow)

    def _assign_partition(self, event: Assigned) -> None:
        start_time = time.monotonic()
        plan = self.checkpointer.plan_restore(event)
        partition = self.build_partition(plan)
        self.partitions[event.partition] = partition
        self.publisher.skip_published(plan.published_seqs)
        self.metrics.restores[partition.state_source].inc()
        log_fields = {
            "stream": self.config.name,
            "partition": event.partition,
            "seconds": round(time.monotonic() - start_time, 3),
            "state": partition.state_source,
            "series": partition.state.series_count,
        }
        log.info("partition assigned", extra=log_fields)
        if self.mover:
            self.mover.handle_assignment()
        if self.history:
            # With several partitions, only a series' first tick shows which one it belongs to.
            for result in partition.state.seed_series(self.history.series if event.partition_count == 1 else ()):
                if not plan.is_history_published:
                    self.publisher.publish_result(result)
            if event.partition == 0 and partition.state_source == "new" and not plan.is_history_published:
                self.publisher.publish_rejects(self.history.rejects, {})

    def _process_delivery(self, event: Delivery) -> None:
        start_time = time.perf_counter()
        decoded = event.decoded
        partition = self.partitions[event.partition]
        previous_drift_count = partition.state.drift_event_count
        with self.mover.receive_series(event.partition, decoded.ticks, event.replay) if self.mover else nullcontext():
            for result in partition.process_ticks(decoded.ticks):
                if not event.replay:
                    self.publisher.publish_result(result)
        if not event.replay:
            self.publisher.publish_rejects(decoded.rejects, decoded.skipped)
            self.metrics.drift_events.inc(partition.state.drift_event_count - previous_drift_count)
            self.metrics.count_batch(len(decoded.ticks), time.perf_counter() - start_time)
        partition.snapshot_writer.unsaved_work_seconds += time.perf_counter() - start_time
