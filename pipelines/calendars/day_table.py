"""What the calendar says about each day, as a table that kernels can read."""

from collections import Counter
from functools import cache

import numpy as np
from dateutil.easter import easter

from ..batches import Array
from ..jit.compilation import Record, kernel
from ..state.columns import define_record

_YEARS = range(1950, 2100)
_FIRST_DAY = int(np.datetime64(f"{_YEARS[0]}-01-01").astype(np.int64))
_CALENDAR_PERIOD = 56 * 365 + 14  # days after which dates, weekdays and leap years repeat

# Holiday slots. Slot 0 is an ordinary day.
ANY_HOLIDAY, _HOLIDAY_EVE, _AFTER_HOLIDAY, _FIRST_EASTER_SLOT = range(1, 5)
_EASTER_OFFSETS = (0, -1, -2, -3, 1, 39, 50, -47, -48)  # Easter, Ascension, Whit Monday and Carnival
EASTER_SUNDAY = _FIRST_EASTER_SLOT
FIRST_NAMED_HOLIDAY = _FIRST_EASTER_SLOT + len(_EASTER_OFFSETS)
HOLIDAY_SLOTS = 48

DAY_INFO = define_record(
    days_since_easter=np.int16,  # of the same year; negative before it
    year_lag=np.int16,  # days since the same date a year earlier
    day_of_month=np.uint8,  # from 0; a month's last day is always 30
    days_in_month=np.uint8,
    holiday=np.uint8,
)


@cache
def build_day_table(region: str | None) -> Array:
    """One DAY_INFO for each day. `region` adds the public holidays of a country or subdivision, such as "DE-BY"."""
    days = np.arange(f"{_YEARS[0]}-01-01", f"{_YEARS.stop}-01-01", dtype="datetime64[D]")
    months, one_month = days.astype("datetime64[M]"), np.timedelta64(1, "M")
    table = np.zeros(len(days), DAY_INFO)
    day_of_month = days - months
    table["days_in_month"] = ((months + one_month).astype(days.dtype) - months).astype(int)
    table["day_of_month"] = np.where(
        day_of_month.astype(int) + 1 == table["days_in_month"], 30, day_of_month.astype(int)
    )
    table["year_lag"] = (days - ((months - 12 * one_month) + day_of_month)).astype(int)
    easters = np.array([easter(year) for year in _YEARS], days.dtype)
    table["days_since_easter"] = (
        days - easters[(days.astype("datetime64[Y]") - days[0].astype("datetime64[Y]")).astype(int)]
    ).astype(int)
    named = _list_holidays(region) if region else {}
    indices = np.array(list(named), days.dtype).astype(np.int64) - _FIRST_DAY
    table["holiday"][indices - 1] = _HOLIDAY_EVE
    table["holiday"][(indices + 1) % len(days)] = _AFTER_HOLIDAY
    for slot, offset in enumerate(_EASTER_OFFSETS, _FIRST_EASTER_SLOT):
        table["holiday"][table["days_since_easter"] == offset] = slot
    table["holiday"][indices] = list(named.values())
    return table


def _list_holidays(region: str) -> dict[object, int]:
    """Map each date to its holiday's slot. The rarest names share the last slot."""
    import holidays  # slow to import

    country, _, subdivision = region.partition("-")
    calendar = holidays.country_holidays(country, subdiv=subdivision or None, years=_YEARS, language="en_US")
    names = {date: calendar.get_list(date)[0].removesuffix(" (estimated)") for date in sorted(calendar)}
    ranks = {name: rank for rank, (name, _) in enumerate(Counter(names.values()).most_common())}
    return {date: min(FIRST_NAMED_HOLIDAY + ranks[name], HOLIDAY_SLOTS - 1) for date, name in names.items()}


@kernel
def get_day_info(table: Array, day: int) -> Record:
    """`day` counts from 1970. Outside the table's years, the calendar repeats every 56 years."""
    index = day - _FIRST_DAY
    return table[index if 0 <= index < len(table) else index % _CALENDAR_PERIOD]
