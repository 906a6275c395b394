"""Calendar arithmetic on microseconds since 1970, for use inside kernels."""

from ..batches import Array
from ..jit.compilation import kernel
from ..settings.durations import DAY, YEAR

MAX_TIME = 2**63 - 1
_EPOCH_DAY = 719_468  # days from 1 March of year 0 to 1 January 1970


@kernel
def get_weekday(time: int) -> int:
    """Return the weekday of `time`, with Monday as 0."""
    return (time // DAY + 3) % 7


@kernel
def get_first_day(month: int) -> int:
    """Return the first day of `month`. Days and months are counted from January 1970."""
    # A year that starts in March has its leap day last.
    year, months_since_march = divmod(month - 2 + 1970 * 12, 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * months_since_march + 2) // 5 - _EPOCH_DAY


@kernel
def get_month(time: int) -> int:
    """Return the month of `time`, counted from January 1970."""
    month = (time + 4 * DAY) // (YEAR // 12)
    return month - 1 if get_first_day(month) > time // DAY else month


@kernel
def bisect_right(ascending: Array, time: int) -> int:
    """Return the number of entries of `ascending` that are at most `time`."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] <= time:
            low = middle + 1
        else:
            high = middle
    return low
