"""Requests from other threads to read a stream's state, which the stream's thread runs between batches."""

import queue
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..throttle import CpuThrottle

_MAX_PENDING_REQUESTS = 64  # more would time out before they are run
_MAX_CPU_FRACTION = 0.02  # so that no number of clients slows the stream noticeably
_BURST_SECONDS = 0.005  # of consecutive requests, after which no further one is started


class RequestQueue:
    def __init__(self) -> None:
        self._pending: queue.Queue[tuple[Callable[[], Any], Future[Any]]] = queue.Queue(_MAX_PENDING_REQUESTS)
        self._throttle = CpuThrottle(_MAX_CPU_FRACTION, burst_seconds=_BURST_SECONDS)

    def submit_request[Response](self, request: Callable[[], Response]) -> Future[Response]:
        """`request` must be fast, and return copies. Raise TimeoutError if the queue is full."""
        future: Future[Response] = Future()
        try:
            self._pending.put_nowait((request, future))
        except queue.Full:
            raise TimeoutError from None
        return future

    def process_requests(self) -> None:
        """Called on the stream's thread. Never blocks."""
        while not self._pending.empty() and self._throttle.is_due():
            request, future = self._pending.get()
            if not future.set_running_or_notify_cancel():
                continue
            with self._throttle.measure_run():
                try:
                    future.set_result(request())
                except Exception as error:  # fails the request, not the stream
                    future.set_exception(error)
