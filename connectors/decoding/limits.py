"""Bounds on input, set well above real use. docs/input.md states them."""

from ..protocols import ConnectorError

MAX_RECORD_BYTES = 8 * 2**20  # bytes in a message or a line
MAX_DOCUMENT_BYTES = 128 * 2**20  # bytes in a JSON file that is one array
MAX_DEPTH = 64  # of nested JSON
MAX_NAME_LENGTH = 512  # characters in a series name or an id
MAX_CELL_LENGTH = 128  # characters in a time or a number
MAX_ROW_LINES = 20  # that one CSV row may span, through quoted line breaks
MAX_HEADER_ROWS = 200  # rows before a table's data
MAX_QUOTED_RECORD_LENGTH = 64 * 2**10  # characters of a record that its reject keeps
MAX_QUOTED_CELL_LENGTH = 60  # characters of a cell, a name or a path in an error message
MAX_COLUMNS = 100_000  # in a CSV row
MAX_SAMPLE_BYTES = 4 * MAX_RECORD_BYTES  # at the start of a text file, from which its format is inferred
MAX_UNPACKED_BYTES = 4 * 2**30  # of a compressed file or a pipe
MAX_COMPRESSION_RATIO = 250
RATIO_EXEMPT_BYTES = 64 * 2**20  # unpacked, up to which any ratio is accepted


def check_unpacked_size(unpacked_bytes: int, packed_bytes: int) -> None:
    """Raise ConnectorError if `packed_bytes` of input have expanded beyond the limits."""
    hint = "if it is valid, pass it as an uncompressed file"
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise ConnectorError(f"the input unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB; {hint}")
    if unpacked_bytes > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * packed_bytes):
        raise ConnectorError(
            f"the input unpacks to more than the limit of {MAX_COMPRESSION_RATIO} times its size; {hint}"
        )
