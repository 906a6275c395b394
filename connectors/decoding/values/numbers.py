"""Parsing formatted numbers: group separators, currencies, signs and scale suffixes."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tickcast.pipelines.batches import MAX_VALUE, Array

from ..errors import AmbiguousError, UnreadableError, format_option, quote_value
from ..limits import MAX_CELL_LENGTH

_MISSING_MARKERS = {"", ".", "..", "...", ":", "-", "--", "\u2013", "\u2014", "?", "\\n"}
_MISSING_MARKERS |= {"na", "n/a", "#n/a", "n.a.", "(na)", "nd", "nan", "<na>", "null", "none", "nil", "missing"}
_BOOLEANS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
_EXPONENTS = {"": 0, "k": 3, "K": 3, "M": 6, "B": 9, "T": 12}
_CURRENCY = r"(?:[A-Z]{0,2}[$¢£¥\u20a0-\u20c0]|USD|EUR|GBP|JPY|CHF|CNY|CAD|AUD|INR|IDR|BRL|Rp\.?|Rs\.?|kr\.?|zł|Kč|円)"
_NUMBER = re.compile(
    rf"(?P<before>[-+(]?) ?{_CURRENCY}? ?(?P<inside>[-(]?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)"
    rf"(?:[eE](?P<exponent>[-+]?\d+)|(?P<scale>[kKMBT]))? ?(?:%|{_CURRENCY})? ?(?P<after>[-)]?)"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
# By decimal mark. Indian notation has groups of two digits, as in 12,34,567.
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}([{group_mark}' ])(?:\d{{2,3}}\2)*\d{{3}})(?:[{mark}](\d+))?")
    for mark, group_mark in (".,", ",.")
}
_ASCII_PUNCTUATION = str.maketrans("\u2212\u2013\u2019", "--'")


class NumberReader:
    """Without `decimal`, a number that depends on the mark is ambiguous, except 1.234 with `has_decimal_point`."""

    def __init__(self, decimal: str | None, has_decimal_point: bool = True) -> None:
        self._marks = decimal or ".,"
        self._accepts_float_syntax = decimal == "." or (decimal is None and has_decimal_point)

    def read_number(self, cell: Any) -> float:
        """Return the number in `cell`, or NaN if it is missing. Raise UnreadableError if it is invalid."""
        if isinstance(cell, str):
            number = self._parse_text(cell)
        elif isinstance(cell, int | float) and not isinstance(cell, bool):
            number = cell
        elif cell is None:
            return math.nan
        else:
            raise UnreadableError("bad_value", f"{quote_value(cell)} is not a number")
        if abs(number) > MAX_VALUE:
            raise UnreadableError("bad_value", f"{quote_value(cell)} is beyond {MAX_VALUE:g}")
        return float(number)

    def read_optional(self, cell: Any) -> float:
        """Parse an optional field, which never rejects its tick: a boolean is 0 or 1, and an invalid cell is NaN."""
        try:
            return self.read_number(cell)
        except UnreadableError:
            return _BOOLEANS.get(str(cell).strip().lower(), math.nan)

    def read_column(self, cells: Sequence[Any]) -> Array | None:
        """Parse all `cells` with `float`, or return None if any needs the full parser."""
        with suppress(ValueError, TypeError, OverflowError):
            if self._accepts_float_syntax or "".join(cells).isdecimal():
                numbers = np.fromiter(map(float, cells), float, len(cells))
                if not (np.abs(numbers) > MAX_VALUE).any():
                    return numbers
        return None

    def _parse_text(self, text: str) -> float:
        if self._accepts_float_syntax:
            try:
                return float(text)
            except ValueError:
                pass
        if text.strip().lower() in _MISSING_MARKERS:
            return math.nan
        numbers_by_mark = parse_by_decimal_mark(text)
        numbers = {numbers_by_mark[mark] for mark in self._marks if mark in numbers_by_mark}
        if len(numbers) == 1:
            return numbers.pop()
        if numbers:
            hint = format_option("format.decimal", ".")
            candidates = f"{numbers_by_mark['.']:g} or {numbers_by_mark[',']:g}"
            detail = f"{quote_value(text)} may be {candidates}; name the decimal mark with {hint}"
            raise AmbiguousError("bad_value", detail)
        mark_detail = f" with {self._marks!r} as its decimal mark" if numbers_by_mark else ""
        raise UnreadableError("bad_value", f"{quote_value(text)} is not a number{mark_detail}")


def parse_by_decimal_mark(text: str) -> dict[str, float]:
    """Return the number that `text` means under each decimal mark with which it is valid."""
    if len(text) > MAX_CELL_LENGTH:
        return {}
    parts = _NUMBER.fullmatch(unicodedata.normalize("NFKC", text).translate(_ASCII_PUNCTUATION).strip())
    if not parts or (sign := _SIGNS.get(parts["before"] + parts["inside"] + parts["after"])) is None:
        return {}
    exponent = parts["exponent"] or _EXPONENTS[parts["scale"] or ""]
    numbers_by_mark = {}
    for mark, pattern in _DIGITS.items():
        if digits := pattern.fullmatch(parts["digits"]):
            integer_part = digits[1].replace(digits[2] or " ", "")
            numbers_by_mark[mark] = float(f"{sign}{integer_part}.{digits[3] or 0}e{exponent}")
    return numbers_by_mark


def is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(parse_by_decimal_mark(cell))
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def is_missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _MISSING_MARKERS)
