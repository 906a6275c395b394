"""Parsing text values: series names, ids and headers."""

import unicodedata
from functools import lru_cache

from ..errors import UnreadableError, format_option, quote_value
from ..limits import MAX_NAME_LENGTH

_NAME_CACHE_SIZE = 2**18  # above the default max_series


def format_cell(cell: object) -> str:
    """Return `cell` as stripped text, without the fraction of an integer: a spreadsheet stores 2024 as 2024.0."""
    if isinstance(cell, str):
        return cell.strip()
    return "" if cell is None else str(cell).removesuffix(".0")


def parse_id(cell: object) -> str | None:
    """Return the id in `cell`, or None if it is blank."""
    if isinstance(cell, float) and cell.is_integer():  # as spreadsheets store whole numbers
        cell = int(cell)
    if cell is None or cell != cell:
        return None
    if isinstance(cell, bool | list | dict):
        raise UnreadableError("bad_name", f"{quote_value(cell)} is neither text nor a number")
    text = str(cell)
    if len(text) > MAX_NAME_LENGTH:
        raise UnreadableError("bad_name", f"{quote_value(text)} is longer than {MAX_NAME_LENGTH} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        hint = format_option("format.encoding", "cp1252")
        raise UnreadableError(
            "bad_name", f"{quote_value(text)} is not valid text; name a file's encoding: {hint}"
        ) from None
    return text.strip("\0").strip() or None


@lru_cache(_NAME_CACHE_SIZE, typed=True)  # also makes a series' ticks share one string
def parse_name(cell: object) -> str:
    if name := parse_id(cell):
        return unicodedata.normalize("NFC", name).replace("\xa0", " ")
    raise UnreadableError("bad_name", "the series has no name")
