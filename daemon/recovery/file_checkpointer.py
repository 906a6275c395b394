"""The checkpointer of a source without a consumer group, whose progress only snapshots record."""

import fcntl
import hashlib
import logging
import tempfile
import time
from concurrent.futures import Executor
from pathlib import Path
from typing import BinaryIO

from tickcast.connectors.addresses import open_source
from tickcast.connectors.files.sink import FileSink
from tickcast.connectors.protocols import Assigned, ConnectorError, Sink

from ..config.streams import StreamConfig
from ..telemetry.metrics import StreamMetrics
from .checkpointer import RestorePlan
from .snapshot import Checkpoint
from .snapshot_store import SnapshotId, SnapshotStore
from .snapshot_writer import SnapshotWriter

log = logging.getLogger(__name__)

_SNAPSHOT_INTERVAL_SECONDS = 1.0  # short, because a snapshot is the only commit


def lock_state(config: StreamConfig) -> BinaryIO:
    """Lock the stream's state while the returned file is open. For a URL, the lock covers only this machine."""
    path = Path(config.snapshot_url).with_suffix(".lock")
    if "://" in config.snapshot_url:
        path = Path(tempfile.gettempdir(), f"tickcast-{hashlib.sha256(config.snapshot_url.encode()).hexdigest()}.lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise ConnectorError(f"another daemon is using {config.snapshot_url}; stop it, or set another state") from None
    return file


class FileCheckpointer:
    is_ready = True

    def __init__(
        self,
        config: StreamConfig,
        follow: bool,
        sink: Sink,
        dead_letters: Sink,
        executor: Executor,
        metrics: StreamMetrics,
    ) -> None:
        self._stream = config.name
        self._is_replayable = config.source.connector.is_replayable
        self._sink = sink if isinstance(sink, FileSink) else None
        self._dead_letters = dead_letters if isinstance(dead_letters, FileSink) else None
        self._metrics = metrics
        self._is_sink_ahead = False
        store = SnapshotStore(f"{config.snapshot_url}/{config.source.scheme}")
        snapshot_ids = store.list_snapshots()
        self._snapshot_number = snapshot_ids[0].number if snapshot_ids else 0
        self._snapshot_writer = SnapshotWriter(
            store, executor, config.snapshot_every or _SNAPSHOT_INTERVAL_SECONDS, metrics
        )
        self._snapshot = self._snapshot_writer.load_first_usable(snapshot_ids)
        self._restored_checkpoint = (
            self._snapshot.checkpoint if self._snapshot and self._is_replayable else Checkpoint()
        )
        self.source = open_source(config.source, config.read_options, follow, self._restored_checkpoint.source)

    def plan_restore(self, assigned: Assigned) -> RestorePlan:
        snapshot = self._snapshot
        self._snapshot = None
        if not self._is_replayable or (self.source.is_position_lost and self._report_gap()):
            # The missed input is unknown, and so are the `seq` values that were published for it.
            return RestorePlan(
                self._snapshot_writer, snapshot, f"{assigned.origin}@{time.time_ns()}", {}, starts_new_epoch=True
            )
        for file, file_offset in (
            (self._sink, self._restored_checkpoint.sink),
            (self._dead_letters, self._restored_checkpoint.dead_letters),
        ):
            if file and file_offset:
                file.truncate_to(file_offset, self._stream)
        published_seqs = (
            self._sink.read_published_seqs(self._restored_checkpoint.sink, self._stream) if self._sink else {}
        )
        if published_seqs:
            self._is_sink_ahead = True
            log.warning("the sink is ahead of the state, and is not written twice", extra={"stream": self._stream})
        return RestorePlan(self._snapshot_writer, snapshot, assigned.origin, published_seqs)

    def commit(self, snapshots: dict[int, SnapshotId | None]) -> bool:
        """The atomic rename of a snapshot is its commit."""
        return True

    def get_checkpoint(self, partition: int) -> Checkpoint:
        sink, dead_letters = (file.get_offset() if file else None for file in (self._sink, self._dead_letters))
        self._is_sink_ahead = self._is_sink_ahead and self.source.get_lag() > 0
        return Checkpoint(
            source=self.source.position, sink=None if self._is_sink_ahead else sink, dead_letters=dead_letters
        )

    def create_snapshot_id(self, partition: int) -> SnapshotId:
        self._snapshot_number += 1
        return SnapshotId.create(self._snapshot_number, 0)

    def _report_gap(self) -> bool:
        """Report a replaced input and return True, unless a file sink shows that nothing followed the snapshot."""
        if self._sink and not self._sink.read_published_seqs(self._restored_checkpoint.sink, self._stream):
            return False
        self._metrics.gaps.inc()
        cause = "the file no longer holds what was read at the snapshot"
        log.error("gap in the input", extra={"stream": self._stream, "cause": cause})
        return True
