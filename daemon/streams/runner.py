"""The thread and the refit schedule of one running stream."""

import logging
import threading
import time

from apscheduler.schedulers.base import BaseScheduler

from tickcast.connectors.protocols import ConnectorError

from ..config.schedule import parse_schedule
from .series_memory import STREAM_HINT
from .stream import Stream

log = logging.getLogger(__name__)


class StreamRunner:
    def __init__(self, stream: Stream, scheduler: BaseScheduler, follow: bool) -> None:
        self.stream = stream
        self.failure = ""
        self.stop = threading.Event()
        self._schedule = parse_schedule(stream.config.refit)
        self._job = scheduler.add_job(self._request_refit, self._schedule)
        self.thread = threading.Thread(target=self._run_stream, args=(follow,))
        self.thread.start()

    def _request_refit(self) -> None:
        now = time.time()
        self.stream.request_refit(self._schedule.compute_next_time(now) - now)

    def _run_stream(self, follow: bool) -> None:
        try:
            self.stream.run(self.stop, follow)
        except BaseException as error:  # confluent-kafka raises errors that do not derive from Exception
            self.failure = str(error) or repr(error)
            if isinstance(error, MemoryError):
                self.failure = f"not enough memory: {self.failure}; {STREAM_HINT}"
            is_expected = isinstance(error, ConnectorError | OSError | MemoryError)
            details = {"stream": self.stream.config.name, "cause": self.failure}
            log.error("stream failed", extra=details, exc_info=not is_expected)
        finally:
            self._job.remove()


def stop_runners(runners: list[StreamRunner]) -> None:
    """Stop `runners` concurrently, and wait for their final snapshots."""
    for runner in runners:
        runner.stop.set()
    for runner in runners:
        runner.thread.join()
