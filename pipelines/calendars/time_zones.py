"""Time zones as tables that kernels can read."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from ..batches import NAT, Array
from ..jit.compilation import kernel
from ..settings.durations import DAY, SECOND
from .dates import bisect_right

_MIN_SECOND, _MAX_SECOND = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (1900, 2100))
_PROBE_INTERVAL_SECONDS = 3 * DAY // SECOND  # every offset has lasted longer


@cache
def load_zone_table(name: str) -> Array:
    """Return two rows: the times at which the zone's UTC offset changes, and the new offsets."""
    zone = ZoneInfo(name)

    def get_offset(second: int) -> int:
        return (datetime.fromtimestamp(second, zone).utcoffset() or timedelta()) // timedelta(microseconds=1)

    changes = [(NAT, get_offset(_MIN_SECOND))]
    if zone.utcoffset(None) is None:  # not a fixed offset
        for before, after in pairwise(range(_MIN_SECOND, _MAX_SECOND, _PROBE_INTERVAL_SECONDS)):
            if (new_offset := get_offset(after)) != changes[-1][1]:
                second = before + bisect_left(
                    range(before, after), True, key=lambda probe: get_offset(probe) == new_offset
                )
                changes.append((second * SECOND, new_offset))
    return np.array(changes, np.int64).T.copy()


@kernel
def get_utc_offset(zone: Array, time: int) -> int:
    return zone[1, bisect_right(zone[0], time) - 1]


@kernel
def to_local(zone: Array, time: int) -> int:
    return time + get_utc_offset(zone, time)


@kernel
def to_utc(zone: Array, local_time: int) -> int:
    """Map a repeated `local_time` to its first occurrence, and shift a skipped one forward with the clocks."""
    before, after = get_utc_offset(zone, local_time - DAY), get_utc_offset(zone, local_time + DAY)
    if (
        before != after
        and get_utc_offset(zone, local_time - before) != before
        and get_utc_offset(zone, local_time - after) == after
    ):
        return local_time - after
    return local_time - before
