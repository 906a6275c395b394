"""One partition's snapshots, in a directory or under an fsspec URL."""

import io
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

import fsspec
from fsspec.implementations.local import LocalFileSystem

from tickcast.connectors.protocols import UnavailableError

from . import snapshot
from .snapshot import Snapshot, UnusableSnapshotError

_KEPT_PREDECESSOR_COUNT = 2  # fallbacks, in case the committed snapshot is corrupt
_PROBE_NAME = "probe"


class SnapshotId(NamedTuple):
    number: int  # the Kafka offset; for a file, one more than the last
    start_offset: int  # the offset at which this state began
    token: str  # unique across writers

    @classmethod
    def create(cls, number: int, start_offset: int) -> Self:
        return cls(number, start_offset, f"{time.time_ns() // 10**6:011x}{secrets.token_hex(4)}")

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match = re.fullmatch(r"(\d+)-(\d+)-([0-9a-f]+)\.npz", text)
        return cls(int(match[1]), int(match[2]), match[3]) if match else None

    def __str__(self) -> str:
        return f"{self.number:012}-{self.start_offset}-{self.token}.npz"


class SnapshotStore:
    def __init__(self, url: str) -> None:
        self.url = url
        with self._map_storage_errors():
            self._filesystem, self._directory = fsspec.url_to_fs(
                url, **({"use_listings_cache": False} if "://" in url else {})
            )

    def list_snapshots(self) -> list[SnapshotId]:
        """Return the stored ids, newest first."""
        return sorted(filter(None, map(SnapshotId.parse, self.list_files())), reverse=True)

    def read_snapshot(self, snapshot_id: SnapshotId) -> Snapshot:
        """Load `snapshot_id`. Raise UnusableSnapshotError if it is missing or corrupt."""
        if (content := self.read_bytes(str(snapshot_id))) is None:
            raise UnusableSnapshotError(f"snapshot {snapshot_id} is missing from {self.url}")
        return snapshot.read_archive(io.BytesIO(content))

    def read_bytes(self, name: str) -> bytes | None:
        """Return None if there is no such file."""
        with self._map_storage_errors():
            try:
                return self._filesystem.cat_file(f"{self._directory}/{name}")
            except FileNotFoundError, PermissionError:  # S3 gives the latter for a missing key to limited credentials
                if name in self.list_files():
                    raise
                return None

    def write_snapshot(self, snapshot_id: SnapshotId, state: Snapshot) -> None:
        self.write_file(str(snapshot_id), lambda file: snapshot.write_archive(state, file))

    def write_file(self, name: str, write_content: Callable[[IO[bytes]], object]) -> None:
        """Write the file `name` atomically."""
        with self._map_storage_errors():
            if isinstance(self._filesystem, LocalFileSystem):
                _write_and_rename(Path(self._directory, name), write_content)
            else:
                write_content(buffer := io.BytesIO())
                if not self._upload_file(name, buffer.getvalue()):
                    self._filesystem.makedirs(self._directory, exist_ok=True)
                    self._filesystem.pipe_file(f"{self._directory}/{name}", buffer.getvalue())

    def remove_file(self, name: str) -> None:
        with self._map_storage_errors(), suppress(FileNotFoundError):
            self._filesystem.rm_file(f"{self._directory}/{name}")

    def prune_snapshots(self, committed: SnapshotId) -> None:
        """Remove the partial files older than `committed`, and all but its latest few predecessors."""
        ids = {name: SnapshotId.parse(name.removesuffix(".part")) for name in self.list_files()}
        older = {name: snapshot_id for name, snapshot_id in ids.items() if snapshot_id and snapshot_id < committed}
        complete = sorted(
            (snapshot_id for name, snapshot_id in older.items() if name == str(snapshot_id)), reverse=True
        )
        for name in older.keys() - set(map(str, complete[:_KEPT_PREDECESSOR_COUNT])):
            self.remove_file(name)

    def list_files(self) -> list[str]:
        return self._list_directory() or []

    def require_directory(self, committed: str) -> None:
        """A commit names the snapshot `committed`, so a store without its directory is not the real one."""
        if self._list_directory() is None:
            raise UnavailableError(
                f"the group's commit names snapshot {committed}, but {self.url} does not exist; mount the volume or "
                "correct state. If the snapshots are lost for good, create that directory with any file in it"
            )

    def _list_directory(self) -> list[str] | None:
        with self._map_storage_errors():
            with suppress(FileNotFoundError):
                return [path.rpartition("/")[2] for path in self._filesystem.ls(self._directory, detail=False)]
            if not isinstance(self._filesystem, LocalFileSystem):
                # A listing fails alike for an empty prefix and a missing bucket. Only a write distinguishes them
                # without access to the bucket itself.
                with suppress(PermissionError):
                    if self._upload_file(_PROBE_NAME, b""):
                        self._filesystem.rm_file(f"{self._directory}/{_PROBE_NAME}")
        return None

    def _upload_file(self, name: str, content: bytes) -> bool:
        """Return False if the store needs the directory to be made first. A missing bucket is never created."""
        try:
            self._filesystem.pipe_file(f"{self._directory}/{name}", content)
        except FileNotFoundError:
            root = self._filesystem.root_marker + self._directory.lstrip("/").partition("/")[0]
            if not self._filesystem.exists(root):
                raise FileNotFoundError(f"bucket or top directory {root} does not exist; create it") from None
            return False
        return True

    @contextmanager
    def _map_storage_errors(self) -> Iterator[None]:
        """An unreachable store must never be treated as empty, and each filesystem has its own exception types."""
        try:
            yield
        except Exception as error:
            raise UnavailableError(f"cannot use the snapshots in {self.url}: {error}") from error


def _write_and_rename(path: Path, write_content: Callable[[IO[bytes]], object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(path.name + ".part")
    try:
        with partial_path.open("wb") as file:
            write_content(file)
            file.flush()
            os.fsync(file.fileno())
        partial_path.rename(path)
    finally:
        partial_path.unlink(missing_ok=True)
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)
    finally:
        os.close(directory_descriptor)
