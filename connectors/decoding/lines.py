"""Splitting a stream of bytes into numbered lines."""

import codecs
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .limits import MAX_RECORD_BYTES

BLOCK_BYTES = 2**19  # read at a time; amortizes the cost of a batch


class Lines(NamedTuple):
    texts: list[bytes]  # including their terminators
    first_line: int  # the line number of texts[0]


class LineSplitter:
    """Buffers an unterminated line. Of an oversized one it keeps only enough bytes for it to be rejected."""

    def __init__(self, offset: int = 0, line: int = 1) -> None:
        self.offset = offset  # of the first byte that `split` has not returned
        self.line = line
        self._buffer = b""
        self._dropped_byte_count = 0

    def split(self, data: bytes, is_final: bool) -> Lines:
        if len(self._buffer) > MAX_RECORD_BYTES + 1 and not is_final and not _has_line_end(self._buffer[-1:] + data):
            self._dropped_byte_count += len(data)
            return Lines([], self.line)
        texts = (self._buffer + data).splitlines(keepends=True)
        size = len(self._buffer) + len(data)
        self._buffer = b"" if is_final or not texts or texts[-1].endswith(b"\n") else texts.pop()
        if texts:
            self.offset += size - len(self._buffer) + self._dropped_byte_count
            self._dropped_byte_count = 0
            if self.line == 1:
                texts[0] = texts[0].removeprefix(codecs.BOM_UTF8)
        if len(self._buffer) > MAX_RECORD_BYTES + 2:
            self._dropped_byte_count += len(self._buffer) - MAX_RECORD_BYTES - 2
            self._buffer = self._buffer[: MAX_RECORD_BYTES + 1] + self._buffer[-1:]
        self.line += len(texts)
        return Lines(texts, self.line - len(texts))

    def unread_lines(self, texts: list[bytes]) -> None:
        """Return `texts`, the last lines of `split`, to the buffer, because they start an unterminated row."""
        self._buffer = b"".join(texts) + self._buffer
        self.offset -= sum(map(len, texts))
        self.line -= len(texts)

    @property
    def buffered(self) -> bytes:
        return self._buffer


def _has_line_end(data: bytes) -> bool:
    return b"\n" in data or b"\r" in data


def mark_final_chunk(chunks: Iterable[bytes], is_complete: bool) -> Iterator[tuple[bytes, bool]]:
    """Yield each chunk and whether it ends the input. With `is_complete`, an empty last chunk does."""
    for chunk in chunks:
        yield chunk, False
    if is_complete:
        yield b"", True
