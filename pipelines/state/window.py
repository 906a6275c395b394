"""The latest observations of every series, and the sequence numbers of its messages.

An observation's `index` counts from the series' first one. Its slot in a ring buffer is `index % WINDOW_LENGTH`.
"""

import numpy as np

from ..batches import Array
from ..jit.compilation import Record, kernel
from ..settings.durations import SECOND
from .columns import Columns, define_record
from .observations import OBSERVATION, WINDOW_LENGTH

_HEAD = define_record(
    count=np.int64,
    seq=np.int64,
    value=np.float64,
    start_time=np.int64,  # the time of the message whose `seq` was 1
    repeat_count=np.int64,  # consecutive observations equal to their predecessor
    base_time=np.int64,  # stored times are offsets from it
    has_remainders=np.bool_,  # some stored time has had a nonzero remainder
)
_FRACTION_BITS = 20  # the low bits of a remainder hold microseconds, the high bits multiples of 2**32 seconds
_IDLE_REPEAT_COUNT = 30  # a longer run of equal values is a standstill, not low volatility


class Window:
    snapshot_key = "Window"

    def __init__(self) -> None:
        # A time is 32 bits of seconds plus a remainder. Few series need remainders, and unwritten pages cost no memory.
        self.state = Columns(
            head=_HEAD,
            seconds=(np.uint32, (WINDOW_LENGTH,)),
            remainders=(np.int32, (WINDOW_LENGTH,)),
            values=(np.float64, (WINDOW_LENGTH,)),
        )

    @property
    def counts(self) -> Array:
        return self.state.head["count"]

    def append(self, rows: Array, times: Array, values: Array, is_observed: Array, observations: Array) -> Array:
        """Store the ticks for which `is_observed`, fill `observations` for all ticks, and return their `seq`."""
        seq, state = np.empty(len(rows), np.int64), self.state
        _append_ticks(
            rows,
            times,
            values,
            is_observed,
            state.head,
            state.seconds,
            state.remainders,
            state.values,
            observations,
            seq,
        )
        return seq

    def get_latest(self, rows: Array) -> tuple[Array, Array]:
        """Return the time, in microseconds, and the value of each row's latest observation."""
        return self._get_times(rows, self.counts[rows] - 1), self.state.head["value"][rows]

    def get_earliest_times(self, rows: Array) -> Array:
        """Return the time of each row's oldest stored observation, in microseconds."""
        return self._get_times(rows, np.maximum(self.counts[rows] - WINDOW_LENGTH, 0))

    def lookup_values(self, rows: Array, times: Array) -> Array:
        """Return the values stored at `times`, or NaN."""
        values = np.full(len(rows), np.nan)
        _lookup_values(rows, times, *self._get_columns(), values)
        return values

    def replace_values(self, rows: Array, times: Array, values: Array) -> None:
        """Overwrite the values at `times`. A time that is not stored is inserted in sorted order."""
        _replace_values(rows, times, values, *self._get_columns())

    def get_values(self, rows: Array) -> list[Array]:
        return unroll_ring_buffers(self._get_columns()[3], rows, self.counts[rows])

    def read_observations(self, rows: Array, start_indices: Array | int = 0) -> Array:
        """Return each row's stored observations from `start_indices` on, as OBSERVATION records grouped by row."""
        counts = self.counts[rows]
        start_indices = np.maximum(start_indices, counts - WINDOW_LENGTH)
        observations = np.zeros((counts - start_indices).sum(), OBSERVATION)
        _read_observations(rows, start_indices, counts, *self._get_columns(), observations)
        return observations

    def _get_times(self, rows: Array, indices: Array) -> Array:
        observations = np.zeros(len(rows), OBSERVATION)
        _read_observations(rows, indices, indices + 1, *self._get_columns(), observations)
        return observations["time"].copy()

    def _get_columns(self) -> tuple[Array, Array, Array, Array]:
        return self.state.head, self.state.seconds, self.state.remainders, self.state.values


class DerivedWindow(Window):
    """For reading only: the times of `window` with other values, those in the aligned ring buffers `columns.name`."""

    def __init__(self, window: Window, columns: Columns, name: str) -> None:
        self.state = window.state
        self._columns = columns
        self._name = name

    def _get_columns(self) -> tuple[Array, Array, Array, Array]:
        return *super()._get_columns()[:3], getattr(self._columns, self._name)


def unroll_ring_buffers(ring_buffers: Array, rows: Array, counts: Array) -> list[Array]:
    """Return copies of the ring buffers of `rows`, oldest value first. `counts` are the values written to each."""
    return [
        np.concatenate(
            [
                ring_buffers[row, count % WINDOW_LENGTH : min(count, WINDOW_LENGTH)],
                ring_buffers[row, : count % WINDOW_LENGTH],
            ]
        )
        for row, count in zip(rows.tolist(), counts.tolist(), strict=True)
    ]


