"""Scheduling a partition's snapshots, and writing them in the background."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future

from tickcast.connectors.protocols import ConnectorError, UnavailableError

from ..telemetry.metrics import StreamMetrics
from .snapshot import NewerSnapshotError, Snapshot, UnusableSnapshotError
from .snapshot_store import SnapshotId, SnapshotStore

log = logging.getLogger(__name__)

_MIN_UNSAVED_WORK_SECONDS = 2.0  # of processing, from which a snapshot is taken early to bound the replay
_MIN_WORK_TO_COST_RATIO = 5  # so that early snapshots add at most 20% to the processing time
_MIN_INTERVAL_TO_COST_RATIO = 20  # so that periodic snapshots take at most 5% of a core


class SnapshotWriter:
    def __init__(
        self, store: SnapshotStore, executor: Executor, interval_seconds: float, metrics: StreamMetrics
    ) -> None:
        """A changed state is saved every `interval_seconds`: sooner under load, later if it is large."""
        self._store = store
        self._executor = executor
        self._interval_seconds = interval_seconds
        self._metrics = metrics
        self.latest_id: SnapshotId | None = None  # durably stored
        self.failure = ""  # of the latest attempt
        self.unsaved_work_seconds = 0.0
        self._pending_write: Future[None] | None = None
        self._saved_revision: object = None
        self._pruned_id: SnapshotId | None = None
        self._snapshot_time = -math.inf
        self._cost_seconds = 0.0  # the CPU time of the latest snapshot

    def load_first_usable(self, snapshot_ids: Iterable[SnapshotId]) -> Snapshot | None:
        """Return None if none is usable. Raise ConnectorError instead if a later release wrote one of them."""
        version_error = None
        for snapshot_id in snapshot_ids:
            try:
                snapshot = self._store.read_snapshot(snapshot_id)
            except UnusableSnapshotError as error:
                self._metrics.snapshots["unusable"].inc()
                log.error("snapshot unusable", extra=self._get_log_fields(snapshot_id) | {"cause": str(error)})
                if isinstance(error, NewerSnapshotError):
                    version_error = f"cannot load {self._store.url}/{snapshot_id}: {error}"
            else:
                self.latest_id = snapshot_id
                return snapshot
        if version_error:
            raise ConnectorError(f"{version_error}; upgrade tickcast, or remove the directory to start without it")
        return None

    def mark_saved(self, revision: object) -> None:
        """Record that the state at `revision` needs no further snapshot."""
        self._saved_revision = revision
        self._snapshot_time = time.monotonic()
        self.unsaved_work_seconds = 0.0

    def is_due(self, revision: object, is_urgent: bool) -> bool:
        if is_urgent:
            self.wait_for_write()
        if (self._pending_write and not self._pending_write.done()) or revision == self._saved_revision:
            return False
        is_overdue = time.monotonic() - self._snapshot_time >= max(
            self._interval_seconds, _MIN_INTERVAL_TO_COST_RATIO * self._cost_seconds
        )
        return (
            is_urgent
            or is_overdue
            or self.unsaved_work_seconds >= max(_MIN_UNSAVED_WORK_SECONDS, _MIN_WORK_TO_COST_RATIO * self._cost_seconds)
        )

    def start_write(self, snapshot_id: SnapshotId, revision: object, copy_state: Callable[[], Snapshot]) -> None:
        """Run `copy_state` on the caller's thread, and write its result in the background."""
        start_cpu_time = time.thread_time()
        state = copy_state()
        self.mark_saved(revision)
        self._pending_write = self._executor.submit(
            self._write_snapshot, snapshot_id, state, time.thread_time() - start_cpu_time
        )

    def wait_for_write(self) -> None:
        if self._pending_write:
            self._pending_write.result()

    def prune_snapshots(self, committed: SnapshotId | None) -> None:
        if committed and committed != self._pruned_id:
            self._pruned_id = committed
            self._executor.submit(self._prune_store, committed)

    def _write_snapshot(self, snapshot_id: SnapshotId, state: Snapshot, copy_seconds: float) -> None:
        start_cpu_time = time.thread_time()
        try:
            self._store.write_snapshot(snapshot_id, state)
        except UnavailableError as error:
            self.failure = str(error)
            self._saved_revision = None
            self._metrics.snapshots["failed"].inc()
            log.error("snapshot failed", extra=self._get_log_fields(snapshot_id) | {"cause": self.failure})
        else:
            self.latest_id = snapshot_id
            self.failure = ""
            self._metrics.snapshots["written"].inc()
            self._metrics.last_snapshot.set_to_current_time()
        self._cost_seconds = copy_seconds + time.thread_time() - start_cpu_time

    def _prune_store(self, committed: SnapshotId) -> None:
        try:
            self._store.prune_snapshots(committed)
        except UnavailableError as error:
            log.warning("pruning failed", extra=self._get_log_fields(committed) | {"cause": str(error)})

    def _get_log_fields(self, snapshot_id: SnapshotId) -> dict[str, str]:
        return {"stream": self._metrics.stream, "snapshot": f"{self._store.url}/{snapshot_id}"}
