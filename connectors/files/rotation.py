"""Tracking which of a source's rotated files are unread, and their order.

Rotation renames and compresses files, and reuses their inodes, so files are identified by their first bytes.
"""

import os
import zlib
from pathlib import Path
from typing import IO

import msgspec

from .archives import HEAD_BYTES, Archive, list_archives

_MAX_ABSENT_CHECKSUMS = 64  # checksums kept of archives that are gone, since a listing during a rotation can miss one


class RotationState(msgspec.Struct):
    # CRC-32 of the head of each archive that was read, or predates the stream.
    finished_checksums: list[int] = msgspec.field(default_factory=list, name="finished")
    # Length and CRC-32 of the start of the previous file and the current one, to which a writer may have appended.
    prefixes: list[tuple[int, int]] = []


class RotationTracker:
    def __init__(self, path: Path, state: RotationState) -> None:
        self._path = path
        self.state = state

    def skip_archives(self, until: Archive | None) -> None:
        """Start tracking: every archive counts as read, except those that by its name follow `until`."""

        def is_later(archive: Archive) -> bool:
            if until is None or archive.name_pattern != until.name_pattern:
                return False
            return archive.numbers > until.numbers if archive.is_dated else archive.numbers < until.numbers

        self.state.finished_checksums = [
            zlib.crc32(archive.head) for archive in list_archives(self._path) if not is_later(archive)
        ]

    def record_prefix(self, file: IO[bytes], offset: int, is_new_file: bool) -> None:
        """Record that `file` has been read up to `offset`."""
        prefixes, length = self.state.prefixes, min(offset, HEAD_BYTES)
        if is_new_file or not prefixes or prefixes[-1][0] != length:
            head = os.pread(file.fileno(), length, 0)
            if len(head) == length:  # unless it has just been truncated
                earlier = prefixes[-1:] if is_new_file else prefixes[:-1]
                self.state.prefixes = [*earlier, (length, zlib.crc32(head))]

    def record_finished(self, file: IO[bytes]) -> None:
        """Record that `file` has been read to its end, and with it any backup that was taken while it grew."""
        head = os.pread(file.fileno(), HEAD_BYTES, 0)
        copies = [archive.head for archive in list_archives(self._path) if head.startswith(archive.head)]
        self.state.finished_checksums += map(zlib.crc32, [head, *copies])

    def list_copies(self) -> list[Archive]:
        """Return the archives that may be the file that was being read."""
        archives = list_archives(self._path)
        return list(filter(self._has_prefix, archives)) if self.state.prefixes else archives

    def find_oldest_unread(self) -> Archive | None:
        archives = list_archives(self._path)
        checksums = set(self.state.finished_checksums)
        own_patterns = {candidate.name_pattern for candidate in archives if self._has_prefix(candidate)}
        finished: list[Archive] = []
        unread: list[Archive] = []
        for archive in archives:
            if zlib.crc32(archive.head) in checksums or self._has_prefix(archive):
                finished.append(archive)
            elif archive.tag and (self._is_standard_name(archive) or archive.name_pattern in own_patterns):
                unread.append(archive)
        present_checksums = {zlib.crc32(candidate.head) for candidate in finished}
        absent_checksums = [checksum for checksum in self.state.finished_checksums if checksum not in present_checksums]
        self.state.finished_checksums = [*absent_checksums[-_MAX_ABSENT_CHECKSUMS:], *sorted(present_checksums)]
        return _select_oldest(unread, finished) if unread else None

    def _is_standard_name(self, archive: Archive) -> bool:
        """STEM-2.SUFFIX may be another source, so such a scheme counts only once it has taken a file that was read."""
        separators = (".", "-", "_") if self._path.suffix or archive.is_dated else (".",)
        return archive.name.startswith(tuple(self._path.name + separator for separator in separators))

    def _has_prefix(self, archive: Archive) -> bool:
        return any(zlib.crc32(archive.head[:length]) == checksum for length, checksum in self.state.prefixes)


def _select_oldest(unread: list[Archive], finished: list[Archive]) -> Archive:
    """Dates rise with time. Indices fall (logrotate) or rise (log4j), as those of the `finished` archives show."""
    # Compressing may set the modification time, which is why it only chooses between schemes and breaks ties.
    earliest_modified = min(
        unread,
        key=lambda archive: (not archive.is_compressed, archive.modified_ns, [-number for number in archive.numbers]),
    )
    group = sorted(
        (archive for archive in unread if archive.name_pattern == earliest_modified.name_pattern),
        key=lambda archive: archive.numbers,
    )
    earlier = [archive.numbers for archive in finished if archive.name_pattern == earliest_modified.name_pattern]
    if earliest_modified.is_dated or (earlier and max(earlier) < group[0].numbers):
        return group[0]
    return group[-1] if earlier else earliest_modified
