"""Opening a finished file of any format."""

import codecs
import gzip
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from ..memory import FILE_HINT, require_memory
from ..protocols import ConnectorError, Contents
from ..read_options import ReadOptions
from .errors import format_option
from .limits import MAX_DOCUMENT_BYTES, MAX_HEADER_ROWS, MAX_RECORD_BYTES, check_unpacked_size
from .lines import BLOCK_BYTES, LineSplitter, mark_final_chunk
from .records.decoder import Record
from .tables.json_table import JsonTable
from .tables.parquet import decode_parquet
from .tables.workbook import decode_workbook
from .text import create_record_decoder, create_text_decoder, transcode_to_utf8

# Binary formats by their magic bytes. A decoder takes the file, the options, and the name for a series without one.
INPUT_FORMATS: dict[bytes, Callable[[IO[bytes], ReadOptions, str], Contents]] = {
    b"PAR1": decode_parquet,
    b"PK\x03\x04": decode_workbook,  # zip: xlsx, xlsb and ods
    b"\xd0\xcf\x11\xe0": decode_workbook,  # xls
}
_GZIP_MAGIC = b"\x1f\x8b"
_MAX_MAGIC_BYTES = 16
_ITEM_BYTES = 64  # of memory for each comma in a JSON array that is split into its items
_JSON_BLOCK_RECORDS = 10_000  # bounds the decoded objects that exist at one time


def read_chunks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    while start < end and (data := os.pread(file.fileno(), min(BLOCK_BYTES, end - start), start)):
        start += len(data)
        yield data


def get_file_size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def get_default_series_name(path: Path) -> str:
    """Return the name for a series that the file at `path` does not name."""
    return os.fsencode(Path(path.name.removesuffix(".gz")).stem).decode(errors="replace")


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefix errors with `source`, and convert I/O errors to ConnectorError."""
    try:
        yield
    except ConnectorError as error:
        raise type(error)(f"{source}: {error}") from None
    except MemoryError:
        raise ConnectorError(f"{source}: not enough memory to read the input; {FILE_HINT}") from None
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise ConnectorError(f"{source}: cannot read the input: {getattr(error, 'strerror', None) or error}") from None


def is_appendable(file: IO[bytes], options: ReadOptions) -> bool:
    """Whether `file` is line-oriented text, to which rows can be appended."""
    is_binary = os.pread(file.fileno(), _MAX_MAGIC_BYTES, 0).startswith((_GZIP_MAGIC, *INPUT_FORMATS))
    return not (is_binary or _has_wide_encoding(options) or _read_json_document(file, options))


def open_contents(file: IO[bytes], options: ReadOptions, default_name: str, exit_stack: ExitStack) -> Contents:
    def spool_stream(stream: Any, compressed_file: IO[bytes] | None = None) -> IO[bytes]:
        temporary_file = exit_stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        while data := stream.read(BLOCK_BYTES):
            temporary_file.write(data)
            check_unpacked_size(temporary_file.tell(), (compressed_file or temporary_file).tell())
        temporary_file.seek(0)
        return temporary_file

    options = replace(options, is_finished=True)
    if not file.seekable():
        file = spool_stream(file)
    if os.pread(file.fileno(), 2, 0) == _GZIP_MAGIC:
        file = spool_stream(gzip.GzipFile(fileobj=file, mode="rb"), file)
    head = os.pread(file.fileno(), _MAX_MAGIC_BYTES, 0)
    for magic, decode_file in INPUT_FORMATS.items():
        if head.startswith(magic):
            return decode_file(file, options, default_name)
    if _has_wide_encoding(options):
        file = spool_stream(codecs.EncodedFile(file, "utf-8", options.format.encoding))
        options = replace(options, format=replace(options.format, encoding="utf-8"))
    elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ConnectorError(f"the file is not UTF-8; give {format_option('format.encoding', 'utf-16')}")
    if records := _read_json_document(file, options):
        decode = create_record_decoder(records[:MAX_HEADER_ROWS], options, default_name).decode
        blocks = [records[index : index + _JSON_BLOCK_RECORDS] for index in range(0, len(records), _JSON_BLOCK_RECORDS)]
        JsonTable(records[:MAX_HEADER_ROWS], blocks, options)  # refuses a second dimension
        return Contents(map(decode, blocks))
    chunks = partial(read_chunks, file, 0, get_file_size(file))
    decoder, splitter = create_text_decoder(chunks, True, options, default_name), LineSplitter()
    batches = (decoder.decode(splitter, *chunk) for chunk in mark_final_chunk(chunks(), True))
    return Contents(batches, decoder.description, get_file_size(file) // BLOCK_BYTES)


def _has_wide_encoding(options: ReadOptions) -> bool:
    """Whether a newline takes more than one byte in the encoding, as in UTF-16."""
    return b"\n".decode(options.format.encoding, "ignore") != "\n"


def _read_json_document(file: IO[bytes], options: ReadOptions) -> list[Record]:
    """Return the items of a file that is one multi-line or oversized JSON value, and otherwise nothing."""
    head = os.pread(file.fileno(), MAX_RECORD_BYTES + 1, 0).removeprefix(codecs.BOM_UTF8).lstrip()
    first_line = head.partition(b"\n")[0]
    if not head.startswith((b"[", b"{")) or get_file_size(file) > MAX_DOCUMENT_BYTES or _split_json_items(first_line):
        return []
    document = b"".join(read_chunks(file, 0, get_file_size(file))).removeprefix(codecs.BOM_UTF8)
    (document,) = transcode_to_utf8([document], options.format.encoding)
    require_memory(document.count(b",") * _ITEM_BYTES, "the items of a JSON array")
    return [Record(bytes(item), number) for number, item in enumerate(_split_json_items(document), 1)]


def _split_json_items(text: bytes) -> list[msgspec.Raw]:
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith(b"["):
            return msgspec.json.decode(text, type=list[msgspec.Raw])
        return [msgspec.json.decode(text, type=msgspec.Raw)]
    return []
