"""Parsing days, months, quarters and years. A period is dated by its first day."""

import re
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache

from ..errors import AmbiguousError, format_option, quote_value
from .names import format_cell

# No word means two different months in these.
_LANGUAGES = ("de", "fr", "es", "pt", "it", "nl", "sv", "da", "nb", "id", "ms", "tr", "ru")
_HINTED_LANGUAGES = ("pl", "cs", "sk", "hr", "fi", "hu", "ro", "uk", "bg", "el")
_ENGLISH_MONTHS = "january february march april may june july august september october november december"
_MONTHS = {word[:size]: number for number, word in enumerate(_ENGLISH_MONTHS.split(), 1) for size in (3, 4, 9)}
_IGNORED_WORDS = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|de|at)\b")

_NUMERIC = re.compile(r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)\.?")
_PLAUSIBLE_YEAR = re.compile(r"(?:1[6-9]|2[01])\d\d")
_YEAR = r"(?P<year>\d{4})"
_PERIODS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}(?:[-/. 年] ?(?P<month>\d\d?)(?:[-/. 月] ?(?P<day>\d\d?))?[.月日]?)?",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)?",
        rf"{_YEAR}[- ]?(?:m13|q05|s03|a0?1|annual)",
        rf"{_YEAR}[- ]?(?:s|h|half)0?(?P<half>[12])",
        rf"{_YEAR}[- ]?m(?P<month>\d\d?)",
        rf"(?P<month>\d\d?)[-/]{_YEAR}",
        rf"(?P<month>\d\d)\.{_YEAR}",
        rf"{_YEAR}[-/: ]?q0?(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
        rf"(?P<quarter>[1-4])q[-/ ]?{_YEAR}",
        rf"{_YEAR}[- ]?w(?P<week>\d\d?)",
    )
]
_MONTH_AND_SHORT_YEAR = re.compile(r"([a-z]+)([-/ ']{0,2})\d\d|\d\d([-/ ]?)([a-z]+)")
_YEAR_FRACTION = re.compile(r"\d{4}\.\d+")  # 2024.1 may be January, October, a quarter or a tenth of the year
_DATE_CACHE_SIZE = 2**16  # 180 years of days
_CENTURY_PIVOT = 50  # two-digit years mean 1950 to 2049


@lru_cache(_DATE_CACHE_SIZE)
def parse_date(text: str, order: str | None, language: str | None) -> date:
    """Return the date in `text`. Raise ValueError if it is not a date, and AmbiguousError if it needs `order`."""
    text = text.casefold()
    if _NUMERIC.fullmatch(text):
        dates_by_order = parse_by_date_order(text)
        if order is None and dates_by_order:
            hint = format_option("format.date_order", next(iter(dates_by_order)))
            raise AmbiguousError(
                "bad_time",
                f"{quote_value(text)} leaves the order of day and month open; name it, dmy or mdy, with {hint}",
            )
        if order not in dates_by_order:
            raise ValueError(f"the date does not match the order {order}" if dates_by_order else "there is no such day")
        return dates_by_order[order]
    if not _YEAR_FRACTION.fullmatch(text):
        for pattern in _PERIODS:
            if match := pattern.fullmatch(text):
                return _get_period_start(**{part: int(digits) for part, digits in match.groupdict().items() if digits})
    return _parse_named_month_date(text, language)


def parse_by_date_order(text: str) -> dict[str, date]:
    """Return the date that text such as 01/02/2024 means under each date order in which it is valid."""
    dates_by_order = {}
    if match := _NUMERIC.match(text):
        year_may_lead = all(len(part) == 2 for part in match.groups())
        for order in ("dmy", "mdy", "ymd") if year_may_lead else ("dmy", "mdy"):
            parts = dict(zip(order, match.groups(), strict=True))
            with suppress(ValueError):
                dates_by_order[order] = date(_parse_year(parts["y"]), int(parts["m"]), int(parts["d"]))
    return dates_by_order


def is_year(cell: object) -> bool:
    return bool(_PLAUSIBLE_YEAR.fullmatch(format_cell(cell).removesuffix(".0")))


def suggest_pattern(text: str) -> str | None:
    """Return the strptime pattern of an English month beside a two-digit year, such as Jan-24."""
    if not (match := _MONTH_AND_SHORT_YEAR.fullmatch(text.casefold())):
        return None
    word = match[1] or match[4]
    month = "%b" if len(word) == 3 else "%B"
    return None if word not in _MONTHS else f"{month}{match[2]}%y" if match[1] else f"%y{match[3]}{month}"


def _get_period_start(
    year: int, month: int = 1, day: int = 1, quarter: int = 0, half: int = 0, week: int | None = None
) -> date:
    if week is not None:
        return date.fromisocalendar(year, week, 1)
    return date(year, 3 * quarter - 2 if quarter else 6 * half - 5 if half else month, day)


def _parse_year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) > 2 else year + (2000 if year < _CENTURY_PIVOT else 1900)


def _parse_named_month_date(text: str, language: str | None) -> date:
    text = _IGNORED_WORDS.sub(" ", text)
    words, numbers = re.findall(r"[^\d\s.,/-]+", text), re.findall(r"\d+", text)
    if len(words) == 1:
        match [len(digits) for digits in numbers]:
            case [4]:
                return date(int(numbers[0]), _parse_month(words[0], language), 1)
            case [4, 1 | 2]:
                return date(int(numbers[0]), _parse_month(words[0], language), int(numbers[1]))
            case [1 | 2, 2 | 4]:
                return date(_parse_year(numbers[1]), _parse_month(words[0], language), int(numbers[0]))
    pattern = suggest_pattern(text)
    raise ValueError(
        f"if it is a time, give its pattern in {format_option('format.time', pattern) if pattern else 'format.time'}"
    )


def _parse_month(word: str, language: str | None) -> int:
    if language is None and word in _MONTHS:
        return _MONTHS[word]
    if month := _load_month_names((language,) if language else _LANGUAGES).get(word) or _MONTHS.get(word):
        return month
    example = next(
        (hinted_language for hinted_language in _HINTED_LANGUAGES if word in _load_month_names((hinted_language,))),
        None,
    )
    hint = format_option("format.language", example) if example else "format.language"
    raise ValueError(f"if {quote_value(word)} is a month, name its language in {hint}")


@cache
def _load_month_names(languages: tuple[str, ...]) -> dict[str, int]:
    from babel.dates import get_month_names

    return {
        name.casefold().rstrip("."): number
        for language in languages
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, language).items()
    }
