"""The snapshot file: a NumPy .npz archive with a JSON header. docs/snapshots.md describes it."""

from dataclasses import dataclass
from typing import IO, Any

import msgspec
import numpy as np

from tickcast.connectors.files.sink import FileOffset
from tickcast.connectors.protocols import ConnectorError
from tickcast.pipelines.batches import Array
from tickcast.pipelines.partitions.migrations import VERSION, upgrade_state
from tickcast.pipelines.partitions.stored_state import StateMismatchError, StoredState


class UnusableSnapshotError(Exception):
    """The snapshot is missing or corrupt."""


class NewerSnapshotError(UnusableSnapshotError):
    """A later release wrote the snapshot."""


class Checkpoint(msgspec.Struct, frozen=True):
    """The read position of the input, and the write positions of the output files."""

    offset: int = 0  # in a Kafka partition
    source: dict[str, Any] | None = None  # in a file
    sink: FileOffset | None = None
    dead_letters: FileOffset | None = None
    unused_count: int | None = None  # Kafka offsets before `offset` that gave no record; see ReplayCheck
    lineage: str = ""  # as in the commit's metadata


@dataclass(frozen=True)
class Snapshot:
    settings: dict[str, Any]
    checkpoint: Checkpoint
    arrays: dict[str, Array]


def write_archive(snapshot: Snapshot, file: IO[bytes]) -> None:
    header = {
        "version": VERSION,
        "settings": snapshot.settings,
        "place": snapshot.checkpoint,
        "arrays": [*snapshot.arrays],
    }
    np.savez(file, allow_pickle=False, header=np.frombuffer(msgspec.json.encode(header), np.uint8), **snapshot.arrays)


def read_archive(file: IO[bytes]) -> Snapshot:
    """Load a snapshot, and upgrade it to the current version."""
    version, snapshot = _decode_archive(file)
    try:
        upgrade_state(StoredState(snapshot.settings, snapshot.arrays), version)
    except StateMismatchError as error:  # the file is intact, so skipping it would discard valid state
        raise ConnectorError(f"cannot upgrade a snapshot of version {version}: {error}") from error
    return snapshot


def _decode_archive(file: IO[bytes]) -> tuple[int, Snapshot]:
    """The archive checks each member against its CRC-32, and the header lists the required members."""
    try:
        with np.load(file, allow_pickle=False) as archive:
            header = msgspec.json.decode(archive["header"].tobytes())
            if header["version"] <= VERSION:
                arrays = {name: archive[name] for name in header["arrays"]}
                return header["version"], Snapshot(
                    header["settings"], msgspec.convert(header["place"], Checkpoint), arrays
                )
    except MemoryError:
        raise
    except Exception as error:  # corruption can raise nearly any exception type
        raise UnusableSnapshotError(f"the snapshot is damaged ({error})") from error
    raise NewerSnapshotError(f"the snapshot has version {header['version']}, and this release reads up to {VERSION}")
