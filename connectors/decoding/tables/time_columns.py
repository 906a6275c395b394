"""Finding a table's time columns, and rewriting cells whose meaning depends on the column's name or other rows."""

import re
from collections.abc import Callable
from functools import partial

from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import Format

from ..errors import format_option
from ..field_names import STANDARD_NAMES
from ..values.dates import is_year
from ..values.names import format_cell
from ..values.numbers import is_number
from ..values.timestamps import TimeReader
from .sample import Sample

TimeRewriter = Callable[[str], str]

_CLOCK = re.compile(r"\d\d?:\d\d.*")
_MIDNIGHT = r"[ T]0?0:00(?::00(?:\.0+)?)?"
_YEAR_AND_NUMBER = re.compile(r"^(\d{4})[-/ ]?(\d\d?)$")
_PERIOD_CODE = re.compile(r"[MQSA]\d\d")
_YEAR_OR_SERIAL = re.compile(r"[12]\d{3}|[1-7]\d{4}(?:\.\d+)?")
_MAX_DATE_LENGTH = 12  # as in "Mar 15, 2024"


def find_time(sample: Sample, times: TimeReader) -> list[int]:
    named_columns = sample.find_columns(*STANDARD_NAMES["time"])
    time_columns = [index for index in named_columns if sample.is_mostly(index, times.is_time)]
    if not time_columns and (year := sample.find_columns("year")):
        subperiod = sample.find_columns("month", "quarter", "week", "period")[:1]
        if subperiod and not sample.is_mostly(subperiod[0], lambda cell: re.search(r"\d{4}", str(cell))):
            return year + subperiod + (sample.find_columns("day") if sample.find_columns("month") else [])
    if not time_columns:
        columns = range(len(sample.names))
        text_columns = [
            index
            for index in columns
            if sample.is_mostly(index, lambda cell: not is_number(cell) and times.is_time(cell))
        ]
        first_column = (
            [0]
            if sample.is_mostly(0, lambda cell: times.is_time(cell) or (not named_columns and is_year(cell)))
            else []
        )
        time_columns = (
            text_columns if len(text_columns) == 1 else first_column if text_columns else named_columns or first_column
        )
    if not time_columns:
        example = (text_columns or [column for column in columns if sample.is_mostly(column, may_be_time)] or [0])[0]
        raise ConnectorError(f"it is not clear which column is the time; {sample.suggest_field('time', example)}")
    if sample.is_mostly(time_columns[0], has_clock):
        return time_columns[:1]
    other_columns = (
        index for index in named_columns + sample.find_columns("hour", "timeofday") if index != time_columns[0]
    )
    return time_columns[:1] + [index for index in other_columns if _is_clock(sample, index)][:1]


def may_be_time(cell: object) -> bool:
    """Whether a cell is a year or a spreadsheet's serial date, once an option says that it is a time."""
    return bool(_YEAR_OR_SERIAL.fullmatch(format_cell(cell)))


def select_time_separator(sample: Sample, time: list[int], text_format: Format) -> str:
    """Return the text that joins the `time` columns. After a year, a bare number would be parsed as a month."""
    if len(time) != 2 or not sample.is_mostly(time[1], is_number):
        return " "
    unit = sample.normalized_names[time[1]]
    if unit == "period" and not (unit := text_format.frequency or ""):
        largest = max(
            (int(cell) for cell in sample.get_texts(time[1]) if cell.isdecimal() and len(cell) < 3), default=0
        )
        hint = format_option("format.frequency", "quarter" if largest <= 4 else "month" if largest <= 13 else "week")
        raise ConnectorError(f"a period may be a month, a quarter or a week; name the frequency, as in {hint}")
    return {"half": " H", "quarter": " Q", "week": " W"}.get(unit, " ")


def has_period_codes(sample: Sample, time: list[int]) -> bool:
    """Whether the time is a year and a code such as M01, as the US Bureau of Labor Statistics writes it."""
    return len(time) == 2 and sample.is_mostly(time[1], lambda cell: _PERIOD_CODE.fullmatch(format_cell(cell)))


def find_time_rewriter(sample: Sample, time: list[int]) -> TimeRewriter | None:
    """Return a function that rewrites the joined cells of a time as self-contained text, if they need one."""
    if len(time) == 2 and _is_clock(sample, time[1]):
        return partial(_insert_clock_colons, _count_clock_digits(sample, time[1]))
    clock_names = [sample.normalized_names[column] for column in time[1:]]
    if "hour" in clock_names:
        return partial(_join_clock, len(clock_names) - clock_names.index("hour"))
    if len(time) > 1:
        return None
    cells, name = sample.get_texts(time[0]), sample.normalized_names[time[0]]
    periods = {(int(match[1]), int(match[2])) for match in map(_YEAR_AND_NUMBER.match, cells) if match}
    if 2 * len(periods) <= len(set(cells)):
        return None
    if "week" in name:
        return partial(_YEAR_AND_NUMBER.sub, r"\1 W\2")
    if (
        "quarter" in name
        and all(number <= 4 for _, number in periods)
        and any(period_number == 2 for _, period_number in periods)
    ):
        return partial(_YEAR_AND_NUMBER.sub, r"\1 Q\2")
    if len(periods) > 1 and all((year + 1) % 100 == number for year, number in periods):  # fiscal years, as 2009-10
        return partial(_YEAR_AND_NUMBER.sub, r"\1")
    return None


def has_clock(cell: object) -> bool:
    text = re.sub(f"{_MIDNIGHT}$", "", str(cell))
    return ":" in text or len(text) > _MAX_DATE_LENGTH


def _is_clock(sample: Sample, index: int) -> bool:
    return (
        sample.is_mostly(index, lambda cell: _CLOCK.fullmatch(format_cell(cell)))
        or _count_clock_digits(sample, index) > 0
    )


def _count_clock_digits(sample: Sample, index: int) -> int:
    """Return 4 or 6 for a clock time without colons, whose leading zeros may be lost (930, 93000), and otherwise 0."""
    if sample.normalized_names[index] in ("year", "month", "quarter", "week", "day", "period"):
        return 0
    longest = max((len(cell) for cell in sample.get_texts(index) if cell.isdecimal()), default=0)
    return longest + longest % 2 if 3 <= longest <= 6 else 0


def _join_clock(part_count: int, text: str) -> str:
    """Write the last `part_count` words of `text`, an hour and perhaps a minute, as a clock time."""
    day, *parts = re.sub(rf"{_MIDNIGHT}(?= \d)", "", text, count=1).rsplit(" ", part_count)
    return f"{day} {':'.join(part.zfill(2) for part in [*parts, '0'][:3])}"


def _insert_clock_colons(digits: int, text: str) -> str:
    text = re.sub(rf"{_MIDNIGHT}(?= \d)", "", text, count=1)  # a spreadsheet's date may include midnight
    day, _, clock = text.rpartition(" ")
    if not (clock.isdecimal() and len(clock) <= digits):
        return text
    return f"{day} {':'.join(re.findall('..', clock.zfill(digits)))}"
