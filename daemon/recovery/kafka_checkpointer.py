"""A Kafka source's progress: each partition's committed offset, whose metadata names a snapshot."""

import logging
import secrets
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote

import msgspec

from tickcast.connectors.files.sink import FileOffset, FileSink
from tickcast.connectors.kafka.clients.interface import is_same_topic
from tickcast.connectors.kafka.replay_check import ReplayCheck
from tickcast.connectors.kafka.source import KafkaSource, PartitionOffsets
from tickcast.connectors.protocols import Assigned, Sink

from ..config.streams import StreamConfig
from ..telemetry.metrics import StreamMetrics
from .checkpointer import RestorePlan
from .series_index import SeriesIndexStore
from .snapshot import Checkpoint
from .snapshot_store import SnapshotId, SnapshotStore
from .snapshot_writer import SnapshotWriter

log = logging.getLogger(__name__)

_SNAPSHOT_INTERVAL_SECONDS = 60.0  # can be long, because the input after a snapshot is replayed
_INCOMPLETE_LINEAGE = "incomplete"  # the lineage of a snapshot taken during a replay that has already failed


class CommitMetadata(msgspec.Struct, omit_defaults=True):
    """The JSON metadata of a committed offset."""

    topic: str
    start_offset: int = msgspec.field(name="began")  # the offset at which the partition's state began
    snapshot: str = ""
    sink: FileOffset | None = None
    lineage: str = ""  # random for each epoch that a replay from `start_offset` would not reproduce
    unused_count: int | None = None  # see ReplayCheck
    requires_keys: bool = False
    is_final: bool = False  # nothing has been published beyond the committed offset


@dataclass
class _Progress:
    topic_id: str
    start_offset: int
    lineage: str
    check: ReplayCheck
    committed_offset: int  # this and the next two are as of the assignment
    end_offset: int
    inherited_sink_offset: FileOffset | None


