"""Limiting recurring work to a fraction of a thread's time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class CpuThrottle:
    """Spaces the runs of a task so that their CPU time is at most `max_cpu_fraction` of the elapsed time.

    Runs are at least `min_interval_seconds` apart. Up to `burst_seconds` of CPU time may be spent back to back.
    """

    def __init__(self, max_cpu_fraction: float, min_interval_seconds: float = 0.0, burst_seconds: float = 0.0) -> None:
        self._max_cpu_fraction = max_cpu_fraction
        self._min_interval_seconds = min_interval_seconds
        self._burst_interval_seconds = burst_seconds / max_cpu_fraction
        self._next_time = 0.0
        self.interval_seconds = min_interval_seconds  # that the latest run incurred

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_time - self._burst_interval_seconds

    @contextmanager
    def measure_run(self) -> Iterator[None]:
        """Postpone the next run in proportion to the CPU time of the block."""
        start_time = time.monotonic()
        start_cpu_time = time.thread_time()
        yield
        cpu_seconds = time.thread_time() - start_cpu_time
        self.interval_seconds = max(self._min_interval_seconds, cpu_seconds / self._max_cpu_fraction)
        self._next_time = max(self._next_time, start_time) + self.interval_seconds

    def reset_delay(self) -> None:
        self._next_time = 0.0
