"""Reading one file of a source: first its initial contents, in time order, then the appended lines."""

import logging
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from copy import copy
from functools import partial
from typing import IO

import msgspec

from tickcast.pipelines.batches import NO_TICKS

from ..decoding.errors import NoDataError, NoTableError
from ..decoding.formats import get_file_size, is_appendable, open_contents, read_chunks
from ..decoding.lines import BLOCK_BYTES, LineSplitter, mark_final_chunk
from ..decoding.ordering import SortedTicks, limit_memory
from ..decoding.summary import describe_ticks
from ..decoding.tables.decoder import TableDialect
from ..decoding.text import TextDecoder, create_text_decoder
from ..protocols import Decoded
from ..read_options import ReadOptions

log = logging.getLogger(__name__)

_BATCH_TICKS = 10_000  # small enough that commits and requests are served between batches
_APPENDED_BLOCK_BYTES = 2**18  # of appended lines in one batch, for the same reason
_FINGERPRINT_BYTES = 1024  # at each end of what was read, to detect a file that is rewritten in place


class Position(msgspec.Struct, omit_defaults=True):
    """How much of a file has been delivered. It is stored in snapshots, under the keys in `name`."""

    # The size of the initial contents, which are delivered in time order.
    initial_size: int = msgspec.field(default=0, name="held")
    # Whether their last line counts without a terminator.
    is_complete: bool = msgspec.field(default=False, name="complete")
    tick_count: int = msgspec.field(default=0, name="ticks")  # delivered from the initial contents
    reject_count: int = msgspec.field(default=0, name="rejects")
    line: int = 0  # the next appended line, or 0 until the initial contents have been delivered
    offset: int = 0  # the bytes that this position covers
    checksum: int = 0  # their CRC-32
    # Of this file or, until its format is inferred, of the file that it replaced.
    dialect: TableDialect | None = msgspec.field(default=None, name="habits")


def compute_checksum(file: IO[bytes], start: int, end: int, checksum: int = 0) -> int:
    """Return the CRC-32 `checksum`, extended by the bytes from `start` to `end`."""
    for chunk in read_chunks(file, start, end):
        checksum = zlib.crc32(chunk, checksum)
    return checksum