class KafkaCheckpointer:
    def __init__(
        self,
        config: StreamConfig,
        group: str,
        source: KafkaSource,
        sink: Sink,
        executor: Executor,
        metrics: StreamMetrics,
    ) -> None:
        self._config = config
        self.source = source
        self._executor = executor
        self._metrics = metrics
        self._directory_url = f"{config.snapshot_url}/kafka-{quote(group, safe='')}"
        self._file_sink = sink if isinstance(sink, FileSink) else None
        self._progress: dict[int, _Progress] = {}
        self.series_indexes = SeriesIndexStore(f"{self._directory_url}/series/{source.topic.id}", executor, config.name)
        self.is_stopping = False  # no further input will be processed

    @property
    def is_ready(self) -> bool:
        return self.source.is_ready

    def plan_restore(self, assigned: Assigned) -> RestorePlan:
        partition, offsets = assigned.partition, self.source.fetch_offsets(assigned.partition)
        committed_offset, metadata = self._decode_commit(offsets)
        failure = ""
        if committed_offset is not None and committed_offset > offsets.end:
            failure, committed_offset, metadata = (
                f"the log ends at {offsets.end}, before the committed {committed_offset}",
                offsets.end,
                None,
            )
        # Snapshot paths and epochs keep the id that the state began with, even if the broker then reported none.
        topic_id = metadata.topic if metadata else self.source.topic.id
        store, snapshot_writer = self._open_snapshots(partition, metadata)
        stored_ids = store.list_snapshots()
        snapshot = snapshot_writer.load_first_usable(_list_candidates(stored_ids, offsets, committed_offset, metadata))
        checkpoint = snapshot.checkpoint if snapshot else Checkpoint(unused_count=0)
        lineage, is_new = checkpoint.lineage, False
        retention_failure = f"no usable snapshot reaches offset {offsets.first}, the first that is retained"
        if snapshot_writer.latest_id:
            start_offset, replay_offset = (
                snapshot_writer.latest_id.start_offset,
                max(snapshot_writer.latest_id.number, offsets.first),
            )
            failure = failure or (retention_failure if snapshot_writer.latest_id.number < offsets.first else "")
        elif (
            metadata and metadata.start_offset >= offsets.first
        ):  # without a snapshot, the whole input can still be replayed
            start_offset = replay_offset = metadata.start_offset
        else:
            start_offset = replay_offset = max(committed_offset or 0, offsets.first)
            if (
                metadata
                or (committed_offset or offsets.first) < offsets.first
                or any(stored_id.number <= replay_offset for stored_id in stored_ids)
            ):
                failure = failure or retention_failure
            elif set(SnapshotStore(f"{self._directory_url}/{partition}").list_files()) - {topic_id}:
                failure = failure or "the topic is not the one that was read before"
            is_new = True
        sink_offset = metadata.sink if metadata else None
        metadata = None if is_new else metadata
        if lineage == _INCOMPLETE_LINEAGE or (metadata and metadata.lineage != lineage):
            failure = failure or "no usable snapshot was taken in the latest epoch"
        # A compacted log may have been read from `start_offset` before, with other records.
        if failure or (is_new and self.source.is_compacted()):
            lineage = _create_lineage()

        published_offset = max(committed_offset or 0, replay_offset)
        check = self._plan_check(
            checkpoint, metadata, range(replay_offset, published_offset), replay_offset if is_new else offsets.end
        )
        if failure and is_new:
            self._report_gap(partition, failure)
        else:  # the epoch starts where publishing does
            check.failure = failure
        self._progress[partition] = _Progress(
            topic_id=topic_id,
            start_offset=start_offset,
            lineage=lineage,
            check=check,
            committed_offset=published_offset,
            end_offset=offsets.end,
            inherited_sink_offset=sink_offset,
        )
        # The next owner must learn from the commit that forecasts may have been published beyond it.
        self.source.start_partition(
            partition, replay_offset, published_offset, check, awaits_commit=metadata is None or metadata.is_final
        )
        published_seqs = self._file_sink.read_published_seqs(sink_offset, self._config.name) if self._file_sink else {}
        return RestorePlan(
            snapshot_writer,
            snapshot,
            self._get_origin(partition),
            published_seqs,
            is_history_published=metadata is not None,
        )

    def start_epoch(self, partition: int, cause: str) -> str:
        """Report an incomplete replay. Return an origin that no earlier epoch had."""
        self._report_gap(partition, cause)
        self._progress[partition].lineage = _create_lineage()
        return self._get_origin(partition)

    def load_latest_snapshot(self, partition: int) -> RestorePlan:
        """Load the latest snapshot of a partition that another replica owns."""
        _, metadata = self._decode_commit(self.source.fetch_offsets(partition))
        store, snapshot_writer = self._open_snapshots(partition, metadata)
        return RestorePlan(snapshot_writer, snapshot_writer.load_first_usable(store.list_snapshots()), "", {})

    def commit(self, snapshots: dict[int, SnapshotId | None]) -> bool:
        metadata_by_partition = {
            partition: self._build_metadata(partition, snapshot_id) for partition, snapshot_id in snapshots.items()
        }
        return self.source.commit(
            {partition: msgspec.json.encode(metadata).decode() for partition, metadata in metadata_by_partition.items()}
        )

    def get_checkpoint(self, partition: int) -> Checkpoint:
        progress = self._progress[partition]
        lineage = _INCOMPLETE_LINEAGE if progress.check.failure else progress.lineage
        return Checkpoint(
            offset=self.source.get_position(partition), unused_count=progress.check.unused_count, lineage=lineage
        )

    def create_snapshot_id(self, partition: int) -> SnapshotId:
        return SnapshotId.create(self.source.get_position(partition), self._progress[partition].start_offset)

    def _open_snapshots(self, partition: int, metadata: CommitMetadata | None) -> tuple[SnapshotStore, SnapshotWriter]:
        store = SnapshotStore(
            f"{self._directory_url}/{partition}/{metadata.topic if metadata else self.source.topic.id}"
        )
        if metadata and metadata.snapshot:
            store.require_directory(metadata.snapshot)
        return store, SnapshotWriter(
            store, self._executor, self._config.snapshot_every or _SNAPSHOT_INTERVAL_SECONDS, self._metrics
        )

    def _get_origin(self, partition: int) -> str:
        progress = self._progress[partition]
        return f"{progress.topic_id}/{partition}@{progress.start_offset}{progress.lineage}"

    def _plan_check(
        self, checkpoint: Checkpoint, metadata: CommitMetadata | None, replayed: range, end_offset: int
    ) -> ReplayCheck:
        """Without a final commit, the previous owner may have published up to `end_offset`."""
        committed_count = metadata.unused_count if metadata and checkpoint.unused_count is not None else None
        return ReplayCheck(
            unused_count=checkpoint.unused_count or 0,
            committed_unused_count=committed_count,
            uncounted_offsets=range(
                replayed.start if committed_count is None else replayed.stop,
                replayed.stop if metadata and metadata.is_final else end_offset,
            ),
            required_keys=metadata.requires_keys if metadata else self.source.requires_keys,
            may_be_compacted=cache(lambda: self.source.is_compacted() is not False),
        )

    def _build_metadata(self, partition: int, snapshot: SnapshotId | None) -> CommitMetadata:
        """Until the input of the previous owner is processed again, its metadata about that input is carried over."""
        progress, position = self._progress[partition], self.source.get_position(partition)
        check = progress.check
        is_verified = position >= check.uncounted_offsets.stop
        return CommitMetadata(
            topic=progress.topic_id,
            start_offset=progress.start_offset,
            snapshot=str(snapshot or ""),
            # The sink offset precedes every forecast of input that is not yet processed.
            sink=self._file_sink.get_offset()
            if self._file_sink and position >= progress.end_offset
            else progress.inherited_sink_offset,
            lineage=progress.lineage,
            unused_count=check.unused_count if position >= progress.committed_offset else check.committed_unused_count,
            requires_keys=self.source.requires_keys if is_verified else check.required_keys,
            is_final=is_verified and (self.is_stopping or self._config.exactly_once),
        )

    def _decode_commit(self, offsets: PartitionOffsets) -> tuple[int | None, CommitMetadata | None]:
        """Return the committed offset and its metadata. A manually set offset has no metadata."""
        if not offsets.commit:
            return None, None
        try:
            metadata = msgspec.json.decode(offsets.commit.metadata, type=CommitMetadata)
        except msgspec.DecodeError:
            metadata = None
        if metadata and not is_same_topic(metadata.topic, self.source.topic.id):
            return None, None
        return offsets.commit.offset, metadata

    def _report_gap(self, partition: int, cause: str) -> None:
        self._metrics.gaps.inc()
        log.error("gap in the input", extra={"stream": self._config.name, "partition": partition, "cause": cause})


def _create_lineage() -> str:
    return f"#{secrets.token_hex(8)}"


def _list_candidates(
    stored_ids: list[SnapshotId],
    offsets: PartitionOffsets,
    committed_offset: int | None,
    metadata: CommitMetadata | None,
) -> list[SnapshotId]:
    """Return the snapshot ids up to the commit: the one that `metadata` names, and then the newest first.

    Those before the first retained offset come last: they keep the models, but cannot continue their epoch.
    """
    committed_id = SnapshotId.parse(metadata.snapshot) if metadata else None
    last_offset = offsets.end if committed_offset is None else committed_offset
    candidate_ids = [
        candidate
        for candidate in dict.fromkeys([committed_id, *stored_ids])
        if candidate
        and candidate.number <= last_offset
        and (metadata is None or candidate.start_offset == metadata.start_offset)
    ]
    return sorted(candidate_ids, key=lambda candidate: candidate.number < offsets.first)
