"""One stream's main loop and commit. They run on the stream's thread, the only one that accesses its partitions."""

import logging
import threading
import time
from contextlib import ExitStack
from functools import partial

from tickcast.connectors.kafka.settings import KafkaSettings
from tickcast.connectors.protocols import Assigned, ConnectorError, Revoked, UnavailableError
from tickcast.pipelines.partitions.state import warm_up

from ..config.streams import StreamConfig
from ..events.publisher import EventPublisher
from ..recovery.factory import open_connections
from ..recovery.kafka_checkpointer import KafkaCheckpointer
from ..refits.backlog import BacklogDetector
from ..refits.fit_wait import FitWait, StopTimeoutError
from ..refits.worker_pool import WorkerPool
from ..telemetry.metrics import StreamMetrics
from . import garbage_collection
from .dispatcher import InputDispatcher
from .history import HistoryFile
from .inspector import StreamInspector
from .partition import AssignedPartitions, Partition
from .publisher import Publisher
from .series_mover import SeriesMover

log = logging.getLogger(__name__)

_POLL_TIMEOUT_SECONDS = 0.2  # bounds the delay of a stop, a finished fit and an API request on an idle stream
_COMMIT_INTERVAL_SECONDS = 1.0  # bounds the output that a crash repeats under at-least-once delivery
_BACKOFF_SECONDS = (1.0, 2.0, 4.0, 8.0)  # before each reconnection; the last is repeated
_MAX_BATCH_RETRIES = 8  # with --until-idle, which must not wait for ever


