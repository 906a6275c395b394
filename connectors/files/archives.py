"""The files that rotation leaves beside a path: NAME.1, NAME-20240131.gz, STEM.1.SUFFIX and the like."""

import bz2
import gzip
import lzma
import re
import tempfile
import zlib
from collections.abc import Callable
from compression import zstd
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from ..decoding.limits import check_unpacked_size
from ..decoding.lines import BLOCK_BYTES
from ..protocols import ConnectorError

HEAD_BYTES = 2**16  # bytes at the start of a file, which identify it under any name and compression

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_READ_ERRORS = OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError
_ROTATION_TAG = r"[._-](\d[\d._:TZ-]*)"  # an index or a date
_DATE_DIGITS = 6  # a tag with fewer digits is an index


@dataclass
class Archive:
    path: Path
    name: str  # without the suffix of its compression
    tag: str  # the index or date in its name; empty in a name such as NAME.old
    modified_ns: int

    @property
    def is_compressed(self) -> bool:
        return self.name != self.path.name

    @property
    def is_dated(self) -> bool:
        return sum(map(str.isdigit, self.tag)) >= _DATE_DIGITS

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.tag)))

    @property
    def name_pattern(self) -> str:
        """The name with its digits masked, which is equal for all files of one rotation scheme."""
        return re.sub(r"\d+", "0", self.name)

    @cached_property
    def head(self) -> bytes:
        """The first bytes, decompressed. An unreadable file gets a placeholder, and fails only if it must be read."""
        try:
            with self.path.open("rb") as file:
                return (_DECOMPRESSORS[self.path.suffix](file) if self.is_compressed else file).read(HEAD_BYTES)
        except _READ_ERRORS:
            return f"unreadable since {self.modified_ns}".encode()

    def open(self) -> IO[bytes]:
        """Open the contents as a regular file, which for a compressed archive is a temporary one."""
        if not self.is_compressed:
            return self.path.open("rb")
        with self.path.open("rb") as compressed_file, ExitStack() as cleanup:
            temporary_file = cleanup.enter_context(tempfile.TemporaryFile())
            try:
                stream = _DECOMPRESSORS[self.path.suffix](compressed_file)
                while data := stream.read(BLOCK_BYTES):
                    temporary_file.write(data)
                    check_unpacked_size(temporary_file.tell(), compressed_file.tell())
                temporary_file.flush()
            except (ConnectorError, *_READ_ERRORS) as error:
                raise ConnectorError(f"cannot decompress the rotated file {self.path.name}: {error}") from None
            cleanup.pop_all()
        return temporary_file


def list_archives(path: Path) -> list[Archive]:
    """Return the non-empty files whose names could be rotations of `path`, the latest modified first."""
    tagged_name = re.compile(
        f"{re.escape(path.name)}{_ROTATION_TAG}|{re.escape(path.stem)}{_ROTATION_TAG}{re.escape(path.suffix)}"
    )
    archives: dict[str, Archive] = {}
    # Sorted, so that a file that is being compressed is preferred to its incomplete copy.
    for sibling in sorted(
        entry for entry in path.parent.glob("*") if entry.name.startswith(path.stem) and entry != path
    ):
        is_compressed = sibling.suffix in _DECOMPRESSORS and sibling.suffix != path.suffix
        name = sibling.stem if is_compressed else sibling.name
        match = tagged_name.fullmatch(name)
        if (match or sibling.name.startswith((f"{path.name}.", f"{path.name}-"))) and sibling.is_file():
            with suppress(FileNotFoundError):
                if (status := sibling.stat()).st_size:
                    tag = match[1] or match[2] if match else ""
                    archives.setdefault(name, Archive(sibling, name, tag, status.st_mtime_ns))
    return sorted(archives.values(), key=lambda archive: -archive.modified_ns)
