"""Keeping a stream responsive while a backlog waits for a fit, in the middle of a batch."""

import math
import threading
import time
from collections.abc import Callable

from tickcast.connectors.protocols import Source

_KEEP_ALIVE_INTERVAL_SECONDS = 0.5  # between calls of `Source.keep_alive`; well under a consumer's poll timeout
_STOP_TIMEOUT_SECONDS = 5.0  # for which a batch still waits for its fits after a stop was requested


class PartitionRevokedError(Exception):
    """The waiting partition was assigned to another replica, which reads the batch again."""


class StopTimeoutError(Exception):
    """The batch was abandoned, so nothing may be committed. The next start reads it again."""


class FitWait:
    def __init__(
        self,
        source: Source,
        stop: threading.Event,
        is_replayable: bool,
        report_progress: Callable[[], None],
        revoke_partition: Callable[[int], None],
    ) -> None:
        self._source = source
        self._stop = stop
        self._is_replayable = is_replayable
        self._report_progress = report_progress
        self._revoke_partition = revoke_partition
        self._stop_deadline = math.inf
        self._source_contact_time = time.monotonic()

    def record_poll(self) -> None:
        self._source_contact_time = time.monotonic()

    def keep_waiting(self, partition: int) -> bool:
        """Return False if the batch must be finished without its fits, because its input cannot be read again."""
        self._report_progress()
        if time.monotonic() >= self._source_contact_time + _KEEP_ALIVE_INTERVAL_SECONDS:
            revoked = [event.partition for event in self._source.keep_alive()]
            self.record_poll()
            for number in revoked:
                self._revoke_partition(number)
            if partition in revoked:
                raise PartitionRevokedError
        if self._stop.is_set():
            self._stop_deadline = min(self._stop_deadline, time.monotonic() + _STOP_TIMEOUT_SECONDS)
        if time.monotonic() < self._stop_deadline:
            return True
        if self._is_replayable:
            raise StopTimeoutError
        return False