class Stream:
    def __init__(self, config: StreamConfig, kafka: KafkaSettings, pool: WorkerPool, metrics: StreamMetrics) -> None:
        self.config = config
        self.waiting_for = "starting"  # empty while ready
        self.outage_cause = ""  # of the latest outage
        self.progress_time = time.monotonic()
        self.partitions = AssignedPartitions(config.name)
        self.events = EventPublisher(config.name, metrics)
        self.inspector = StreamInspector(config, self.partitions, metrics)
        self._kafka = kafka
        self._pool = pool
        self._metrics = metrics
        self._refit_periods: list[float] = []
        self._history: HistoryFile | None = None
        self._mover: SeriesMover | None = None  # for a Kafka source
        self._failure_count = 0  # since the last commit at which the stream was ready

    def request_refit(self, period_seconds: float) -> None:
        """Thread-safe."""
        self._refit_periods.append(period_seconds)

    def run(self, stop: threading.Event, follow: bool) -> None:
        """Run until `stop` is set or the input is drained. An outage is treated as a crash and a restart."""
        self._follow = follow
        warm_up(self.config.settings)
        self._load_history()
        while not stop.is_set():
            garbage_collection.collect_cycles()
            try:
                with ExitStack() as exit_stack:
                    self._open_connections(stop, exit_stack)
                    self._run_loop(stop)
                return
            except StopTimeoutError:
                detail = "input since the last commit is read again at the next start"
                log.info("stopped during a fit", extra={"stream": self.config.name, "detail": detail})
                self.partitions.revoke_all()
                return
            except UnavailableError as error:
                would_lose_input = self.partitions and not self.config.source.connector.is_replayable
                if would_lose_input or (not follow and self._failure_count >= _MAX_BATCH_RETRIES):
                    raise
                stop.wait(self._handle_outage(str(error)))

    def _run_loop(self, stop: threading.Event) -> None:
        source = self._checkpointer.source
        backlog = BacklogDetector(source)
        next_commit_time = 0.0
        while not (stop.is_set() or source.is_drained):
            events = source.poll(_POLL_TIMEOUT_SECONDS)
            self._dispatcher.handle_events(events, is_backlog=not self._follow or backlog.is_backlog(events))
            if any(isinstance(event, Assigned) for event in events):
                next_commit_time = 0.0
            if any(isinstance(event, Revoked) for event in events):
                garbage_collection.collect_cycles()
            if self._follow:  # otherwise every fit is made where a backtest makes it
                self._poll_refits()
            self.events.publish_events(self.partitions.list_states())
            self._record_progress()
            # A transaction is never left open across a poll, in which a partition could be lost.
            if self.config.exactly_once or self.progress_time >= next_commit_time:
                self._commit()
                self.inspector.update_gauges(source)
                next_commit_time = self.progress_time + _COMMIT_INTERVAL_SECONDS
                if not self.waiting_for:
                    self._failure_count = 0
            self._update_readiness()
        self._shut_down()

    def _commit(self, is_final: bool = False) -> None:
        """docs/recovery.md says what a crash at each step does."""
        if self._mover:  # retiring a series may publish its open bar
            self._mover.compare_partitions(force=is_final)
        # 1. Wait until every message sent so far is durably stored.
        self._publisher.flush()
        self.events.flush()
        # 2. Record how far the input has been published, and each partition's latest stored snapshot.
        snapshot_ids = {number: partition.snapshot_writer.latest_id for number, partition in self.partitions.items()}
        if not self._checkpointer.commit(snapshot_ids):
            return
        for number, partition in self.partitions.items():
            # 3. Remove the snapshots that are no longer needed.
            partition.snapshot_writer.prune_snapshots(snapshot_ids[number])
            # 4. Copy the state, if that is due, to be written in the background. So no snapshot is ahead of a commit.
            create_id = partial(self._checkpointer.create_snapshot_id, number)
            partition.snapshot_if_due(self._checkpointer.get_checkpoint(number), create_id, is_urgent=is_final)
        if self._mover:
            self._mover.write_indexes()

    def _shut_down(self) -> None:
        if self._checkpointer.source.is_finished:
            self._dispatcher.finish_input()
        self.events.publish_events(self.partitions.list_states(), is_final=True)
        self._commit(is_final=True)
        for partition in self.partitions.values():
            partition.snapshot_writer.wait_for_write()
            if partition.snapshot_writer.failure:
                raise ConnectorError(partition.snapshot_writer.failure)
        if isinstance(self._checkpointer, KafkaCheckpointer):
            self._checkpointer.is_stopping = True
        self._commit()  # names the final snapshots

    def _open_connections(self, stop: threading.Event, exit_stack: ExitStack) -> None:
        config, metrics = self.config, self._metrics
        self._checkpointer, sink, dead_letters = open_connections(
            config, self._kafka, self._follow, metrics, exit_stack
        )
        self._publisher = Publisher(config, sink, dead_letters, metrics)
        self.events.connect_sink(config.events, self._kafka, exit_stack)
        build_partition = partial(Partition, config=config, history=self._history, pool=self._pool, metrics=metrics)
        if isinstance(self._checkpointer, KafkaCheckpointer):
            publish_result = self._publisher.publish_result
            self._mover = SeriesMover(self._checkpointer, self.partitions, build_partition, publish_result, metrics)
        fit_wait = FitWait(
            source=self._checkpointer.source,
            stop=stop,
            is_replayable=config.source.connector.is_replayable,
            report_progress=self._record_fit_wait,
            revoke_partition=self.partitions.revoke_partition,
        )
        self._dispatcher = InputDispatcher(
            config=config,
            follow=self._follow,
            checkpointer=self._checkpointer,
            partitions=self.partitions,
            build_partition=build_partition,
            history=self._history,
            mover=self._mover,
            fit_wait=fit_wait,
            publisher=self._publisher,
            metrics=metrics,
        )

    def _poll_refits(self) -> None:
        period_seconds = self._refit_periods.pop() if self._refit_periods else None
        for partition in self.partitions.values():
            if period_seconds is not None:
                partition.refits.request_refits(period_seconds)
            partition.refits.poll_jobs()

    def _record_progress(self) -> None:
        self.inspector.process_requests()
        self.progress_time = time.monotonic()

    def _record_fit_wait(self) -> None:
        """The worker's timeout bounds a wait for a fit, so the wait counts as progress."""
        self._record_progress()
        self._update_readiness()

    def _update_readiness(self) -> None:
        self.waiting_for = "" if self._checkpointer.is_ready else "catching up"

    def _handle_outage(self, cause: str) -> float:
        """Drop all state. Return the backoff in seconds."""
        self.outage_cause = cause
        self.waiting_for = cause
        log.warning("waiting to try again", extra={"stream": self.config.name, "cause": cause})
        self.partitions.revoke_all()
        self._metrics.count_restart()
        self._failure_count += 1
        return _BACKOFF_SECONDS[min(self._failure_count, len(_BACKOFF_SECONDS)) - 1]

    def _load_history(self) -> None:
        if self.config.history:
            self._history = HistoryFile(self.config.history, self.config.read_options, self.config.settings)
            log.info("history read", extra={"stream": self.config.name, "understood": self._history.summary})
