"""Checking that new series fit in memory, before the kernel kills the process for their state."""

import mmap

from tickcast.connectors.memory import measure_free_address_space, require_memory
from tickcast.pipelines.batches import Ticks
from tickcast.pipelines.partitions.queries import StorageLayout, measure_storage
from tickcast.pipelines.partitions.state import PartitionState

_CHECK_INTERVAL_SERIES = 256  # new series between two checks, each of which reads /proc and the cgroup
STREAM_HINT = "lower max_series, set expire_after, or raise the memory limit"


def check_series_fit(storage: StorageLayout, new_count: int, hint: str) -> None:
    """Raise ConnectorError, ending in `hint`, if `new_count` more series cannot fit even with one tick each."""
    total_count = storage.series_count + new_count
    subject = f"{total_count:,} series"
    mapped_bytes = max(total_count - storage.capacity, 0) * sum(storage.row_sizes)
    require_memory(mapped_bytes, subject, measure_free_address_space(), hint)
    # Only the pages that are written become resident.
    require_memory(new_count * sum(min(size, mmap.PAGESIZE) for size in storage.row_sizes), subject, hint=hint)


class SeriesGrowthCheck:
    """Applies `check_series_fit` to a partition's batches while its series count grows, and costs nothing after."""

    def __init__(self, state: PartitionState) -> None:
        self._state = state
        self._previous_count = -1
        self._checked_count = 0

    def check_batch(self, ticks: Ticks) -> None:
        series_count = self._state.series_count
        if series_count == self._previous_count:
            return
        self._previous_count = series_count
        new_count = len(self._state.find_new_series(ticks))
        if series_count + new_count >= self._checked_count + _CHECK_INTERVAL_SERIES:
            self._checked_count = series_count + new_count
            check_series_fit(measure_storage(self._state), new_count, STREAM_HINT)
