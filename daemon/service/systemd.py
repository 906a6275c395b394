"""Readiness and watchdog notifications to systemd. See sd_notify(3)."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.25  # bounds the delay of READY=1
_PINGS_PER_TIMEOUT = 10  # so that the watchdog expires close to WatchdogSec after the last progress


class SystemdNotifier:
    """Does nothing outside a unit of Type=notify.

    `get_progress_time` returns the monotonic time of the slowest stream's latest loop iteration.
    """

    def __init__(self, list_unready_causes: Callable[[], list[str]], get_progress_time: Callable[[], float]) -> None:
        self._list_unready_causes = list_unready_causes
        self._get_progress_time = get_progress_time
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._watchdog_seconds = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6
        self._closed = threading.Event()
        if address:
            threading.Thread(target=self._run_loop, name="systemd", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if self._address:
            self._send_state("STOPPING=1")

    def _run_loop(self) -> None:
        sent_state, ping_time = "", time.monotonic()
        while not self._closed.wait(_POLL_INTERVAL_SECONDS):
            causes = "; ".join(self._list_unready_causes()).replace("\n", " ")
            state = f"STATUS={causes}" if causes else "READY=1\nSTATUS=forecasting"
            if state != sent_state and self._send_state(state):
                sent_state = state
            is_ping_due = (
                self._watchdog_seconds and time.monotonic() >= ping_time + self._watchdog_seconds / _PINGS_PER_TIMEOUT
            )
            if is_ping_due and self._get_progress_time() > ping_time and self._send_state("WATCHDOG=1"):
                ping_time = time.monotonic()

    def _send_state(self, state: str) -> bool:
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
                notify_socket.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)
        except OSError as error:
            log.debug("systemd not notified", extra={"cause": str(error)})
            return False
        return True