@kernel
def _store_time(head: Record, seconds: Array, remainders: Array, index: int, time: int) -> None:
    whole_seconds, microseconds = divmod(time - head.base_time, SECOND)
    seconds[index % WINDOW_LENGTH] = whole_seconds & 0xFFFFFFFF
    remainder = whole_seconds >> 32 << _FRACTION_BITS | microseconds
    head.has_remainders |= remainder != 0
    if head.has_remainders:
        remainders[index % WINDOW_LENGTH] = remainder


@kernel
def _load_time(head: Record, seconds: Array, remainders: Array, index: int) -> int:
    remainder = np.int64(remainders[index % WINDOW_LENGTH] if head.has_remainders else 0)
    whole_seconds = remainder >> _FRACTION_BITS << 32 | np.int64(seconds[index % WINDOW_LENGTH])
    return head.base_time + whole_seconds * SECOND + (remainder & (1 << _FRACTION_BITS) - 1)


@kernel
def _append_ticks(
    rows: Array,
    times: Array,
    values: Array,
    is_observed: Array,
    heads: Array,
    seconds: Array,
    remainders: Array,
    stored_values: Array,
    observations: Array,
    seq: Array,
) -> None:
    for i, row in enumerate(rows):
        head, observation = heads[row], observations[i]
        if is_observed[i]:
            head.repeat_count = head.repeat_count + 1 if values[i] == head.value else 0
            if head.count == 0:
                head.base_time = times[i]
            _store_time(head, seconds[row], remainders[row], head.count, times[i])
            stored_values[row, head.count % WINDOW_LENGTH] = values[i]
            head.value = values[i]
            head.count += 1
        if head.seq == 0:
            head.start_time = times[i]
        head.seq += 1
        seq[i] = head.seq
        observation.row = row
        observation.time = times[i]
        observation.value = head.value
        observation.count = head.count
        observation.is_observed = is_observed[i]
        observation.is_idle = head.repeat_count > _IDLE_REPEAT_COUNT
        observation.phase = 0.0
        observation.phase_step = 0.0


@kernel
def _find_index(head: Record, seconds: Array, remainders: Array, time: int) -> tuple[int, bool]:
    """Return the index of the observation at `time` and True, or else its insertion index and False."""
    oldest_index, index = max(head.count - WINDOW_LENGTH, 0), head.count
    while index > oldest_index and _load_time(head, seconds, remainders, index - 1) >= time:
        index -= 1
    return index, index < head.count and _load_time(head, seconds, remainders, index) == time


@kernel
def _lookup_values(
    rows: Array, times: Array, heads: Array, seconds: Array, remainders: Array, stored_values: Array, values: Array
) -> None:
    for i, row in enumerate(rows):
        index, is_stored = _find_index(heads[row], seconds[row], remainders[row], times[i])
        if is_stored:
            values[i] = stored_values[row, index % WINDOW_LENGTH]


@kernel
def _replace_values(
    rows: Array, times: Array, values: Array, heads: Array, seconds: Array, remainders: Array, stored_values: Array
) -> None:
    for i, row in enumerate(rows):
        head = heads[row]
        index, is_stored = _find_index(head, seconds[row], remainders[row], times[i])
        if not is_stored:
            for t in range(head.count, index, -1):
                previous_time = _load_time(head, seconds[row], remainders[row], t - 1)
                _store_time(head, seconds[row], remainders[row], t, previous_time)
                stored_values[row, t % WINDOW_LENGTH] = stored_values[row, (t - 1) % WINDOW_LENGTH]
            head.count += 1
        _store_time(head, seconds[row], remainders[row], index, times[i])
        stored_values[row, index % WINDOW_LENGTH] = values[i]
        head.value = stored_values[row, (head.count - 1) % WINDOW_LENGTH]


@kernel
def _read_observations(
    rows: Array,
    start_indices: Array,
    end_indices: Array,
    heads: Array,
    seconds: Array,
    remainders: Array,
    stored_values: Array,
    observations: Array,
) -> None:
    i = 0
    for j, row in enumerate(rows):
        for index in range(start_indices[j], end_indices[j]):
            observation = observations[i]
            observation.row = row
            observation.count = index + 1
            observation.is_observed = True
            observation.time = _load_time(heads[row], seconds[row], remainders[row], index)
            observation.value = stored_values[row, index % WINDOW_LENGTH]
            i += 1
