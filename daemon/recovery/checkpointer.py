"""The interface to a stream's recorded progress: a consumer group's commits, or snapshots alone."""

from typing import NamedTuple, Protocol

from tickcast.connectors.protocols import Assigned, Source

from .snapshot import Checkpoint, Snapshot
from .snapshot_store import SnapshotId
from .snapshot_writer import SnapshotWriter


class RestorePlan(NamedTuple):
    """The state from which an assigned partition starts."""

    snapshot_writer: SnapshotWriter
    snapshot: Snapshot | None
    origin: str  # the position from which the epoch derives, if one starts here
    published_seqs: dict[tuple[str, int], int]  # by (series, epoch), the last `seq` that a file sink already holds
    is_history_published: bool = False  # history's forecasts have been published
    starts_new_epoch: bool = False  # even though there is a snapshot


class Checkpointer(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def is_ready(self) -> bool:
        """Nothing is left to restore or replay."""

    def plan_restore(self, assigned: Assigned) -> RestorePlan: ...

    def commit(self, snapshots: dict[int, SnapshotId | None]) -> bool:
        """Record that all polled input is published and that `snapshots` are stored. Return whether it succeeded."""

    def get_checkpoint(self, partition: int) -> Checkpoint:
        """Return the input and output positions for a snapshot taken now."""

    def create_snapshot_id(self, partition: int) -> SnapshotId: ...
