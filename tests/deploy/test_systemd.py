import os
import re
import socket
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from .. import ticks
from .tools import DEPLOY, run_tool

UNIT = DEPLOY / "systemd/tickcast.service"
STREAM = {"kind": "price", "model": "naive", "source": "file:in.jsonl", "sink": "file:out.jsonl"}


def test_systemd_accepts_the_unit(tmp_path):
    (tmp_path / UNIT.name).write_text(UNIT.read_text().replace("/opt/tickcast/bin", str(Path(sys.executable).parent)))
    assert UNIT.name not in run_tool("systemd-analyze", "verify", tmp_path / UNIT.name).stderr  # not even a warning


def test_the_unit_is_hardened():
    report = run_tool("systemd-analyze", "security", "--offline=true", UNIT).stdout
    assert float(re.search(r"exposure level for tickcast.service: ([\d.]+)", report)[1]) <= 2


class NotifySocket:
    """The receiving end of sd_notify."""

    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0"))
        self.environment = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "1000000"}

    def wait_for_line(self, line):
        """Wait for `line`, and return the lines received before it."""
        self.socket.settimeout(90)
        before = []
        while line not in (lines := self.socket.recv(4096).decode().splitlines()):
            before += lines
        return before

    def wait_for_silence(self, seconds):
        self.socket.settimeout(seconds)
        with suppress(TimeoutError):
            for _ in range(200):
                self.socket.recv(4096)
            pytest.fail("the daemon is still sending notifications")


@pytest.fixture
def notify_socket(request, tmp_path_factory):
    is_abstract = getattr(request, "param", "") == "abstract"
    receiver = NotifySocket(
        f"@tickcast-{uuid.uuid4().hex}" if is_abstract else str(tmp_path_factory.mktemp("run") / "notify")
    )
    with receiver.socket:
        yield receiver


@pytest.mark.parametrize("notify_socket", ["path", "abstract"], indirect=True)
def test_the_daemon_reports_readiness_and_stopping(start_daemon, notify_socket, tmp_path):
    (tmp_path / "in.jsonl").touch()
    daemon = start_daemon({"streams": {"a": STREAM}}, environment=notify_socket.environment)
    notify_socket.wait_for_line("READY=1")
    assert daemon.get("/readyz")[0] == 200
    daemon.stop()
    notify_socket.wait_for_line("STOPPING=1")


def test_a_waiting_daemon_reports_its_status_and_pings_the_watchdog(start_daemon, notify_socket, broker):
    stream = STREAM | {"source": "kafka:not-created"}
    start_daemon(
        {"kafka": {"bootstrap_servers": broker.address}, "streams": {"a": stream}},
        environment=notify_socket.environment,
    )
    before = notify_socket.wait_for_line("STATUS=a: there is no topic not-created yet")
    assert "READY=1" not in before + notify_socket.wait_for_line("WATCHDOG=1")


def test_one_stuck_stream_stops_the_watchdog_pings(start_daemon, notify_socket, tmp_path):
    """The stuck stream's sink is a pipe with no active reader."""
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    for name in ("in.jsonl", "idle.jsonl"):
        (tmp_path / name).touch()
    streams = {"stuck": STREAM | {"sink": "stdout"}, "healthy": STREAM | {"source": "file:idle.jsonl"}}
    daemon = start_daemon({"streams": streams}, environment=notify_socket.environment, injector=StdoutRedirector(pipe))
    notify_socket.wait_for_line("READY=1")
    for _ in range(3):
        notify_socket.wait_for_line("WATCHDOG=1")

    ticks.append_ticks(tmp_path / "in.jsonl", ["x"], 1, 1000)
    notify_socket.wait_for_silence(2)
    assert daemon.get("/metrics")[0] == 200

    os.set_blocking(reader, True)
    with os.fdopen(reader) as forecasts:
        assert all(forecasts.readline() for _ in range(1000))
        notify_socket.wait_for_line("WATCHDOG=1")
        daemon.stop()


class StdoutRedirector:
    def __init__(self, path):
        self.path = path

    def __call__(self):
        os.dup2(os.open(self.path, os.O_WRONLY), 1)
