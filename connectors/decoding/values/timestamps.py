"""Parsing times, as microseconds since 1970 in UTC."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from zoneinfo import ZoneInfo

from dateutil import parser

from tickcast.connectors.read_options import Format

from ..errors import AmbiguousError, RepeatedTimeError, UnreadableError, format_option, quote_value
from ..limits import MAX_CELL_LENGTH
from .dates import parse_date
from .names import format_cell

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MIN_TIME_US, _MAX_TIME_US = ((datetime(year, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND for year in (1000, 3000))
_EXCEL_EPOCH = datetime(1899, 12, 30)
_UNITS_PER_SECOND = {"epoch_s": 1, "epoch_ms": 10**3, "epoch_us": 10**6, "epoch_ns": 10**9}

_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d|\d{8}T\d\d")
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE]\+?\d\d?)?")
_COMPACT = re.compile(r"((?:19|20)\d{6}) ?(\d{4}|\d{6})")
_CLOCK = re.compile(r"(?<![\d:])\d\d?:\d\d.*")
_END_OF_DAY = re.compile(r"24:00(:00(\.0+)?)?(?![\d:.])")
_FORMATTED_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([aApP]\.?[mM]\.?)? ?([A-Z]{1,5})? ?([-+]\d\d?:?(\d\d)?)?")
_TIME_CACHE_SIZE = 2**12  # neighbouring ticks often share a time
_CLOCK_CACHE_SIZE = 2**17  # every second of a day
_MIN_SERIAL_DATE = 10_000  # 1927; a number in this range is probably a spreadsheet's date
_MAX_SERIAL_DATE = 80_000  # 2119


class TimeReader:
    """`read_time` depends only on its cell, so a replay gives the same times."""

    def __init__(self, text_format: Format, zone: str) -> None:
        self._format = text_format
        self._zone = UTC if zone == "UTC" else ZoneInfo(zone)
        self.read_time = lru_cache(_TIME_CACHE_SIZE, typed=True)(self._parse_time_us)

    def is_time(self, cell: object) -> bool:
        """Whether `cell` is a time without any context. A short number, such as a year, is not."""
        if not self._format.time and len(text := str(cell).strip().removesuffix(".0")) < 8 and text.isdecimal():
            return False
        try:
            self.read_time(cell)
        except UnreadableError as error:
            return isinstance(error, AmbiguousError)
        return True

    def _parse_time_us(self, cell: object) -> int:
        try:
            parsed_time = self._parse_cell(cell)
            if isinstance(parsed_time, datetime):
                parsed_time = (
                    (parsed_time if parsed_time.tzinfo else self._localize_time(parsed_time)) - _EPOCH
                ) // _MICROSECOND
        except (ValueError, ArithmeticError, re.error) as error:
            raise UnreadableError("bad_time", f"{quote_value(cell)} is not a time: {error}") from None
        if not _MIN_TIME_US <= parsed_time < _MAX_TIME_US:
            raise UnreadableError("bad_time", f"{quote_value(cell)} lies outside the years 1000 to 2999")
        return parsed_time

    def _parse_cell(self, cell: object) -> datetime | int:
        if not isinstance(cell, str):
            if isinstance(cell, date):
                return cell if isinstance(cell, datetime) else self._get_midnight(cell)
            cell = format_cell(cell)
        if len(cell) > MAX_CELL_LENGTH:
            raise ValueError(f"the text is longer than {MAX_CELL_LENGTH} characters")
        text, pattern = cell.strip(), self._format.time
        if pattern and "%" in pattern:
            try:
                return datetime.strptime(text, pattern)
            except ValueError:
                if not _ISO.match(text):  # which is how `tickcast feed` writes times
                    raise ValueError(f"the text does not match the pattern {pattern}") from None
        if _ISO.match(text):
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                pass
        if not text:
            raise UnreadableError("bad_time", "the time is missing")
        if _NUMBER.fullmatch(text):
            return self._parse_number(text)
        return self._parse_text(unicodedata.normalize("NFKC", text))

    def _parse_number(self, text: str) -> datetime | int:
        number, unit = int(text) if text.isdecimal() else Decimal(text), self._format.time
        if unit == "excel":
            return _EXCEL_EPOCH + timedelta(milliseconds=round(number * 86_400_000))
        if unit:
            return int(number * 10**6 // _UNITS_PER_SECOND[unit])
        with suppress(ValueError):
            if len(text) in (4, 6, 8) and "1000" <= text < "2200" and text.isdecimal():
                return self._get_midnight(parse_date(text, None, None))
            if len(text) in (12, 14) and _COMPACT.fullmatch(text):
                return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
        for per_second in _UNITS_PER_SECOND.values():
            if 10**8 * per_second <= number < 10**10 * per_second:  # 1973 to 2286, where no two units overlap
                return int(number * 10**6 // per_second)
        hint = format_option("format.time", "excel" if _MIN_SERIAL_DATE < number < _MAX_SERIAL_DATE else "epoch_s")
        raise ValueError(f"name its unit ({', '.join(_UNITS_PER_SECOND)}, excel) or its pattern, as in {hint}")

    def _parse_text(self, text: str) -> datetime:
        if compact := _COMPACT.fullmatch(text):
            return datetime.fromisoformat("T".join(compact.groups()))
        clock = _CLOCK.search(text) if text[4:6] != ":Q" else None
        day_text = text[: clock.start()].rstrip(" ,T") if clock else text
        day = parse_date(day_text, self._format.date_order, self._format.language)
        if not clock:
            return self._get_midnight(day)
        if _END_OF_DAY.match(clock[0]):
            return datetime.combine(day + timedelta(days=1), _parse_clock("00" + clock[0][2:]))
        return datetime.combine(day, _parse_clock(clock[0]))

    def _get_midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self._zone)

    def _localize_time(self, naive_time: datetime) -> datetime:
        local_time = naive_time.replace(tzinfo=self._zone)
        if self._zone is not UTC and naive_time.time() != time():
            first_offset, second_offset = local_time.utcoffset(), local_time.replace(fold=1).utcoffset()
            if first_offset != second_offset:
                detail = f"clocks in {self._zone} skip or repeat {naive_time}; write that time with its offset"
                earlier_us, later_us = ((local_time.replace(fold=fold) - _EPOCH) // _MICROSECOND for fold in (0, 1))
                if earlier_us < later_us:
                    raise RepeatedTimeError(detail, (earlier_us, later_us))
                raise AmbiguousError("bad_time", detail)
        return local_time


@lru_cache(_CLOCK_CACHE_SIZE)
def _parse_clock(text: str) -> time:
    with suppress(ValueError):
        return time.fromisoformat(text)
    if not _FORMATTED_CLOCK.fullmatch(text):  # dateutil would accept almost any text
        raise ValueError(f"{quote_value(text)} is not a time of day")
    # dateutil would parse GMT+2 as POSIX does, as two hours behind UTC.
    text = re.sub(r"(?:GMT|UTC)(?= ?[+-])", "", text)
    return parser.parse(text, default=_EXCEL_EPOCH, tzinfos=_get_fixed_zone).timetz()


def _get_fixed_zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is None and name:
        raise ValueError(f"zone names such as {name} are ambiguous; write an offset, or a pattern in format.time")
    return None if offset is None else timezone(timedelta(seconds=offset))
