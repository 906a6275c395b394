"""Which series each partition holds, exchanged between replicas through the state store."""

import logging
import re
import secrets
import time
from concurrent.futures import Executor, Future
from contextlib import suppress

import msgspec

from tickcast.connectors.protocols import UnavailableError
from tickcast.pipelines.partitions.placement import SeriesCopy

from .snapshot_store import SnapshotStore

log = logging.getLogger(__name__)

_FILE_NAME_PATTERN = re.compile(r"(\d+)-[0-9a-f]+\.json")


class SeriesIndex(msgspec.Struct, frozen=True):
    """One partition's entry. Its owner writes it after the snapshots that it refers to."""

    series: frozenset[str]
    copies: dict[str, SeriesCopy] = {}  # of the series that another partition holds too
    requests: dict[int, str] = {}  # by partition: a token that asks it for an up-to-date snapshot
    responses: frozenset[str] = frozenset()  # the tokens that this partition's latest snapshot answers


class SeriesIndexStore:
    """Files are immutable, so that one listing shows every change. All I/O runs on the snapshot thread."""

    def __init__(self, url: str, executor: Executor, stream: str) -> None:
        self._store = SnapshotStore(url)
        self._executor = executor
        self._stream = stream
        self._file_names: dict[int, str] = {}
        self._pending_refresh: Future[None] | None = None
        self._pending_writes: dict[int, Future[None]] = {}
        self._is_failing = False
        self.indexes: dict[int, SeriesIndex] = {}  # as last read or written; replaced whole, never mutated

    def start_refresh(self, wait: bool = False) -> None:
        if wait or self._pending_refresh is None or self._pending_refresh.done():
            self._pending_refresh = self._executor.submit(self._read_changed_indexes)
        if wait:
            self._pending_refresh.result()

    def start_write(self, partition: int, index: SeriesIndex) -> None:
        """Skipped if `index` is stored already, or while the partition's previous write is running."""
        previous = self._pending_writes.get(partition)
        if (previous is None or previous.done()) and index != self.indexes.get(partition):
            self._pending_writes[partition] = self._executor.submit(self._write_index, partition, index)

    def _list_files(self) -> list[tuple[int, str]]:
        """Return (partition, file name), oldest first."""
        matches = filter(None, map(_FILE_NAME_PATTERN.fullmatch, self._store.list_files()))
        return sorted((int(match[1]), match[0]) for match in matches)

    def _read_changed_indexes(self) -> None:
        try:
            for partition, name in dict(self._list_files()).items():
                if name != self._file_names.get(partition) and (content := self._store.read_bytes(name)):
                    with suppress(msgspec.DecodeError):  # the owner's next write replaces a corrupt file
                        self._cache_index(partition, name, msgspec.json.decode(content, type=SeriesIndex))
        except UnavailableError as error:
            self._report_failure(error)

    def _write_index(self, partition: int, index: SeriesIndex) -> None:
        name = f"{partition}-{time.time_ns():016x}{secrets.token_hex(4)}.json"
        try:
            self._store.write_file(name, lambda file: file.write(msgspec.json.encode(index)))
            for owner, other_name in self._list_files():
                if owner == partition and other_name != name:
                    self._store.remove_file(other_name)
        except UnavailableError as error:
            self._report_failure(error)
        else:
            self._cache_index(partition, name, index)

    def _cache_index(self, partition: int, name: str, index: SeriesIndex) -> None:
        self._file_names[partition] = name
        self._is_failing = False
        self.indexes = self.indexes | {partition: index}

    def _report_failure(self, error: UnavailableError) -> None:
        if not self._is_failing:
            log.warning("series index unavailable", extra={"stream": self._stream, "cause": str(error)})
        self._is_failing = True
