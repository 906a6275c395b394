"""The latest sales lines of a partition by series and id, so that a line with a known id replaces the earlier one."""

import numpy as np

from ..batches import NAT, Array, Ticks
from ..jit.compilation import Record, kernel
from ..state.columns import Columns, define_record
from ..state.series_table import SeriesTable
from .tick_ids import NO_ID, hash_ids, mix_hash

MAX_LINES = 1_000_000  # per partition
NEW, DUPLICATE, CORRECTION, IN_HISTORY, UNVERIFIABLE = range(5)
ROUNDING_TOLERANCE = 1e-12  # relative error of a value that was stored in other units
_DISCARDED_BITS = 16  # a hash's low bits are poorly mixed

LINE = define_record(key=np.int64, time=np.int64, value=np.float64)
SERIES_LINES = define_record(
    salt=np.int64,  # part of each key; 0 until the first line, so that a reset orphans the earlier ones
    rescaled_unit=np.float64,  # what stored values are multiplied by; 0 if never rescaled
    first_id=np.int64,
    first_time=np.int64,
    has_other_ids=np.bool_,
    is_first_id_constant=np.bool_,  # it came at a second time before any other id, so it names no single line
    has_lost_ids=np.bool_,  # its lines up to `lost_until` were read by another partition or an earlier release
    lost_until=np.int64,
)
# The kept lines are `start` to `stop`. Those before are evicted, and had times up to `evicted_until`.
_BOUNDS = define_record(start=np.int64, stop=np.int64, total_count=np.int64, evicted_until=np.int64)
_STORED_BOUNDS = ("total_count", "evicted_until")


class LineLog:
    """An append-only array with a chained hash index. Chains run from newer to older, so eviction unlinks nothing."""

    def __init__(self, table: SeriesTable) -> None:
        self._state = table.attach_columns("sales_lines", Columns(series=SERIES_LINES), kept_on_restart=True)
        self._bounds = np.zeros(1, _BOUNDS)
        self._bounds["evicted_until"] = NAT
        self._reallocate(np.zeros(0, LINE), 0)

    def match_lines(self, ticks: Ticks, rows: Array, is_in_history: Array, is_too_old: Array) -> tuple[Array, Array]:
        """Store the lines. Return each one's match type and, for a CORRECTION, the LINE that it replaces."""
        if self._bounds["stop"][0] + len(rows) > len(self._lines):
            self._reallocate(self._get_kept_lines(), len(rows))
        match_types, replaced = np.full(len(rows), NEW, np.int8), np.zeros(len(rows), LINE)
        log = self._bounds, self._lines, self._buckets, self._links, MAX_LINES
        lines = rows, hash_ids(ticks.extra["id"]), ticks.time.view(np.int64), ticks.value, is_in_history, is_too_old
        _match_lines(*log, self._state.series, *lines, match_types, replaced)
        return match_types, replaced

    def rescale_rows(self, rows: Array, factor: float) -> None:
        units = self._state.series["rescaled_unit"]
        units[rows] = np.where(units[rows] == 0, 1, units[rows]) * factor

    def mark_ids_lost(self, rows: Array, until: Array) -> None:
        self._state.series["has_lost_ids"][rows] = True
        self._state.series["lost_until"][rows] = until

    def drop_lines_after(self, time: int) -> None:
        lines = self._get_kept_lines()
        self._reallocate(lines[lines["time"] <= time], 0)

    def export_state(self) -> dict[str, Array]:
        bounds = np.array([self._bounds[field][0] for field in _STORED_BOUNDS])
        return {"lines.kept": self._get_kept_lines(), "lines.bounds": bounds}

    def restore_state(self, arrays: dict[str, Array]) -> None:
        for field, value in zip(_STORED_BOUNDS, arrays["lines.bounds"], strict=True):
            self._bounds[field] = value
        self._reallocate(arrays["lines.kept"], 0)

    def _get_kept_lines(self) -> Array:
        return self._lines[self._bounds["start"][0] : self._bounds["stop"][0]]

    def _reallocate(self, kept: Array, added_count: int) -> None:
        capacity = (len(kept) + added_count) * 3 // 2 + 1
        self._lines = np.zeros(capacity, LINE)
        self._lines[: len(kept)] = kept
        self._buckets = np.full(capacity, -1, np.int32)
        self._links = np.zeros(capacity, np.int32)
        self._bounds["start"] = 0
        self._bounds["stop"] = len(kept)
        if len(kept):
            _link_lines(self._lines, self._buckets, self._links, 0, len(kept))


@kernel
def _link_lines(lines: Array, buckets: Array, links: Array, start: int, stop: int) -> None:
    for index in range(start, stop):
        bucket = (lines[index].key >> _DISCARDED_BITS) % len(buckets)
        links[index] = buckets[bucket]
        buckets[bucket] = index


@kernel
def _compute_key(series: Record, id_hash: int, time: int, total_count: int) -> int:
    if series.salt == 0:
        series.salt = mix_hash(mix_hash(id_hash, time), total_count) | 1
        series.first_id = id_hash
        series.first_time = time
    key = mix_hash(series.salt, id_hash)
    if id_hash != series.first_id:
        series.has_other_ids = True
    elif time != series.first_time:
        series.is_first_id_constant |= not series.has_other_ids
        if series.is_first_id_constant:
            return mix_hash(key, time)
    return key


@kernel
def _match_lines(
    all_bounds: Array,
    lines: Array,
    buckets: Array,
    links: Array,
    max_lines: int,
    all_series: Array,
    rows: Array,
    id_hashes: Array,
    times: Array,
    values: Array,
    is_in_history: Array,
    is_too_old: Array,
    match_types: Array,
    replaced: Array,
) -> None:
    bounds: Record = all_bounds[0]
    for i, row in enumerate(rows):
        if id_hashes[i] == NO_ID or row < 0:
            continue
        series, time = all_series[row], times[i]
        key, unit = _compute_key(series, id_hashes[i], time, bounds.total_count), series.rescaled_unit or 1.0
        index = buckets[(key >> _DISCARDED_BITS) % len(buckets)]
        while index >= bounds.start and lines[index].key != key:
            index = links[index]
        if index >= bounds.start:
            line = lines[index]
            if line.time == time and abs(line.value * unit - values[i]) <= ROUNDING_TOLERANCE * abs(values[i]):
                match_types[i] = DUPLICATE
            elif not is_too_old[i]:
                match_types[i] = CORRECTION
                replaced[i].time = line.time
                replaced[i].value = line.value * unit
                line.time = time
                line.value = values[i] / unit
        elif is_in_history[i]:
            match_types[i] = IN_HISTORY
        elif time <= bounds.evicted_until or (series.has_lost_ids and time <= series.lost_until):
            match_types[i] = UNVERIFIABLE
        elif not is_too_old[i]:
            line = lines[bounds.stop]
            line.key = key
            line.time = time
            line.value = values[i] / unit
            _link_lines(lines, buckets, links, bounds.stop, bounds.stop + 1)
            bounds.stop += 1
            bounds.total_count += 1
            # Lines of the current time stay, or the rest of a date-only day would be unverifiable.
            while bounds.stop - bounds.start > max_lines and lines[bounds.start].time < time:
                bounds.evicted_until = max(bounds.evicted_until, lines[bounds.start].time)
                bounds.start += 1
