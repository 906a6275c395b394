"""Appending messages to a JSON Lines file or to standard output."""

import errno
import fcntl
import logging
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, BinaryIO

import msgspec

from ..protocols import ConnectorError, Sink, UnavailableError
from .archives import list_archives
from .output_formats import JSON_LINES, OUTPUT_FORMATS

log = logging.getLogger(__name__)

_MAX_ROTATIONS = 4  # of the sink between its last snapshot and a restart, which are searched for the offset
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CHECKSUM_BYTES = 1024  # before an offset, whose checksum identifies the file


class FileOffset(msgspec.Struct, frozen=True):
    """An offset in a file sink, with a checksum that identifies the file."""

    path: str
    length: int
    checksum: int  # of the bytes just before it


class MessageIdentity(msgspec.Struct):
    stream: str
    series: str = ""
    epoch: str = "0"
    seq: int = 0


class LineSink:
    """Standard output, a pipe or a device."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name

    def send(self, keys: Sequence[str], messages: Sequence[bytes]) -> None:
        if messages:
            self._write_bytes(b"\n".join(messages) + b"\n")

    def flush(self) -> None:
        """Nothing is buffered."""

    def close(self) -> None:
        if self._file is not sys.stdout.buffer:
            self._file.close()

    def _write_bytes(self, content: bytes) -> None:
        remaining = memoryview(content)
        with _map_write_errors(self._name):
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
            self._file.flush()


class FileSink(LineSink):
    _LINE_PREFIX = b'{"stream":'  # of every line that a stream writes

    def __init__(self, path: Path) -> None:
        super().__init__(path.open("a+b", buffering=0), str(path))
        self._path = path
        self._has_appended = False
        self._needs_sync = False
        self._is_locked = False

    def send(self, keys: Sequence[str], messages: Sequence[bytes]) -> None:
        if messages:
            self._reopen_if_moved()
            self._append_lines(messages)

    def flush(self) -> None:
        if self._needs_sync:
            with _map_write_errors(self._name):
                os.fsync(self._file.fileno())
        self._needs_sync = False

    def acquire_lock(self) -> None:
        """Lock the file against other writers until it is closed."""
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConnectorError(f"another daemon is writing {self._name}; give each its own file") from None
        self._is_locked = True

    def get_offset(self) -> FileOffset:
        return self._build_offset(self._get_size())

    def truncate_to(self, offset: FileOffset, stream: str) -> None:
        """Truncate the file at `offset`, unless it has been replaced, or another writer's lines follow `offset`."""
        is_own_line = (
            self._is_partial_line(line) or self._parse_identity(line, stream)
            for line in self._iterate_lines(self._file, offset.length)
        )
        if offset == self._build_offset(offset.length) and all(is_own_line):
            self._file.truncate(offset.length)

    def read_published_seqs(self, offset: FileOffset | None, stream: str) -> dict[tuple[str, int], int]:
        """Return the last `seq` of each (series, epoch) after `offset`, and remove a partially written last line."""
        latest_seqs: dict[tuple[str, int], int] = {}
        for file, start in self._open_files_after(offset):
            for line in self._iterate_lines(file, start):
                if self._is_partial_line(line):
                    if file is self._file:
                        self._file.truncate(self._get_size() - len(line))
                elif (message := self._parse_identity(line, stream)) and message.seq:
                    latest_seqs[message.series, int(message.epoch, 16)] = message.seq
        return latest_seqs

    def _open_files_after(self, offset: FileOffset | None) -> Iterator[tuple[IO[bytes], int]]:
        """Yield each file that was written after `offset`, oldest first, and the byte at which those writes start."""
        if offset and offset == self._build_offset(offset.length):
            yield self._file, offset.length
            return
        if offset and offset.path == self._name:
            with (
                suppress(ConnectorError, OSError),
                ExitStack() as exit_stack,
            ):  # an unread archive only repeats forecasts
                newer_files: list[IO[bytes]] = []
                for archive in list_archives(self._path)[:_MAX_ROTATIONS]:
                    file = exit_stack.enter_context(archive.open())
                    if zlib.crc32(_read_before(file, offset.length)) == offset.checksum:
                        yield file, offset.length
                        yield from ((newer_file, 0) for newer_file in reversed(newer_files))
                        break
                    newer_files.append(file)
        yield self._file, 0

    def _reopen_if_moved(self) -> None:
        """Reopen the path if the file was renamed or deleted."""
        with _map_write_errors(self._name):
            with suppress(FileNotFoundError):
                if os.path.samestat(self._path.stat(), os.fstat(self._file.fileno())):
                    return
            self.flush()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            moved_file = self._file
            self._file = self._path.open("a+b", buffering=0)
            moved_file.close()
        self._has_appended = False
        if self._is_locked:
            self.acquire_lock()
        log.info("the file was moved or deleted; writing a new one", extra={"file": self._name})

    def _append_lines(self, messages: Sequence[bytes]) -> None:
        if not self._has_appended and _read_before(self._file, self._get_size())[-1:] not in (b"", b"\n"):
            self._write_bytes(b"\n")
        self._has_appended = True
        self._needs_sync = True
        super().send([], messages)

    def _is_partial_line(self, line: bytes) -> bool:
        return not line.endswith(b"\n") and self._LINE_PREFIX.startswith(line[: len(self._LINE_PREFIX)])

    def _parse_identity(self, line: bytes, stream: str) -> MessageIdentity | None:
        """Return the identity of the message in `line`, or None unless `stream` wrote it."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            if (identity := msgspec.json.decode(line, type=MessageIdentity)).stream == stream:
                return identity
        return None

    def _get_size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def _build_offset(self, length: int) -> FileOffset:
        return FileOffset(self._name, length, zlib.crc32(_read_before(self._file, length)))

    def _iterate_lines(self, file: IO[bytes], start: int) -> Iterator[bytes]:
        with open(file.fileno(), "rb", closefd=False) as buffered:
            buffered.seek(start)
            yield from buffered


def _read_before(file: IO[bytes], offset: int) -> bytes:
    return os.pread(file.fileno(), min(offset, _CHECKSUM_BYTES), max(offset - _CHECKSUM_BYTES, 0))


def open_sink(target: str, kafka_settings: object) -> Sink:
    """Open the path `target` in the format of its extension, or as JSON Lines if it is a pipe or a device."""
    path = Path(target)
    sink_class = OUTPUT_FORMATS.get(path.suffix.lower(), JSON_LINES).sink_class
    with _map_write_errors(target):
        if path.exists() and not path.is_file():
            return LineSink(path.open("wb", buffering=0), target)
        path.parent.mkdir(parents=True, exist_ok=True)
        return resolve_name(sink_class)(path) if sink_class else FileSink(path)


def open_stdout(target: str, kafka_settings: object) -> Sink:
    return LineSink(sys.stdout.buffer, "standard output")


@contextmanager
def _map_write_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        error_type = UnavailableError if error.errno in _DISK_FULL_ERRNOS else ConnectorError
        raise error_type(f"cannot write {name}: {error.strerror}") from None