class FileReader:
    def __init__(self, file: IO[bytes], options: ReadOptions, default_name: str, position: Position) -> None:
        self.file = file
        self.position = position
        self._options = options
        self._default_name = default_name
        self.is_appendable = True
        self._exit_stack = ExitStack()
        self._exit_stack.enter_context(file)
        self._decoder: TextDecoder | None = None
        self._initial_batches: Iterator[Decoded] | None = None
        self._splitter = LineSplitter()
        self._read_offset = position.offset  # includes an unterminated line
        self._fingerprint = self._read_fingerprint()
        self._size_without_data = -1  # the size at which the file last had no data

    def read_batch(self, is_final: bool) -> Decoded | None:
        """Return the next batch, or None if there is none now. `is_final` means that nothing more will be written."""
        if self._initial_batches is None and not self._initialize_decoder(is_final):
            return None
        if self._initial_batches and (decoded := next(self._initial_batches, None)):
            return decoded
        data = os.pread(self.file.fileno(), _APPENDED_BLOCK_BYTES, self._read_offset) if self._decoder else b""
        if not self._decoder or not (data or (is_final and self._splitter.buffered)):
            return None
        decoded = self._decoder.decode(self._splitter, data, is_final and not data)
        self._advance_position(self._read_offset + len(data))
        return decoded

    def is_intact(self) -> bool:
        """Whether the file still holds the bytes that were read."""
        return self._fingerprint == self._read_fingerprint()

    def get_lag(self) -> int:
        read_byte_count = self._read_offset if self.position.line else 0
        return max(get_file_size(self.file) - read_byte_count, 0)

    def close(self) -> None:
        self._exit_stack.close()

    def _initialize_decoder(self, is_final: bool) -> bool:
        position, is_resumed = self.position, self.position.initial_size > 0
        initial_size, is_complete = (
            (position.initial_size, position.is_complete) if is_resumed else (get_file_size(self.file), is_final)
        )
        if initial_size == self._size_without_data and not is_final:
            return False
        self.is_appendable = not initial_size or is_appendable(self.file, self._options)
        try:
            if self.is_appendable:
                chunks = partial(read_chunks, self.file, 0, initial_size)
                is_complete = is_complete or (not is_resumed and self._ends_in_complete_json(initial_size))
                decoder = create_text_decoder(chunks, is_complete, self._options, self._default_name, position.dialect)
                self._decoder = decoder
                position.dialect = decoder.dialect
                batches: Iterable[Decoded] = (
                    decoder.decode(self._splitter, *chunk) for chunk in mark_final_chunk(chunks(), is_complete)
                )
            else:
                batches = open_contents(self.file, self._options, self._default_name, self._exit_stack).batches
        except NoDataError as error:
            if isinstance(error, NoTableError):
                if is_final or not self.is_appendable:
                    raise
                log.warning("no data in the file yet", extra={"file": self._default_name, "cause": str(error)})
            self._size_without_data = initial_size
            return False
        if not is_resumed:
            position.initial_size = initial_size
            position.is_complete = is_complete
            position.offset = initial_size
            position.checksum = compute_checksum(self.file, 0, initial_size)
        self._read_offset = position.offset
        self._fingerprint = self._read_fingerprint()
        if position.line:
            self._splitter = LineSplitter(position.offset, position.line)
            batches = ()
            self._restore_decoder_state()
        self._initial_batches = iter(()) if position.line else self._deliver_initial_contents(batches, is_resumed)
        return True

    def _restore_decoder_state(self) -> None:
        """Decode the lines before the position again, where the result of a later line depends on them."""
        if self._decoder and self._decoder.is_stateful:
            splitter = LineSplitter()
            for chunk in mark_final_chunk(read_chunks(self.file, 0, self.position.offset), True):
                self._decoder.decode(splitter, *chunk)

    def _deliver_initial_contents(self, batches: Iterable[Decoded], is_resumed: bool) -> Iterator[Decoded]:
        position, parts, seen_reject_count = self.position, [], 0
        for decoded in limit_memory(batches, position.initial_size // BLOCK_BYTES if self._decoder else 0):
            parts.append(decoded.ticks)
            rejects = decoded.rejects[max(position.reject_count - seen_reject_count, 0) :]
            seen_reject_count += len(decoded.rejects)
            position.reject_count += len(rejects)
            yield Decoded(NO_TICKS, rejects, {} if is_resumed else decoded.skipped)
        ticks = SortedTicks(parts)
        if self._decoder and self._splitter.buffered and ticks.is_newest_first:
            # Rows are not appended in descending order, so an unterminated last line that continues it is complete.
            final_splitter = copy(self._splitter)
            last_ticks = self._decoder.decode(final_splitter, b"", True).ticks
            if len(last_ticks) and last_ticks.time[0] <= ticks.unsorted.time[-1]:
                ticks = SortedTicks([ticks.unsorted, last_ticks])
                self._splitter = final_splitter
        if self._splitter.buffered:
            log.info("the last line will be read once it ends", extra={"file": self._default_name})
        log.info(
            "file read",
            extra={"file": self._default_name, "understood": describe_ticks(ticks.unsorted, self._options.timezone)},
        )
        for batch in ticks.iterate_batches(position.tick_count, _BATCH_TICKS):
            position.tick_count += len(batch)
            yield Decoded(batch)
        if self._decoder:
            position.offset = 0
            position.checksum = 0
            self._advance_position(self._read_offset)

    def _advance_position(self, read_offset: int) -> None:
        position, splitter = self.position, self._splitter
        position.checksum = compute_checksum(self.file, position.offset, splitter.offset, position.checksum)
        position.offset = splitter.offset
        position.line = splitter.line
        self._read_offset = read_offset
        self._fingerprint = self._read_fingerprint()

    def _read_fingerprint(self) -> bytes:
        size = min(_FINGERPRINT_BYTES, self._read_offset)
        return os.pread(self.file.fileno(), size, 0) + os.pread(self.file.fileno(), size, self._read_offset - size)

    def _ends_in_complete_json(self, initial_size: int) -> bool:
        tail = os.pread(self.file.fileno(), min(BLOCK_BYTES, initial_size), max(initial_size - BLOCK_BYTES, 0))
        try:
            return isinstance(msgspec.json.decode(tail.rpartition(b"\n")[2]), dict | list)
        except ValueError, RecursionError:
            return False
