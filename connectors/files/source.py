"""A file as a source, followed through appends, rotation and replacement."""

import logging
import os
import time
from pathlib import Path
from typing import IO, Any

import msgspec

from ..decoding.errors import NoTableError
from ..decoding.formats import get_default_series_name, get_file_size, prefix_errors
from ..protocols import Assigned, ConnectorError, Decoded, Delivery, Event, Revoked
from ..read_options import ReadOptions
from .archives import Archive
from .reader import FileReader, Position, compute_checksum
from .rotation import RotationState, RotationTracker

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.025
_IDLE_POLL_INTERVAL_SECONDS = 0.1  # wake-ups are most of an idle daemon's CPU time
_IDLE_AFTER_SECONDS = 5.0  # without a change to the file


class FileSource:
    def __init__(self, path: Path, options: ReadOptions, follow: bool, position: dict[str, Any] | None = None) -> None:
        """`position` is that of an earlier source of `path`."""
        self._path = path
        self._options = options
        self._follow = follow
        self._events: list[Event] = [Assigned(origin=path.name)]
        position = position or {}
        self._position = msgspec.convert(position, Position)
        self._rotation = RotationTracker(path, msgspec.convert(position.get("rotation", {}), RotationState))
        self._reader: FileReader | None = None
        self._idle_file_state: tuple[int, ...] | None = None  # the state of the file when it last had nothing new
        self._changed_at = time.monotonic()
        self.is_drained = False
        self.is_finished = False
        with prefix_errors(path):
            if is_untracked := "rotation" not in position:  # a new stream, or a position of snapshot version 1
                self._rotation.skip_archives(until=None)
            archive = self._open_next_file()
            if is_untracked and self._reader and self._position.initial_size:
                self._rotation.skip_archives(until=archive)
                self._rotation.record_prefix(self._reader.file, self._position.offset, is_new_file=True)
            if not (follow or self._reader):
                path.stat()  # raises FileNotFoundError
        self.is_position_lost = self._position.offset < position.get("offset", 0)

    @property
    def position(self) -> dict[str, Any]:
        """What has been polled so far, as JSON values."""
        return msgspec.to_builtins(self._position) | {"rotation": msgspec.to_builtins(self._rotation.state)}

    def poll(self, timeout: float) -> list[Event]:
        events = self._events
        self._events = []
        deadline = time.monotonic() + timeout
        while not self.is_drained:
            if (state := self._get_file_state()) != self._idle_file_state:
                self._changed_at = time.monotonic()
                with prefix_errors(self._path):
                    decoded = self._read_batch()
                if decoded:
                    return [*events, Delivery(decoded)]
                self._idle_file_state = state
            if events or self.is_drained or (remaining_seconds := deadline - time.monotonic()) <= 0:
                break
            is_idle = time.monotonic() > self._changed_at + _IDLE_AFTER_SECONDS
            time.sleep(min(_IDLE_POLL_INTERVAL_SECONDS if is_idle else _POLL_INTERVAL_SECONDS, remaining_seconds))
        return events

    def get_lag(self) -> int:
        if not self._reader or self.is_drained:
            return 0
        return self._reader.get_lag() + (self._get_path_size() if self._is_rotated(self._reader) else 0)

    def keep_alive(self) -> list[Revoked]:
        """A file has no session to keep alive."""
        return []

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def _read_batch(self) -> Decoded | None:
        while True:
            # Until a file has data, a copy-and-truncate rotation shows only in the archive that it leaves.
            if not self._reader or not (self._position.initial_size or self._is_rotated(self._reader)):
                self._open_next_file()
            if not (reader := self._reader):
                self.is_drained = not self._follow
                self.is_finished = self.is_drained
                return None
            is_superseded = self._is_superseded(reader)
            if not reader.is_intact() or (is_superseded and self._position.offset and self._is_longer_copy()):
                self._open_next_file()
            elif decoded := self._read_file(reader, is_superseded):
                return decoded
            elif is_superseded:
                self._rotation.record_finished(reader.file)
                self._position = Position(dialect=self._position.dialect)
                self._open_next_file()
            else:
                self.is_drained = not (self._follow and reader.is_appendable)
                self.is_finished = self.is_drained
                return None

    def _read_file(self, reader: FileReader, is_superseded: bool) -> Decoded | None:
        had_data = self._position.initial_size > 0
        try:
            decoded = reader.read_batch(is_final=is_superseded or not self._follow)
        except NoTableError as error:
            if not is_superseded:
                raise
            log.warning("a rotated file has no data", extra={"file": str(self._path), "cause": str(error)})
            return None
        if self._position.offset:
            self._rotation.record_prefix(reader.file, self._position.offset, is_new_file=not had_data)
        return decoded

    def _open_next_file(self) -> Archive | None:
        """Resume in the file that holds what was read, or else start the oldest unread one.

        Return the archive in which reading resumes, if it does in one.
        """
        self.close()
        self._reader = None
        if self._path.exists() and not self._path.is_file():
            raise ConnectorError("the path is not a regular file; read a pipe through stdin")
        if self._position.offset:
            for archive in (None, *self._rotation.list_copies()):
                if self._start_reader(archive):
                    return archive
            log.warning("the file was truncated or replaced; reading it anew", extra={"file": str(self._path)})
            self._position = Position(dialect=self._position.dialect)
        # A rotation may rename the archive between listing and opening, or take the file at the path.
        while True:
            archive = self._rotation.find_oldest_unread()
            self._start_reader(archive)
            if archive == self._rotation.find_oldest_unread():
                return None
            self.close()
            self._reader = None

    def _start_reader(self, archive: Archive | None) -> bool:
        """Read `archive`, or without one the file at the path, if it exists and holds what was read."""
        try:
            file = archive.open() if archive else self._path.open("rb")
        except FileNotFoundError:
            return False
        if not self._matches_position(file):
            file.close()
            return False
        self._reader = FileReader(file, self._options, get_default_series_name(self._path), self._position)
        return True

    def _matches_position(self, file: IO[bytes]) -> bool:
        offset = self._position.offset
        return get_file_size(file) >= offset and compute_checksum(file, 0, offset) == self._position.checksum

    def _is_longer_copy(self) -> bool:
        """Whether the file at the path extends the one that was read, as after an edit or a new download."""
        try:
            with self._path.open("rb") as file:
                return self._matches_position(file)
        except FileNotFoundError:
            return False

    def _is_rotated(self, reader: FileReader) -> bool:
        try:
            return not os.path.samestat(self._path.stat(), os.fstat(reader.file.fileno()))
        except FileNotFoundError:
            return True

    def _is_superseded(self, reader: FileReader) -> bool:
        """Whether a newer file has data. Until then, the writer may still append to the rotated one."""
        return self._is_rotated(reader) and bool(self._get_path_size() or self._rotation.find_oldest_unread())

    def _get_path_size(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0

    def _get_file_state(self) -> tuple[int, ...]:
        size = get_file_size(self._reader.file) if self._reader else -1
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return (size,)
        return size, status.st_ino, status.st_size, status.st_mtime_ns


def open_source(target: str, options: ReadOptions, follow: bool, position: dict[str, Any] | None) -> FileSource:
    return FileSource(Path(target), options, follow, position)
