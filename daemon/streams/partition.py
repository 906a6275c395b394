"""An input partition in the daemon: its state, with the refit jobs and snapshot writes that run for it."""

import logging
import math
import secrets
from collections.abc import Callable, Iterator, Set

import msgspec

from tickcast.connectors.protocols import ConnectorError
from tickcast.pipelines.batches import Ticks
from tickcast.pipelines.partitions.history import History
from tickcast.pipelines.partitions.placement import SeriesCopy
from tickcast.pipelines.partitions.series_registry import SeriesLimits
from tickcast.pipelines.partitions.state import BarMismatchError, PartitionState, ProcessResult
from tickcast.pipelines.partitions.stored_state import StateMismatchError

from ..config.schedule import parse_schedule
from ..config.streams import StreamConfig
from ..recovery.checkpointer import RestorePlan
from ..recovery.snapshot import Checkpoint, Snapshot
from ..recovery.snapshot_store import SnapshotId
from ..refits.scheduler import RefitScheduler
from ..refits.worker_pool import WorkerPool
from ..telemetry.metrics import StreamMetrics
from .series_memory import SeriesGrowthCheck

log = logging.getLogger(__name__)

_EPOCH_SALT_BITS = 62  # leaves room in an int64 to count resets


class Partition:
    def __init__(
        self, plan: RestorePlan, config: StreamConfig, history: History | None, pool: WorkerPool, metrics: StreamMetrics
    ) -> None:
        self._metrics = metrics
        self.snapshot_writer = plan.snapshot_writer
        limits = SeriesLimits(max_series=config.max_series, expire_after_us=config.expire_after)
        self.state = PartitionState(config.settings, config.event_rules, limits, history, self._handle_expiry)
        self.refits = RefitScheduler(self.state.refit_queue, pool, metrics)
        self._growth_check = SeriesGrowthCheck(self.state)
        self._snapshot_request_count = 0
        self.state_source = self._restore_snapshot(plan.snapshot) if plan.snapshot else "new"
        self.refits.resume_schedule(parse_schedule(config.refit))
        if plan.starts_new_epoch or not plan.snapshot:
            self.state.start_epoch(plan.origin)
        elif self.state_source == "snapshot":
            self.snapshot_writer.mark_saved(self._get_revision(plan.snapshot.checkpoint))

    @property
    def is_snapshot_requested(self) -> bool:
        return self.snapshot_writer.unsaved_work_seconds == math.inf

    def process_ticks(self, ticks: Ticks) -> Iterator[ProcessResult]:
        self._growth_check.check_batch(ticks)
        return self.state.process_ticks(ticks)

    def start_epoch(self, origin: str) -> None:
        self.refits.cancel_jobs()  # their versions are in the old numbering
        self.state.start_epoch(origin)
        self.request_snapshot()

    def adopt_series(
        self, origin: Partition, copies: dict[str, SeriesCopy], first_times: dict[str, int], partition_count: int
    ) -> None:
        """A replay may find `origin` in another state, so each adoption has a random epoch."""
        self.state.adopt_series(origin.state, copies, first_times, partition_count, secrets.randbits(_EPOCH_SALT_BITS))
        self.refits.cancel_jobs()  # also requests the fits that were running in `origin`
        self.request_snapshot()

    def retire_series(self, names: Set[str], adopted: Set[str]) -> Iterator[ProcessResult]:
        self.refits.cancel_jobs()  # their rows are about to be renumbered
        return self.state.retire_series(names, adopted)

    def request_snapshot(self) -> None:
        """Make a snapshot due at the first commit at which none is being written."""
        self._snapshot_request_count += 1
        self.snapshot_writer.unsaved_work_seconds = math.inf

    def snapshot_if_due(self, checkpoint: Checkpoint, create_id: Callable[[], SnapshotId], is_urgent: bool) -> None:
        revision = self._get_revision(checkpoint)
        if self.snapshot_writer.is_due(revision, is_urgent):
            self.snapshot_writer.start_write(create_id(), revision, lambda: self._create_snapshot(checkpoint))

    def _get_revision(self, checkpoint: Checkpoint) -> object:
        return checkpoint, self.state.revision, self._snapshot_request_count

    def _create_snapshot(self, checkpoint: Checkpoint) -> Snapshot:
        return Snapshot(msgspec.to_builtins(self.state.settings), checkpoint, self.state.export_state())

    def _restore_snapshot(self, snapshot: Snapshot) -> str:
        alternative = "or give the stream a new name to begin afresh"
        try:
            state_source = self.state.restore_state(snapshot.settings, snapshot.arrays)
        except BarMismatchError as error:
            raise ConnectorError(f"{error}; set that again, {alternative}") from None
        except StateMismatchError as error:
            fix = f"run the release that wrote it, {alternative}"
            raise ConnectorError(f"cannot restore snapshot {self.snapshot_writer.latest_id}: {error}; {fix}") from error
        self.refits.cancel_jobs()
        return state_source

    def _handle_expiry(self, series_count: int) -> None:
        self.refits.cancel_jobs()  # their rows are about to be renumbered
        self._metrics.expired.inc(series_count)


class AssignedPartitions(dict[int, Partition]):
    """A stream's partitions by number. Only the stream's thread may use them."""

    def __init__(self, stream: str) -> None:
        self._stream = stream

    def list_states(self) -> list[PartitionState]:
        return [partition.state for partition in self.values()]

    def revoke_partition(self, number: int) -> None:
        self.pop(number).refits.cancel_jobs()
        log.info("partition revoked", extra={"stream": self._stream, "partition": number})

    def revoke_all(self) -> None:
        for number in list(self):
            self.revoke_partition(number)
