"""Decoding a spreadsheet workbook."""

import os
import zipfile
from contextlib import suppress
from typing import IO

from tickcast.connectors.protocols import ConnectorError, Contents
from tickcast.connectors.read_options import ReadOptions

from ..errors import NoDataError, format_option
from ..limits import check_unpacked_size
from . import container_worker
from .containers import run_worker
from .decoder import Rows, TableDecoder

# The worker's memory limit, which a table fits and the empty cells up to a stray one do not.
_WORKBOOK_BASE_BYTES = 256 * 2**20
_WORKBOOK_BYTES_PER_FILE_BYTE = 200
_STRAY_CELL_HINT = (
    "a sheet may have a stray cell far from its table (Ctrl+End selects it); delete the rows and columns beyond the "
    "table, or save the sheet as CSV"
)


def decode_workbook(file: IO[bytes], options: ReadOptions, default_name: str) -> Contents:
    """Decode the sheet in `format.sheet`, or else the only one that holds data."""
    sheets: dict[str, Contents] = {}
    errors = []
    for sheet_name, rows in _read_workbook(file, options.format.sheet).items():
        try:
            decoder = TableDecoder([rows], options, default_name)
            sheets[sheet_name] = Contents(
                map(decoder.decode, [rows]), f"sheet {sheet_name!r}; {decoder.layout.describe_roles()}"
            )
        except ConnectorError as error:
            errors.append(error)
    if len(sheets) > 1:
        hint = format_option("format.sheet", next(iter(sheets)))
        raise ConnectorError(f"the sheets {', '.join(map(repr, sheets))} all hold data; choose one with {hint}")
    if not sheets:
        no_sheets = NoDataError("the workbook has no sheets")
        raise min(errors, key=lambda error: isinstance(error, NoDataError), default=no_sheets)
    return next(iter(sheets.values()))


def _read_workbook(file: IO[bytes], sheet_name: str | None) -> dict[str, Rows]:
    """Return the rows of `sheet_name`, or of every sheet if it is None."""
    file_size = os.fstat(file.fileno()).st_size
    with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(file) as archive:
        check_unpacked_size(sum(member.file_size for member in archive.infolist()), file_size)
    memory_limit = _WORKBOOK_BASE_BYTES + _WORKBOOK_BYTES_PER_FILE_BYTE * file_size
    try:
        sheet_names, sheets = run_worker(
            file, memory_limit, _STRAY_CELL_HINT, container_worker.read_sheets, sheet_name or ""
        )
    except ValueError as error:
        if "Cell limit" in str(error):
            raise ConnectorError(f"{error}; {_STRAY_CELL_HINT}") from None
        raise ConnectorError(f"the file is not a readable workbook ({error}); unpack a zip archive first") from None
    if sheet_name and not sheets:
        listed_names = ", ".join(map(repr, sheet_names))
        raise ConnectorError(f"format.sheet: there is no {sheet_name!r}; the sheets are {listed_names}")
    return {name: Rows(*sheet) for name, sheet in sheets.items()}
